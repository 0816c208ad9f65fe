"""`matfun.compute` on input as Python users hold it."""

from fractions import Fraction

import numpy as np
import pytest
import scipy.sparse
import torch

from src import UserError, compute

A = np.array([[4.0, 5], [0, 9]])
ROOT = np.array([[2.0, 1], [0, 3]])
RANK_ONE = np.array([[0.01, 0.07], [0.07, 0.49]])


@pytest.mark.parametrize(
    "convert",
    [
        scipy.sparse.csr_array,
        scipy.sparse.lil_array,
        lambda a: [[Fraction(entry) for entry in row] for row in a],
        lambda a: a.astype(np.longdouble),
        lambda a: torch.tensor(a, requires_grad=True),
        lambda a: torch.tensor(a).bfloat16(),
        lambda a: torch.tensor(a).to_sparse(),
    ],
)
def test_kinds_of_matrix(convert):
    np.testing.assert_allclose(compute(convert(A), "matrix_sqrt"), ROOT, strict=True)
    np.testing.assert_allclose(compute([convert(A), convert(4 * A)], "matrix_sqrt"), [ROOT, 2 * ROOT])


def test_complex_tensors_and_complex_results():
    np.testing.assert_allclose(compute(torch.tensor(2j * A).conj(), "matrix_sqrt"), (1 - 1j) * ROOT)
    assert np.isnan(compute(-A, "matrix_sqrt")).all()
    np.testing.assert_allclose(compute([-A, A], "matrix_sqrt", complex_targets="keep"), [1j * ROOT, ROOT], atol=1e-15)


@pytest.mark.parametrize(
    ("matrices", "message"),
    [
        ([[10**400]], "past 1.8e308"),
        ([[1, 2], [3]], "ragged"),
        ([["a"]], "other than numbers"),
        ([[1, None], [0, 1]], "row 1, column 2"),
        (np.ma.masked_equal(A, 0), "masked"),
        (scipy.sparse.eye_array(10**5), "limit"),
        ([1, 2], r"shape \(2,\)"),
    ],
)
def test_bad_input_names_its_cause(matrices, message):
    with pytest.raises(UserError, match=message):
        compute(matrices, "matrix_sqrt")


@pytest.mark.parametrize("flags", [{"operation": "matrix_sqrt"}, {"operation": "matrix_function", "function": "x^0.5"}])
def test_the_root_of_a_singular_float32_matrix(flags):
    for a in RANK_ONE.astype(np.float32), torch.tensor(RANK_ONE).float():
        np.testing.assert_allclose(compute(a, **flags), RANK_ONE / np.sqrt(0.5), rtol=1e-6)


@pytest.mark.parametrize("symmetric", [True, False])
def test_float32_projectors_are_singular(symmetric):
    rng = np.random.default_rng(0)
    basis = np.linalg.qr(rng.normal(size=(60, 5, 5))).Q * (1 if symmetric else rng.uniform(1, 2, (60, 5, 1)))
    projectors = (basis * [1, 1, 0, 0, 0] @ np.linalg.inv(basis)).astype(np.float32)
    np.testing.assert_allclose(compute(projectors, "matrix_sqrt"), projectors, atol=1e-6)
    for operation in "matrix_logarithm", "matrix_sign", "invert_matrix":
        assert np.isnan(compute(projectors, operation)).all()


def test_a_float32_covariance_of_very_different_units_is_not_singular():
    a = np.array([[1e-10, 0.5e-5], [0.5e-5, 1]], dtype=np.float32)
    assert np.trace(compute(a, "matrix_logarithm")) == pytest.approx(np.log(0.75e-10))

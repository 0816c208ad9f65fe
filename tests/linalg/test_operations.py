"""Shapes, error measures, identity checks, condition numbers and registration."""

import subprocess
import sys
from pathlib import Path

import mpmath as mp
import numpy as np
import pytest

from src.config.data import DataConfig
from src.linalg import OPERATIONS, Problem, register_operation, registry, relative_error
from src.utils import UserError

pytestmark = pytest.mark.filterwarnings("error")

NAMES = [name for name in OPERATIONS if name in registry.BUILT_IN]
NORMS = ["d1", "d2", "max"]


def drawn(name, count=40, n=3, **flags):
    if name == "matrix_function":
        flags["function"] = "exp(x/3)/(7+x)"
    problem = Problem(DataConfig(operation=name, min_dimension=n, max_dimension=n, **flags))
    (samples,) = problem.draw(np.random.default_rng(0), count)
    return problem.operations[name], samples.inputs, samples.targets


def rectangle(name, first, second, **flags):
    return drawn(name, force_dim=True, first_dimension=first, second_dimension=second, **flags)


@pytest.mark.parametrize("n", [1, 4])
@pytest.mark.parametrize("name", NAMES)
def test_every_operation_keeps_the_contract(name, n):
    operation, x, y = drawn(name, n=n)
    r, c = x.shape[1:]
    assert y.shape[1:] == operation.output_shape(r, c)
    assert sum(operation.output_blocks(r, c)) == y.shape[1]
    assert sum(operation.operand_widths(r, c)) == c
    assert operation.solve(x[:0]).shape == (0, *y.shape[1:])
    assert np.isfinite(operation.condition(x)).all()
    wrong = y + np.random.default_rng(1).normal(size=y.shape) * np.abs(y).max(axis=(1, 2), keepdims=True)
    wrong[0, 0, 0], wrong[1, 0, 0] = np.nan, np.inf
    for norm in NORMS:
        assert not operation.errors(x, y, y, norm).any()
        assert operation.errors(x, y, y * (1 + 1e-9), norm).max() < 1e-8
        errors = operation.errors(x, y, wrong, norm)
        assert np.isposinf(errors[:2]).all() and np.median(errors) > 0.2
    for check, residual in operation.checks(x, y).items():
        assert residual.max() < 1e-11, check
    for check, residual in operation.checks(x, wrong).items():
        assert np.isposinf(residual[:2]).all()
        assert n == 1 or np.median(residual) > 0.03, check


def test_arithmetic_on_small_cases():
    x = np.array([[[1.0, 2, 3, 4], [5, 6, 7, 8]]])
    expected = {
        "transpose": [[1, 5], [2, 6], [3, 7], [4, 8]],
        "matrix_sum": [[4, 6], [12, 14]],
        "matrix_product": [[38, 44], [48, 56]],
        "matrix_vector": [[44], [56], [68]],
    }
    for name, y in expected.items():
        assert drawn(name)[0].solve(x).tolist() == [y]


def test_values_match_mpmath_and_are_ordered():
    _, x, y = drawn("eigenvalues", 2)
    np.testing.assert_allclose(y[0, ::-1, 0], [float(z) for z in mp.eigsy(mp.matrix(x[0]), eigvals_only=True)])
    np.testing.assert_allclose(drawn("eigenvectors", 2)[2][:, 0], y[:, ::-1, 0])
    for complex_input in (False, True):
        operation, x, y = rectangle("singularvalues", 2, 4, complex_input=complex_input)
        assert x.imag.any() == complex_input and y.dtype == np.float64
        np.testing.assert_allclose(y[0, :, 0], [float(s) for s in mp.svd(mp.matrix(x[0]), compute_uv=False)])
        assert all(residual.max() < 1e-13 for residual in operation.checks(x, y).values())


def test_vectors_have_a_sign_convention_that_survives_reordering():
    operation, x, y = drawn("eigenvectors")
    order = np.array([2, 0, 1])
    assert (y[:, 1:].sum(axis=1) > 0).all()
    np.testing.assert_allclose(operation.solve(x[:, order][:, :, order])[:, 1:], y[:, 1 + order], atol=1e-11)
    np.testing.assert_allclose(operation.solve([[[2.0, 1], [1, 2]]])[0, 1:] * 2**0.5, [[1, 1], [-1, 1]])
    operation, x, y = rectangle("singularvectors", 4, 2)
    assert operation.output_blocks(4, 2) == (1, 4, 2) and (y[:, 5:].sum(axis=1) > 0).all()
    np.testing.assert_allclose(y[:, 1:5] * y[:, :1] @ y[:, 5:].mT, x, atol=1e-13)


def test_norms():
    y, pred = np.array([[[3.0, -4]]]), np.array([[[4.0, -2]]])
    for scale in (1, 1e-200, 1e200):
        errors = [relative_error(pred * scale, y * scale, norm)[0] for norm in NORMS]
        assert errors == pytest.approx([3 / 7, 5 / 25, 2 / 4])
    assert relative_error(0 * y, 0 * y, "d1") == 0 and relative_error(y, 0 * y, "d1") == np.inf
    with pytest.raises(UserError, match="d1, d2, max"):
        relative_error(pred, y, "l1")


def test_singular_values_are_scored_by_their_difference():
    operation, x, y = drawn("singularvalues")
    np.testing.assert_allclose(operation.errors(x, y, 1.03 * y, "d1"), 0.03)
    np.testing.assert_allclose(operation.errors(x, y, 0 * y, "d1"), 1)


def test_an_inverse_is_scored_by_its_residual_unless_classic():
    x, y, pred = np.diag([100.0, 1])[None], np.diag([0.01, 1])[None], np.diag([0.02, 1])[None]
    assert drawn("invert_matrix")[0].errors(x, y, pred, "d1") == pytest.approx([0.5])
    assert drawn("invert_matrix", classic_eval=True)[0].errors(x, y, pred, "d1") == pytest.approx([0.01 / 1.01])


@pytest.mark.parametrize("name", ["eigenvectors", "singularvectors"])
def test_vectors_must_have_unit_length_but_may_have_either_sign(name):
    operation, x, y = drawn(name)
    stretched = np.concatenate([4 * y[:, :1], 2 * y[:, 1:]], axis=1)  # still UᵀAV = diag(s)
    assert (operation.errors(x, y, stretched, "d1") > 1).all()
    assert operation.errors(x, y, np.concatenate([y[:, :1], -y[:, 1:]], axis=1), "d1").max() < 1e-13


def test_checks_catch_other_square_roots_of_the_identity():
    operation, x, y = drawn("matrix_sign")
    np.testing.assert_allclose(operation.checks(x, -y)["right_half_plane"], 1)


def test_the_logarithm_is_checked_only_where_it_is_real():
    operation, x, y = drawn("matrix_logarithm", complex_targets="real_part")
    residual = operation.checks(x, y)["exp_is_input"]
    assert (np.isnan(residual) == np.isnan(drawn("matrix_logarithm")[0].solve(x)[:, 0, 0])).all()
    assert np.isnan(residual).any() and np.nanmax(residual) < 1e-11


def by_differences(operation, x, first_row=0):
    directions = np.eye(x.size).reshape(-1, *x.shape)
    if operation.symmetric and operation.spectral != "function":
        directions = (directions + directions.mT) / 2
    jacobian = (operation.solve(x + 1e-6 * directions) - operation.solve(x - 1e-6 * directions))[:, first_row:] / 2e-6
    y = operation.solve(x[None])[0, first_row:]
    return np.linalg.norm(jacobian.reshape(x.size, -1), 2) * np.linalg.norm(x) / np.linalg.norm(y)


@pytest.mark.parametrize("name", [name for name in NAMES if name != "syminverse"])
def test_condition_numbers_match_finite_differences(name):
    operation, x, _ = rectangle(name, 4, 2, count=4, complex_targets="real_part")
    expected = [by_differences(operation, a, first_row=int(name.endswith("vectors"))) for a in x]
    np.testing.assert_allclose(operation.condition(x), expected, rtol=1e-4, atol=1e-8)


@pytest.mark.parametrize("name", ["matrix_exponential", "matrix_logarithm", "matrix_sign"])
def test_condition_numbers_of_defective_and_larger_matrices(name):
    operation, x, _ = drawn(name, count=6, n=7)
    ratios = operation.condition(x) / [by_differences(operation, a) for a in x]
    assert ((ratios > 0.9) & (ratios < 1 + 1e-4)).all()
    operation = drawn(name, complex_targets="real_part")[0]
    a = np.array([[2.0, 1, 1], [0, 2, 1], [0, 0, -1]])
    assert operation.condition(a[None])[0] == pytest.approx(by_differences(operation, a), rel=1e-4)
    assert np.isnan(operation.condition(np.full((1, 3, 3), np.nan))).all()


@pytest.mark.parametrize(
    ("name", "flags", "distances"),
    [
        ("matrix_logarithm", {}, [4, 0, 0.5]),
        ("matrix_sqrt", {}, [4, 0, 0.5]),
        ("matrix_sign", {}, [3, 2, 0.5]),
        ("invert_matrix", {}, [5, 2, 0.5]),
        ("matrix_fractional_power", {"p": -2}, [5, 2, 0.5]),
    ],
)
def test_distance_to_the_singularity(name, flags, distances):
    x = np.array([[[-3, 4], [-4, -3]], [[-2, 1], [0, 7]], [[0.5, 9], [0, 6]], [[np.nan, 0], [0, 1]]])
    np.testing.assert_allclose(drawn(name, **flags)[0].singularity_distance(x), [*distances, np.nan])
    assert drawn("matrix_cube")[0].singularity_distance(x) is None


def test_unusable_input():
    for name, shape in (("matrix_sign", (2, 3)), ("matrix_sum", (2, 3)), ("matrix_vector", (2, 1))):
        with pytest.raises(UserError, match=f"{name} needs"):
            drawn(name)[0].solve(np.ones((1, *shape)))
    operation = drawn("eigenvalues")[0]
    assert "not symmetric" in operation.explain(np.tri(3))
    with pytest.raises(UserError, match="real matrices"):
        operation.solve(np.ones((1, 2, 2)) * 1j)
    with pytest.raises(UserError, match="stack"):
        operation.solve(np.eye(2))


@pytest.fixture
def restore_registry():
    yield
    del OPERATIONS["mine"]


def test_registering_an_operation(restore_registry):
    register_operation("mine", lambda a: a @ a, spectral="function")
    operation, x, y = drawn("mine", count=3)
    np.testing.assert_allclose(y, x @ x)
    np.testing.assert_allclose(operation.condition(x), [by_differences(operation, a) for a in x], rtol=1e-6)

    register_operation("mine", lambda a: np.emath.sqrt(a[:, :1, :1]), square=False, output_shape=lambda r, c: (1, 1))
    operation, x, y = rectangle("mine", 2, 5)
    assert (x[:, 0, 0] > 0).all() and operation.condition(x) is None

    register_operation("mine", lambda a: a[0])
    with pytest.raises(UserError, match="output_shape"):
        drawn("mine")
    register_operation("mine", lambda a: a.gram)
    with pytest.raises(UserError, match="--operation mine, given shape .* raised AttributeError"):
        drawn("mine")
    with pytest.raises(UserError, match="built in"):
        register_operation("matrix_sign", np.sign)


def test_building_a_problem_imports_nothing_heavy():
    code = (
        "import sys; from src.linalg import Problem; from src.config.data import DataConfig;"
        "Problem(DataConfig(operation='matrix_function', function='tan(x)'));"
        "assert not {'scipy', 'sympy', 'torch'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])

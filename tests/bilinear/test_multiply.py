from dataclasses import replace
from fractions import Fraction

import numpy as np
import pytest

from src.bilinear import Options, Tensor, multiply, recursion, search, to_formulas, to_numpy
from src.utils import UserError


@pytest.fixture(params=["batched", "one product at a time"])
def either_path(request, monkeypatch):
    if request.param != "batched":
        monkeypatch.setattr(recursion, "BATCH_ENTRIES", 0)


def operands(m, k, n, largest=None):
    rng = np.random.default_rng(0)
    return [rng.integers(-largest, largest, size) if largest else rng.normal(size=size) for size in ((m, k), (k, n))]


@pytest.mark.parametrize("sizes", [(1, 1, 1), (8, 8, 9), (13, 5, 7)])
@pytest.mark.parametrize("levels", [0, 1, 2])
def test_real_matrices(scheme, sizes, levels, either_path):
    a, b = operands(*sizes)
    tolerance = 100 * 2 ** (-52 / (1 + scheme.pole * levels))
    np.testing.assert_allclose(multiply(scheme, a, b, levels).matrix, a @ b, rtol=0, atol=tolerance)


def test_multiplications_are_counted(exact, either_path):
    counts = [multiply(exact, *operands(8, 8, 8), levels).multiplications for levels in range(4)]
    assert counts == [512, 7 * 64, 49 * 8, 343]
    assert multiply(exact, *operands(3, 3, 3)).multiplications == 7 * 8


def test_the_chosen_lambda_beats_its_neighbours(border):
    a, b = operands(20, 20, 30)
    lam = multiply(border, a, b).lam
    errors = [np.abs(multiply(border, a, b, lam=lam * factor).matrix - a @ b).max() for factor in (1 / 32, 1, 32)]
    assert np.argmin(errors) == 1


@pytest.mark.parametrize("bits", [3, 25, 29, 62])  # through float64, int64 and Python's integers
@pytest.mark.parametrize("levels", [1, 2])
def test_integer_products_are_exact(scheme, bits, levels, either_path):
    a, b = operands(7, 6, 10, 2**bits)
    product = multiply(scheme, a, b, levels).matrix
    assert product.dtype == (object if bits == 62 else np.int64)
    assert product.tolist() == (a.astype(object) @ b.astype(object)).tolist()


def test_integers_with_fractional_coefficients_and_narrow_types(exact):
    u, w = (
        [{key: x * scale for key, x in form.items()} for form in factor]
        for factor, scale in ((exact.u, Fraction(2, 3)), (exact.w, Fraction(3, 2)))
    )
    a, b = np.full((5, 5), -128, np.int8), np.full((5, 5), 255, np.uint8)
    assert (multiply(replace(exact, u=u, w=w), a, b, 2).matrix == -128 * 255 * 5).all()


def test_boolean_product(scheme):
    a, b = (x > 1 for x in operands(21, 30, 17))
    product = multiply(scheme, a, b, 2).matrix
    assert product.dtype == bool
    np.testing.assert_array_equal(product, (a[:, :, None] & b).any(axis=1))


def test_refusals(exact):
    a = np.ones((2, 2))
    wrong = replace(exact, u=exact.u[::-1])
    for message, arguments in {
        "wrong for": (wrong, a, a),
        "shapes": (exact, a, np.ones((3, 2))),
        "finite": (exact, a, a * np.inf),
        "real": (exact, a * 1j, a),
        "overflow": (exact, a * 1e308, a),
        "padding": (exact, a, a, 15),
        "approximate": (exact, a, a, 1, 0.1),
    }.items():
        with pytest.raises(UserError, match=message):
            multiply(*arguments)


def test_exported_function(scheme):
    module = {}
    exec(to_numpy(scheme), module)
    a, b = operands(5, 7, 4)
    np.testing.assert_allclose(module["multiply"](a, b), a @ b, atol=1e-6)
    finer = {"lam": 2**-17} if scheme.pole else {}
    np.testing.assert_allclose(module["multiply"](a, b, 2, **finer), a @ b, atol=1e-3)


def test_exported_function_for_own_tensor():
    tensor = Tensor.of_array(np.array([[[1, 0], [0, 1]], [[0, 1], [-1, 0]]]) / 2)
    module = {}
    exec(to_numpy(search(tensor, Options(rank=3)).scheme, tensor), module)
    assert complex(*module["apply"]([2, 3], [5, 7])) == pytest.approx((2 + 3j) * (5 + 7j) / 2)


def test_formulas(scheme):
    a, b = operands(2, 2, scheme.sizes[2] // 2)
    values = {f"{name}{i + 1}{j + 1}": x for name, m in (("a", a), ("b", b)) for (i, j), x in np.ndenumerate(m)}
    values["λ"] = 1e-8
    exec(to_formulas(scheme).replace("·", "*").replace("^", "**"), values)
    for (i, j), x in np.ndenumerate(a @ b):
        assert values[f"c{i + 1}{j + 1}"] == pytest.approx(x, abs=1e-6)

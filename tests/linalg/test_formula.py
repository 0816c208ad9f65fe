"""Formulas against the three definitions of a matrix function (Higham, Functions of Matrices, section 1.2)."""

import mpmath as mp
import numpy as np
import pytest
from scipy.linalg import block_diag

from src.config.data import DataConfig
from src.linalg import Problem
from src.linalg.formula import Formula
from src.utils import UserError

pytestmark = pytest.mark.filterwarnings("error")

# All are analytic on the disc |z - 1| ≤ 0.8.
FORMULAS = {
    "(1+x)/(1+2*x+2*x**2)": lambda z: (1 + z) / (1 + 2 * z + 2 * z**2),
    "exp(-x^2) * cos(pi*x) - sinh(x)/cosh(x/2)": lambda z: (
        mp.exp(-(z**2)) * mp.cos(mp.pi * z) - mp.sinh(z) / mp.cosh(z / 2)
    ),
    "x**x + e**-x": lambda z: z**z + mp.exp(-z),
    "atan(x) + tan(x/2) * abs(-x)": lambda z: mp.atan(z) + mp.tan(z / 2) * z,
    "log(1+sqrt(x)) * +2": lambda z: 2 * mp.log(1 + mp.sqrt(z)),
}
BLOCKS = [(0.75, 3), (1.25, 2), (0.75, 1)]
BASIS = np.tri(6) @ (np.eye(6) + np.eye(6, k=2))
DUAL = np.linalg.inv(BASIS).round()
A = BASIS @ block_diag(*(value * np.eye(size) + np.eye(size, k=1) for value, size in BLOCKS)) @ DUAL


def solve(text, a, **flags):
    problem = Problem(DataConfig(operation="matrix_function", function=text, **flags))
    return problem.operations["matrix_function"].solve(np.asarray(a, dtype=float)[None])[0]


def by_jordan_form(f, blocks):
    return block_diag(
        *(sum(float(c) * np.eye(size, k=k) for k, c in enumerate(mp.taylor(f, z, size - 1))) for z, size in blocks)
    )


def close(y, expected):
    np.testing.assert_allclose(y, expected, atol=1e-10 * np.abs(expected).max(), rtol=0)


@pytest.mark.parametrize("text", FORMULAS)
def test_jordan_form(text):
    close(solve(text, A), BASIS @ by_jordan_form(FORMULAS[text], BLOCKS) @ DUAL)


@pytest.mark.parametrize("text", FORMULAS)
def test_hermite_interpolation(text):
    conditions = [(mp.mpf(z), k) for z, size in BLOCKS[:2] for k in range(size)]  # the minimal polynomial's roots
    with mp.workdps(30):
        system = mp.matrix([[mp.ff(j, k) * z ** (j - k) for j in range(5)] for z, k in conditions])
        coefficients = mp.lu_solve(system, [mp.diff(FORMULAS[text], z, k) for z, k in conditions])
    close(solve(text, A), sum(float(c) * np.linalg.matrix_power(A, j) for j, c in enumerate(coefficients)))


@pytest.mark.parametrize("text", FORMULAS)
def test_cauchy_integral(text):
    offsets = 0.55 * np.exp(2j * np.pi * np.arange(96) / 96)
    terms = [complex(FORMULAS[text](1 + d)) * d * np.linalg.inv((1 + d) * np.eye(6) - A) for d in offsets]
    close(solve(text, A), np.mean(terms, axis=0).real)


@pytest.mark.parametrize("text", ["(1+x)/(1+2*x+2*x**2)", "sqrt(x)*sin(x)"])
def test_properties_of_matrix_functions(text):
    """The nine parts of Theorem 1.13 in Higham's book, in order."""
    rng = np.random.default_rng(0)
    b, x = np.eye(3) + rng.uniform(-0.3, 0.3, (2, 3, 3))
    fa, fb = solve(text, A), solve(text, b)
    close(fa @ A, A @ fa)
    close(solve(text, A.T), fa.T)
    close(solve(text, x @ b @ np.linalg.inv(x)), x @ fb @ np.linalg.inv(x))
    scalar = (lambda z: np.sqrt(z) * np.sin(z)) if "sqrt" in text else FORMULAS[text]
    close(np.poly(fb), np.poly(scalar(np.linalg.eigvals(b))))
    commuting = BASIS @ np.outer(np.eye(6)[0], np.eye(6)[5]) @ DUAL  # no polynomial in A
    close(commuting @ A, A @ commuting)
    close(commuting @ fa, fa @ commuting)
    triangular = solve(text, np.block([[A, rng.normal(size=(6, 3))], [np.zeros((3, 6)), b]]))
    assert not triangular[6:, :6].any()
    close(triangular[:6, :6], fa)
    close(triangular[6:, 6:], fb)
    close(solve(text, block_diag(A, b)), block_diag(fa, fb))
    close(solve(text, np.kron(np.eye(2), A)), np.kron(np.eye(2), fa))
    close(solve(text, np.kron(A, np.eye(2))), np.kron(fa, np.eye(2)))


@pytest.mark.parametrize("value", [0.0, 1e-9, 1e-4])
@pytest.mark.parametrize(
    ("text", "series"),
    [("sin(x)/x", [1, 0, -1 / 6, 0, 1 / 120, 0]), ("(exp(x)-1-x)/x**2", [1 / 2, 1 / 6, 1 / 24, 1 / 120, 1 / 720, 0])],
)
def test_removable_singularities(text, series, value):
    for a in (value * np.eye(3) + np.eye(3, k=1), value * np.diag([1.0, 2, -1])):
        close(solve(text, a), sum(c * np.linalg.matrix_power(a, k) for k, c in enumerate(series)))


def test_a_large_jordan_block_in_another_basis():
    q = np.linalg.qr(np.random.default_rng(0).normal(size=(16, 16))).Q
    expected = sum((-1) ** k / 3 ** (k + 1) * np.eye(16, k=k) for k in range(16))
    close(solve("1/(1+x)", q @ (2 * np.eye(16) + np.eye(16, k=1)) @ q.T), q @ expected @ q.T)


@pytest.mark.parametrize("text", ["1/(x-0.75)", "log(x-0.75)", "sqrt(x-0.75)", "tan(x*pi/2.5)", "sign(x-1.25)"])
def test_an_eigenvalue_on_a_singularity_has_no_result(text):
    assert np.isnan(solve(text, A, complex_targets="real_part")).all()


def test_a_complex_constant_makes_the_result_complex():
    assert np.isnan(solve("sqrt(-1)*x", [[1, 2], [-2, 1]])).all()


@pytest.mark.parametrize("text", ["(1-sign(x))/2", "(x+abs(x))/2", "exp(-x**2)", "log(x-x)", "exp(1e4+x)"])
def test_ordinary_matrices_stay_off_the_slow_path(text, monkeypatch):
    monkeypatch.setattr(Formula, "careful", lambda self, a: pytest.fail("took the slow path"))
    problem = Problem(DataConfig(operation="matrix_function", function=text))
    problem.operations["matrix_function"].solve(np.random.default_rng(0).uniform(-5, 5, (200, 3, 3)))


def test_constants_and_the_identity():
    close(solve("2*pi", A), 2 * np.pi * np.eye(6))
    close(solve("x", A), A)
    close(solve("cos(sqrt(x))", np.diag([-4.0, 1])), np.diag([np.cosh(2), np.cos(1)]))


@pytest.mark.parametrize(
    "text",
    [
        "",
        "2x",
        "y",
        "x.real",
        "x[0]",
        "'x'",
        "True",
        "1j",
        "x % 2",
        "x < 1",
        "lambda: x",
        "exp(x, 2)",
        "exp(x=1)",
        "exp(*x)",
        "exp",
        "gamma(x)",
        "x\0",
        "9**9**9",
        "1e999*x",
        "x/0",
        "1/0",
        "-" * 200 + "x",
        "(" * 240 + "x" + ")" * 240,
        "x+" * 300 + "x",
    ],
)
def test_bad_formulas_are_refused(text):
    with pytest.raises(UserError, match="--function"):
        Problem(DataConfig(operation="matrix_function", function=text))


def test_a_formula_is_never_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match="cannot contain"):
        solve("x + open('touched', 'w').write('1')", A)
    assert not list(tmp_path.iterdir())

"""The matrix functions against mpmath, on ordinary matrices and on those that break fast methods."""

import mpmath as mp
import numpy as np
import pytest
from scipy.linalg import block_diag

from src.config.data import DataConfig
from src.linalg import Problem, characteristic, functions, screens


def sign(z):
    return mp.sign(mp.re(z))


FUNCTIONS = {
    "exp": ({"operation": "matrix_exponential"}, mp.exp),
    "sin": ({"operation": "matrix_sine"}, mp.sin),
    "cos": ({"operation": "matrix_cosine"}, mp.cos),
    "log": ({"operation": "matrix_logarithm"}, mp.log),
    "sign": ({"operation": "matrix_sign"}, sign),
    "sqrt": ({"operation": "matrix_sqrt"}, mp.sqrt),
    "cube": ({"operation": "matrix_cube"}, lambda z: z**3),
    "power": ({"operation": "matrix_fractional_power", "p": -1.25}, lambda z: z ** mp.mpf(-1.25)),
    "inverse": ({"operation": "invert_matrix"}, lambda z: 1 / z),
    "formula log": ({"operation": "matrix_function", "function": "log(x)"}, mp.log),
    "formula sign": ({"operation": "matrix_function", "function": "sign(x)"}, sign),
    "formula phi": ({"operation": "matrix_function", "function": "(exp(x)-1)/x"}, lambda z: mp.expm1(z) / z),
    "formula mixed": (
        {"operation": "matrix_function", "function": "tanh(x/4)*sqrt(x)+1/(3+x^2)"},
        lambda z: mp.tanh(z / 4) * mp.sqrt(z) + 1 / (3 + z**2),
    ),
}


def operation(name, **flags):
    config = DataConfig(**FUNCTIONS[name][0], **flags)
    return Problem(config).operations[config.operation]


def diagonalise(a):
    """A map f → f(A), good to 1e-18: in 140 digits, a perturbation of 1e-80 makes any matrix diagonalisable."""
    with mp.workdps(140):
        nudge = mp.matrix(np.random.default_rng(0).normal(size=a.shape)) * mp.mpf("1e-80")
        z, v = mp.eig(mp.matrix(a) + nudge)
        w = v**-1

    def apply(f):
        with mp.workdps(140):
            lifted = [point + min(map(abs, z)) * mp.mpc(0, "1e-23") for point in z]  # to the upper side of the cut
            return np.array((v * mp.diag([f(point) for point in lifted]) * w).tolist(), dtype=complex)

    return apply


def jordan(value, size):
    return value * np.eye(size) + np.eye(size, k=1)


def hide(*blocks):
    """A full matrix that is exactly similar to the blocks: the basis and its inverse are whole numbers."""
    j = block_diag(*blocks)
    basis = np.tri(len(j)) @ (np.eye(len(j)) - np.eye(len(j), k=1) * (-1.0) ** np.arange(len(j)))
    return basis @ j @ np.linalg.inv(basis).round()


def spin(real, imag):
    return np.array([[real, imag], [-imag, real]], dtype=float)


def relative(y, expected):
    return np.abs(y - expected).max() / np.abs(expected).max()


RANDOM = np.random.default_rng(1).uniform(-2, 2, (4, 4))
GRADES = 2.0 ** np.array([0, 40, -40, 20])
HARD = {
    "one by one": np.array([[2.5]]),
    "random": RANDOM,
    "symmetric": RANDOM + RANDOM.T,
    "scalar": 2 * np.eye(3),
    "jordan": jordan(2, 4),
    "hidden jordan": hide(jordan(2, 4)),
    "two signs": hide(jordan(1.5, 2), jordan(-0.5, 2)),
    "negative jordan": hide(jordan(-2, 3), [[1]]),
    "repeated negative": hide(-np.eye(2), spin(1, 2)),
    "complex jordan": hide(np.kron(np.eye(2), spin(-1, 0.5)) + np.eye(4, k=2)),
    "nearly defective": hide(jordan(1, 3) + 1e-12 * np.eye(3, k=-2), [[-3]]),
    "clustered": hide(np.diag([1, 1 + 1e-9, 1 + 2e-9]) + np.eye(3, k=1), [[3]]),
    "loosely clustered": hide(np.diag([1, 1.001, 1.002]) + np.eye(3, k=1), [[-3]]),
    "near the cut": hide(spin(-1, 2.0**-12), [[2]]),
    "near the axis": hide(spin(2.0**-12, 1), [[-2]]),
    "graded": GRADES[:, None] * RANDOM / GRADES,
    "huge corner": np.array([[1, 1e12], [0, -2.0]]),
    "huge block": np.block([[spin(1, 2), 1e15 * np.ones((2, 2))], [np.zeros((2, 2)), spin(-1, 1)]]),
    "tiny": RANDOM * 1e-30,
    "large": RANDOM * 30,
}


@pytest.mark.parametrize("case", HARD)
def test_labels_match_mpmath(case):
    a = HARD[case]
    reference = diagonalise(a)
    for name, (_, f) in FUNCTIONS.items():
        expected = reference(f)
        solver = operation(name, complex_targets="real_part")
        assert relative(solver.solve(a[None])[0], expected.real) < 1e-9, name
        if "formula" not in name:  # a batch takes another path
            assert relative(solver.solve(np.tile(a, (48, 1, 1)))[0], expected.real) < 1e-9, name
        real = np.abs(expected.imag).max() < 1e-9 * np.abs(expected).max()
        assert np.isfinite(operation(name).solve(a[None])).all() == real, name


WAVES = RANDOM[:3, :3] + 1j * RANDOM[1:, 1:]
COMPLEX = {
    "random": WAVES,
    "hermitian": WAVES + WAVES.conj().T,
    "jordan": hide(jordan(1 + 2j, 3)),
    "negative jordan": hide(jordan(-2, 2), [[1 - 1j]]),
    "below the cut": hide(np.diag([-1, -1 - 0.125j, 2])),
    "real": hide(jordan(-2, 2), [[1]]) + 0j,
    "large": WAVES * 30,
}


@pytest.mark.parametrize("case", COMPLEX)
def test_complex_matrices_match_mpmath(case):
    a = COMPLEX[case]
    reference = diagonalise(a)
    for name, (_, f) in FUNCTIONS.items():
        assert relative(operation(name).solve(a[None])[0], reference(f)) < 1e-9, name


@pytest.mark.parametrize("n", [2, 3, 5, 8, 10])
@pytest.mark.parametrize("family", ["general", "symmetric", "stochastic", "m_matrix"])
def test_the_fast_path_agrees_with_lapack_wherever_it_is_trusted(n, family):
    config = DataConfig(operation="transpose", matrix_type=family, min_dimension=n, max_dimension=n)
    x = Problem(config).draw(np.random.default_rng(n), 400)[0].inputs
    z, v = np.linalg.eig(x)
    for f, values in ((functions.Sign(), np.sign(z.real)), (functions.Log(), np.log(z + 0j))):
        expected = ((v * values[:, None]) @ np.linalg.inv(v)).real
        with np.errstate(all="ignore"):
            result, _, found, trusted = characteristic.interpolate(x, f.evaluate)
        trusted &= (found != found[:, :1]).any(axis=1)
        errors = np.linalg.matrix_norm(result - expected) / np.linalg.matrix_norm(expected)
        assert errors[trusted].max(initial=0) < 1e-10
    if family == "general":
        assert trusted.mean() > 0.5
    negative = ((z.imag == 0) & (z.real < 0)).any(axis=1)
    screened = screens.has_negative_eigenvalue(x)
    assert not (screened & ~negative).any()
    assert screened.sum() >= 0.9 * negative.sum()


@pytest.mark.parametrize(
    ("names", "a", "cause"),
    [
        (["sign", "formula sign"], spin(0, 1), "eigenvalue"),
        (["sign", "formula sign"], hide(spin(0, 2), [[1]]), "eigenvalue"),
        (["sign", "formula sign"], hide(np.kron(np.eye(2), spin(0, 1)) + np.eye(4, k=2)), "eigenvalue"),
        (["sign", "formula sign"], np.arange(9.0).reshape(3, 3), "eigenvalue"),
        (["log", "inverse", "power"], np.arange(1, 10).reshape(3, 3) / 10, "singular"),
        (["log", "inverse", "power"], np.zeros((2, 2)), "singular"),
        (["log", "inverse", "sqrt"], hide(jordan(0, 3), [[1]]), "singular"),
        (["formula log", "formula mixed"], hide(jordan(0, 3), [[1]]), "undefined"),
        (["log", "sqrt", "formula log"], np.diag([-1.0, 3]), "--complex_targets real_part"),
        (["exp", "formula phi"], np.diag([800.0, 1]), "overflow"),
        (["exp", "cube"], RANDOM * 1e200, "overflow"),
        (["sin", "cos"], spin(0, 800), "overflow"),
        (list(FUNCTIONS), np.array([[1, np.nan], [0, 1]]), "NaN"),
        (list(FUNCTIONS), np.array([[1, np.inf], [0, 1]]), "infinite"),
    ],
)
def test_a_matrix_without_a_result_is_nan_with_a_reason_and_spares_its_batch(names, a, cause):
    x = np.eye(len(a)) + np.random.default_rng(0).uniform(-0.1, 0.1, (60, *a.shape))
    x[7] = a
    for name in names:
        y = operation(name).solve(x)
        assert np.isnan(y[7]).all(), name
        assert np.isfinite(np.delete(y, 7, axis=0)).all(), name
        assert cause in operation(name).explain(a), name
        assert operation(name).explain(x[0]) == ""


@pytest.mark.parametrize("flags", [FUNCTIONS["sqrt"][0], {"operation": "matrix_function", "function": "sqrt(x)"}])
@pytest.mark.parametrize(
    "root",
    [np.zeros((2, 2)), np.ones((4, 4)), hide(jordan(2, 2), np.zeros((2, 2))), np.outer([1, 2, 3], [1, 2, 3]) / 7],
)
def test_singular_matrices_have_roots_when_the_zero_eigenvalue_is_semisimple(flags, root):
    solver = Problem(DataConfig(**flags)).operations[flags["operation"]]
    np.testing.assert_allclose(solver.solve((root @ root)[None])[0], root, atol=1e-11)


def test_a_complex_logarithm_is_never_written_as_a_real_number_unasked():
    a = np.diag([-1 / np.e, 1.0])[None]  # log = -1 + πi
    assert np.isnan(operation("log").solve(a)).all()
    np.testing.assert_allclose(operation("log", complex_targets="real_part").solve(a)[0], np.diag([-1.0, 0]))


def test_round_off_becomes_exact_zero():
    rng = np.random.default_rng(0)
    x = rng.uniform(-1, 1, (200, 3, 3)) + 4 * np.eye(3)
    assert (operation("sign").solve(x) == np.eye(3)).all()
    assert (operation("sign").solve(-x[:3]) == -np.eye(3)).all()

    q = np.linalg.qr(rng.normal(size=(200, 4, 4))).Q
    b = rng.uniform(-0.3, 0.3, (200, 4, 4)) * (np.abs(np.subtract.outer(range(4), range(4))) <= 1) + 2 * np.eye(4)
    assert ((operation("sqrt").solve(b @ b) == 0) == (b == 0)).all()
    assert ((operation("inverse").solve(np.linalg.inv(b)) == 0) == (b == 0)).all()
    values = Problem(DataConfig(operation="eigenvalues")).operations["eigenvalues"].solve(q * [3, 1, 0, -2] @ q.mT)
    assert (values[:, 2] == 0).all()
    reflections = q * [1, 1, -1, -1] @ q.mT  # every log is 0 or πi, so the whole real part is round-off
    assert not operation("log", complex_targets="real_part").solve(reflections).any()


@pytest.mark.parametrize("copies", [1, 48])
@pytest.mark.parametrize(
    ("name", "a"),
    [
        ("exp", np.diag([-50.0, 5])),
        ("exp", np.array([[-150.0, 1], [0, 5]])),
        ("exp", RANDOM - 60 * np.eye(4)),
        ("exp", HARD["graded"]),
        ("sin", np.diag([1e-25, 1])),
        ("log", np.array([[2, 1e-20], [0, 3]])),
        ("log", HARD["graded"]),
        ("sign", HARD["graded"]),
        ("sqrt", np.diag([1e-40, 4])),
        ("inverse", np.array([[1e-20, 1], [0, 1e20]])),
    ],
)
def test_truly_tiny_entries_survive(name, a, copies):
    expected = diagonalise(a)(FUNCTIONS[name][1]).real
    y = operation(name, complex_targets="real_part").solve(np.tile(a, (copies, 1, 1)))[0]
    real = (a != 0) | np.eye(len(a), dtype=bool)
    np.testing.assert_allclose(y[real], expected[real], rtol=1e-9)
    assert not y[~real].any()


def test_stiff_and_wide_ranging_matrices():
    rates = np.array([[-1e9, 1e9], [0, -1.0]])
    np.testing.assert_allclose(operation("exp").solve(rates[None])[0], [[0, 1 / (1 - 1e-9) / np.e], [0, 1 / np.e]])
    angles = np.diag([1e6, 1.0])
    np.testing.assert_allclose(operation("sin").solve(angles[None])[0], np.sin(angles), rtol=1e-9)
    for scale in (1e-300, 1e300):
        x = np.tile(RANDOM, (48, 1, 1))
        np.testing.assert_allclose(operation("sign").solve(x * scale), operation("sign").solve(x), rtol=1e-10)


@pytest.mark.parametrize("p", [0.5, 1 / 3, 2.0, -2.0, 0.0])
def test_the_fractional_power_is_a_power(p):
    solver = Problem(DataConfig(operation="matrix_fractional_power", p=p)).operations["matrix_fractional_power"]
    np.testing.assert_allclose(solver.solve(hide(np.diag([1, 4, 9.0]))[None])[0], hide(np.diag([1, 4**p, 9**p])), 1e-11)


def test_sparse_whole_matrices_have_a_logarithm_exactly_when_they_are_regular():
    """Most are reducible, and many are singular or defective. A rotation hides that structure in round-off."""
    rng = np.random.default_rng(0)
    x = rng.integers(-1, 2, (500, 6, 6)) * (rng.random((500, 6, 6)) < 0.6) * 1.0
    q = np.linalg.qr(rng.normal(size=(100, 6, 6))).Q
    solver = operation("log", complex_targets="real_part")
    y = solver.solve(x)
    assert (np.isnan(y[:, 0, 0]) == (np.linalg.det(x).round() == 0)).all()
    np.testing.assert_allclose(solver.solve(q @ x[:100] @ q.mT), q @ y[:100] @ q.mT, atol=1e-10)

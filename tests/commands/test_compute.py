import math

import mpmath
import numpy as np
import pytest

from src.commands import main
from src.config import DataConfig
from src.linalg import Problem
from src.linalg.reference import check_inputs
from src.storage.matrices import open_matrices
from src.storage.results import WRITERS
from src.utils import UserError


@pytest.fixture
def compute(tmp_path, monkeypatch, capsys):
    """Run the command on an array, or on text, and return its status, output and messages."""
    monkeypatch.chdir(tmp_path)

    def run(matrices, operation, *flags):
        name = "in.csv" if isinstance(matrices, str) else "in.npy"
        (tmp_path / name).write_text(matrices) if isinstance(matrices, str) else np.save(name, matrices)
        return main(["compute", "--operation", operation, name, *flags]), *capsys.readouterr()

    return run


def printed(out):
    return np.loadtxt(out.splitlines(), ndmin=2)


def test_a_stack_gives_a_stack_in_full_precision(compute):
    x = np.random.default_rng(0).uniform(-5, 5, (4, 3, 3))
    assert compute(x, "matrix_exponential", "--output", "out.npy")[:2] == (0, "")
    with mpmath.workdps(30):
        expected = np.array([mpmath.expm(mpmath.matrix(a.tolist())).tolist() for a in x], dtype=float)
    np.testing.assert_allclose(np.load("out.npy"), expected, rtol=1e-11, strict=True)


@pytest.mark.parametrize("shape", [(2, 2), (1, 2, 2)])
def test_the_result_has_the_dimensions_of_the_input(compute, shape):
    compute(np.array([[1, 2], [3, 4]]).reshape(shape), "transpose", "--output", "out.npy")
    assert np.array_equal(np.load("out.npy"), np.array([[1, 3], [2, 4]]).reshape(shape))


@pytest.mark.parametrize(
    ("matrices", "flags", "expected"),
    [
        ("a;b\n0,5;1\n0;0,5\n", ["matrix_function", "--function", "1/(1-x)"], [[2, 4], [0, 2]]),
        ("8,0\n0,27\n", ["matrix_fractional_power", "--p", str(1 / 3)], [[2, 0], [0, 3]]),
        ("-2,0\n0,1\n", ["matrix_logarithm", "--complex_targets", "real_part"], [[math.log(2), 0], [0, 0]]),
        ("3j,0\n0,-2\n", ["singularvalues"], [[3], [2]]),
        ("1,2,3,4\n5,6,7,8\n", ["transpose", "--shape", "2x2"], [[1, 3], [2, 4], [5, 7], [6, 8]]),
        ("9,8\n1.234,1\n", ["transpose", "--labels", "header", "--decimal", "point"], [[1.234], [1]]),
    ],
)
def test_flags_reach_the_solver_and_the_reader(compute, matrices, flags, expected):
    status, out, err = compute(matrices, *flags)
    assert (status, err) == (0, "")
    np.testing.assert_allclose(printed(out), expected, atol=1e-13)


@pytest.mark.parametrize("suffix", WRITERS)
def test_a_quantum_propagator_in_every_format(compute, suffix):
    assert compute("0,-0.5i\n-0.5i,0\n", "matrix_exponential", "--output", f"out{suffix}")[0] == 0
    ((result,),) = open_matrices(f"out{suffix}", allow_complex=True).batches
    c, s = math.cos(0.5), math.sin(0.5)
    np.testing.assert_allclose(result, [[c, -1j * s], [-1j * s, c]], rtol=1e-14)


def test_a_complex_result_of_a_real_matrix_is_given_on_request(compute):
    assert compute("-4,0\n0,9\n", "matrix_sqrt", "--complex_targets", "keep", "--output", "out.npy")[0] == 0
    np.testing.assert_allclose(np.load("out.npy"), np.diag([2j, 3]), atol=1e-15)


def test_real_matrices_before_complex_ones(compute):
    x = np.tile(np.eye(3, dtype=complex), (30_000, 1, 1))
    x[-1] *= 1j
    assert compute(x, "matrix_cube", "--output", "out.npy")[0] == 0
    assert np.array_equal(np.load("out.npy"), x.conj())
    text = "1,0\n0,1\n\n" * 20_000 + "1j,0\n0,1\n"
    status, _, err = compute(text, "matrix_cube", "--output", "out.npy")
    assert status == 2 and "--complex_targets keep" in err


def test_a_float32_file_is_judged_by_its_own_precision(compute):
    a = np.array([[0.01, 0.07], [0.07, 0.49]])
    status, out, _ = compute(a.astype(np.float32), "matrix_sqrt")
    assert status == 0
    np.testing.assert_allclose(printed(out), a / math.sqrt(0.5), rtol=1e-6)


def test_matrices_without_a_result_do_not_cost_the_others(compute):
    x = np.tile(2 * np.eye(3), (40_000, 1, 1))
    x[[35_000, 36_000]] = 1
    status, _, err = compute(x, "invert_matrix", "--output", "out.npy")
    assert status == 1 and "2 of 40,000" in err and "matrix 35001: it is singular" in err
    assert "--matrix_type" not in err
    y = np.load("out.npy")
    assert np.isnan(y[[35_000, 36_000]]).all()
    assert (np.delete(y, [35_000, 36_000], axis=0) == np.eye(3) / 2).all()


def test_a_logarithm_that_is_not_real_names_the_flag(compute):
    status, out, err = compute("-2,0\n0,1\n", "matrix_logarithm")
    assert status == 1 and np.isnan(printed(out)).all() and "--complex_targets real_part" in err


@pytest.mark.parametrize(
    ("matrices", "flags", "message"),
    [
        ("1,2\n2,1\n\n1,2\n3,4\n", ["eigenvalues"], "matrix 2: eigenvalues needs a symmetric matrix"),
        ("1,2\n3,4\n\n1,2,3\n4,5,6\n", ["matrix_sine"], "matrix 2: matrix_sine needs a square matrix"),
        (np.ones((5, 9)), ["matrix_sine"], "--shape 3,3"),
        (np.ones((6, 2)), ["matrix_sine"], "--shape 2,2"),
        (np.eye(2) * 1j, ["eigenvalues"], "complex"),
        ("1\n", ["matrix_sine", "--complex_targets", "ask"], "real_part, keep"),
        (f"{10**400}\n", ["transpose"], "infinite"),
        ("1,2\n3,inf\n", ["transpose"], "infinite"),
        ("1\n", ["cotraining"], "name one"),
        ("1\n", ["exponential"], "matrix_exponential"),
        ("1\n", ["transpose", "--function", "x"], "no effect"),
        ("1\n", ["transpose", "--shape", "3"], "ROWS,COLS"),
    ],
)
def test_bad_input_is_one_line_and_leaves_the_old_output(compute, tmp_path, matrices, flags, message):
    (tmp_path / "out.json").write_text("old")
    status, _, err = compute(matrices, *flags, "--output", "out.json")
    assert status == 2 and message in err and err.count("\n") == 1
    assert (tmp_path / "out.json").read_text() == "old"


@pytest.mark.parametrize("output", ["in.csv", "link.csv"])
def test_the_input_is_never_overwritten(compute, tmp_path, output):
    (tmp_path / "link.csv").symlink_to("in.csv")
    status, _, err = compute("1,2\n3,4\n", "transpose", "--output", output)
    assert status == 2 and "it is the input" in err
    assert (tmp_path / "in.csv").read_text() == "1,2\n3,4\n"


@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_the_symmetry_check_agrees_with_the_solver(scale):
    operation = Problem(DataConfig("eigenvalues")).operations["eigenvalues"]
    close, far = (scale * np.array([[[1, 1], [1 + error, 1]]]) for error in (0.9e-6, 1.1e-6))
    check_inputs(operation, close)
    assert np.isfinite(operation.solve(close)).all() and np.isnan(operation.solve(far)).all()
    with pytest.raises(UserError, match="matrix 8: .* row 1, column 2"):
        check_inputs(operation, far, 7)

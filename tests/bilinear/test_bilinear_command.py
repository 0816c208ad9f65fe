import numpy as np
import pytest

from src.bilinear import write_scheme
from src.commands import main
from src.experiments.bench.bilinear import measure


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(line, status=0):
        assert main(["bilinear", *line.split()]) == status
        out, err = capsys.readouterr()
        return err if status == 2 else out

    return command


def test_search_verify_export(run, tmp_path):
    assert "rank 7, exact" in run("search 2,2,2 --output s")
    assert "exponent 2.8074" in run("verify s")
    assert "p7 = " in run("export s")
    run("export s --format numpy --output f.py")
    assert "def multiply" in (tmp_path / "f.py").read_text()
    (tmp_path / "bad").write_text((tmp_path / "s").read_text().replace("-1", "1", 1))
    assert "the coefficient of" in run("verify bad", status=1)


def test_only_a_better_scheme_replaces_the_file(run, tmp_path):
    run("search 2,2,3 --rank 12 --output s")
    run("search 2,2,3 --rank 11 --output s")
    best = (tmp_path / "s").read_text()
    assert "rank 11" in best
    assert "best residual" in run("search 2,2,3 --rank 9 --output s", status=1)
    assert "s is kept" in run("search 2,2,3 --rank 12 --seed 1 --output s")
    assert "p10 = " in run("search 2,2,3 --rank 10 --border --output s")
    assert (tmp_path / "s").read_text() == best


def test_floats_that_a_scheme_would_get_wrong_are_refused(run, border, tmp_path):
    write_scheme("s", border)
    np.save("a.npy", np.random.default_rng(0).normal(size=(54, 54)))
    assert "past --tolerance 0.001" in run("multiply s a.npy a.npy --lam 0.1 --output c.npy", status=2)
    assert not (tmp_path / "c.npy").exists()
    run("multiply s a.npy a.npy --lam 0.1 --tolerance 1")
    run("multiply s a.npy a.npy --tolerance 1e-6")


def test_own_tensor(run):
    np.save("t.npy", [[[1, 0], [0, 1]], [[0, 1], [-1, 0]]])
    run("search --tensor t.npy --rank 3 --output s")
    assert "proved for the 2×2×2 tensor: rank 3" in run("verify s --tensor t.npy")


def test_multiply(run, border, tmp_path):
    write_scheme("s", border)
    a = np.arange(-8, 28).reshape(6, 6)
    np.save("a.npy", a)
    out = run("multiply s a.npy a.npy --output c.npy")
    assert "multiplications: 180 " in out
    assert out.endswith("NumPy: 0\n")
    np.testing.assert_array_equal(np.load("c.npy"), a @ a, strict=True)
    run("multiply s a.npy a.npy --boolean --output c.npy")
    np.testing.assert_array_equal(np.load("c.npy"), (a != 0) @ (a != 0), strict=True)
    (tmp_path / "big.csv").write_text(f"{10**30},1\n0,1\n")
    assert run("multiply s big.csv big.csv --output c.csv").endswith("NumPy: 0\n")
    assert str(10**60) in (tmp_path / "c.csv").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("search 2,2", "three sizes"),
        ("search 0,2,2", "positive"),
        ("search 9,9,9 --rank 500", "too large"),
        ("search 999,999,999", "limit"),
        ("search 2,2,2 --rank 0", "rank must"),
        ("search 2,2,2 --seconds nan", "seconds must"),
        ("search 2,2,2 --start uniform", "normal, lognormal, cauchy"),
        ("search 2,2,2 --max_pole 1", "border"),
        ("search 2,2,2 --output missing/s", "folder"),
        ("search --tensor objects.npy", "not an .npy file of numbers"),
        ("verify missing", "missing"),
        ("verify objects.npy", "not a scheme"),
        ("search --tensor objects.npy --output objects.npy", "is the input"),
        ("export objects.npy --output ./objects.npy", "is the input"),
        ("multiply s a.npy objects.npy --output objects.npy", "is the input"),
        ("search 2,2,2 --output objects.npy", "no scheme for"),
    ],
)
def test_bad_input_is_one_line(run, line, message):
    np.save("objects.npy", np.array([{}]))
    error = run(line, status=2)
    assert message in error
    assert error.count("\n") == 1


def test_quick_benchmark():
    names = [name for name, ours, baseline in measure(quick=True)]
    assert names[0] == "proved scheme 2,2,2 rank 7"
    assert "recursion" in names[-1]

import json

import numpy as np
import pytest

from src.commands import main

SMALL = ["relu-exp", "--n", "2", "--bound", "1", "--eps", "1e-6", "--recursive"]


def test_report(capsys):
    assert main([*SMALL, "--json"]) == 0
    facts = json.loads(capsys.readouterr().out)
    assert all(0 < facts["measured"][kind]["error"] <= facts["guaranteed_error"] for kind in ("random", "corner"))
    assert facts["theorem"]["width"] == facts["theorem"]["K"] * 2 ** facts["theorem"]["K"]
    assert main(SMALL) == 0
    assert f"{facts['weights']:,}" in capsys.readouterr().out


def test_applies_to_a_file(tmp_path, capsys):
    angles = np.linspace(-1, 1, 5)[:, None, None]
    quarter_turn = np.array([[0, -1], [1, 0]])
    np.save(tmp_path / "in.npy", angles * quarter_turn)
    rotations = np.cos(angles) * np.eye(2) + np.sin(angles) * quarter_turn
    flags = [*SMALL, "--input", str(tmp_path / "in.npy")]
    assert main(flags) == 0
    assert np.allclose(np.loadtxt(capsys.readouterr().out.splitlines()).reshape(5, 2, 2), rotations, rtol=0, atol=1e-6)
    assert main([*flags, "--output", str(tmp_path / "out.npy")]) == 0
    assert np.allclose(np.load(tmp_path / "out.npy"), rotations, rtol=0, atol=1e-6)


def test_a_late_matrix_outside_the_cube_leaves_the_output_alone(tmp_path, capsys):
    matrices = np.zeros((70_000, 2, 2))
    matrices[-1, 1, 0] = -1.5
    np.save(tmp_path / "in.npy", matrices)
    (output := tmp_path / "out.csv").write_text("earlier")
    assert main([*SMALL, "--input", str(tmp_path / "in.npy"), "--output", str(output)]) == 2
    assert "matrix 70000 has the entry -1.5" in capsys.readouterr().err
    assert output.read_text() == "earlier"


def test_sizes_and_plots_a_network_too_large_to_build(tmp_path, capsys):
    flags = ["--n", "3", "--bound", "1", "--eps", "1e-3", "--size_only", "--json", "--plot", str(tmp_path / "a.png")]
    assert main(["relu-exp", *flags]) == 0
    assert json.loads(capsys.readouterr().out)["weights"] > 10**9
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("flags", "reason"),
    [
        ("--n 3 --bound 1 --eps 1e-3", "GB of memory"),
        ("--n 8 --bound 1 --eps 1e-5", "too large for any memory"),
        ("--n 1000 --bound 0.1 --eps 1e40", "too large"),
        ("--n 1000 --bound 0.001 --eps 1e-3 --recursive", "GB of memory"),
        ("--n 2 --bound 1 --eps 1e-2 --max_gigabytes 0.001", "--max_gigabytes is 0.001"),
        ("--n 2 --bound 1 --eps 1e-16", "float64"),
        ("--n 2 --bound 1 --eps 5e-324 --recursive", "float64"),
        ("--n 10 --bound 10 --eps 1e-3 --recursive", "float64"),
        ("--n 2 --bound 1e308 --eps 1", "limit of 100"),
        ("--n 0 --bound 1 --eps 1", "n must"),
        ("--n 2 --bound nan --eps 1", "bound must"),
        ("--n 2 --bound 1 --eps 0", "eps must"),
        ("--n 2 --bound 1 --eps 1 --function log", "exp, sin, cos"),
        ("--n 2 --bound 1 --eps 1 --samples 0", "samples must"),
        ("--n 2 --bound 1 --eps 1 --output a.npy", "needs --input"),
        ("--n 2 --bound 1 --eps 1 --plot a.txt", ".png"),
    ],
)
def test_refusals(flags, reason, capsys):
    assert main(["relu-exp", *flags.split()]) == 2
    out, err = capsys.readouterr()
    assert reason in err and err.count("\n") == 1 and not out

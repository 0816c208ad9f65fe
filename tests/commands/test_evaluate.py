"""Evaluations that last, and what is said of each failure."""

import json

import numpy as np
import pytest

import src
from src.commands import main


def test_saved_scores_of_a_folder_make_a_transfer_table(tiny, tmp_path):
    families = ("general", "symmetric")
    runs = [
        src.train(**tiny("equivariant", matrix_type=name, epoch_size=3200, eval_size=200)).path for name in families
    ]
    for name in (*families, "symmetric"):  # the same test again replaces its own score
        assert main(["evaluate", str(tmp_path), "--matrix_type", name, "--save"]) == 0
    assert [len(list(run.glob("evaluations/*.json"))) for run in runs] == [2, 2]
    layout = ["--rows", "matrix_type", "--columns", "test_matrix_type", "--max_plots", "0"]
    assert main(["report", str(tmp_path), *layout]) == 0
    rows = [line for line in (tmp_path / "report.md").read_text().splitlines() if line.startswith("| general")]
    cells = [src.evaluate(runs[0], matrix_type=name)["accuracy"]["0.05"] for name in families]
    assert any([cell.strip(" *") for cell in row.split("|")[2:4]] == [f"{x:.2f}" for x in cells] for row in rows), rows


def test_each_failure_has_its_row_and_what_may_explain_it(tmp_path):
    stack = np.array([np.diag([1.0, -2, 3]), np.diag([1e-5, -2e-5, 3])])
    src.evaluate("sign-3x3", data=stack, failures=tmp_path / "wrong.jsonl", plot=tmp_path / "errors.svg")
    (record,) = map(json.loads, (tmp_path / "wrong.jsonl").read_text().splitlines())
    assert record["index"] == 1 and record["error"] > 0.05 and record["residuals"]
    np.testing.assert_allclose(record["spectrum"], [[-2e-5, 0], [1e-5, 0], [3, 0]], atol=1e-8)
    assert record["singularity_distance"] == pytest.approx(1e-5, rel=1e-3)
    assert "ondition number" in (tmp_path / "errors.svg").read_text()

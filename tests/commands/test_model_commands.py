import json
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
import torch

import src
from src.commands import main
from src.config.plugins import load_plugins
from src.experiments.bench import SUITES, measure, plain
from src.linalg.registry import BUILT_IN
from src.model.token_transformer import Stack


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--operation matrix_sgn", "matrix_sign"),
        ("--share_inout_emb true", "--env_name numeric"),
        ("--env_name mlp --output_encoding FP15", "matrix_function or tokens or numeric"),
        ("--output_encoding FP16", "unknown encoding"),
        ("--dimension 5 --encoding P10 --max_output_len 80", "at least 129"),
        ("--batch_size many", "whole number"),
        ("--min_dimension 4 --max_dimension 2", "exceeds"),
        ("--enc_emb_dim 31", "multiple"),
        ("--validation_metrics accuracy", "no metric"),
        ("--exp_id ../x", "under --dump_path"),
        ("--operation matrix_function --function __import__('os')", "--function"),
        ("--train_size 99999999999", "limit is"),
        ("--colour red", "unrecognized"),
    ],
)
def test_a_bad_flag_gets_one_line_and_writes_nothing(line, message, tmp_path, capsys):
    assert main(["train", "--dump_path", str(tmp_path), *line.split()]) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert not list(tmp_path.iterdir())


def test_help_and_flag_errors_import_no_heavy_library(root):
    script = """
import contextlib, sys
from src.commands import COMMANDS, main
for name in COMMANDS:
    with contextlib.suppress(SystemExit):
        main([name, "--help"])
assert main(["train", "--output_encoding", "x"]) == main(["evaluate", "nowhere"]) == 2
sys.exit(" ".join({"torch", "scipy", "sympy", "pandas", "matplotlib"} & set(sys.modules)) or 0)
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_train_evaluate_predict(tiny, words, tmp_path, capsys):
    assert main(["train", *words(tiny(exp_id="a", max_dimension=4))]) == 0
    assert "ceiling" in capsys.readouterr().out
    run = str(tmp_path / "debug/a")

    assert main(["evaluate", run, "--json", "--failures", str(tmp_path / "wrong.jsonl")]) == 0
    score = json.loads(capsys.readouterr().out)
    assert score["accuracy"] == json.loads((tmp_path / "debug/a/result.json").read_text())["score"]["accuracy"]
    assert list(score["accuracy"]) == ["0.05", "0.02", "0.01", "0.005"] and list(score["by_size"]) == ["3-3", "4-4"]
    assert len((tmp_path / "wrong.jsonl").read_text().splitlines()) == round(24 * (1 - score["accuracy"]["0.05"] / 100))
    assert main(["evaluate", run, "--dimension", "2", "--matrix_type", "symmetric", "--beam_size", "3"]) == 0
    assert "any of 3" in capsys.readouterr().out
    assert main(["evaluate", run, "--operation", "matrix_sine"]) == 2

    x = np.random.default_rng(0).uniform(-5, 5, (20, 3, 3))
    x[6] *= 10
    np.save(tmp_path / "x.npy", x)
    outputs = [
        f"--{flag}={tmp_path / name}"
        for flag, name in (("output", "y.npy"), ("checks", "c.csv"), ("attention", "a.npz"))
    ]
    assert main(["predict", run, str(tmp_path / "x.npy"), "--raw", *outputs]) == 0
    np.testing.assert_array_equal(np.load(tmp_path / "y.npy"), src.load(run).predict(x, raw=True))
    assert np.loadtxt(tmp_path / "c.csv", delimiter=",", skiprows=1)[:, -2].nonzero()[0] == [6]
    assert np.load(tmp_path / "a.npz")["encoder.0.self_attention"].shape == (20, 2, 9, 9)


def test_several_test_distributions(tiny):
    model = src.train(
        **tiny(
            operation="eigenvalues",
            eigen_distribution="laplace,uniform",
            additional_test_distributions="positive;marcenko",
        )
    )
    assert "marcenko_numeric_beam_acc" in (model.path / "train.log").read_text()
    assert list(src.evaluate(model)["other_sets"]) == ["positive", "marcenko"]


@pytest.mark.parametrize("name", ["markov_chain", "lyapunov", "tangent_space"])
def test_the_examples_run(name, root, capsys):
    load_plugins(str(root / "examples" / f"{name}.py"))
    assert "exact" in capsys.readouterr().out


@pytest.mark.parametrize("suite", sorted(SUITES.keys() - {"bilinear"}))
def test_each_benchmark_runs_and_names_its_cases(suite):
    rows = list(measure(suite, quick=True))
    assert len({case for case, *_ in rows}) == len(rows) > 0
    assert all(0 < seconds < np.inf for _, *times in rows for seconds in times)


def test_a_ratio_above_one_means_that_we_are_faster(monkeypatch, capsys):
    monkeypatch.setattr("src.commands.bench.measure", lambda suite, quick: [("case", 0.5, 2.0)])
    assert main(["bench", "data", "--json"]) == 0
    row = json.loads(capsys.readouterr().out)
    assert (row["ours_per_second"], row["baseline_per_second"], row["ratio"]) == (2, 0.5, 4)


@pytest.mark.parametrize("operation", plain.SCIPY)
def test_the_baselines_compute_what_we_do(operation):
    a = np.array([[3.0, 1, 0], [0.5, 2, -1], [0, 1, 1]])
    np.testing.assert_allclose(plain.solve(operation, a), src.compute(a, operation), atol=1e-12)


def test_the_scoring_benchmark_decodes_as_many_tokens_as_its_baseline(monkeypatch):
    steps, forward = Counter(), Stack.forward

    def count(self, ids, mask, sources=None, caches=None):
        steps[torch.backends.cuda.flash_sdp_enabled()] += caches is not None  # the baseline turns fused attention off
        return forward(self, ids, mask, sources, caches)

    monkeypatch.setattr(Stack, "forward", count)
    assert next(measure("numeric", quick=True))[0].startswith("evaluate")
    assert steps[True] == steps[False] > 29


def test_the_operations_benchmark_covers_every_operation():
    assert plain.SOLVERS.keys() == BUILT_IN - {"cotraining"}

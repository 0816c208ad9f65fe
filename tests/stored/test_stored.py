"""Runs and surrogates as each format stored them, with the answers that they then gave."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import scipy.linalg

import src
from src.experiments.report import write_report
from src.storage.runs import Run

HERE = Path(__file__).parent


@pytest.mark.parametrize("name", ["format-1", "format-2", "tokens-unpooled", "tokens-pooled"])
def test_a_stored_model_gives_the_same_answers(name):
    model = src.load(HERE / name)
    then = json.loads((HERE / f"{name}.json").read_text())
    answers = model.predict(then["inputs"], raw=True)
    np.testing.assert_allclose(answers, then["answers"], rtol=0.011)  # another CPU may round a last digit the other way
    assert (answers == then["answers"]).mean() > 0.9
    log_probs = [hypotheses[0].log_prob for hypotheses in model.generate(then["inputs"])]
    np.testing.assert_allclose(log_probs, then["log_probs"], atol=1e-2)


@pytest.mark.parametrize("name", ["format-1", "tokens-unpooled", "tokens-pooled"])
def test_a_stored_run_trains_on(tmp_path, name):
    shutil.copytree(HERE / name, tmp_path / "stored" / name)
    path = src.train(dump_path=str(tmp_path), exp_name="stored", exp_id=name, max_epoch=2).path
    assert [record["samples"] for record in Run(path).read_metrics()] == [9600, 19200]


def test_a_new_run_takes_the_guidance_of_the_weights_that_it_starts_from(tmp_path):
    budget = {"epoch_size": 96, "max_epoch": 1, "eval_size": 8}
    model = src.train(dump_path=str(tmp_path), reload_model=str(HERE / "tokens-unpooled"), **budget)
    assert not model.config.guidance.pooled_numbers


def test_a_format_2_run_knows_its_training_matrices_and_its_saved_score(tmp_path):
    matrices = np.unique(np.load(HERE / "format-2-matrices.npy"), axis=0)
    assert src.evaluate(HERE / "format-2", data=matrices)["count"] == 2 * (len(matrices) // 10)
    shutil.copytree(HERE / "format-2", tmp_path / "run")
    assert write_report(tmp_path, max_plots=0).faults == []
    assert "50%" in (tmp_path / "report.md").read_text()


def test_a_format_1_surrogate_keeps_its_bound():
    a = np.array([[0.5, 0.3], [0.3, 0.2]])
    np.testing.assert_allclose(src.load_surrogate(HERE / "surrogate-1.json")(a), scipy.linalg.logm(a), atol=5e-4)

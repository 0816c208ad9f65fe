"""A run as release 0.1.0 stored it, with that release's answers."""

import json
import shutil
from pathlib import Path

import numpy as np

import src
from src.storage.runs import Run

HERE = Path(__file__).parent


def test_a_format_1_model_gives_the_same_answers():
    model, then = src.load(HERE / "format-1"), json.loads((HERE / "format-1.json").read_text())
    answers = model.predict(then["inputs"], raw=True)
    np.testing.assert_allclose(answers, then["answers"], rtol=0.011)  # another CPU may round a last digit the other way
    assert (answers == then["answers"]).mean() > 0.9
    log_probs = [hypotheses[0].log_prob for hypotheses in model.generate(then["inputs"])]
    np.testing.assert_allclose(log_probs, then["log_probs"], atol=1e-2)


def test_a_format_1_run_trains_on(tmp_path):
    shutil.copytree(HERE / "format-1", tmp_path / "stored" / "format-1")
    path = src.train(dump_path=str(tmp_path), exp_name="stored", exp_id="format-1", max_epoch=2).path
    assert [record["samples"] for record in Run(path).read_metrics()] == [9600, 19200]

"""Nothing that took time to make is lost, and what is damaged gets a remedy."""

import json
from pathlib import Path

import numpy as np
import pytest

import src
from src.commands import main


@pytest.fixture
def flags(tiny):
    return tiny("equivariant", exp_id="a", max_epoch=2)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.glob("*.*") if path.suffix in (".pth", ".json")}


@pytest.mark.parametrize(
    "line",
    [
        "evaluate exp-3x3 --data a.npy --failures link.npy",
        "predict exp-3x3 a.npy --checks link.npy",
        "predict exp-3x3 a.npy --output b.csv --checks b.csv",
        "predict exp-3x3 a.npy --output b.csv --attention missing/c.npz",
        "surrogate apply exp-disc a.npy --output link.npy",
    ],
)
def test_outputs_are_checked_before_the_work(line, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", np.eye(3))
    Path("link.npy").hardlink_to("a.npy")
    assert main(line.split()) == 2
    assert "cannot write" in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.npy", "link.npy"]
    np.testing.assert_array_equal(np.load("a.npy"), np.eye(3))


def test_a_finished_run_without_its_checkpoints_stays_finished(flags):
    path = src.train(**flags).path
    for checkpoint in path.glob("checkpoint*.pth"):
        checkpoint.unlink()
    before = contents(path)
    assert src.train(**flags).path == path
    with pytest.raises(src.UserError, match="was started with --operation"):
        src.train(**flags, operation="matrix_sine")
    assert contents(path) == before


def test_each_train_of_a_slurm_job_has_its_own_run_and_finds_it_after_a_requeue(tiny, monkeypatch):
    def job():
        return [src.train(**tiny("mlp", operation=name)) for name in ("transpose", "matrix_sine")]

    monkeypatch.setenv("SLURM_JOB_ID", "41")
    assert [(model.path.name, model.config.data.operation) for model in job()] == [
        ("41", "transpose"),
        ("41-2", "matrix_sine"),
    ]
    monkeypatch.setenv("SLURM_RESTART_COUNT", "1")
    assert [model.path.name for model in job()] == ["41", "41-2"]


def test_a_tilde_is_the_home_folder_and_none_is_no_name(tiny, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    matrices = np.random.default_rng(0).normal(size=(50, 2, 2))
    path = src.train(**tiny("equivariant", dump_path="~/runs", exp_id=None, data=matrices)).path
    assert [folder.name for folder in tmp_path.iterdir()] == ["home"] and path.name != "None"


@pytest.mark.parametrize("name", ["metrics.jsonl", "result.json", "config.json"])
def test_a_damaged_record_is_recovered(flags, name):
    path = src.train(**flags).path
    score = json.loads((path / "result.json").read_text())["score"]
    (path / name).write_text((path / name).read_text()[:-20])
    src.train(**flags)
    assert json.loads((path / "result.json").read_text())["score"] == score
    assert main(["report", str(path.parent), "--max_plots", "0"]) == 0


def test_damaged_best_weights_name_a_remedy_that_works(flags):
    path = src.train(**flags).path
    (best,) = path.glob("best-*.pth")
    best.write_bytes(best.read_bytes()[:1000])
    with pytest.raises(src.UserError, match="delete it and result.json"):
        src.train(**flags)
    best.unlink()
    (path / "result.json").unlink()
    assert src.train(**flags).path == path and (path / "result.json").exists()

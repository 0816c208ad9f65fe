"""Stopping, resuming, and the ways in which a run can go wrong."""

import errno
import json
import os
import signal
import subprocess
import sys
import time

import pytest
import torch

import src
from src.runtime.signals import Interrupted
from src.storage.checkpoints import Checkpoint
from src.storage.runs import Run
from src.training.updater import Updater
from src.utils import UserError


def weights(path):
    return Checkpoint.load(path / "checkpoint.pth").model


def assert_identical(first, second):
    torch.testing.assert_close(weights(first), weights(second), rtol=0, atol=0)
    assert [r["scores"] for r in Run(first).read_metrics()] == [r["scores"] for r in Run(second).read_metrics()]


def after_update(monkeypatch, step, action):
    original = Updater.__call__

    def update(self, batches, at, spent):
        loss = original(self, batches, at, spent)
        if at + 1 == step:
            action(self)
        return loss

    monkeypatch.setattr(Updater, "__call__", update)


@pytest.mark.parametrize(
    ("env", "more", "signum", "step"),
    [
        ("matrix_function", {"echo": 2, "max_dimension": 4, "dropout": 0.1}, signal.SIGINT, 3),
        ("numeric", {"dropout": 0.1, "accumulate_gradients": 2, "dimension": 2}, signal.SIGTERM, 2),
        ("mlp", {"mlp": "deep", "train_size": 40}, signal.SIGTERM, 5),
        ("equivariant", {}, signal.SIGINT, 4),
        ("tokens", {"encoding": "P10", "dimension": 2}, signal.SIGINT, 5),
    ],
)
def test_a_stopped_run_ends_bit_identical(tiny, monkeypatch, env, more, signum, step):
    flags = tiny(env, epoch_size=64, max_epoch=3, device="cpu", **more)
    whole = src.train(**flags, exp_id="whole").path
    with monkeypatch.context() as patch, pytest.raises(Interrupted):
        after_update(patch, step, lambda _: os.kill(os.getpid(), signum))
        src.train(**flags, exp_id="broken")
    broken = whole.with_name("broken")
    assert Checkpoint.load(broken / "checkpoint.pth").progress["step"] == step
    src.train(dump_path=flags["dump_path"], exp_id="broken", device="cpu")
    assert_identical(whole, broken)


def test_a_killed_process_resumes_bit_identical_and_locks_its_run_while_alive(tiny, words, root, tmp_path):
    flags = tiny("equivariant", epoch_size=640, max_epoch=8, device="cpu")
    run = Run(tmp_path / "debug" / "killed")
    with subprocess.Popen(
        [sys.executable, root / "train.py", *words(flags), "--exp_id", "killed"], stderr=subprocess.DEVNULL
    ) as process:
        try:
            while not run.checkpoint.exists():
                assert process.poll() is None
                time.sleep(0.005)
            process.send_signal(signal.SIGSTOP)
            with pytest.raises(UserError, match="another process"):
                src.train(**flags, exp_id="killed")
        finally:
            process.kill()
    assert not run.result.exists()
    assert_identical(src.train(**flags, exp_id="killed").path, src.train(**flags, exp_id="whole").path)


def test_conflicting_flags_leave_the_run_alone(tiny):
    path = src.train(**tiny(exp_id="a")).path
    before = (path / "checkpoint.pth").read_bytes()
    for change in ({"operation": "matrix_sine"}, {"max_epoch": 9}, {"output_encoding": "FP15"}):
        with pytest.raises(UserError, match=f"started with --{next(iter(change))}"):
            src.train(**tiny(exp_id="a", **change))
    src.train(**tiny(exp_id="a", output_encoding="float,2,1000"))
    assert (path / "checkpoint.pth").read_bytes() == before


def test_a_run_that_does_not_anneal_can_be_extended(tiny):
    src.train(**tiny("mlp", exp_id="a", eval_every=1, device="cpu"))
    extended, whole = (
        src.train(**tiny("mlp", exp_id=name, eval_every=1, max_epoch=3, device="cpu")).path for name in "ab"
    )
    assert_identical(extended, whole)
    assert json.loads((extended / "result.json").read_text())["samples"] == 96


def test_a_damaged_checkpoint_is_named_and_the_previous_one_resumes(tiny):
    flags = tiny("mlp", exp_id="a", max_epoch=3, eval_every=1, device="cpu")
    run = Run(src.train(**flags).path)
    expected, content = weights(run.path), bytearray(run.checkpoint.read_bytes())
    content[len(content) // 2] ^= 1
    run.checkpoint.write_bytes(content)
    with pytest.raises(UserError, match="damaged.*checkpoint-previous.pth"):
        src.train(**flags)
    run.checkpoint.unlink()
    src.train(**flags)
    torch.testing.assert_close(weights(run.path), expected, rtol=0, atol=0)


def test_a_full_disk_leaves_the_last_checkpoint(tiny, monkeypatch, tmp_path):
    def full(content, file):
        file.write(b"half")
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    after_update(monkeypatch, 3, lambda _: monkeypatch.setattr(torch, "save", full))
    with pytest.raises(UserError, match="No space left"):
        src.train(**tiny(exp_id="a", max_epoch=3))
    assert Checkpoint.load(tmp_path / "debug/a/checkpoint.pth").progress["epoch"] == 1
    assert not list(tmp_path.rglob(".partial*"))


@pytest.mark.parametrize(("env", "factor"), [("matrix_function", float("nan")), ("mlp", 1e3)])
def test_divergence_is_reported_and_never_saved(tiny, monkeypatch, tmp_path, env, factor):
    after_update(monkeypatch, 11, lambda updater: [p.data.mul_(factor) for p in updater.parameters])
    with pytest.raises(UserError, match="diverged.*last good state"):
        src.train(**tiny(env, exp_id="a", epoch_size=160, max_epoch=3, eval_every=1))
    assert Checkpoint.load(tmp_path / "debug/a/checkpoint.pth").progress["step"] == 10


def test_a_logarithmic_loss_that_jumps_for_good_is_divergence(tiny, monkeypatch):
    after_update(monkeypatch, 120, lambda updater: [p.data.add_(3) for p in updater.parameters])
    with pytest.raises(UserError, match="diverged by update 150"):
        src.train(**tiny("equivariant", epoch_size=3200, optimizer="sgd,lr=1e-5"))


def test_early_stopping_and_the_files_of_a_run(tiny):
    flags = {"optimizer": "sgd,lr=0", "max_epoch": 9, "save_periodic": 2, "eval_verbose": 1, "beam_eval_train": 8}
    path = src.train(
        **tiny(
            "numeric",
            **flags,
            stopping_criterion="_valid_numeric_xe_loss,1",
            validation_metrics="valid_numeric_beam_acc",
        )
    ).path
    assert [record["epoch"] for record in Run(path).read_metrics()] == [0, 1, 2]
    names = {"best-valid_numeric_beam_acc.pth", "periodic-0.pth", "periodic-2.pth", "eval.valid.0.jsonl", "result.json"}
    assert names <= {file.name for file in path.iterdir()}
    assert torch.load(path / "checkpoint.pth", weights_only=True)["format"] == 2
    assert "torch" in json.loads((path / "config.json").read_text())["versions"]
    logged = [
        json.loads(line.split("__log__:")[1])
        for line in (path / "train.log").read_text().splitlines()
        if "__log__:" in line
    ]
    keys = {"xe_loss", "beam_acc", "perfect", "correct", "beam_acc_5-5", "beam_acc_d1", "beam_acc_d2", "beam_acc_nb"}
    assert {f"{name}_numeric_{key}" for key in keys for name in ("valid", "train")} <= logged[2].keys()
    assert b"valid_numeric_xe_loss" in next((path / "tensorboard").iterdir()).read_bytes()


def test_a_time_budget_ends_the_run_with_the_rate_annealed(tiny, monkeypatch):
    clock, rates = iter(range(10**6)), []
    monkeypatch.setattr("src.training.trainer.time", type("Clock", (), {"monotonic": lambda: next(clock)}))
    after_update(monkeypatch, 55, lambda updater: rates.append(updater.rate))
    flags = tiny("mlp", max_minutes=1, epoch_size=10**6, optimizer="sgd,lr=0.01")
    del flags["max_epoch"]
    assert Checkpoint.load(src.train(**flags).path / "checkpoint.pth").progress["step"] == 60
    assert rates == [pytest.approx(0.01 * 6 / 60)]


@pytest.mark.parametrize("precision", ["fp16", "bf16"])
@pytest.mark.parametrize("env", ["numeric", "matrix_function", "tokens"])
def test_half_precision_learns(tiny, env, precision):
    flags = tiny(
        env,
        operation="transpose",
        dimension=2,
        precision=precision,
        max_epoch=2,
        epoch_size=160,
        optimizer="adam,lr=0.01",
    )
    path = src.train(**flags).path
    first, last = (record["scores"]["valid"]["xe_loss"] for record in Run(path).read_metrics())
    assert last < first
    assert bool(Checkpoint.load(path / "checkpoint.pth").scaler) == (precision == "fp16")

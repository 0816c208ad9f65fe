"""The shipped scripts and `sweep --slurm`, on a real one-node SLURM."""

import json
import re
import shlex
import sys

import pytest

from src.storage.checkpoints import Checkpoint
from src.storage.runs import Run, read_json

# No epoch is validated and nothing is saved on a timer, so a checkpoint can only come from a signal.
FLAGS = {"env_name": "mlp", "train_size": 256, "eval_size": 16, "eval_every": 10**9, "save_minutes": 1000}
ON_CPU = ["--gres=none", "--cpus-per-task=1"]


@pytest.fixture
def budget(tmp_path):
    """The epochs that the next start may train. With 0, a run lasts until the test acts."""
    (tmp_path / "budget").write_text("0")
    return tmp_path / "budget"


@pytest.fixture
def sbatch(slurm, tmp_path, budget):
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} "$@" --max_epoch "$(cat {budget})"\n')
    python.chmod(0o755)
    flags = [f"--{name}={value}" for name, value in FLAGS.items()]

    def submit(script, *options):
        command = ["sbatch", "--parsable", f"--output={tmp_path}/%j.out", *ON_CPU, *options, f"scripts/{script}"]
        return slurm(*command, *flags, "--dump_path", tmp_path, PYTHON=str(python))

    return submit


@pytest.fixture
def training(until):
    def wait(run, start=1):
        """The event file is opened, at each start, after the signal handlers are in place."""
        until(lambda: len(list(run.path.glob("tensorboard/*"))) >= start, f"start {start} of {run.path}")

    return wait


def saved(run):
    return Checkpoint.load(run.checkpoint).progress


def test_two_tasks_save_on_the_warning_then_requeue_resume_and_finish(slurm, sbatch, budget, training, tmp_path):
    job = sbatch("multi_node.sh", "--nodes=1", "--ntasks-per-node=2")
    run = Run(tmp_path / "debug" / job)
    training(run)
    slurm("scancel", "--signal=USR1", job)  # as --signal=USR1@120 does, without the wait
    slurm.wait(job, "PENDING")
    epochs = saved(run)["epoch"] + 2
    budget.write_text(str(epochs))
    slurm.restart(job)
    slurm.wait(job, "COMPLETED")

    result, log = read_json(run.result), run.log.read_text()
    assert slurm.job(job)["Restarts"] == "1"
    assert result["samples"] == 256 * epochs and result["hardware"].startswith("2 × ")
    assert len(re.findall("saved update", log)) == 2 and "stopped by SIGUSR1" in log
    assert (tmp_path / f"{job}.out").read_text().count("environment mlp") == 2  # appended to, by one rank


def test_a_pre_empted_job_resumes_and_a_cancelled_one_stays_cancelled(slurm, sbatch, training, tmp_path):
    job = sbatch("one_gpu.sh")
    run = Run(tmp_path / "debug" / job)
    training(run)
    slurm("sbatch", "--partition=urgent", "--exclusive", "--output=/dev/null", "--wrap=true")
    slurm.wait(job, "PENDING")
    first = saved(run)["step"]

    slurm.restart(job)
    training(run, start=2)
    slurm("scancel", job)
    slurm.wait(job, "CANCELLED")
    assert saved(run)["step"] > first and run.log.read_text().count("saved update") == 2

    # The warning may have come just before the cancellation.
    code = "import signal; from src.runtime.signals import requeue; print(requeue(signal.SIGUSR1))"
    assert slurm(sys.executable, "-c", code, SLURM_JOB_ID=job) == "False"
    assert (slurm.job(job)["JobState"], slurm.job(job)["Restarts"]) == ("CANCELLED", "1")


def test_a_warning_requeues_one_task_of_an_array_only(slurm, sbatch, training, tmp_path):
    array = sbatch("array.sh", "--array=3-4")
    runs = [Run(tmp_path / "debug" / f"{array}_{seed}") for seed in (3, 4)]
    for run in runs:
        training(run)
    assert slurm.job(f"{array}_4")["JobId"] == array
    slurm("scancel", "--signal=USR1", f"{array}_4")
    slurm.wait(f"{array}_4", "PENDING")
    other = slurm.job(f"{array}_3")
    assert (other["JobState"], other["Restarts"]) == ("RUNNING", "0")
    assert [read_json(run.config)["flags"]["env_base_seed"] for run in runs] == [3, 4]
    assert [run.checkpoint.exists() for run in runs] == [False, True]


def test_a_sweep_submits_only_what_is_due(slurm, until, tmp_path):
    name = "it's $(touch x) 100%j"  # stays text in the script and in the output's name
    grid = FLAGS | {"max_epoch": 5, "exp_name": name, "optimizer": ["adam", "sgd,lr=1e12"]}
    (tmp_path / "grid.json").write_text(json.dumps(grid))
    sweep = [sys.executable, "-m", "src", "sweep", tmp_path / "grid.json", "--dump_path", tmp_path]

    for _ in range(2):
        assert slurm(*sweep, "--slurm", "--sbatch", "hold", "time=10").endswith("2 queued")
    tasks = slurm("squeue", "--noheader", "--array", "--format=%i").split()
    assert len(tasks) == 2 and slurm.job(tasks[0])["TimeLimit"] == "00:10:00"
    slurm("scontrol", "release", ",".join(tasks))
    until(lambda: not slurm("squeue", "--noheader"), "the array")
    status = slurm(*sweep, "--status")
    assert status.endswith("1 finished, 1 failed") and "training diverged" in status
    assert len(list((tmp_path / name / "slurm").glob("*.out"))) == 2

    assert slurm(*sweep, "--slurm", "--sbatch", "hold").endswith("1 finished, 1 queued")

import json
import os
import signal
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path

import pytest
import torch

from src.api.settings import resolve
from src.api.training import train
from src.commands import main
from src.experiments.sweep.grid import expand
from src.experiments.sweep.slurm import arrays
from src.experiments.sweep.status import State, statuses
from src.storage.checkpoints import Checkpoint
from src.storage.runs import read_json

ROOT = Path(__file__).parents[2]
SHIPPED = ROOT / "scripts" / "sweeps"
TINY = {"env_name": "mlp", "train_size": 32, "max_epoch": 3, "eval_size": 16, "cpu": True}


@pytest.fixture
def sweep_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(content):
        (tmp_path / "grid.json").write_text(content if isinstance(content, str) else json.dumps(content))
        return tmp_path / "grid.json"

    return write


def ids(jobs):
    return {job.path.name for job in jobs}


def test_a_grid_is_a_product_and_a_list_is_a_union(sweep_file):
    grids = [{"dimension": [2, 3], "batch_size": [4, 8]}, {"batch_size": "8", "dimension": [3, 5]}]
    points = [(job.flags["max_dimension"], job.flags["batch_size"]) for job in expand(sweep_file(grids))]
    assert points == [(2, 4), (2, 8), (3, 4), (3, 8), (5, 8)]
    (job,) = expand(sweep_file('{"max_len": [512, 600], "max_len": [440]}'))
    assert job.flags["max_len"] == 440 and job.path.parent == Path("runs/grid")


def test_overrides_and_seeds_replace_the_file_s_values(sweep_file):
    file = sweep_file({"min_dimension": [2, 3], "max_dimension": [4], "env_base_seed": [-1, -1]})
    assert [job.flags["env_base_seed"] for job in expand(file)] == [0, 1, 0, 1]
    jobs = expand(file, {"dimension": "6"}, seeds=3)
    assert [(job.flags["min_dimension"], job.flags["env_base_seed"]) for job in jobs] == [(6, 0), (6, 1), (6, 2)]


def test_ids_follow_the_meaning_of_the_flags(sweep_file):
    first = ids(expand(sweep_file({"operation": ["matrix_sign"], "encoding": ["P10"], "anneal": [True]})))
    assert first == {"sign-3e6ba56398fc"}  # a change here orphans every user's finished runs
    respelled = {"anneal": "on", "input_encoding": "float,2,10", "output_encoding": "P10", "operation": "matrix_sign"}
    assert ids(expand(sweep_file(respelled), {"dump_path": "elsewhere", "threads": 4})) == first
    wider = ids(expand(sweep_file(respelled | {"anneal": [False, True]}), seeds=2))
    assert len(wider) == 4 and first < wider


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("{", [], "is not JSON"),
        ("[]", [], "must hold a grid"),
        ({"dimension": []}, [], "dimension needs a list"),
        ({"function": [None]}, [], "function needs a list"),
        ({"dimenson": [3]}, [], "did you mean --dimension"),
        ({"exp_id": ["a"]}, [], "cannot set --exp_id"),
        ({"exp_name": ["../a"]}, [], "under --dump_path"),
        (TINY | {"batch_size": [8, 0]}, [], "in the run with --batch_size 0: --batch_size must be at least 1"),
        (TINY | {"dump_path": ["/nonexistent/someone/dumped"]}, [], "give --dump_path"),
        (TINY, ["--seeds", "1000000000"], "the limit is 100,000"),
        (TINY, ["--seeds", "2", "--seed", "1"], "give one"),
        (TINY, ["--jobs", "0"], "at least 1"),
        (TINY, ["--sbatch", "time=5"], "needs --slurm"),
        (TINY, ["--slurm", "--dry_run", "--sbatch", "array=1-5"], "not 'array=1-5'"),
    ],
)
def test_a_wrong_sweep_is_refused_before_any_run_starts(sweep_file, capsys, content, arguments, message):
    assert main(["sweep", str(sweep_file(content)), *arguments]) == 2
    assert message in capsys.readouterr().err and not Path("runs").exists()


def test_lawt_s_sweep_files_pass_a_dry_run(sweep_file, capsys):
    files = sorted((ROOT.parent / "shared" / "lawt" / "sweeps").glob("*.json"))
    if not files:
        pytest.skip("LAWT's sweep files are not here")
    for file in files:
        assert main(["sweep", str(file), "--dump_path", "runs", "--dry_run"]) == 0
        assert capsys.readouterr().out.endswith(f": {7 if file.stem == 'ev_generators' else 1} new\n")
    assert not Path("runs").exists()


@pytest.mark.parametrize("file", sorted(SHIPPED.glob("*/*.json")), ids=lambda file: f"{file.parent.name}/{file.stem}")
def test_every_shipped_sweep_resolves(file):
    jobs = expand(file)
    for job in jobs[:: 1 + len(jobs) // 50]:
        assert resolve(job.flags).config.run.exp_name == job.path.parent.name


def test_the_published_sweeps_have_as_many_runs_as_the_thesis():
    for name, key, count in (("mlp", "mlp", 560), ("fourier", "env_name", 840), ("table_5_2", "env_name", 20)):
        jobs = expand(SHIPPED / "published" / f"{name}.json")
        assert set(Counter((job.flags[key], job.flags["max_input_coeff"]) for job in jobs).values()) == {count}


def test_a_large_sweep_is_split_into_arrays_that_slurm_accepts(sweep_file):
    jobs = expand(sweep_file(TINY), seeds=1002)
    (_, first, _), (_, second, script) = arrays(jobs, ["gres=gpu:1"], 8)
    assert (first[-2:], second[-1]) == (["--gres=gpu:1", "--array=0-999%8"], "--array=0-1%8")
    assert [job.path.name in script for job in jobs[999:]] == [False, True, True]


def test_one_failure_does_not_stop_the_rest_and_finished_runs_are_skipped(sweep_file, capsys):
    file = sweep_file(TINY | {"optimizer": ["sgd,lr=1e12", "adam", "rmsprop"], "seed": 3})
    assert main(["sweep", str(file), "--jobs", "1"]) == 1
    printed = capsys.readouterr().out
    assert printed.endswith("2 finished, 1 failed\n") and "training diverged" in printed

    # A worker's second run is the model that the same flags give alone.
    run = expand(file)[2].run
    alone = train(progress=False, **TINY, optimizer="rmsprop", seed=3, threads=1)
    torch.testing.assert_close(Checkpoint.load(run.checkpoint).model, alone.network.state_dict(), rtol=0, atol=0)

    before = run.log.read_text()
    code = "import sys; from src.commands import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, "sweep", file, "--optimizer", "rmsprop"], env=child_env(), check=True)
    assert run.log.read_text() == before


def child_env():
    return os.environ | {"PYTHONPATH": str(ROOT)}


def wait_until_training(job, start=1):
    deadline = time.monotonic() + 120
    while len(list(job.path.glob("tensorboard/*"))) < start:
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform != "linux", reason="finds the worker through /proc")
def test_a_crash_and_ctrl_c_leave_every_run_resumable(sweep_file):
    # A budget of time that is spent across starts, and no checkpoint but that of the signal.
    file = sweep_file({"env_name": "mlp", "train_size": 0, "epoch_size": 10**9, "eval_size": 16, "max_minutes": 0.025})
    jobs = expand(file, seeds=3)
    arguments = ["sweep", str(file), "--seeds", "3", "--jobs", "1", "--cpu"]
    with subprocess.Popen([sys.executable, "-m", "src", *arguments], env=child_env(), process_group=0) as sweep:
        wait_until_training(jobs[0])
        children = Path(f"/proc/{sweep.pid}/task/{sweep.pid}/children").read_text().split()
        (worker,) = (pid for pid in children if b"sweep.worker" in Path(f"/proc/{pid}/cmdline").read_bytes())
        os.kill(int(worker), signal.SIGKILL)
        wait_until_training(jobs[1])
        assert statuses(jobs)[1].state == State.RUNNING
        os.killpg(sweep.pid, signal.SIGINT)  # as a terminal does
        assert sweep.wait(60) == 130
    assert not any(job.run.running for job in jobs)
    assert statuses(jobs) == [("failed", "the process was killed by signal 9"), ("stopped", ""), ("new", "")]
    stopped = Checkpoint.load(jobs[1].run.checkpoint).progress

    assert main([*arguments, "--seeds", "2", "--jobs", "2"]) == 0
    assert read_json(jobs[1].run.result)["samples"] > stopped["samples"] > 0
    assert not jobs[0].error.exists() and "and saved" in jobs[1].run.log.read_text()


def test_new_scoring_flags_score_again_and_train_nothing(sweep_file):
    grid = {"env_name": "mlp", "train_size": 32, "max_epoch": 1, "eval_size": 16}
    assert main(["sweep", str(sweep_file(grid))]) == 0
    (job,) = expand(sweep_file(grid | {"more_tolerance": "0.3"}))
    weights = job.run.checkpoint.stat().st_mtime_ns
    assert statuses([job])[0].state == State.TO_SCORE
    assert main(["sweep", str(sweep_file(grid | {"more_tolerance": "0.3"}))]) == 0
    assert list(read_json(job.run.result)["score"]["accuracy"]) == ["0.05", "0.3"]
    assert job.run.checkpoint.stat().st_mtime_ns == weights


def test_a_dry_run_shows_the_matrices_and_tolerances_that_runs_will_use(sweep_file, capsys):
    file = sweep_file({"env_name": ["numeric", "mlp"], "operation": "matrix_sign"})
    assert main(["sweep", str(file), "--dry_run"]) == 0
    _, _, numeric, mlp, _ = capsys.readouterr().out.splitlines()
    assert "5×5, symmetric, uniform in [-10, 10]" in numeric and "10% in norm d1" in numeric
    assert "3×3, general, uniform in [-1, 1]" in mlp and "5%, 2%, 1%, 0.5%" in mlp

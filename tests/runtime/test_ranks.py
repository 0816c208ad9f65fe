"""Two real CPU ranks against one process."""

import json
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import torch

from src.api.evaluation import evaluate
from src.api.training import train
from src.config import MachineConfig
from src.runtime.ranks import Ranks, joined
from src.storage.checkpoints import Checkpoint
from src.storage.runs import Run, read_json
from src.utils import UserError

ROOT = Path(__file__).parents[2]

# Plain SGD, since Adam would hide a gradient that is wrong by a factor.
COMMON = {"optimizer": "sgd,lr=0.01", "clip_grad_norm": 0, "batch_size": 8, "epoch_size": 48, "max_epoch": 1}
COMMON |= {"eval_size": 50, "batch_size_eval": 8, "dimension": 2, "num_workers": 0, "device": "cpu", "seed": 1}
TOKENS = {"enc_emb_dim": 16, "dec_emb_dim": 16, "n_enc_layers": 1, "n_dec_layers": 1, "precision": "fp32"}
CASES = {
    "matrix_function": {"env_name": "matrix_function", **TOKENS},
    "numeric": {"env_name": "numeric", "operation": "transpose", "dropout": 0.1, **TOKENS},
    "cotraining": {"env_name": "matrix_function", "operation": "cotraining", "cotraining_tasks": "TAE", **TOKENS},
    "equivariant": {"env_name": "equivariant"},
    "stream": {"env_name": "mlp", "train_size": 0},
    "fixed_set": {"env_name": "mlp", "train_size": 41},  # the last batch is uneven
    "accumulated": {"env_name": "mlp", "train_size": 0, "accumulate_gradients": 2},
    "fourier": {"env_name": "fourier", "train_size": 64},
    "cnn": {"env_name": "cnn", "train_size": 64},
}
RESUMED = COMMON | CASES["stream"]
ENDLESS = ["--env_name", "mlp", "--train_size", "256", "--eval_size", "16", "--max_epoch", "0", "--eval_every", "5"]

# Starting ranks costs seconds, so one pair of them trains every case.
DRIVER = """
import json, sys
from src.api.training import train
from src.config import MachineConfig
from src.runtime.ranks import Ranks, joined
with joined(Ranks.detect(), MachineConfig()):
    for flags in json.loads(sys.argv[1]):
        train(progress=False, **flags)
"""


def torchrun(env, port, *arguments):
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc_per_node=2", "--master_addr=127.0.0.1"]
    done = subprocess.run(
        [*command, f"--master_port={port}", *map(str, arguments)], env=env, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def weights(path):
    return Checkpoint.load(Run(path).checkpoint).model


def place(folder, name):
    return {"dump_path": str(folder), "exp_name": "two", "exp_id": name}


@pytest.fixture(scope="module")
def two_ranks(tmp_path_factory, env, free_port):
    folder = tmp_path_factory.mktemp("ranks")
    train(progress=False, **RESUMED | place(folder, "grown"), accumulate_gradients=2)
    runs = [COMMON | flags | place(folder, name) for name, flags in CASES.items()]
    runs += [place(folder, "grown") | {"max_epoch": 2}, RESUMED | place(folder, "shrunk")]
    (folder / "driver.py").write_text(DRIVER)
    torchrun(env, free_port(), folder / "driver.py", json.dumps(runs))
    return folder


@pytest.mark.parametrize("name", CASES)
def test_two_ranks_update_as_one_process_on_the_joined_batch(two_ranks, name, tmp_path):
    flags = COMMON | CASES[name] | {"dump_path": tmp_path}
    lanes = flags.pop("accumulate_gradients", 1)
    single = train(progress=False, **flags, accumulate_gradients=2 * lanes).path
    ours = Run(two_ranks / "two" / name)
    torch.testing.assert_close(weights(ours.path), weights(single), rtol=1e-5, atol=1e-6)

    result, expected = read_json(ours.result), read_json(Run(single).result)
    assert result["hardware"].startswith("2 × ") and result["samples"] == expected["samples"]
    assert result["score"]["count"] == 50
    assert result["score"]["error"] == pytest.approx(expected["score"]["error"], rel=1e-3)
    assert len(ours.read_metrics()) == 1 == ours.log.read_text().count("__log__")  # one writer

    # Ranks that read the same samples would have made this model.
    alone = train(progress=False, **flags | {"epoch_size": 24}, accumulate_gradients=lanes).path
    with pytest.raises(AssertionError):
        torch.testing.assert_close(weights(ours.path), weights(alone), rtol=1e-5, atol=1e-6)


def test_two_ranks_equal_one_batch_of_twice_the_size(two_ranks, tmp_path):
    single = train(progress=False, **COMMON | CASES["fourier"] | {"batch_size": 16}, dump_path=tmp_path)
    torch.testing.assert_close(weights(two_ranks / "two/fourier"), weights(single.path), rtol=1e-5, atol=1e-6)


def test_a_run_resumes_on_more_ranks_or_fewer(two_ranks):
    train(progress=False, **place(two_ranks, "shrunk"), max_epoch=2)
    # Each goes on from its first epoch's three updates: one with two of 32 samples, the other with six of 8.
    for name, steps, samples in (("grown", 3 + 2, 48 + 64), ("shrunk", 3 + 6, 48 + 48)):
        run = Run(two_ranks / "two" / name)
        progress = Checkpoint.load(run.checkpoint).progress
        assert (progress["step"], read_json(run.result)["samples"]) == (steps, samples)
        assert tuple(progress["position"]) == (0, steps / 64)
        assert [record["epoch"] for record in run.read_metrics()] == [0, 1]


def test_sharded_evaluation_prints_one_process_s_score_once(two_ranks, env, free_port):
    run = two_ranks / "two" / "matrix_function"
    printed = torchrun(env, free_port(), ROOT / "evaluate.py", run, "--json", "--eval_size", 101, "--beam_size", 2)
    assert json.loads(printed) == json.loads(json.dumps(evaluate(run, eval_size=101, beam_size=2, threads=1)))


@contextmanager
def endless_ranks(folder, env, port):
    """Two ranks with no launcher above them, which would end the one when the other goes."""
    command = [sys.executable, ROOT / "train.py", *ENDLESS, "--dump_path", folder, "--exp_id", "a"]
    env = env | {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port)}
    with ExitStack() as stack:
        ranks = []
        for rank in "01":
            errors = stack.enter_context((folder / f"{rank}.err").open("w"))
            ranks.append(stack.enter_context(subprocess.Popen(command, env=env | {"RANK": rank}, stderr=errors)))
            stack.callback(ranks[-1].kill)
        yield ranks, Run(folder / "debug" / "a")


def test_a_dead_rank_ends_the_job_with_an_error_and_a_usable_checkpoint(tmp_path, env, free_port, until):
    with endless_ranks(tmp_path, env, free_port()) as (ranks, run):
        until(run.checkpoint.exists, "a checkpoint")
        ranks[1].kill()
        assert ranks[0].wait(60) == 2
    assert "lost contact with another rank" in (tmp_path / "0.err").read_text().splitlines()[-1]
    epochs = Checkpoint.load(run.latest()).progress["epoch"] + 1
    train(progress=False, dump_path=tmp_path, exp_id="a", max_epoch=epochs)
    assert read_json(run.result)["samples"] == 256 * epochs


def test_a_signal_to_one_rank_saves_and_stops_both(tmp_path, env, free_port, until):
    with endless_ranks(tmp_path, env, free_port()) as (ranks, run):
        until(run.checkpoint.exists, "a checkpoint")
        ranks[1].terminate()
        assert [rank.wait(60) for rank in ranks] == [128 + signal.SIGTERM] * 2
    assert "stopped by SIGTERM and saved" in run.log.read_text()
    assert not (tmp_path / "1.err").read_text()


def test_a_taken_port_is_one_clear_error(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        monkeypatch.setenv("MASTER_ADDR", "127.0.0.1")
        monkeypatch.setenv("MASTER_PORT", str(taken.getsockname()[1]))
        with pytest.raises(UserError, match="could not join the others.*in use"), joined(Ranks(0, 2), MachineConfig()):
            pass


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ("", (0, 1, 0)),
        ("RANK=5 WORLD_SIZE=8 LOCAL_RANK=1 SLURM_PROCID=1 SLURM_STEP_NUM_TASKS=2", (5, 8, 1)),  # torchrun under srun
        ("SLURM_PROCID=5 SLURM_LOCALID=1 SLURM_STEP_NUM_TASKS=8 SLURM_STEP_NUM_NODES=2", (5, 8, 1)),
        ("SLURM_PROCID=0 SLURM_NTASKS=8", (0, 1, 0)),  # a batch script
        ("SLURM_PROCID=0 SLURM_STEP_NUM_TASKS=8 SLURM_PTY_PORT=4000", (0, 1, 0)),  # srun --pty bash
    ],
)
def test_ranks_come_from_the_launcher(variables, expected):
    ranks = Ranks.detect(dict(pair.split("=") for pair in variables.split()))
    assert (ranks.rank, ranks.size, ranks.local_rank) == expected

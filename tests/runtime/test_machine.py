"""Threads, memory and GPUs that are not there. torch's answers about GPUs are mocked."""

from types import SimpleNamespace

import pytest
import torch

import src
from src.commands import main
from src.config import MachineConfig
from src.runtime import machine
from src.runtime.machine import WORK_PER_THREAD, Machine
from src.runtime.ranks import Ranks


def test_threads_follow_the_work_unless_they_are_chosen(monkeypatch):
    monkeypatch.setattr(machine, "cores", lambda: 8)
    monkeypatch.setattr(torch, "get_num_threads", lambda: 8)
    cpu = Machine.choose(MachineConfig(device="cpu"), False)
    assert [cpu.fitted_to(int(share * WORK_PER_THREAD)).threads for share in (0.1, 3, 100)] == [1, 3, 8]
    assert Machine.choose(MachineConfig(device="cpu", threads=2), False).fitted_to(1).threads == 2


def test_a_batch_past_the_memory_is_refused_at_once(tiny):
    with pytest.raises(src.UserError, match="--batch_size"):
        src.train(**tiny(batch_size=100_000_000))


def test_a_failed_allocation_is_one_line(monkeypatch, tmp_path, capsys):
    (tmp_path / "a.txt").write_text("1 0 0\n0 1 0\n0 0 1\n")
    monkeypatch.setattr("src.api.model.Model.predict", lambda *args, **options: torch.empty(2**55))
    assert main(["predict", "exp-3x3", str(tmp_path / "a.txt")]) == 2
    assert capsys.readouterr().err.startswith("error: out of memory")


def test_a_granted_gpu_that_torch_cannot_use_is_no_reason_to_use_the_cpu(monkeypatch):
    monkeypatch.setenv("SLURM_GPUS_ON_NODE", "1")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.version, "cuda", "13.0")
    with pytest.raises(src.UserError, match="driver.*580"):
        Machine.choose(MachineConfig(), False)
    assert Machine.choose(MachineConfig(device="cpu"), False).device.type == "cpu"


def test_more_ranks_than_gpus_are_refused(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda index: SimpleNamespace(uuid=index))
    monkeypatch.setattr(Ranks, "gather", lambda self, mine: [mine, "0"])
    with pytest.raises(src.UserError, match="2 ranks would share 1 GPU;"):
        Machine.choose(MachineConfig(), False, Ranks(rank=1, size=2, local_rank=1, local_size=2))

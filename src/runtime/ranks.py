"""The processes of a distributed job, as started by torchrun or srun."""

import os
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
import torch.distributed as dist

from ..config import MachineConfig
from ..utils import UserError

T = TypeVar("T")


@dataclass(frozen=True)
class Ranks:
    """This process's place in the job. Its collectives run on the CPU, so they never wait for a GPU."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1

    @classmethod
    def detect(cls, env: Mapping[str, str] = os.environ) -> "Ranks":
        if "WORLD_SIZE" in env and "RANK" in env:
            local = int(env.get("LOCAL_RANK", 0)), int(env.get("LOCAL_WORLD_SIZE", 1))
            return cls(int(env["RANK"]), int(env["WORLD_SIZE"]), *local)
        # Only srun's tasks have a step size. A batch script or an interactive shell is a single process.
        if int(env.get("SLURM_STEP_NUM_TASKS", 1)) > 1 and "SLURM_PROCID" in env:
            size, nodes = int(env["SLURM_STEP_NUM_TASKS"]), int(env.get("SLURM_STEP_NUM_NODES", 1))
            return cls(int(env["SLURM_PROCID"]), size, int(env.get("SLURM_LOCALID", 0)), -(-size // nodes))
        return cls()

    @property
    def leader(self) -> bool:
        return self.rank == 0

    def gather(self, item: T) -> list[T]:
        """Every rank's item, on every rank."""
        if self.size == 1:
            return [item]
        items: list[Any] = [None] * self.size
        dist.all_gather_object(items, item)
        return items

    def largest(self, *values: float) -> list[float]:
        """The maximum of each value over the ranks."""
        if self.size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(tensor, dist.ReduceOp.MAX)
        return tensor.tolist()


def _rendezvous(port: int) -> None:
    """Under srun, name the first node and a port of this job's own. torchrun has set both already."""
    if "MASTER_ADDR" not in os.environ and "SLURM_STEP_NODELIST" in os.environ:
        command = ["scontrol", "show", "hostnames", os.environ["SLURM_STEP_NODELIST"]]
        os.environ["MASTER_ADDR"] = subprocess.check_output(command, text=True).split()[0]
    if "MASTER_PORT" not in os.environ:
        job = int(os.environ.get("SLURM_JOB_ID", 0)) * 7 + int(os.environ.get("SLURM_STEP_ID", 0))
        os.environ["MASTER_PORT"] = str(port if port > 0 else 10_000 + job % 20_000)


@contextmanager
def joined(ranks: Ranks, config: MachineConfig) -> Iterator[None]:
    """Connect the ranks for the length of the block. Gradients travel through a group of their own."""
    if ranks.size == 1 or dist.is_initialized():
        yield
        return
    _rendezvous(config.master_port)
    dist.init_process_group("gloo", rank=ranks.rank, world_size=ranks.size)
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, dist.DistError) and "gloo" not in str(error):
            raise
        raise UserError(
            f"rank {ranks.rank} lost contact with another rank; the run resumes from its last checkpoint"
        ) from error
    finally:
        dist.destroy_process_group()

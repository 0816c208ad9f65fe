"""The processes of a distributed job, as started by torchrun or srun. Only connecting them imports torch."""

import math
import os
import socket
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

lazy import torch
lazy import torch.distributed as dist

from ..config import MachineConfig
from ..utils import UserError

LOOPBACK = "127.0.0.1"
MESSAGE_LENGTH = 400


def cores() -> int:
    """The cores that this process may use, which under SLURM is fewer than the node has."""
    return os.process_cpu_count() or 1


def installed_memory() -> float:
    """The node's bytes; infinite where the system does not say."""
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") if hasattr(os, "sysconf") else math.inf


@dataclass(frozen=True)
class Ranks:
    """This process's place in the job. Its collectives run on the CPU, so they never wait for a GPU."""

    rank: int = 0
    size: int = 1
    local_rank: int = 0
    local_size: int = 1  # ranks that share this one's cores

    @classmethod
    def detect(cls, env: Mapping[str, str] = os.environ) -> Ranks:
        if "WORLD_SIZE" in env and "RANK" in env:
            local = int(env.get("LOCAL_RANK", 0)), int(env.get("LOCAL_WORLD_SIZE", 1))
            return cls(int(env["RANK"]), int(env["WORLD_SIZE"]), *local)
        # Only srun's tasks have a step size. A batch script or an interactive shell is a single process.
        size = int(env.get("SLURM_STEP_NUM_TASKS", 1))
        if size == 1 or "SLURM_PROCID" not in env or "SLURM_PTY_PORT" in env:
            return cls()
        own_cores = cores() <= int(env.get("SLURM_CPUS_PER_TASK", 1))
        sharing = 1 if own_cores else -(-size // int(env.get("SLURM_STEP_NUM_NODES", 1)))
        return cls(int(env["SLURM_PROCID"]), size, int(env.get("SLURM_LOCALID", 0)), sharing)

    @property
    def leader(self) -> bool:
        return self.rank == 0

    def gather[T](self, item: T) -> list[T]:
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
    if os.environ.get("SLURM_STEP_NUM_NODES") == "1":
        os.environ.setdefault("MASTER_ADDR", LOOPBACK)
    if "MASTER_ADDR" not in os.environ and "SLURM_STEP_NODELIST" in os.environ:
        command = ["scontrol", "show", "hostnames", os.environ["SLURM_STEP_NODELIST"]]
        os.environ["MASTER_ADDR"] = subprocess.check_output(command, text=True).split()[0]
    if "MASTER_PORT" not in os.environ:
        job = int(os.environ.get("SLURM_JOB_ID", 0)) * 7 + int(os.environ.get("SLURM_STEP_ID", 0))
        os.environ["MASTER_PORT"] = str(port if port > 0 else 10_000 + job % 20_000)


def _private_store(ranks: Ranks) -> Any:
    """torch's own meeting point listens on every interface, which a job on one node has no need of."""
    if os.environ.get("MASTER_ADDR") != LOOPBACK or dist.is_torchelastic_launched():
        return None
    port = int(os.environ["MASTER_PORT"])
    listener = socket.create_server((LOOPBACK, port)).detach() if ranks.leader else None
    return dist.TCPStore(LOOPBACK, port, ranks.size, ranks.leader, master_listen_fd=listener)


@contextmanager
def joined(ranks: Ranks, config: MachineConfig) -> Iterator[None]:
    """Connect the ranks for the length of the block. Gradients travel through a group of their own."""
    if ranks.size == 1 or dist.is_initialized():
        yield
        return
    _rendezvous(config.master_port)
    try:
        dist.init_process_group("gloo", store=_private_store(ranks), rank=ranks.rank, world_size=ranks.size)
    except (ValueError, OSError, dist.DistError) as error:
        raise UserError(f"rank {ranks.rank} could not join the others: {str(error).splitlines()[0]}") from error
    try:
        yield
    except RuntimeError as error:
        if isinstance(error, dist.DistBackendError) or "nccl" in str(error).lower():
            cause = " ".join(str(error).split())[:MESSAGE_LENGTH]
            raise UserError(f"NCCL failed on rank {ranks.rank}: {cause}; NCCL_DEBUG=INFO shows more") from error
        if isinstance(error, dist.DistError) or "gloo" in str(error).lower():  # Gloo's errors have no class
            raise UserError(
                f"rank {ranks.rank} lost contact with another rank; the run resumes from its last checkpoint"
            ) from error
        raise
    finally:
        dist.destroy_process_group()

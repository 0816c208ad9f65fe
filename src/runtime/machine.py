"""The device, the precision and the threads that a model runs with."""

import ctypes
import math
import os
import platform
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from typing import Any

import torch

from ..config import MachineConfig
from ..utils import UserError, log
from . import onednn
from .ranks import Ranks, cores, installed_memory

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}

# Threads meet at the end of every kernel. On small kernels a second one gains little, and beside a busy process
# it stalls the first. So each thread must have this many multiplications of a forward pass.
WORK_PER_THREAD = 700_000_000
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from malloc.h


def native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def _device_type(config: MachineConfig, ranks: Ranks) -> str:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    name = "cpu" if config.cpu else "mps" if config.metals else config.device
    granted = os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0"
    if granted and name in ("auto", "cuda") and not available["cuda"]:
        cause = "it is a build without CUDA"
        if torch.version.cuda:
            cause = f"it needs a driver for CUDA {torch.version.cuda} (580 or later for CUDA 13; see nvidia-smi)"
        raise UserError(f"SLURM gave this job a GPU, but torch cannot use it: {cause}; --device cpu does without")
    if name == "auto":
        return next(kind for kind, present in available.items() if present and (kind != "mps" or ranks.size == 1))
    if not available[name]:
        raise UserError(f"this machine has no {name} device that torch can use; try --device cpu")
    return name


def _device(config: MachineConfig, ranks: Ranks) -> torch.device:
    name = _device_type(config, ranks)
    if name != "cuda":
        return torch.device(name)
    if ranks.size > 1:
        torch.cuda.set_device(_own_gpu(ranks))
    return torch.device("cuda", torch.cuda.current_device())


def _own_gpu(ranks: Ranks) -> int:
    """SLURM may show each task only its own GPU, so sharing is found from the GPUs' identities, not their count."""
    index = ranks.local_rank % torch.cuda.device_count()
    identities = ranks.gather(str(torch.cuda.get_device_properties(index).uuid))
    if (gpus := len(set(identities))) < ranks.size:
        raise UserError(f"{ranks.size} ranks would share {gpus} GPU{'s' * (gpus > 1)}; start one rank for each GPU")
    return index


def _precision(config: MachineConfig, device: torch.device, supports_bf16: bool) -> str:
    if config.precision != "auto":
        return config.precision
    if config.fp16 or config.amp >= 1:
        if device.type != "cpu":
            return "fp16"
        log.info("note: --fp16 and --amp apply to GPUs; --precision fp16 would force it here, slowly")
    return "bf16" if supports_bf16 and native_bf16(device) else "fp32"


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel at once, so each step would fault all its activations in again.

    This cannot be undone, so only training and the commands call it.
    """
    if platform.libc_ver()[0] == "glibc":
        for option in (M_TRIM_THRESHOLD, M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 2**30)


@contextmanager
def exact_products(device: torch.device) -> Iterator[None]:
    """Keep all the digits of float32 products within the block, even if the user has switched TF32 on."""
    backends: Any = torch.backends
    kinds = [backends.cuda.matmul, backends.cudnn.conv] if device.type == "cuda" else [backends.mkldnn.matmul]
    with ExitStack() as stack:
        for kind in kinds:
            if kind.fp32_precision not in ("none", "ieee"):
                stack.callback(setattr, kind, "fp32_precision", kind.fp32_precision)
                kind.fp32_precision = "ieee"
        yield


@dataclass(frozen=True)
class Machine:
    """A choice, which changes nothing in the process until `settings` or `autocast` is entered."""

    device: torch.device
    precision: str
    ranks: Ranks
    threads: int = 0  # 0 leaves torch's own setting
    carries_values: bool = True  # the model's layers hold numbers whose digits TF32 would cut

    @classmethod
    def choose(cls, config: MachineConfig, supports_bf16: bool, ranks: Ranks | None = None) -> Machine:
        """`supports_bf16` says that the model loses no accuracy with so few digits."""
        ranks = ranks or Ranks()
        device = _device(config, ranks)
        return cls(device, _precision(config, device, supports_bf16), ranks, config.threads, not supports_bf16)

    def fitted_to(self, work: int) -> Machine:
        """With as many threads as pay on a forward pass of `work` multiplications, unless the user chose them."""
        available = min(torch.get_num_threads(), cores() // self.ranks.local_size)
        useful = work // WORK_PER_THREAD if self.device.type == "cpu" else 1
        return replace(self, threads=self.threads or max(1, min(useful, available)))

    @contextmanager
    def settings(self) -> Iterator[None]:
        """Apply the threads and the precision of float32 products, and put both back afterwards."""
        with ExitStack() as stack:
            if self.threads:
                stack.callback(torch.set_num_threads, torch.get_num_threads())
                torch.set_num_threads(self.threads)
            if self.carries_values:
                stack.enter_context(exact_products(self.device))
            yield

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """Run a forward pass in this machine's precision, on its quickest kernels."""
        enabled = self.precision != "fp32"
        with torch.autocast(self.device.type, DTYPES[self.precision] if enabled else None, enabled), onednn.enabled():
            yield

    def memory(self) -> float:
        """The bytes that a model may use; infinite where the system does not say."""
        if self.device.type == "cuda":
            return torch.cuda.get_device_properties(self.device).total_memory
        limit = math.inf
        with suppress(ImportError):  # Windows has no such limit
            import resource

            soft, _ = resource.getrlimit(resource.RLIMIT_AS)
            limit = limit if soft == resource.RLIM_INFINITY else soft
        return min(installed_memory() / self.ranks.local_size, limit)

    def describe(self) -> str:
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type
        if name == "cpu":
            threads = self.threads or torch.get_num_threads()
            processor = torch.cpu.get_capabilities().get("cpu_name") or platform.machine()
            name = f"cpu ({processor}, {threads} thread{'s' * (threads > 1)})"
        return f"{self.ranks.size} × {name}" if self.ranks.size > 1 else name

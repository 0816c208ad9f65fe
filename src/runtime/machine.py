"""The device, the precision and the threads that a process uses."""

import ctypes
import platform
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import torch

from ..config import MachineConfig
from ..utils import UserError, log
from . import onednn
from .ranks import Ranks, cores, installed_memory

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


def native_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    return device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()


def _device(config: MachineConfig, ranks: Ranks) -> torch.device:
    available = {"cuda": torch.cuda.is_available(), "mps": torch.backends.mps.is_available(), "cpu": True}
    name = "cpu" if config.cpu else "mps" if config.metals else config.device
    if name == "auto":
        name = next(kind for kind, present in available.items() if present and (kind != "mps" or ranks.size == 1))
    if not available[name]:
        raise UserError(f"this machine has no {name} device that torch can use; try --device cpu")
    if name == "cuda":  # SLURM may show each task only its own GPU
        torch.cuda.set_device(ranks.local_rank % torch.cuda.device_count())
        return torch.device("cuda", torch.cuda.current_device())
    return torch.device(name)


def _precision(config: MachineConfig, device: torch.device, tolerant: bool) -> str:
    if config.precision != "auto":
        return config.precision
    if config.fp16 or config.amp >= 1:
        if device.type != "cpu":
            return "fp16"
        log.info("note: --fp16 and --amp apply to GPUs; --precision fp16 would force it here, slowly")
    return "bf16" if tolerant and native_bf16(device) else "fp32"


@cache
def _processor() -> str:
    info = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", info.read_text()) if info.exists() else None
    return named[1] if named else platform.processor() or platform.machine()


def _keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel at once, so each step would fault all its activations in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for option in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(option, 2**30)


@dataclass(frozen=True)
class Machine:
    device: torch.device
    precision: str
    ranks: Ranks

    @classmethod
    def choose(cls, config: MachineConfig, tolerant: bool, ranks: Ranks | None = None) -> Machine:
        """`tolerant` says that the model loses no accuracy in bf16."""
        ranks = ranks or Ranks()
        device = _device(config, ranks)
        if config.threads or ranks.local_size > 1:
            torch.set_num_threads(config.threads or min(torch.get_num_threads(), max(1, cores() // ranks.local_size)))
        _keep_freed_memory()
        return cls(device, _precision(config, device, tolerant), ranks)

    def place(self, network: torch.nn.Module) -> torch.nn.Module:
        return network.to(self.device)

    @contextmanager
    def autocast(self) -> Iterator[None]:
        """Run a forward pass in this machine's precision, on its quickest kernels."""
        enabled = self.precision != "fp32"
        with torch.autocast(self.device.type, DTYPES[self.precision] if enabled else None, enabled), onednn.enabled():
            yield

    def memory(self) -> float:
        """The device's bytes; infinite where the system does not say."""
        if self.device.type == "cuda":
            return torch.cuda.get_device_properties(self.device).total_memory
        return installed_memory()

    def describe(self) -> str:
        threads = torch.get_num_threads()
        name = torch.cuda.get_device_name(self.device) if self.device.type == "cuda" else self.device.type
        details = f" ({_processor()}, {threads} thread{'s' * (threads > 1)})" if name == "cpu" else ""
        return f"{self.ranks.size} × " * (self.ranks.size > 1) + name + details

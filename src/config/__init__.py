"""Flags: their defaults, documentation and checks. Nothing here imports torch."""

import difflib
from collections.abc import Mapping
from dataclasses import Field, asdict, dataclass, fields
from typing import Any

from ..utils import UserError
from .data import DataConfig
from .flag import Affects, Flags, convert
from .groups import (
    EvalConfig,
    MachineConfig,
    ModelConfig,
    RunConfig,
    SequenceConfig,
    SourceConfig,
    TrainConfig,
)
from .guidance import GuidanceConfig

__all__ = ["Affects", "Config", "DataConfig", "EvalConfig", "Flags", "MachineConfig", "normalise"]


@dataclass(frozen=True)
class Config:
    """A value for every flag."""

    run: RunConfig
    data: DataConfig
    source: SourceConfig
    sequence: SequenceConfig
    model: ModelConfig
    guidance: GuidanceConfig
    train: TrainConfig
    eval: EvalConfig
    machine: MachineConfig

    @classmethod
    def of(cls, flags: Mapping[str, Any]) -> Config:
        """Sort flags into their groups. Missing ones take the fields' own defaults."""
        return cls(**{part: group(**pick(flags, part)) for part, group in GROUPS.items()})

    def flags(self) -> Flags:
        return {name: value for group in asdict(self).values() for name, value in group.items()}

    def replace(self, **flags: Any) -> Config:
        return Config.of(self.flags() | flags)


GROUPS: dict[str, Any] = {part.name: part.type for part in fields(Config)}
FLAGS: dict[str, Field[Any]] = {spec.name: spec for group in GROUPS.values() for spec in fields(group)}

# Shorthands, and the flags that each one sets.
ALIASES = {
    "seed": ("env_base_seed",),
    "dimension": ("min_dimension", "max_dimension"),
    "encoding": ("input_encoding", "output_encoding"),
}

# LAWT's flags that have no job left, and why.
NEEDLESS = {
    "tasks": "there is one task per run",
    "batch_load": "data files are always streamed",
    "windows": "no code depends on the system",
    "local_rank": "ranks are read from the launcher's variables",
    "debug_slurm": "an interactive allocation runs as one process",
}


def overlay(base: Flags, flags: Flags) -> Flags:
    """`flags` over `base`. One bound on the size moves the other out of its way."""
    low = base.get("min_dimension", DataConfig.min_dimension)
    high = base.get("max_dimension", DataConfig.max_dimension)
    bounds = {
        "min_dimension": min(low, flags.get("max_dimension", low)),
        "max_dimension": max(high, flags.get("min_dimension", high)),
    }
    return base | bounds | flags


def pick(flags: Mapping[str, Any], *parts: str) -> Flags:
    """The flags that belong to the named groups."""
    return {spec.name: flags[spec.name] for part in parts for spec in fields(GROUPS[part]) if spec.name in flags}


def normalise(flags: Mapping[str, Any]) -> Flags:
    """Expand shorthands, drop needless flags and None, and convert each value. An unknown flag is an error."""
    given: Flags = {}
    for alias, value in flags.items():
        if alias in NEEDLESS:
            continue
        for name in ALIASES.get(alias, [alias]):
            if name not in FLAGS:
                close = difflib.get_close_matches(name, [*FLAGS, *ALIASES], 1)
                raise UserError(f"there is no flag --{name}" + (f"; did you mean --{close[0]}?" if close else ""))
            if value is None:
                continue
            converted = convert(alias, FLAGS[name].type, value)
            if given.setdefault(name, converted) != converted:
                raise UserError(f"--{name} is set twice, to {given[name]} and {converted}")
    return given


def affecting(flags: Mapping[str, Any], *marks: Affects) -> Flags:
    """The flags that have one of these marks."""
    return {name: value for name, value in flags.items() if FLAGS[name].metadata["affects"] in marks}

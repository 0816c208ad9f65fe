"""What a report knows of one run."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...config import Flags

Shares = dict[float, float]  # tolerance -> percent


def shares(stored: Mapping[str, Any]) -> Shares:
    read = {float(tolerance): float(share) for tolerance, share in stored.items()}
    if not all(0 < tolerance < math.inf and 0 <= share <= 100 for tolerance, share in read.items()):
        raise ValueError("an accuracy is not a percentage")
    return read


class Validation(NamedTuple):
    epoch: int  # counted from 1
    samples: float
    accuracy: Shares
    mse: float = math.nan


@dataclass(frozen=True)
class Result:
    """A figure that the run did not record is NaN."""

    accuracy: Shares
    count: int
    samples: float
    seconds: float
    weights: float
    hardware: str
    any_in_beam: Shares = field(default_factory=dict)
    floor: Shares = field(default_factory=dict)
    ceiling: Shares = field(default_factory=dict)
    other_laws: dict[str, Shares] = field(default_factory=dict)
    frobenius: float = math.nan  # mean relative error over the test matrices
    frobenius_geometric: float = math.nan
    frobenius_deviation: float = math.nan  # geometric
    mse: float = math.nan
    mse_floor: float = math.nan

    def __post_init__(self) -> None:
        if not self.accuracy or self.count < 1:
            raise ValueError("nothing was scored")


@dataclass
class Record:
    name: str  # the folder, relative to the report's
    flags: Flags
    seed: int
    result: Result | None
    history: Callable[[], list[Validation]]  # read on demand: most runs of a large sweep are never drawn
    damaged: bool = False

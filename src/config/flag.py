"""How a dataclass field becomes a flag that documents and validates itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from enum import Enum
from typing import Any

from ..utils import UserError

type Flags = dict[str, Any]

_BOOLEANS = {"true": True, "on": True, "1": True, "false": False, "off": False, "0": False}


class Affects(Enum):
    """What a flag changes. Resuming, a sweep's run ids and a report's grouping all read this mark."""

    WEIGHTS = "weights"
    TEST = "test"  # only how the trained model is scored
    NOTHING = "nothing"  # where and how fast a run goes, and what it keeps


def flag(
    default: Any,
    help: str,
    *,
    low: float | None = None,
    high: float | None = None,
    choices: Sequence[object] = (),
    optional: bool = False,
    affects: Affects = Affects.WEIGHTS,
    resumable: bool = False,
) -> Any:
    """A field of a `Group`.

    An `optional` flag is read only by the environments that list it. A `resumable` one may change when a run is
    resumed, although it affects the weights.
    """
    checks = {"low": low, "high": high, "choices": choices}
    marks = {"optional": optional, "affects": affects, "resumable": resumable or affects != Affects.WEIGHTS}
    return field(default=default, metadata={"help": help, **checks, **marks})


def convert(name: str, kind: Any, value: object) -> Any:
    """Read a flag's value from command-line text, JSON or Python."""
    if kind is str and isinstance(value, list | tuple):
        return ",".join(map(str, value))
    try:
        if kind is bool:
            return _BOOLEANS[str(value).lower()]
        if kind is int and isinstance(value, float) and value.is_integer():
            return int(value)
        return kind(str(value))
    except KeyError, ValueError:
        wanted = {bool: "true or false", int: "a whole number", float: "a number"}[kind]
        raise UserError(f"--{name} takes {wanted}, not {value!r}") from None


@dataclass(frozen=True)
class Group:
    """A set of related flags. Building one converts and checks every value."""

    def __post_init__(self) -> None:
        for spec in fields(self):
            value = convert(spec.name, spec.type, getattr(self, spec.name))
            object.__setattr__(self, spec.name, value)
            low, high, choices = spec.metadata["low"], spec.metadata["high"], spec.metadata["choices"]
            if isinstance(value, float) and not math.isfinite(value):
                raise UserError(f"--{spec.name} must be finite, not {value}")
            if low is not None and value < low:
                raise UserError(f"--{spec.name} must be at least {low}, not {value}")
            if high is not None and value > high:
                raise UserError(f"--{spec.name} must be at most {high}, not {value}")
            if choices and value not in choices:
                raise UserError(f"--{spec.name} must be one of {', '.join(map(str, choices))}, not {value!r}")
        self.check()

    def check(self) -> None:
        """Refuse values that are wrong together."""

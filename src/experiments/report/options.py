"""What a user can choose about a report."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ...config import ALIASES, FLAGS
from ...linalg.names import require_known
from ...utils import UserError
from .settings import DATA, TESTED

SPREADS = ("range", "deviation", "none")
AXES = ("tolerance", *ALIASES, *FLAGS, *(TESTED + name for name in ("dimension", *DATA)))


@dataclass(frozen=True)
class ReportOptions:
    """Each is the flag of `matfun report` with that name."""

    rows: Sequence[str] = ()
    columns: Sequence[str] = ()
    tolerance: Sequence[float] = ()
    spread: str = "range"
    digits: int = 2
    reach: float | None = None
    rename: Mapping[str, str] = field(default_factory=dict)
    together: bool = False
    max_plots: int = 20

    def __post_init__(self) -> None:
        for axis in self.axes:
            require_known("rows or --columns", axis, AXES)
            if self.axes.count(axis) > 1:
                raise UserError(f"--rows and --columns name {axis} twice")
        require_known("spread", self.spread, SPREADS)
        if not 0 <= self.digits <= 6:
            raise UserError(f"--digits must be from 0 to 6, not {self.digits}")
        if self.reach is not None and not 0 < self.reach <= 100:
            raise UserError(f"--reach takes an accuracy in percent, such as 90, not {self.reach:g}")
        if self.max_plots < 0:
            raise UserError(f"--max_plots must be at least 0, not {self.max_plots}")
        if "" in self.rename:
            raise UserError("--rename needs the words to replace")

    @property
    def axes(self) -> list[str]:
        return [*self.rows, *self.columns]

    def renamed(self, label: str) -> str:
        """Whole words are replaced, the longest match first."""
        if not self.rename:
            return label
        choices = "|".join(map(re.escape, sorted(self.rename, key=len, reverse=True)))
        return re.sub(rf"(?<![\w.])(?:{choices})(?!\w|\.\d)", lambda match: self.rename[match[0]], label).strip()

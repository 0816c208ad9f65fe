"""The matrices for which a surrogate holds. Each domain is centred and scaled to lie in the unit disc."""

import math
from dataclasses import dataclass

import numpy as np

from ..utils import UserError

ROUND_OFF = {"float32": 2.0**-24, "float64": 2.0**-53}
# The domain check lets a matrix pass up to this many round-offs beyond the edge, so that one on the edge always does.
# The fit covers twice as much, which allows for the check's own rounding.
SLACK = 128


@dataclass(frozen=True)
class Interval:
    """Hermitian matrices whose eigenvalues lie in [low, high] or, if `mirrored`, in that and its negative."""

    low: float
    high: float
    mirrored: bool = False

    def __post_init__(self) -> None:
        if not -math.inf < self.low < self.high < math.inf:
            raise UserError(f"the spectrum needs finite LOW < HIGH, not {self.low:g},{self.high:g}")

    @property
    def center(self) -> float:
        return 0.0 if self.mirrored else (self.low + self.high) / 2

    @property
    def radius(self) -> float:
        return self.high - self.center

    @property
    def gap(self) -> float:
        """The least magnitude of a scaled eigenvalue."""
        return self.low / self.high if self.mirrored else 0.0

    def points(self, count: int, margin: float) -> np.ndarray:
        """Scaled eigenvalues in ascending order, dense at the ends as a polynomial's extrema are."""
        shares = (1 - np.cos(np.linspace(0, np.pi, count // 2 if self.mirrored else count))) / 2
        if not self.mirrored:
            return (1 + margin) * (2 * shares - 1)
        least = max(self.gap**2 - margin * self.gap, 0)
        half = np.sqrt(least + ((1 + margin) ** 2 - least) * shares)
        return np.concatenate([-half[::-1], half])

    def __str__(self) -> str:
        return f"Hermitian matrices with eigenvalues in {'±' * self.mirrored}[{self.low:g}, {self.high:g}]"


@dataclass(frozen=True)
class Disc:
    """Any square matrix A with ‖A − center·I‖₂ ≤ radius. A bound on the eigenvalues alone would not be enough."""

    center: float
    radius: float

    def __post_init__(self) -> None:
        if not (0 < self.radius < math.inf and math.isfinite(self.center)):
            raise UserError(
                f"the disc needs a positive radius and a real center, not {self.radius:g} and {self.center:g}"
            )

    def points(self, count: int, margin: float) -> np.ndarray:
        """The upper half of the scaled edge. The error is largest on the edge, and real weights mirror it."""
        return (1 + margin) * np.exp(1j * np.linspace(0, np.pi, count))

    def __str__(self) -> str:
        shift = f" − {self.center:g}·I" if self.center > 0 else f" + {-self.center:g}·I" if self.center else ""
        return f"matrices with ‖A{shift}‖₂ ≤ {self.radius:g}"


type Domain = Interval | Disc

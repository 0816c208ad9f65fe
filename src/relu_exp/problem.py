"""What is to be approximated, its Taylor series, and what every construction promises before it builds."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import ROUND_UP, Context
from numbers import Integral, Real
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from ..utils import UserError
from .network import ReluNetwork, Size

# The derivatives at 0, which repeat with period 4.
DERIVATIVES = {"exp": (1, 1, 1, 1), "sin": (0, 1, 0, -1), "cos": (1, 0, -1, 0)}
MAX_N = 1000
MAX_NORM = 100
_TERMS = 500  # at MAX_NORM the terms past this total under 1e-130
_MIN_RADIUS = 2.0**-30  # a smaller cube gets this one's network, so that no weight overflows


@dataclass(frozen=True)
class ReluProblem:
    """Approximate `function` on [-bound, bound]^(n×n) within `eps` in the Frobenius norm."""

    n: int
    bound: float
    eps: float
    function: str = "exp"

    def __post_init__(self) -> None:
        if self.function not in DERIVATIVES:
            raise UserError(f"function must be one of {', '.join(DERIVATIVES)}, not {self.function!r}")
        if not isinstance(self.n, Integral) or not 1 <= self.n <= MAX_N:
            raise UserError(f"n must be a whole number from 1 to {MAX_N}, not {self.n!r}")
        object.__setattr__(self, "n", int(self.n))  # path counts overflow NumPy's integers
        for name in ("bound", "eps"):
            value = getattr(self, name)
            if not isinstance(value, Real) or not 0 < float(value) < math.inf:
                raise UserError(f"{name} must be a positive, finite number, not {value!r}")
            object.__setattr__(self, name, float(value))
        if self.norm > MAX_NORM:
            raise UserError(
                f"n × bound is {self.norm:g}, past the limit of {MAX_NORM}: "
                f"results reach e^{self.norm:g}, where float64 keeps no useful absolute accuracy"
            )

    @property
    def radius(self) -> float:
        return max(self.bound, _MIN_RADIUS)

    @property
    def norm(self) -> float:
        """The largest n·max|aᵢⱼ| on the cube. That norm is submultiplicative and at least the Frobenius norm."""
        return self.n * self.radius

    def derivative(self, order: int) -> int:
        return DERIVATIVES[self.function][order % 4]

    def degrees(self) -> list[int]:
        """The degrees, from 2 up, whose Taylor coefficient is not zero."""
        return [k for k in range(2, _TERMS - 2) if self.derivative(k)]

    def terms(self, norm: float) -> np.ndarray:
        """Entry k bounds the Taylor term of degree k ≥ 1 at matrices of that norm."""
        powers = np.cumprod(np.r_[1.0, norm / np.arange(1, _TERMS)])
        return powers * np.abs(np.resize(DERIVATIVES[self.function], _TERMS))

    def tails(self, norm: float) -> list[float]:
        """Entry K bounds the remainder after degree K. For exp, the matrix of equal positive entries attains it."""
        return np.cumsum(self.terms(norm)[:0:-1])[::-1].tolist()

    def constant_term(self) -> np.ndarray:
        """f(0), flattened."""
        return self.derivative(0) * np.eye(self.n).ravel()

    def check(self, matrices: ArrayLike, first_index: int = 0) -> np.ndarray:
        """Return `matrices` as float64 (..., n, n), or refuse them if one is outside the cube."""
        array = np.asarray(matrices)
        if array.dtype.kind not in "biuf":
            raise UserError(f"the network takes real numbers, not {array.dtype}")
        if array.shape[-2:] != (self.n, self.n):
            raise UserError(f"the network takes {self.n}×{self.n} matrices, but the input has shape {array.shape}")
        array = array.astype(np.float64, copy=False)
        outside = ~(np.abs(array) <= self.bound)  # true of NaN too
        if outside.any():
            first = int(outside.argmax())
            raise UserError(
                f"matrix {first_index + first // self.n**2 + 1} has the entry {array.flat[first]}, "
                f"outside the range [-{self.bound}, {self.bound}] on which the error is guaranteed"
            )
        return array

    def check_all(self, batches: Iterable[np.ndarray]) -> list[np.ndarray]:
        """`check` each of a file's batches (b, n, n), numbering the matrices through the file."""
        checked, count = [], 0
        for batch in batches:
            checked.append(self.check(batch, count))
            count += len(batch)
        return checked

    def below_float64(self, floor: float) -> UserError:
        return UserError(
            f"eps {self.eps:g} is below what float64 can deliver: with n = {self.n} and bound {self.bound:g}, "
            f"round-off limits this construction's guarantee to {rounded_up(floor)}"
        )


@dataclass(frozen=True)
class Plan(ABC):
    """A network that is not built yet. Its size is exact, and its error is at most `problem.eps`."""

    recursive: ClassVar[bool]

    problem: ReluProblem
    degree: int  # K, where the Taylor series is cut
    scalings: int  # doublings (for sin, triplings) of the argument after the series

    @property
    @abstractmethod
    def error(self) -> float:
        """A bound on the Frobenius error over the whole cube, round-off included."""

    @property
    @abstractmethod
    def size(self) -> Size: ...

    @abstractmethod
    def assemble(self) -> ReluNetwork:
        """Build the network, on matrices flattened by rows, with no check of memory."""


def rounded_up(value: float) -> str:
    """Three digits of a bound, or of an integer of any size, that are still a bound."""
    digits = Context(prec=3, rounding=ROUND_UP).create_decimal(str(value))
    return f"{digits:f}" if value == 0 or 1 <= value < 1000 else f"{digits:.2e}"

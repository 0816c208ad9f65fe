"""The scalar function behind a surrogate, and what its identities allow."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..linalg import Operation
from ..linalg.formula_syntax import parse
from ..linalg.names import require_known
from ..linalg.reference import find_operation
from ..linalg.taylor import expand
from ..utils import UserError
from .domains import Disc, Domain, Interval

SCALARS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "matrix_exponential": np.exp,
    "matrix_logarithm": np.log,
    "matrix_sign": lambda z: np.sign(z.real) + 0 * z,
    "matrix_sine": np.sin,
    "matrix_cosine": np.cos,
}
POWERS = {"matrix_sqrt": 0.5, "matrix_fractional_power": None}
OPERATIONS = (*SCALARS, *POWERS, "matrix_function")

EDGE_POINTS = 2**16  # on which a formula is tested for singularities
ANALYTIC_TAIL = 1e-9  # the share of its largest Fourier coefficient that an analytic formula's far ones stay under


@dataclass(frozen=True)
class Function:
    operation: str
    p: float = 0.5
    formula: str = ""

    def __post_init__(self) -> None:
        require_known("operation", self.operation, OPERATIONS)
        self.solver  # noqa: B018  (it checks p and the formula)

    @cached_property
    def solver(self) -> Operation:
        return find_operation(self.operation, p=self.p, function=self.formula)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "solver"}

    @property
    def is_power(self) -> bool:
        return self.operation in POWERS

    @property
    def scales(self) -> bool:
        """Whether f(sA) follows from f(A) for every s > 0."""
        return self.is_power or self.operation in ("matrix_logarithm", "matrix_sign")

    @property
    def singular_at_zero(self) -> bool:
        return self.scales and not (self.is_power and self.p >= 0 and float(self.p).is_integer())

    @property
    def relative(self) -> bool:
        """Whether the error is promised relative to ‖f(A)‖₂. Otherwise it is relative to max(1, ‖f(A)‖₂)."""
        return self.is_power or self.operation == "matrix_exponential"

    def __str__(self) -> str:
        return self.formula or (f"A^{self.p:g}" if self.is_power else self.operation)

    @np.errstate(all="ignore")
    def __call__(self, z: np.ndarray) -> np.ndarray:
        if self.is_power:
            return z**self.p
        if not self.formula:
            return SCALARS[self.operation](z)
        values = expand(parse(self.formula), z + 0j, order=1).terms[0]
        return values if np.iscomplexobj(z) else values.real

    def units(self, values: np.ndarray) -> np.ndarray:
        """What the error at each point is measured in, so that the largest share bounds that of any matrix.

        A matrix of a disc need not have an eigenvalue where f is large, and a rescaled logarithm can be small.
        """
        if self.relative:
            return np.abs(values)
        if np.iscomplexobj(values) or self.scales:
            return np.ones(len(values))
        return np.maximum(np.abs(values), 1)

    def require_analytic(self, domain: Domain) -> None:
        """No polynomial comes close to a function across a pole, a jump or a branch cut."""
        if self.formula:
            if not self._formula_is_analytic(domain):
                raise UserError(f"{self} has a singularity in or next to the domain ({domain}), or is not real there")
        elif self.scales:
            self._require_clear_of_zero(domain)
        elif not np.isfinite(self(domain.center + domain.radius * domain.points(16, 0))).all():
            raise UserError(f"{self} overflows on {domain}")

    def _require_clear_of_zero(self, domain: Domain) -> None:
        low = domain.low if isinstance(domain, Interval) else domain.center - domain.radius
        high = domain.center + domain.radius
        either_side = self.operation == "matrix_sign" or (self.is_power and float(self.p).is_integer())
        if low > 0 or (either_side and high < 0):
            return
        if isinstance(domain, Disc):
            remedy = "choose a center larger than the radius, such as center 1 and radius 0.9"
        else:
            remedy = f"choose a positive LOW, such as {abs(high) / 100 or 0.01:g}"
            remedy += ", which stands for both signs" * (self.operation == "matrix_sign")
        cause = "is singular at 0" if self.singular_at_zero else "has no relative error at 0"
        raise UserError(f"{self} {cause}, and the domain ({domain}) reaches it or lies beyond; {remedy}")

    def _formula_is_analytic(self, domain: Domain) -> bool:
        """Inside a circle, a singularity shows as negative frequencies. On an interval, as slowly falling ones."""
        turns = np.exp(2j * np.pi * (np.arange(EDGE_POINTS) + 0.5) / EDGE_POINTS)
        on_disc = isinstance(domain, Disc)
        values = self(domain.center + domain.radius * (turns if on_disc else turns.real + 0j))
        if not np.isfinite(values).all():
            return False
        spectrum = np.abs(np.fft.fft(values))
        tail = spectrum[EDGE_POINTS // 2 :] if on_disc else spectrum[EDGE_POINTS // 16 : EDGE_POINTS // 2]
        real = np.abs(values - values[::-1].conj()).max() <= ANALYTIC_TAIL * np.abs(values).max()
        return bool(real and tail.max() <= ANALYTIC_TAIL * spectrum.max())

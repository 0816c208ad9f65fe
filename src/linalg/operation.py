"""An operation: its solver, shapes, error measure and identities."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial

import numpy as np

from ..utils import UserError
from . import checks, measures
from .batch import EPS, Array, RealPart, Solver, double, in_chunks, largest, mirror, precision

CHUNK_ENTRIES = 2**15  # a solver's temporaries then stay in cache
TINY = 1e-12  # an entry below this share of its matrix's largest may be round-off
FLUSH_UP_TO = 30  # rows: finding round-off takes three more solves, and only results written as tokens need it
IMAGINARY_ROUND_OFF = 1e-10  # of a result's largest entry: a smaller imaginary part leaves it real
ASYMMETRY = 1e-6  # of the largest entry: loose enough for a symmetric matrix that was computed in float32

Shape = tuple[int, int]


class Status(IntEnum):
    """Whether a matrix has a result, or why not."""

    SOLVED = 0
    NOT_FINITE = 1
    NOT_SYMMETRIC = 2
    UNDEFINED = 3
    NOT_REAL = 4


@dataclass(frozen=True)
class Operation:
    """A batched map from (B, r, c) inputs to (B, p, q) results, bound to the flags that it reads."""

    name: str
    solver: Callable[..., Array | RealPart]  # of finite input; not finite where there is no result
    letter: str = ""
    square: bool = True
    symmetric: bool = False
    spectral: str | None = None
    operands: str = "A"  # "AB" for two matrices side by side, "Av" for a matrix and a column
    shape: Callable[[int, int], Shape] = lambda r, c: (r, c)
    blocks: Callable[[int, int], tuple[int, ...]] | None = None
    measure: measures.Measure = measures.relative
    identities: checks.Check = checks.nothing
    conditioning: Callable[[Array], Array] | None = None
    surely_not_real: Solver | None = None  # a cheap (B,) mask that saves labelling what will be rejected
    singularity: Solver | None = None  # the distance from complex points to where the function is not analytic
    undefined: str = "its result overflows or is undefined"
    flags: tuple[str, ...] = ()  # those that it reads
    complex_targets: str = "reject"  # as the flag, or "keep" for complex results
    complex_input: bool = False  # the solver takes complex matrices
    takes_eps: bool = False  # the solver takes the precision of the input's entries as `eps`

    def output_shape(self, r: int, c: int) -> Shape:
        """The shape of the result for an r×c input."""
        if min(r, c) < 1:
            raise UserError(f"{self.name} needs a matrix with entries, not {r}×{c}")
        if self.square and r != c:
            raise UserError(f"{self.name} needs a square matrix, not {r}×{c}")
        if self.operands == "AB" and c % 2:
            raise UserError(f"{self.name} needs two matrices side by side, so an even width, not {r}×{c}")
        if self.operands == "Av" and c < 2:
            raise UserError(f"{self.name} needs a matrix and then a column, not {r}×{c}")
        p, q = self.shape(r, c)
        return p, q

    def output_blocks(self, r: int, c: int) -> tuple[int, ...]:
        """The heights of the blocks that are stacked in the result."""
        p, _ = self.output_shape(r, c)
        return self.blocks(r, c) if self.blocks else (p,)

    def operand_widths(self, r: int, c: int) -> tuple[int, ...]:
        """The widths of the operands that stand side by side in the input."""
        return {"A": (c,), "AB": (c // 2, c // 2), "Av": (c - 1, 1)}[self.operands]

    def solve(self, x: Array) -> Array:
        """(B, p, q) results in double precision, all NaN where one is undefined, overflows or is not real.

        They are complex for complex input or `complex_targets="keep"`. Round-off is judged by the precision of x's
        type, and becomes zero.
        """
        return self.label(x)[0]

    def label(self, x: Array) -> tuple[Array, Array]:
        """`solve`, with each matrix's `Status`."""
        eps = precision(np.asarray(x))
        x = self._read(x)
        count, r, c = x.shape
        y = np.empty((count, *self.output_shape(r, c)), complex if self._gives_complex(x) else float)
        status = np.empty(count, dtype=np.int8)
        step = max(CHUNK_ENTRIES // (r * c), 1024 if r <= 10 else 1)
        with np.errstate(all="ignore"):
            for start in range(0, count, step):
                rows = slice(start, start + step)
                y[rows], status[rows] = self._label(x[rows], eps)
                if r <= FLUSH_UP_TO:
                    self._flush(x[rows], y[rows], eps)
        y += 0.0  # turns negative zeros positive
        return y, status

    def explain(self, x: Array) -> str:
        """Why `solve` gives NaN for this one (r, c) matrix; empty if it does not."""
        return self.reason(Status(self.label(np.asarray(x)[None])[1][0]))

    def reason(self, status: Status) -> str:
        """A status in words, with the flag that helps."""
        return {
            Status.SOLVED: "",
            Status.NOT_FINITE: "it has an entry that is NaN or infinite",
            Status.NOT_SYMMETRIC: f"it is not symmetric, as --operation {self.name} requires",
            Status.UNDEFINED: self.undefined,
            Status.NOT_REAL: "its result is not real: --complex_targets real_part takes the real part"
            " (in compute, keep gives it whole)",
        }[status]

    def errors(self, x: Array, y: Array, pred: Array, norm: str = "d1") -> Array:
        """(B,) errors in this operation's measure: 0 for an exact match, inf for a prediction that is not finite."""
        with np.errstate(all="ignore"):
            errors = self.measure(x, y, pred, norm)
        errors = np.where((pred == y).all(axis=(1, 2)), 0.0, errors)
        return np.where(np.isfinite(largest(pred)) & ~np.isnan(errors), errors, np.inf)

    def checks(self, x: Array, pred: Array) -> dict[str, Array]:
        """(B,) residuals of the identities that an answer satisfies: NaN where one does not apply, inf if no answer."""
        x, pred = self._read(x), double(pred)
        finite = np.isfinite(largest(x)) & np.isfinite(largest(pred))
        mask = finite[:, None, None]
        with np.errstate(all="ignore"):
            residuals = self.identities(np.where(mask, x, 0), np.where(mask, pred, 0))
        return {name: np.where(finite, residual, np.inf) for name, residual in residuals.items()}

    def condition(self, x: Array) -> Array | None:
        """(B,) relative condition numbers in the Frobenius norm, NaN where there is no result; None if unknown."""
        if self.conditioning is None or (np.iscomplexobj(x) and self.spectral == "function"):
            return None
        x = self._read(x)
        solved = self.label(x)[1] == Status.SOLVED
        result = np.full(len(x), np.nan)
        if solved.any():
            with np.errstate(all="ignore"):
                result[solved] = in_chunks(self.conditioning, x[solved], CHUNK_ENTRIES // x[0].size)
        return result

    def singularity_distance(self, x: Array) -> Array | None:
        """(B,) distances from each spectrum to the function's pole, jump or branch cut; None if it has no known one."""
        if self.singularity is None:
            return None
        x = self._read(x)
        finite = np.isfinite(largest(x))
        distance = np.full(len(x), np.nan)
        distance[finite] = self.singularity(np.linalg.eigvals(x[finite])).min(axis=1)
        return distance

    def _read(self, x: Array) -> Array:
        x = np.asarray(x)
        if x.ndim != 3:
            raise UserError(f"{self.name} takes a stack of matrices, shape (count, rows, columns), not {x.shape}")
        if np.iscomplexobj(x) and not self.complex_input:
            raise UserError(f"{self.name} takes real matrices; matrix functions and singularvalues take complex ones")
        return double(x)

    def _gives_complex(self, x: Array) -> bool:
        if self.complex_targets == "real_part" or self.spectral not in (None, "function"):
            return False
        return self.complex_targets == "keep" or np.iscomplexobj(x)

    def _label(self, x: Array, eps: float) -> tuple[Array, Array]:
        size = largest(x)
        status = np.where(np.isfinite(size), Status.SOLVED, Status.NOT_FINITE)
        if self.symmetric:
            status[largest(x - x.mT) > ASYMMETRY * size] = Status.NOT_SYMMETRIC
            x = mirror(x)
        if status.any():
            x = np.where(status[:, None, None], np.eye(*x.shape[1:]), x)
        y, not_real = self._call_solver(x, eps)
        status[(status == Status.SOLVED) & ~np.isfinite(largest(y))] = Status.UNDEFINED
        if self.complex_targets != "real_part":
            status[(status == Status.SOLVED) & not_real] = Status.NOT_REAL
        if status.any():
            y = np.where(status[:, None, None], complex(np.nan, np.nan) if np.iscomplexobj(y) else np.nan, y)
        return y, status

    def _call_solver(self, x: Array, eps: float) -> tuple[Array, Array]:
        """The results, and a mask of those whose imaginary part was dropped."""
        solver = partial(self.solver, eps=eps) if self.takes_eps else self.solver
        y = solver(x)
        nowhere = np.zeros(len(x), dtype=bool)
        if not self._gives_complex(x):
            if isinstance(y, RealPart):
                return y
            return y.real, ~(largest(y.imag) <= IMAGINARY_ROUND_OFF * largest(y)) if np.iscomplexobj(y) else nowhere
        if not isinstance(y, RealPart):
            return y.astype(complex, copy=False), nowhere
        whole = y.real.astype(complex)
        if y.not_real.any():
            whole[y.not_real] = solver(x[y.not_real].astype(complex))
        return whole, nowhere

    def _flush(self, x: Array, y: Array, eps: float) -> None:
        """Zero the entries of y that are round-off: tiny, and unstable when the last bits of x change.

        Size alone cannot tell them from true entries, such as the e^-50 in exp(diag(-50, 5)).
        """
        size = np.abs(y)
        scale = np.maximum(largest(y), largest(x).clip(max=1))  # the whole result can be round-off
        tiny = (size < TINY * scale[:, None, None]) & (size > 0)
        if not tiny.any():
            return
        rows = np.flatnonzero(tiny.any(axis=(1, 2)))
        x, size, noise = x[rows], size[rows], np.zeros_like(size[rows])
        for pattern in np.random.default_rng(0).integers(-8, 9, (3, 1, *x.shape[1:])):
            jitter = mirror(pattern) if self.square else pattern
            change = np.abs(self._label(x * (1 + EPS * jitter), eps)[0] - y[rows])
            noise = np.maximum(noise, np.where(np.isnan(change), EPS * largest(size)[:, None, None], change))
        y[rows] = np.where(tiny[rows] & (size < 100 * noise), 0.0, y[rows])

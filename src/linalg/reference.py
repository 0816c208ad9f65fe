"""The reference solver on the user's matrices, and the checks that they pass before any solver or model sees them."""

from dataclasses import replace
from typing import Any

import numpy as np

from ..config.data import DataConfig
from ..utils import UserError
from .names import require_known
from .operation import ASYMMETRY, Operation
from .problem import Problem

COMPLEX_TARGETS = ("reject", "real_part", "keep")  # no model writes complex numbers, so only the solver takes keep


def check_entries(x: np.ndarray, first_index: int = 0, *, allow_complex: bool = False) -> None:
    """Refuse a stack (b, rows, cols) with an entry that is not finite, or not real. Messages count from 1."""
    bad = ~np.isfinite(x)
    if x.dtype.kind == "c" and not allow_complex:
        bad |= x.imag != 0
    if bad.any():
        k, i, j = np.unravel_index(bad.argmax(), x.shape)
        value = x[k, i, j]
        cause = "NaN" if np.isnan(value) else "infinite" if np.isinf(value) else f"complex, {value:g}, but must be real"
        raise UserError(f"matrix {first_index + k + 1}, row {i + 1}, column {j + 1}: the entry is {cause}")


def find_operation(name: str, complex_targets: str = "reject", **flags: Any) -> Operation:
    """The operation of this name, bound to its flags."""
    if name == "cotraining":
        raise UserError("cotraining mixes several operations: name one of them")
    require_known("complex_targets", complex_targets, COMPLEX_TARGETS)
    problem = Problem(DataConfig(name, **flags))
    return replace(problem.operations[name], complex_targets=complex_targets)


def check_inputs(operation: Operation, x: np.ndarray, first_index: int = 0) -> None:
    """Refuse a stack (b, rows, cols) that the operation cannot take. `first_index` matrices came before it."""
    if x.ndim != 3 or x.dtype.kind not in "biufc":
        raise UserError(f"expected a stack of numbers, (count, rows, columns), not {x.dtype} of shape {x.shape}")
    check_entries(x, first_index, allow_complex=operation.complex_input)
    rows, cols = x.shape[1:]
    try:
        operation.output_shape(rows, cols)
    except UserError as error:
        raise UserError(f"matrix {first_index + 1}: {error}{_shape_hint(rows, cols)}") from None
    if operation.symmetric:
        x = x.real.astype(float, copy=False)
        with np.errstate(over="ignore"):
            bad = np.abs(x - x.mT) > ASYMMETRY * np.abs(x).max(axis=(1, 2), keepdims=True)
        if bad.any():
            k, i, j = np.unravel_index(bad.argmax(), bad.shape)
            raise UserError(
                f"matrix {first_index + k + 1}: {operation.name} needs a symmetric matrix, but row {i + 1}, "
                f"column {j + 1} is {x[k, i, j]} and row {j + 1}, column {i + 1} is {x[k, j, i]}"
            )


def _shape_hint(rows: int, cols: int) -> str:
    side = round(cols**0.5)
    if side > 1 and side * side == cols:
        return f"; if each row is a matrix, pass --shape {side},{side}"
    if cols > 1 and rows > 0 and rows % cols == 0:
        return f"; if matrices stand one under another, pass --shape {cols},{cols}"
    return ""


def compute(operation: Operation, x: np.ndarray, first_index: int = 0) -> np.ndarray:
    """Results (b, p, q) for a stack (b, rows, cols), all NaN for a matrix that has none. Bad input is refused."""
    check_inputs(operation, x, first_index)
    return operation.solve(x if operation.complex_input else x.real)


class Solver:
    """`compute` over the chunks of a long input, with a record of the matrices that have no result."""

    def __init__(self, operation: Operation) -> None:
        self.operation = operation
        self.failures = 0
        self.first_failure = ""  # which matrix, and why

    def __call__(self, x: np.ndarray, first_index: int) -> np.ndarray:
        y = compute(self.operation, x, first_index)
        failed = np.flatnonzero(np.isnan(y[:, 0, 0]))
        if len(failed) and not self.failures:
            cause = self.operation.explain(x[failed[0]])
            self.first_failure = f"matrix {first_index + failed[0] + 1}: {cause}"
        self.failures += len(failed)
        return y

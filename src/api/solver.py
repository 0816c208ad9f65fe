"""The reference solver, for Python users."""

from typing import Any

import numpy as np

from ..config import DataConfig
from ..linalg import Problem, reference
from ..utils import UserError


def as_stack(matrices: Any) -> tuple[np.ndarray, bool]:
    """An array, tensor or nested list as a double-precision stack (N, r, c), and whether it was one matrix."""
    if hasattr(matrices, "detach"):
        matrices = matrices.detach().cpu().resolve_conj()
        matrices = matrices if matrices.is_complex() else matrices.double()
    try:
        array = np.asarray(matrices, dtype=complex if np.iscomplexobj(matrices) else float)
    except ValueError, TypeError:
        raise UserError("the input is ragged or holds something other than numbers") from None
    if array.ndim not in (2, 3):
        raise UserError(f"expected a matrix (rows, columns) or a stack (N, rows, columns), not shape {array.shape}")
    return (array[None], True) if array.ndim == 2 else (array, False)


def compute(matrices: Any, operation: str, **flags: Any) -> np.ndarray:
    """The true result in double precision, all NaN for a matrix that has none.

    `flags` are those of the operation: `function`, `p`, `complex_targets`.
    """
    stack, single = as_stack(matrices)
    solver, *others = Problem(DataConfig(operation=operation, **flags)).operations.values()
    if others:
        raise UserError("name one operation, not cotraining")
    results = reference.compute(solver, stack)
    return results[0] if single else results

"""What every matrix reader shares: its options, the choice of a variable, and cutting tables into stacks."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..utils import UserError

CHUNK_ENTRIES = 1 << 18  # 2 MB of float64: large enough to hide Python's overhead, small enough for a solver's copies
MAX_ENTRIES = 1 << 26  # of one matrix; a tiny sparse file can describe a matrix that fills the memory
LABELS = ("none", "header", "index", "both")
DECIMAL_MARKS = {"point": ".", "comma": ","}


@dataclass(frozen=True)
class ReadOptions:
    key: str | None = None  # the variable to read, in formats that name them
    shape: tuple[int, int] | None = None  # tables hold flattened or stacked matrices of this shape
    labels: str | None = None  # which of a text table's first row and column are labels; None works it out
    decimal: str | None = None  # "point" or "comma"; None works it out
    exact: bool = False  # keep text's integers and Booleans as such

    def __post_init__(self) -> None:
        if self.shape is not None and (len(self.shape) != 2 or min(self.shape) < 1):
            raise UserError(f"--shape takes two positive whole numbers, such as 3,3, not {self.shape}")
        for name, value, choices in ("labels", self.labels, LABELS), ("decimal", self.decimal, DECIMAL_MARKS):
            if value is not None and value not in choices:
                raise UserError(f"--{name} must be one of {', '.join(choices)}, not {value!r}")

    @property
    def decimal_mark(self) -> str | None:
        return DECIMAL_MARKS[self.decimal] if self.decimal else None


def choose(shapes: dict[str, tuple[int, ...]], key: str | None) -> str:
    """The variable that `key` names, or else the only one that could hold matrices."""
    if not shapes:
        raise UserError("it holds no array of numbers")
    if key is not None:
        if key not in shapes:
            raise UserError(f"it has no array named {key!r}, only {_listed(shapes)}")
        return key
    # MATLAB stores scalars and vectors in two dimensions; they do not compete with a matrix.
    candidates = [name for name, shape in shapes.items() if sum(n > 1 for n in shape) > 1] or list(shapes)
    if len(candidates) > 1:
        raise UserError(f"it holds several arrays ({_listed(candidates)}): choose one with --key")
    return candidates[0]


def _listed(names: Collection[str]) -> str:
    return ", ".join(map(repr, list(names)[:20])) + (", ..." if len(names) > 20 else "")


def check_size(shape: tuple[int, ...]) -> None:
    if math.prod(shape) > MAX_ENTRIES:
        raise UserError(f"a {'×'.join(map(str, shape))} matrix is past the limit of {MAX_ENTRIES:,} entries")


def dense(matrix: Any) -> np.ndarray:
    """A SciPy sparse matrix, or an array, as an array."""
    if isinstance(matrix, np.ndarray):
        return matrix
    check_size(matrix.shape)
    if hasattr(matrix, "check_format"):  # toarray trusts the indices, and writes wherever they point
        matrix.check_format(full_check=True)
    return matrix.toarray()


def floating(array: np.ndarray, keep_precision: bool = False) -> np.ndarray:
    """The array as float64 or complex128. `keep_precision` leaves a coarser type, for judging round-off."""
    if keep_precision and array.dtype.kind in "fc" and np.finfo(array.dtype).bits < 64:
        return array
    try:
        with np.errstate(over="raise"):
            if array.dtype == object:  # Python's own numbers, of any size and of mixed types
                array = array.astype(complex)
                return array if array.imag.any() else array.real
            return array.astype(complex if array.dtype.kind == "c" else float, copy=False)
    except OverflowError, FloatingPointError:
        raise UserError("an entry is past 1.8e308, the largest number in double precision") from None


def cut(table: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """(b, rows, cols) from a table whose rows are flattened matrices, or which stacks them one under another."""
    rows, cols = shape
    if table.shape[1] == rows * cols or (table.shape[1] == cols and len(table) % rows == 0):
        return table.reshape(-1, rows, cols)
    raise UserError(
        f"--shape {rows},{cols} needs rows of {rows * cols} numbers, or groups of {rows} rows of {cols}, "
        f"but a table has rows of {table.shape[1]}" + (f" and {len(table) % rows} left over") * (table.shape[1] == cols)
    )

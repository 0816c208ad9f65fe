"""The user's matrix files: the one place that reads them, checks their entries and hands them over in chunks."""

import csv
import re
import struct
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import chain, groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..linalg.reference import check_entries
from ..utils import UserError
from . import formats
from .results import write_matrix as write_matrix
from .results import write_results as write_results
from .stacks import CHUNK_ENTRIES, ReadOptions, cut, floating
from .tables import read_text

Reader = Callable[[Path, ReadOptions], Iterator[np.ndarray]]
READERS: dict[str, Reader] = {
    ".npy": formats.read_npy,
    ".npz": formats.read_npz,
    ".mat": formats.read_mat,
    ".mtx": formats.read_mtx,
    ".mm": formats.read_mtx,
    ".json": formats.read_json,
    ".jsonl": formats.read_json_lines,
}
_PRINTED = re.compile(rb"[\s\xef\xbb\xbf]*(\w+\s*=\s*)?([\w.]+\()?\[[\s[]*[-+.\d]")  # such as A = np.array([[1
_FEWEST = 2048  # small matrices in a chunk, where the file has that many of one shape
_KEYED = (formats.read_npz, formats.read_mat, formats.read_octave, formats.read_json, formats.read_json_lines)
# What the libraries raise on a damaged file.
_DAMAGE = (
    ValueError,
    TypeError,
    LookupError,
    OverflowError,
    EOFError,
    RuntimeError,
    OSError,
    zipfile.BadZipFile,
    zlib.error,
    struct.error,
    csv.Error,
)


class Matrices(NamedTuple):
    batches: Iterator[np.ndarray]
    single: bool  # the file holds one two-dimensional matrix, as opposed to a stack, even a stack of one


def open_matrices(
    path: str | Path,
    *,
    key: str | None = None,
    allow_complex: bool = False,
    keep_precision: bool = False,
    shape: tuple[int, int] | None = None,
    labels: str | None = None,
    decimal: str | None = None,
) -> Matrices:
    """Start reading a file. `batches` gives finite float64 chunks (b, rows, cols) of bounded size, in file order.

    With `allow_complex` complex numbers stay complex, and with `keep_precision` float32 stays float32.
    `ReadOptions` explains the rest.
    """
    path = Path(path)
    options = ReadOptions(key, shape and (*shape,), labels, decimal)
    arrays = _arrays(path, options)
    head = list(islice(arrays, 1))
    head += islice(arrays, int(head[0].ndim == 2))
    single = len(head) == 1 and head[0].ndim == 2
    return Matrices(_batches(path, chain(head, arrays), allow_complex, keep_precision), single)


def read_matrix(path: str | Path, *, key: str | None = None) -> np.ndarray:
    """The file's only matrix, real and finite. Integers and Booleans stay so; past int64 the dtype is object."""
    path = Path(path)
    first, *others = islice(_arrays(path, ReadOptions(key, exact=True)), 2)
    with _naming(path):
        if others or (first.ndim == 3 and len(first) > 1):
            raise UserError("it holds several matrices, where one is needed")
        stack = first.reshape(1, *first.shape[-2:])
        return np.array(stack[0] if stack.dtype.kind in "biuO" else _checked(floating(stack), 0, False)[0])


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except UserError as error:
        raise UserError(f"{path}: {error}") from None
    except _DAMAGE as error:
        cause = getattr(error, "strerror", None) or " ".join(str(error).split())[:200]
        raise UserError(f"cannot read {path}: {cause}") from error


def _reader(path: Path) -> Reader:
    suffix = path.suffix.lower()
    if suffix in (".xlsx", ".xls", ".ods"):
        raise UserError("workbooks are not read: save the sheet as CSV")
    reader = READERS.get(suffix, read_text)
    if path.is_file() and reader in (read_text, formats.read_mat):  # Octave writes text whatever the suffix
        with path.open("rb") as file:
            start = file.read(512)
        if start.startswith(b"%%MatrixMarket"):
            return formats.read_mtx
        if _PRINTED.match(start):
            return formats.read_printed
        if b"\0" not in start:
            return formats.read_octave if b"\n# type: " in start else read_text
    return reader


def _arrays(path: Path, options: ReadOptions) -> Iterator[np.ndarray]:
    """The file's matrices (rows, cols) and stacks (b, rows, cols) as they are stored: at least one, none empty."""
    with _naming(path):
        reader, found = _reader(path), False
        if options.key is not None and reader not in _KEYED:
            raise UserError("--key picks a variable of an .npz, .mat or JSON file, and this file has none")
        if (options.labels or options.decimal) and reader is not read_text:
            raise UserError("--labels and --decimal apply to delimited text only")
        for array in reader(path, options):
            if array.dtype.kind not in "biufcO":
                raise UserError(f"its entries are not numbers but of type {array.dtype}")
            if options.shape and array.ndim in (1, 2):
                array = cut(np.atleast_2d(array), options.shape)
            if array.ndim not in (2, 3):
                raise UserError(f"the array has shape {array.shape}, but must be one matrix or a 3-D stack of them")
            if options.shape not in (None, array.shape[1:]):
                raise UserError(f"its matrices have shape {array.shape[1:]}, but --shape says {options.shape}")
            if array.size:
                found = True
                yield array
            elif array.ndim == 2 or len(array):
                raise UserError(f"it holds an empty matrix, of shape {array.shape[-2:]}")
        if not found:
            raise UserError("it holds no matrix")


def _batches(
    path: Path, arrays: Iterator[np.ndarray], allow_complex: bool, keep_precision: bool
) -> Iterator[np.ndarray]:
    count = 0
    for (rows, cols), run in groupby(arrays, key=lambda array: array.shape[-2:]):
        size = max(1, CHUNK_ENTRIES // (rows * cols))
        for stack in _joined((array.reshape(-1, rows, cols) for array in run), min(size, _FEWEST)):
            for start in range(0, len(stack), size):
                with _naming(path):
                    chunk = _checked(floating(stack[start : start + size], keep_precision), count, allow_complex)
                count += len(chunk)
                yield chunk


def _joined(stacks: Iterator[np.ndarray], fewest: int) -> Iterator[np.ndarray]:
    """Join small stacks, so that a file that is read a matrix at a time is still solved in batches."""
    for first in stacks:
        group, count = [first], len(first)
        while count < fewest and (stack := next(stacks, None)) is not None:
            group.append(stack)
            count += len(stack)
        yield np.concatenate(group) if len(group) > 1 else first


def _checked(stack: np.ndarray, first_index: int, allow_complex: bool) -> np.ndarray:
    check_entries(stack, first_index, allow_complex=allow_complex)
    return np.array(stack if allow_complex else stack.real, order="C")

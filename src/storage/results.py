"""Writes matrices, a chunk at a time and in full precision, to the format that a file's suffix names."""

import json
import tempfile
import zipfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np

from ..utils import UserError, atomic_write
from .cells import exact_array

Chunks = Iterable[np.ndarray]  # each (b, rows, cols)
VARIABLE = "result"  # its name in .npz and .mat files


def write_results(path: str | Path | None, chunks: Chunks, *, single: bool = False) -> None:
    """Write chunks (b, rows, cols) as one stack, or print them if `path` is None.

    `single` writes a lone matrix in two dimensions. A bad path is refused before the first chunk is pulled,
    and a failure leaves an existing file as it was.
    """
    if path is None:
        _print(chunks, single)
        return
    path = Path(path)
    if path.suffix.lower() not in WRITERS:
        raise UserError(f"cannot write {path}: its name must end in one of {', '.join(WRITERS)}")
    if path.is_dir():
        raise UserError(f"cannot write {path}: it is a folder")
    with atomic_write(path) as partial_path:
        WRITERS[path.suffix.lower()](partial_path, chunks, single)


def write_matrix(path: str | Path | None, matrix: np.ndarray) -> None:
    """Write one matrix (rows, cols) in its own dtype. Integers past 64 bits need text or JSON."""
    write_results(path, [(exact_array(matrix.tolist()) if matrix.dtype == object else matrix)[None]], single=True)


def _print(chunks: Chunks, single: bool) -> None:
    first = 1
    for chunk in chunks:
        # Python's shortest form that reads back exactly; adding zero turns -0.0 into 0.0.
        cells = list(map(str, (chunk + 0).ravel().tolist()))
        count, rows, cols = chunk.shape
        matrix = "\n".join(["  ".join([f"%{max(map(len, cells), default=0)}s"] * cols)] * rows)
        titles = ("" if single else "\n" * (n > 1) + f"# matrix {n}\n" for n in range(first, first + count))
        print("".join(f"{title}{matrix}\n" for title in titles) % tuple(cells), end="")
        first += count


def _write_text(delimiter: str, path: Path, chunks: Chunks, single: bool) -> None:
    with path.open("w", encoding="utf-8") as file:
        previous = None
        for chunk in filter(len, chunks):
            count, rows, cols = chunk.shape
            # Single rows, or uneven pieces, with only blank lines between them would read back as one matrix.
            gap = "#\n" if rows == 1 else "\n"
            matrix = (delimiter.join(["%s"] * cols) + "\n") * rows
            text = gap.join([matrix] * count) % tuple(chunk.ravel().tolist())
            if text.startswith(f"0{delimiter}") and rows != cols:
                text = "+" + text  # so that a row or column 0, 1, 2 does not read back as pandas's labels
            file.write({None: "", rows: gap}.get(previous, "\n#\n") + text)
            previous = rows


def _json_texts(chunks: Chunks) -> Iterator[str]:
    for chunk in chunks:
        values = np.ma.masked_invalid(chunk) if chunk.dtype.kind in "fc" else chunk  # JSON has no NaN: write null
        yield from map(json.JSONEncoder(default=str).encode, values.tolist())


def _write_json(path: Path, chunks: Chunks, single: bool) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.write("" if single else "[\n")
        file.writelines(",\n" * bool(i) + text for i, text in enumerate(_json_texts(chunks)))
        file.write("\n" if single else "\n]\n")


def _write_json_lines(path: Path, chunks: Chunks, single: bool) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(text + "\n" for text in _json_texts(chunks))


def _write_npy(path: Path, chunks: Chunks, single: bool) -> None:
    with path.open("wb") as file:

        def write_header(first: np.ndarray, count: int) -> None:
            shape = first.shape[1:] if single and count == 1 else (count, *first.shape[1:])
            file.seek(0)  # NumPy pads the header, so its length does not depend on the count
            np.lib.format.write_array_header_1_0(
                file, {"descr": first.dtype.str, "fortran_order": False, "shape": shape}
            )

        first, count = None, 0
        for chunk in chunks:
            if chunk.dtype == object:
                raise UserError("integers past 64 bits do not fit this format: write .csv, .txt or .json")
            if first is None:
                write_header(first := chunk[:0].copy(), 0)
            if chunk.shape[1:] != first.shape[1:]:
                raise UserError(
                    f"result {count + 1} differs in shape from the first, and an array has one shape: "
                    "write .json, .jsonl, .csv or .txt"
                )
            if np.iscomplexobj(chunk) and not np.iscomplexobj(first):
                raise UserError("real results are followed by complex ones: pass --complex_targets keep, or write .csv")
            file.write(chunk.astype(first.dtype, casting="safe", copy=False).tobytes())
            count += len(chunk)
        write_header(np.empty((0, 0, 0)) if first is None else first, count)


@contextmanager
def _spooled(beside: Path, chunks: Chunks, single: bool) -> Iterator[Path]:
    """The results as a temporary .npy, for formats that need their count in advance."""
    with tempfile.TemporaryDirectory(dir=beside.parent, prefix=".partial-") as folder:
        _write_npy(spool := Path(folder, f"{VARIABLE}.npy"), chunks, single)
        yield spool


def _write_npz(path: Path, chunks: Chunks, single: bool) -> None:
    with _spooled(path, chunks, single) as spool, zipfile.ZipFile(path, "w") as archive:
        archive.write(spool, spool.name)


def _write_mat(path: Path, chunks: Chunks, single: bool) -> None:
    import scipy.io

    with _spooled(path, chunks, single) as spool:
        if spool.stat().st_size >= 1 << 31:
            raise UserError("a .mat variable holds less than 2 GB: write .npy")
        array = np.load(spool)
        scipy.io.savemat(path, {VARIABLE: np.moveaxis(array, 0, 2) if array.ndim == 3 else array}, appendmat=False)


def _write_mtx(path: Path, chunks: Chunks, single: bool) -> None:
    import scipy.io

    matrices = (matrix for chunk in chunks for matrix in chunk)
    matrix = next(matrices, None)
    if matrix is None or next(matrices, None) is not None:
        raise UserError("a Matrix Market file holds exactly one matrix: write .npy, .mat, .json or .csv")
    if matrix.dtype == object:
        raise UserError("integers past 64 bits do not fit this format: write .csv, .txt or .json")
    with path.open("wb") as file:
        scipy.io.mmwrite(file, matrix.astype(np.int64) if matrix.dtype == bool else matrix, symmetry="general")


WRITERS: dict[str, Callable[[Path, Chunks, bool], None]] = {
    ".npy": _write_npy,
    ".npz": _write_npz,
    ".mat": _write_mat,
    ".mtx": _write_mtx,
    ".json": _write_json,
    ".jsonl": _write_json_lines,
    ".csv": partial(_write_text, ","),
    ".tsv": partial(_write_text, "\t"),
    ".txt": partial(_write_text, " "),
    ".dat": partial(_write_text, " "),
}

"""Readers for NumPy, MATLAB, Octave, Matrix Market and JSON files.

Each yields the file's matrices in order, alone (rows, cols) or in stacks (b, rows, cols), in the file's own dtype.
"""

import io
import json
import math
import re
import zipfile
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np
lazy import scipy.io
lazy import scipy.sparse

from ..utils import UserError, log
from .cells import exact_array, parse_number
from .stacks import CHUNK_ENTRIES, ReadOptions, check_size, choose, dense


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    first_version = np.lib.format.read_magic(file) == (1, 0)
    return (np.lib.format.read_array_header_1_0 if first_version else np.lib.format.read_array_header_2_0)(file)


def _npy_stream(file: IO[bytes], options: ReadOptions, whole: Callable[[], np.ndarray]) -> Iterator[np.ndarray]:
    """Plain reads where the matrices lie one after another, as the pages of a memory map stay resident."""
    shape, by_column, dtype = _npy_header(file)
    if dtype.hasobject:
        raise UserError("it holds pickled objects, which could run code: save a numeric array, such as np.stack(...)")
    table = options.shape if len(shape) == 2 else None
    if len(shape) > 1 and not table:
        check_size(shape[-2:])
    if by_column or not (table or len(shape) == 3):
        yield whole()
        return
    group = table[0] if table else 1
    step = group * max(1, CHUNK_ENTRIES // max(1, group * math.prod(shape[1:])))
    for start in range(0, shape[0], step):
        piece = (min(step, shape[0] - start), *shape[1:])
        if len(data := file.read(size := math.prod(piece) * dtype.itemsize)) < size:
            raise UserError("the file is cut short")
        yield np.frombuffer(data, dtype).reshape(piece)


def _count_first(array: np.ndarray, shape: tuple[int, int] | None, name: str) -> np.ndarray:
    """A MATLAB stack has its count last, unless it came from NumPy, as --shape can say. Our own is named result."""
    if array.ndim != 3:
        return array
    first, middle, last = array.shape
    if shape is None and first != middle == last and name != "result":
        raise UserError(
            f"{name} may be {first} matrices of {middle}×{last} or, as MATLAB counts, {last} of {first}×{middle}: "
            f"give --shape {middle},{last} or --shape {first},{middle}"
        )
    return array if shape == (middle, last) != (first, middle) else np.moveaxis(array, 2, 0)


def read_npy(path: Path, options: ReadOptions) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        yield from _npy_stream(file, options, lambda: np.asarray(np.load(path, mmap_mode="r")))


def read_npz(path: Path, options: ReadOptions) -> Iterator[np.ndarray]:
    with zipfile.ZipFile(path) as archive:
        shapes = {}
        for member in archive.namelist():
            with archive.open(member) as file:
                shapes[member.removesuffix(".npy")] = _npy_header(file)[0]
        if {"format", "shape", "data"} <= shapes.keys() and len(shapes) > 3 and shapes["format"] == ():
            yield dense(scipy.sparse.load_npz(path))
            return
        member = choose(shapes, options.key) + ".npy"
        with archive.open(member) as file:
            yield from _npy_stream(file, options, lambda: np.lib.format.read_array(archive.open(member)))


def read_mat(path: Path, options: ReadOptions) -> Iterator[np.ndarray]:
    try:
        stored = scipy.io.loadmat(str(path), appendmat=False, spmatrix=False)
    except NotImplementedError:
        raise UserError("MATLAB's -v7.3 format is not supported: save it with -v7") from None
    except (scipy.io.matlab.MatReadError, ValueError, IndexError) as error:
        raise UserError(f"it is damaged, or not in a format of MATLAB's ({error}): save it with -v7") from None
    variables = dict(_mat_variables({name: x for name, x in stored.items() if not name.startswith("__")}))
    # A cell array counts as a stack whatever its own shape.
    name = choose({n: (2, 2) if x.dtype == object else x.shape for n, x in variables.items()}, options.key)
    value = dense(variables[name])
    if value.dtype == object:
        yield from map(dense, value.ravel(order="F"))
        return
    if options.exact and value.dtype.kind in "iu" and name in stored:
        # MATLAB packs whole doubles and logicals into small integers. Only this way of loading tells them apart.
        value = dense(scipy.io.loadmat(str(path), variable_names=[name], mat_dtype=True, spmatrix=False)[name])
    yield _count_first(value, options.shape, name)


def _is_numeric(value: Any) -> bool:
    return hasattr(value, "dtype") and value.dtype.kind in "biufc"


def _mat_variables(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The numeric arrays and cell arrays of them. SciPy gives handles and objects as subclasses of ndarray."""
    for name, value in fields.items():
        if type(value) is not np.ndarray and not scipy.sparse.issparse(value):
            continue
        if value.dtype.names and value.size == 1:
            yield from _mat_variables({field: value[field].item() for field in value.dtype.names}, f"{prefix}{name}.")
        elif _is_numeric(value) or (value.dtype == object and value.size and all(map(_is_numeric, value.flat))):
            yield prefix + name, value


def read_octave(path: Path, options: ReadOptions) -> Iterator[np.ndarray]:
    """The text that Octave's `save` writes by default, which SciPy does not read."""
    variables = {}
    for section in re.split(r"(?m)^# name: ", path.read_text(encoding="utf-8-sig", errors="replace"))[1:]:
        name, _, body = section.partition("\n")
        fields = dict(re.findall(r"(?m)^# (\w+): (.*)$", body))
        kind = fields.get("type", "")
        if kind in ("cell", "struct", "permutation matrix"):
            raise UserError(f"{name} is an Octave {kind}, which is read only from a file written by save -v7")
        if kind.endswith("matrix"):
            variables[name] = _octave_array(fields, re.sub(r"(?m)^#.*", "", body).replace("NA", "NaN").split())
    name = choose({name: x.shape for name, x in variables.items()}, options.key)
    yield _count_first(variables[name], options.shape, name)


def _octave_array(fields: dict[str, str], words: list[str]) -> np.ndarray:
    kind = fields["type"]
    if "complex" in kind:
        values = np.array([complex(*map(float, word.strip("()").split(","))) for word in words])
    else:
        values = exact_array([list(map(int, words))])[0] if re.search("int|bool", kind) else np.array(words, float)
    if "ndims" in fields:
        ndim = int(fields["ndims"])
        values = values[ndim:].reshape(list(map(int, words[:ndim])), order="F")
    else:
        check_size(shape := (int(fields["rows"]), int(fields["columns"])))
        entries, values = values, np.zeros(shape, values.dtype)
        if "sparse" in kind:
            values[entries[::3].real.astype(int) - 1, entries[1::3].real.astype(int) - 1] = entries[2::3]
        elif "diagonal" in kind:
            np.fill_diagonal(values, entries.reshape(min(shape)))
        else:
            values = entries.reshape(shape)
    return values.astype(bool) if "bool" in kind else values


def read_mtx(path: Path, options: ReadOptions) -> Iterator[np.ndarray]:
    # SciPy reads 1,5 and 1.0D+02 as 1, fills a short triangle with zeros, and crashes on an unfinished last line.
    lines = [line.strip() for line in path.read_text(encoding="utf-8-sig", errors="replace").splitlines()]
    text = "\n".join([*lines, ""]).encode()
    rows, cols, entries, storage, field, symmetry = scipy.io.mminfo(io.BytesIO(text))
    check_size((rows, cols))
    body = [(number, line) for number, line in enumerate(lines, 1) if line and not line.startswith("%")][1:]
    real = r"[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|nan|inf|infinity)"
    values = {"real": [real], "complex": [real, real], "pattern": []}.get(field, [r"[-+]?\d+"])
    entry = re.compile(r"\s+".join([r"\d+"] * 2 * (storage == "coordinate") + values), re.IGNORECASE)
    for number, line in body:
        if not entry.fullmatch(line):
            raise UserError(f"line {number}, {line[:40]!r}, is not an entry of a {field} {storage} Matrix Market file")
    if storage == "array" and symmetry != "general":
        entries = rows * (rows + (-1 if symmetry == "skew-symmetric" else 1)) // 2
    if len(body) != entries:
        raise UserError(f"it lists {len(body)} entries, but its header calls for {entries}")
    yield dense(scipy.io.mmread(io.BytesIO(text), spmatrix=False))


def read_printed(path: Path, options: ReadOptions) -> Iterator[np.ndarray]:
    """Matrices in brackets, as NumPy and torch print them, [[1. 2.] [3. 4.]], or as MATLAB takes them, [1 2; 3 4]."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    row = r"\[([^][]*)\]"
    nested = [re.findall(row, found[0]) for found in re.finditer(rf"\[(?:\s*{row}\s*,?)+\s*\]", text)]
    flat = [list(filter(str.strip, re.split(r"[;\n]", inner))) for inner in re.findall(row, text)]
    if not nested and all(len(rows) == 1 for rows in flat):  # a row in each pair of brackets
        flat = [[line for (line,) in flat]]
    if text.count("[") != text.count("]") or (nested and sum(map(len, nested)) != len(flat)):
        raise UserError("its brackets do not pair up")
    for number, rows in enumerate(nested or flat, 1):
        joined = (re.sub(r"(?<=[\d.]) +(?=[-+] ?[\d.e+-]+j)", "", line) for line in rows)  # NumPy pads 1. +2.j
        cells = [line.split(",") if "," in line else line.split() for line in joined]
        yield _json_matrix([[cell.strip() for cell in line] for line in cells], number)


def read_json(path: Path, options: ReadOptions) -> Iterator[np.ndarray]:
    value = _json_variable(json.loads(path.read_bytes()), options.key)
    if isinstance(value, list) and value and _depth(value[0]) > 1:
        yield from _json_stack(value, 1, options)
    else:
        yield _json_matrix([value] if options.shape and isinstance(value, list) and _depth(value) == 1 else value, 1)


def read_json_lines(path: Path, options: ReadOptions) -> Iterator[np.ndarray]:
    with path.open("rb") as file:
        values = (_json_line(line, number) for number, line in enumerate(file, 1) if line.strip())
        first = 1
        while group := list(islice(values, 1000)):
            yield from _json_stack(group, first, options)
            first += len(group)


def _json_line(line: bytes, number: int) -> Any:
    try:
        return json.loads(line)
    except json.JSONDecodeError as error:
        raise UserError(f"line {number} is not JSON: {error.msg}") from None


def _depth(value: Any) -> int:
    """1 for a row, 2 for a matrix, 3 for a stack. An object is as deep as the deepest array that it holds."""
    if isinstance(value, dict):
        return max([1, *map(_depth, value.values())])
    return 1 + _depth(value[0]) if isinstance(value, list) and value else 0


def _json_variable(value: Any, key: str | None) -> Any:
    """The array that an object holds, or the object itself if it is a table of columns."""
    if not isinstance(value, dict):
        return value
    arrays = dict(_json_arrays(value))
    return arrays[choose(dict.fromkeys(arrays, ()), key)] if arrays or key else value


def _json_arrays(fields: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for name, value in fields.items():
        if isinstance(value, dict):
            yield from _json_arrays(value, f"{prefix}{name}.")
        elif _depth(value) > 1:
            yield prefix + name, value


def _json_stack(values: list[Any], first: int, options: ReadOptions) -> Iterator[np.ndarray]:
    """Matrices numbered from `first`."""
    try:
        stack = np.array(values)
    except ValueError:  # several shapes, or a ragged matrix
        stack = np.empty(0)
    if stack.ndim == 3 and stack.dtype.kind in ("bi" if options.exact else "biuf"):
        yield stack
        return
    for number, value in enumerate(values, first):
        yield _json_matrix(_json_variable(value, options.key), number)[None]


def _json_matrix(rows: Any, number: int) -> np.ndarray:
    if isinstance(rows, dict):  # DataFrame.to_json()
        log.warning("took each entry of the JSON object for a column, as pandas writes them")
        return _json_matrix(list(rows.values()), number).T
    if not isinstance(rows, list) or not rows or not all(isinstance(row, list | dict) for row in rows):
        raise UserError(f"matrix {number} is not a list of rows, such as [[1, 2], [3, 4]]")
    if all(isinstance(row, dict) for row in rows):
        rows = [[row.get(name) for name in dict.fromkeys(key for other in rows for key in other)] for row in rows]
    for i, row in enumerate(rows, 1):
        if len(row) != len(rows[0]) or isinstance(row, dict):
            raise UserError(f"matrix {number} is ragged: row {i} has {len(row)} entries, but row 1 has {len(rows[0])}")
        for j, entry in enumerate(row):
            row[j] = parse_number(entry) if isinstance(entry, str) and "," not in entry else entry
            if not isinstance(row[j], int | float | complex):
                raise UserError(f"matrix {number}, row {i}, column {j + 1}: {json.dumps(entry)[:40]} is not a number")
    return exact_array(rows)

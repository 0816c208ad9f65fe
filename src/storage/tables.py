"""Finds the matrices in delimited text, among titles, headers, row labels and comments.

A table is a run of lines with numbers. Blank lines, comments and lines of words end it.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import chain, groupby, islice, pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..utils import UserError, log
from .cells import COMMENT, Dialect, exact_array, is_number, is_word, parse_number
from .stacks import CHUNK_ENTRIES, ReadOptions, cut

MAX_LINES = 100_000  # of one matrix
_SAMPLE_CHARACTERS = 1 << 14
_INDEX_NAMES = {"", "#", "index", "idx", "id", "row", "unnamed: 0"}
_TOTALS = {"total", "totals", "sum", "grand total"}
_STARTS_WITH_NUMBER = re.compile(r'[\s"]*[-+]?\.?\d')


class Table(NamedTuple):
    lines: list[str]
    line_numbers: list[int]
    above: list[str]  # the lines of words that precede it
    continued: bool  # it is a later piece of a long table


@dataclass(frozen=True)
class Layout:
    """Where a table's numbers are."""

    top: int  # lines of column numbers to skip
    columns: range
    width: int  # cells in a line, labels included


def read_text(path: Path, options: ReadOptions) -> Iterator[np.ndarray]:
    """Yield the file's matrices in order, alone (rows, cols) or in stacks (b, rows, cols)."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        sample = file.readlines(_SAMPLE_CHARACTERS)
        if any("\0" in line for line in sample):
            raise UserError("this is not UTF-8 text: save it as CSV UTF-8, or as .npy, .npz, .mat, .mtx or .json")
        yield from _Reader(path, sample, options).matrices(chain(sample, file))


def _counts(cells: Iterable[str], start: int) -> bool:
    return all(cell == str(number) for number, cell in enumerate(cells, start))


def _filled(cells: list[str]) -> list[str]:
    return [cell for cell in cells if cell]


class _Reader:
    def __init__(self, path: Path, sample: list[str], options: ReadOptions) -> None:
        self.options = options
        self.dialect = Dialect.of(sample, options.decimal_mark)
        self.note = cache(lambda text: log.warning("%s: %s", path, text))
        self.count = 0  # matrices before the table in hand
        rows = {i: _filled(self.dialect.split(line)) for i, line in enumerate(sample) if not COMMENT.match(line)}
        rows = {i: row for i, row in rows.items() if 2 * sum(map(is_number, row)) > len(row)}
        self.usual_width = max(reversed((widths := Counter(map(len, rows.values()))).keys()), key=widths.get, default=0)
        # csv.writer on Windows leaves a blank line after every row; only a longer gap then ends a table.
        self.gap = min((b - a for a, b in pairwise(rows)), default=1)

    def matrices(self, lines: Iterable[str]) -> Iterator[np.ndarray]:
        if self.options.shape:
            yield from self._cut(lines, self.options.shape)
            return
        plain = None  # whether the first table was numbers alone, so that the rest may be read many at a time
        for height, run in groupby(self._tables(lines, MAX_LINES), key=lambda table: len(table.lines)):
            size = max(1, CHUNK_ENTRIES // (4 * height * max(self.usual_width, 1)))
            while tables := list(islice(run, size if plain else 1)):
                if any(table.continued for table in tables) or height == MAX_LINES:
                    raise UserError(f"a table has {MAX_LINES:,} lines or more: cut it into matrices with --shape R,C")
                block = [line for table in tables for line in table.lines]
                if plain and not self.options.exact and (values := self.dialect.load(block)) is not None:
                    self.count += len(tables)
                    yield values.reshape(len(tables), height, -1)
                    continue
                for table in tables:
                    layout = self._layout(table)
                    if plain is None:
                        plain = not layout.top and len(layout.columns) == layout.width
                    yield self._numbers(table, layout)
                    self.count += 1

    def _cut(self, lines: Iterable[str], shape: tuple[int, int]) -> Iterator[np.ndarray]:
        rest = np.empty((0, 0))  # the first rows of a matrix that the next piece completes
        for table in self._tables(lines, max(2 * shape[0], CHUNK_ENTRIES // (4 * max(self.usual_width, 1)))):
            if not table.continued:
                if len(rest):
                    break
                layout = self._layout(table)
            values = self._numbers(table, layout)
            values = np.concatenate([rest, values]) if len(rest) else values
            whole = len(values) - (len(values) % shape[0] if values.shape[1] == shape[1] else 0)
            stack, rest = cut(values[:whole], shape), values[whole:]
            self.count += len(stack)
            yield stack
        if len(rest):
            raise UserError(f"matrix {self.count + 1} has only {len(rest)} of the {shape[0]} rows that --shape gives")

    def _tables(self, lines: Iterable[str], limit: int) -> Iterator[Table]:
        table, blanks = Table([], [], [], False), 0
        for number, line in enumerate(lines, 1):
            if _STARTS_WITH_NUMBER.match(line) or not (line.isspace() or self._is_prose(line)):
                if len(table.lines) == limit:
                    yield table
                    table = Table([], [], [], True)
                table.lines.append(line)
                table.line_numbers.append(number)
                blanks = 0
                continue
            blank = line.isspace() or not any(self.dialect.split(line))
            blanks += 1
            if table.lines and (not blank or blanks >= self.gap):
                yield table
                table = Table([], [], [], False)
            if not blank:
                table.above[:] = [*table.above[-2:], line]
        if table.lines:
            yield table

    def _is_prose(self, line: str) -> bool:
        """A line as wide as the table with even one number in it is a row, so that damage to it is reported."""
        if COMMENT.match(line) or not any(map(str.isalnum, line)):
            return True
        cells = _filled(self.dialect.split(line))
        if not cells or not is_word(cells[0]):
            return not cells
        numbers = sum(map(is_number, cells))
        if len(cells) == self.usual_width:
            title = re.fullmatch(r"(?i)matrix \d+:?", line.strip())
            return bool(title) or (not numbers and 2 * sum(map(is_word, cells)) >= len(cells))
        return 2 * numbers <= len(cells)

    def _layout(self, table: Table) -> Layout:
        rows = [self.dialect.split(line) for line in table.lines[:200]]
        width = max(map(len, rows))
        if self.dialect.delimiter is None and len(rows) > 1 and len(rows[0]) == width - 1:
            rows[0].insert(0, "")  # a printed DataFrame has no corner cell
        rows = [row + [""] * (width - len(row)) for row in rows]
        headers = [cells for line in table.above if width - 1 <= len(cells := self.dialect.split(line)) <= width]
        header = [""] * (width - len(headers[0])) + headers[0] if headers else None
        columns = list(zip(*rows, strict=True))
        left, right = 0, width
        while right > 1 and self._is_remark(columns[right - 1], header[right - 1] if header else ""):
            right -= 1
        while left < right - 1 and not any(columns[left]) and not (header and header[left]):
            left += 1
        if self.options.labels:
            top = self.options.labels in ("header", "both") and header is None
            return Layout(top, range(left + (self.options.labels in ("index", "both")), right), width)

        named = headers[0][left].lower() if headers and len(headers[0]) == width else None
        top, index = self._number_labels([row[left:right] for row in rows], len(table.lines), bool(header), named)
        left += index
        while left < right - 1 and all(map(is_word, columns[left][top:])):
            left += 1
        return Layout(top, range(left, right), width)

    def _is_remark(self, column: tuple[str, ...], name: str) -> bool:
        if name.lower() in _TOTALS:
            self.note(f"left out the column {name!r}")
            return True
        return all(map(is_word, _filled(list(column)))) and (any(column) or not name)

    def _number_labels(self, rows: list[list[str]], height: int, headed: bool, name: str | None) -> tuple[bool, bool]:
        """Whether the first row and the first column are labels although they may look like numbers.

        `headed` says that there is a header of words, and `name` is what it calls the first column.
        """
        corner, across, down = rows[0][0], rows[0][1:], [row[0] for row in rows[1:]]
        width = len(rows[0])
        if width < 2 or not down:
            return False, name in _INDEX_NAMES and width > 1
        if name in _INDEX_NAMES:
            return False, True
        if not headed and not is_number(corner):
            numbered = _counts(across, 0) or _counts(across, 1)
            if all(map(is_word, down)):
                if not corner or (numbered and height == width):
                    return True, True
            elif across == down or (numbered and (_counts(down, 0) or _counts(down, 1))):
                return True, True
            elif not corner and _counts(across, 0) and len(set(down)) == len(down) and width > 3:
                return True, True

        def fits(height: int, width: int) -> bool:
            shape = self.options.shape
            if shape is None:
                return height == width
            return width == shape[0] * shape[1] or (width == shape[1] and height % shape[0] == 0)

        def decimals(cells: Iterable[str]) -> bool:
            return all(self.dialect.decimal in cell or "e" in cell for cell in cells)

        # Counting from zero is how pandas labels, but also how some matrices start: the rest of the table decides.
        if not headed and _counts(rows[0], 0):
            spelling = decimals(chain(*rows[1:])) and (width > 2 or height > 2)
            if spelling or (fits(height - 1, width) and not fits(height, width)):
                self.note("took the first row, 0, 1, ..., for a header; --labels none keeps it")
                return True, False
            if height != width:
                self.note("took the first row, 0, 1, ..., for data; --labels header leaves it out")
        if _counts([corner, *down], 0) or (headed and _counts([corner, *down], 1)):
            spelling = decimals(cell for row in rows for cell in row[1:]) and height != width
            if spelling or (fits(height, width - 1) and not fits(height, width)):
                self.note("took the first column, which counts the rows, for an index; --labels none keeps it")
                return False, True
        return False, False

    def _numbers(self, table: Table, layout: Layout) -> np.ndarray:
        top, columns = 0 if table.continued else layout.top, layout.columns
        lines, line_numbers = table.lines[top:], table.line_numbers[top:]
        if columns.start and len(lines) > 1 and (name := self.dialect.split(lines[-1])[0]).lower() in _TOTALS:
            self.note(f"left out the row {name!r}")
            lines = lines[:-1]
        if not lines or not columns:
            raise UserError(f"the table at line {table.line_numbers[0]} has labels but no numbers")
        if not self.options.exact or self.dialect.decimal in lines[0]:
            labels = {column: len for column in range(layout.width) if column not in columns}
            values = self.dialect.load(lines, converters=labels or None)
            if values is not None and values.shape[1] == layout.width:
                return values[:, columns.start : columns.stop]
        rows = [self.dialect.split(line) for line in lines]
        values_by_row = [
            [parse_number(c, self.dialect.decimal) for c in row[columns.start : columns.stop]] for row in rows
        ]
        widths = [len(row) for row in rows]
        for i, (row, parsed) in enumerate(zip(rows, values_by_row, strict=True)):
            where = f"matrix {self._matrix_at(i, len(columns))}, line {line_numbers[i]}"
            if len(parsed) < len(columns) or any(row[layout.width :]):
                other = layout.width if len(row) != layout.width else min(widths)
                raise UserError(f"{where}: this row has {len(row)} cells, but another has {other}")
            if None in parsed:
                column = columns.start + parsed.index(None)
                cause = f"{row[column][:40]!r} is not a number" if row[column] else "the cell is empty"
                raise UserError(f"{where}, column {column + 1}: {cause}")
        return exact_array(values_by_row)  # type: ignore[arg-type]

    def _matrix_at(self, row: int, width: int) -> int:
        shape = self.options.shape
        return self.count + 1 + (row // (shape[0] if width == shape[1] else 1) if shape else 0)

"""Finds the matrices in delimited text.

A table is a run of lines with numbers; blank lines, comments and lines of words end it. Plain tables are parsed by
NumPy, many at a time. The rest are parsed cell by cell, which is also how a fault is located.
"""

import re
import statistics
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import chain, groupby, islice, pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..utils import UserError, log
from .cells import COMMENT, Dialect, exact_array, filled, is_number, is_word
from .layout import TOTALS, Layout, find_layout
from .stacks import CHUNK_ENTRIES, ReadOptions, cut

MAX_LINES = 100_000  # of one matrix
_SAMPLE_CHARACTERS = 1 << 13
_STARTS_WITH_NUMBER = re.compile(r'[\s"]*[-+]?\.?\d[-+.\deE]*(?:[,;|"\t\n]| +[-+.\d])')
_WRAPPED = re.compile(r"\s*Columns? \d+( (and|through) \d+)?:?\s*")  # as MATLAB and Octave print a wide matrix


class TextTable(NamedTuple):
    lines: list[str]
    line_numbers: list[int]
    above: list[str]  # the last few lines of words before it
    continued: bool  # it is a later piece of a long table


def read_text(path: Path, options: ReadOptions) -> Iterator[np.ndarray]:
    """Yield the file's matrices in order, alone (rows, cols) or in stacks (b, rows, cols)."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        sample, more = file.readlines(_SAMPLE_CHARACTERS), list(islice(file, 4))
        if any("\0" in line for line in sample):
            raise UserError("this is not UTF-8 text: save it as CSV UTF-8, or as .npy, .npz, .mat, .mtx or .json")
        reader = _Reader(path, sample + more, options, whole=not more)
        lines = chain(sample, more, file)
        yield from reader.cut(lines, options.shape) if options.shape else reader.matrices(lines)


class _Reader:
    def __init__(self, path: Path, sample: list[str], options: ReadOptions, *, whole: bool) -> None:
        """Learn the file's habits from its first lines, which may be the `whole` of it."""
        self.options = options
        self.dialect = Dialect.of(sample, options.decimal_mark)
        self.note = cache(lambda text: log.warning("%s: %s", path, text))
        self.count = 0  # matrices before the table in hand
        rows = {i: filled(self.dialect.split(line)) for i, line in enumerate(sample) if not COMMENT.match(line)}
        rows = {i: row for i, row in rows.items() if 2 * sum(map(is_number, row)) > len(row)}
        self.usual_width = max(statistics.multimode(map(len, rows.values())), default=0)
        self.piece_lines = max(1, CHUNK_ENTRIES // (4 * max(self.usual_width, 1)))

        # The blank lines that end a table. It is 2 after csv.writer on Windows, which leaves one under every row.
        steps = [b - a for a, b in pairwise(rows)]
        self.gap = min(steps, default=1)
        heights = {len(list(run)) for _, run in groupby(enumerate(rows), lambda pair: pair[1] - pair[0])}
        if whole and len(heights) > 1 and {sum(map(is_number, row)) for row in [*rows.values()][1:]} == {len(rows)}:
            self.gap = sys.maxsize  # uneven pieces that make up one square are a matrix with a stray blank line

    def matrices(self, lines: Iterable[str]) -> Iterator[np.ndarray]:
        """One matrix for each table."""
        plain = None  # whether the first table was numbers alone
        for height, run in groupby(self._tables(lines, MAX_LINES), key=lambda table: len(table.lines)):
            if height == MAX_LINES:
                raise UserError(f"a table has {MAX_LINES:,} lines or more: cut it into matrices with --shape R,C")
            while tables := list(islice(run, max(1, self.piece_lines // height) if plain else 1)):
                block = [line for table in tables for line in table.lines]
                if plain and not self.options.exact and (values := self.dialect.load(block)) is not None:
                    self.count += len(tables)
                    yield values.reshape(len(tables), height, -1)
                    continue
                for table in tables:
                    layout = self._layout(table)
                    plain = layout.plain if plain is None else plain
                    yield self._numbers(table, layout)
                    self.count += 1

    def cut(self, lines: Iterable[str], shape: tuple[int, int]) -> Iterator[np.ndarray]:
        """Stacks of matrices of this shape, from tables of any length."""
        rest = np.empty((0, 0))  # the first rows of a matrix that the next piece completes
        layout = None
        for table in self._tables(lines, shape[0] * max(2, self.piece_lines // shape[0])):
            if len(rest) and not table.continued:
                break
            if layout is None or not (table.continued or (layout.plain and not table.above)):
                layout = self._layout(table)
            values = self._numbers(table, layout, len(rest))
            values = np.concatenate([rest, values]) if len(rest) else values
            whole = len(values) - (len(values) % shape[0] if values.shape[1] == shape[1] else 0)
            stack, rest = cut(values[:whole], shape), values[whole:]
            self.count += len(stack)
            yield stack
        if len(rest):
            raise UserError(f"matrix {self.count + 1} has only {len(rest)} of the {shape[0]} rows that --shape gives")

    def _tables(self, lines: Iterable[str], limit: int) -> Iterator[TextTable]:
        table, blanks = TextTable([], [], [], False), 0
        for number, line in enumerate(lines, 1):
            if _STARTS_WITH_NUMBER.match(line) or not (line.isspace() or self._is_prose(line)):
                if len(table.lines) == limit:
                    yield table
                    table = TextTable([], [], [], True)
                table.lines.append(line)
                table.line_numbers.append(number)
                blanks = 0
                continue
            blank = line.isspace() or not (COMMENT.match(line) or any(self.dialect.split(line)))
            blanks += 1
            if table.lines and (not blank or blanks >= self.gap):
                yield table
                table = TextTable([], [], [], False)
            if not blank:
                table.above[:] = [*table.above[-2:], line]
        if table.lines:
            yield table

    def _is_prose(self, line: str) -> bool:
        """A line as wide as the table with even one number in it is a row, so that damage to it is reported."""
        if _WRAPPED.fullmatch(line):
            raise UserError(
                f"{line.strip()!r} heads a part of a wrapped printout: save it with writematrix or csvwrite"
            )
        if COMMENT.match(line) or not any(map(str.isalnum, line)):
            return True
        cells = filled(self.dialect.split(line))
        numbers, words = sum(map(is_number, cells)), sum(map(is_word, cells))
        if len(cells) == self.usual_width:
            return (not numbers and 2 * words >= len(cells)) or bool(re.fullmatch(r"(?i)\s*matrix \d+:?\s*", line))
        if not numbers:
            return bool(words) or len(cells) < self.usual_width
        title = is_word(cells[0]) and 2 * numbers <= len(cells)
        if title and self.dialect.delimiter:  # it could be a labelled row that lost most of its cells
            self.note("took short lines that start with a word for titles, although they hold a number")
        return title

    def _layout(self, table: TextTable) -> Layout:
        return find_layout(table.lines, table.above, self.dialect, self.options, self.note)

    def _numbers(self, table: TextTable, layout: Layout, carried: int = 0) -> np.ndarray:
        """The table without its labels. `carried` rows of its first matrix were in the piece before."""
        top, columns = layout.top and not table.continued, layout.columns
        lines, line_numbers = table.lines[top:], table.line_numbers[top:]
        if columns.start and lines and (name := self.dialect.split(lines[-1])[0]).lower() in TOTALS:
            self.note(f"left out the row {name!r}")
            lines = lines[:-1]
        if not lines or not columns:
            raise UserError(f"the table at line {table.line_numbers[0]} has labels but no numbers")
        if not self.options.exact or self.dialect.decimal in "".join(self.dialect.split(lines[0])[columns.start :][:1]):
            labels = {column: len for column in range(layout.width) if column not in columns}
            values = self.dialect.load(lines, converters=labels or None)
            if values is not None and values.shape[1] == layout.width:
                return values[:, columns.start : columns.stop]

        rows: list[list[Any]] = []
        shape = self.options.shape
        height = len(lines) if shape is None else shape[0] if len(columns) == shape[1] else 1
        for i, cells in enumerate(map(self.dialect.split, lines)):
            rows.append([self.dialect.parse(cell) for cell in cells[columns.start : columns.stop]])
            where = f"matrix {self.count + 1 + (carried + i) // height}, line {line_numbers[i]}"
            if len(cells) < columns.stop or any(cells[layout.width :]):
                raise UserError(f"{where}: ragged rows: this one has {len(cells)} cells, and another {layout.width}")
            if None in rows[-1]:
                column = columns.start + rows[-1].index(None)
                cause = f"{cells[column][:40]!r} is not a number" if cells[column] else "the cell is empty"
                hint = " (if this row or column holds labels, say so with --labels)" * (i == column == 0)
                if is_number(cells[column]):
                    hint = f" with the decimal mark {self.dialect.decimal!r} (see --decimal)"
                raise UserError(f"{where}, column {column + 1}: {cause}{hint}")
        return exact_array(rows)

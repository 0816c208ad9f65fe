"""How a text file spells its cells: the delimiter, the decimal mark and the numbers themselves."""

import csv
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..utils import UserError

Number = bool | int | float | complex
DELIMITERS = (";", "\t", "|", ",", None)  # in order of preference; None is any run of blanks
COMMENT = re.compile(r"\s*(%|#(?!N/A|[A-Z/0]+[!?]))")  # #N/A and #DIV/0! are a spreadsheet's cells
_OTHER_MARK = {".": ",", ",": "."}
_LINE_SAMPLE = 4096
_INLINE_COMMENT = re.compile(r"\s#(\s.*)?$")
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}' ]\d{{3}})+([^\d{mark}]\d*)?") for mark in ".,"}
_MISSING = {"", "na", "n/a", "nan", "null", "none", "<na>", "-", "?"}
_NUMERIC_START = re.compile(r"[\W_]*\d|#")
_TYPOGRAPHY = str.maketrans("\u2212\u2013\u00a0\u202f\u2019", "--  '")


def parse_number(cell: str, decimal: str = ".") -> Number | None:
    """The value of 1.5, 1e-3, 1,234.5, 25%, 1/3, 2+3i or TRUE, or None. Integers stay exact."""
    cell = cell.translate(_TYPOGRAPHY).strip()
    if cell.lower() in ("true", "false"):
        return cell.lower() == "true"
    if cell.endswith("%"):
        value = parse_number(cell.rstrip("%"), decimal)
        return None if value is None else value / 100
    thousands = _OTHER_MARK[decimal]
    if _GROUPED[thousands].fullmatch(cell):
        cell = re.sub(f"[{thousands}' ]", "", cell)
    if thousands in cell or "_" in cell:
        return None
    cell = cell.replace(decimal, ".")
    try:
        if cell.lstrip("+-").isdecimal():
            return int(cell)
        if fraction := re.fullmatch(r"([-+]?\d+)/(\d+)", cell):
            return int(fraction[1]) / int(fraction[2])
        if re.search(r"[\d.][ij]\)?$", cell):
            return complex(re.sub(r" ?([-+]) ?", r"\1", cell).replace("i", "j").replace("+-", "-"))
        return float(re.sub(r"(?<=[\d.])[dD](?=[-+]\d)", "e", cell))  # Fortran writes 1.0D+00
    except ValueError, ArithmeticError:
        return None


def exact_array(rows: Sequence[Sequence[Number]]) -> np.ndarray:
    """Rows of numbers as an array. Integers past int64 stay Python integers, where NumPy would round them."""
    if {type(value) for row in rows for value in row} in ({int}, {int, bool}):
        try:
            return np.array(rows, dtype=np.int64)
        except OverflowError:
            return np.array(rows, dtype=object)
    array = np.array(rows)
    if array.dtype == object:
        return array.astype(complex if any(isinstance(value, complex) for value in array.flat) else float)
    return array


def is_number(cell: str) -> bool:
    """Whether the cell is a number under either decimal mark."""
    return parse_number(cell) is not None or parse_number(cell, ",") is not None


def is_word(cell: str) -> bool:
    """Whether the cell is plainly a label, and so not a number that is missing (NA) or damaged (3 kg)."""
    return cell.lower() not in _MISSING and not _NUMERIC_START.match(cell) and not is_number(cell)


def filled(cells: Sequence[str]) -> list[str]:
    return [cell for cell in cells if cell]


def split(line: str, delimiter: str | None) -> list[str]:
    line = _INLINE_COMMENT.sub("", line.rstrip("\n"))
    if delimiter is None:
        return [cell.strip('"') for cell in line.split()]
    return [cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])]


@dataclass(frozen=True)
class Dialect:
    delimiter: str | None
    decimal: str
    certain: bool  # of the decimal mark: the user named it, or the first lines use one

    @classmethod
    def of(cls, lines: Sequence[str], decimal: str | None = None) -> Dialect:
        """The dialect in which most of these lines are numbers. `csv.Sniffer` takes decimal commas for delimiters."""
        lines = [line[:_LINE_SAMPLE] for line in lines if not COMMENT.match(line)]

        def numbers(delimiter: str | None) -> list[str]:
            rows = [filled(split(line, delimiter)) for line in lines]
            return [cell for row in rows if len(row) > 1 or delimiter is None for cell in row if is_number(cell)]

        # Count characters, not cells: cutting 1,5;2,5 at its commas finds as many numbers, but leaves 5;2 unread.
        bare_commas = decimal == "," and not any('"' in line for line in lines)
        found = {delimiter: numbers(delimiter) for delimiter in DELIMITERS if delimiter != "," or not bare_commas}
        delimiter = max(found, key=lambda delimiter: sum(map(str.isalnum, "".join(found[delimiter]))))
        certain = bool(decimal or {".", ","} & set("".join(found[delimiter])))
        return cls(delimiter, decimal or _decimal_mark(found[delimiter], delimiter), certain)

    def parse(self, cell: str) -> Number | None:
        in_doubt = not self.certain and _OTHER_MARK[self.decimal] in cell
        return None if in_doubt else parse_number(cell, self.decimal)

    def split(self, line: str) -> list[str]:
        return split(line, self.delimiter)

    def load(self, lines: Sequence[str], **options: Any) -> np.ndarray | None:
        """Read plain lines at NumPy's speed, or return None if they need a look at each cell."""
        if self.decimal == ",":
            if self.delimiter == "," or any("." in line for line in lines):
                return None
            lines = [line.replace(",", ".") for line in lines]
        try:
            return np.loadtxt(lines, delimiter=self.delimiter, quotechar='"', comments=None, ndmin=2, **options)
        except ValueError:
            return None


def _decimal_mark(numbers: list[str], delimiter: str | None) -> str:
    usual, other = (",", ".") if delimiter == ";" else (".", ",")
    foreign = [cell for cell in numbers if other in cell]
    if any(usual in cell and parse_number(cell, other) is None for cell in numbers) or not foreign:
        return usual
    if any(parse_number(cell, usual) is None for cell in foreign):
        return other
    raise UserError(
        f"the mark in {foreign[0]} may set off decimals or thousands: "
        "name the decimal mark with --decimal point or --decimal comma"
    )

"""Tells a text table's numbers from its header, row labels and remarks, even where those are numbers too."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from ..utils import UserError
from .cells import Dialect, filled, is_number, is_word
from .stacks import ReadOptions

TOTALS = {"total", "totals", "sum", "grand total"}
_INDEX_NAMES = {"", "#", "index", "idx", "id", "row", "unnamed: 0"}
_ROWS_EXAMINED = 200

Rows = list[list[str]]
Note = Callable[[str], None]  # tells the user of a reading that the file leaves open


@dataclass(frozen=True)
class Layout:
    top: bool  # the first line numbers the columns
    columns: range  # the cells that hold the matrix
    width: int  # all the cells in a line

    @property
    def plain(self) -> bool:
        return not self.top and len(self.columns) == self.width


def find_layout(lines: list[str], above: list[str], dialect: Dialect, options: ReadOptions, note: Note) -> Layout:
    """The layout of the table in `lines`, given the lines of words `above` it."""
    rows = [dialect.split(line) for line in lines[:_ROWS_EXAMINED]]
    width = max(map(len, rows))
    if dialect.delimiter is None and len(rows[0]) == width - 1:
        rows[0].insert(0, "")  # a printed DataFrame has no corner cell
    rows = [row + [""] * (width - len(row)) for row in rows]
    columns = list(zip(*rows, strict=True))
    header = _header(map(dialect.split, above), width)
    names = [name.lower() for name in header] or [""] * width

    left, right = 0, width
    while right > 1 and _is_remark(columns[right - 1], names[right - 1]):
        right -= 1
        if names[right] in TOTALS:
            note(f"left out the column {header[right]!r}")
    while left < right - 1 and not any(columns[left]) and not names[left]:
        left += 1
    rows = [row[left:right] for row in rows]

    if options.labels:
        top, index = options.labels in ("header", "both") and not header, options.labels in ("index", "both")
        return Layout(top, range(left + index, right), width)
    if right - left < 2:
        top = index = False
    elif header and dialect.delimiter and names[left] in _INDEX_NAMES:  # between blanks, a title passes for a header
        square_of_numbers = len(lines) == right - left and all(map(is_number, columns[left]))
        top, index = False, not square_of_numbers or _counts(columns[left], 0, 1)
    elif names[left] == "(corner)" and _counts(columns[left], 0, 1):
        top, index = False, True
    elif not header and _has_corner(rows, len(lines)):
        top = index = True
    else:
        top, index = _counting_labels(rows, len(lines), bool(header), dialect.decimal, options.shape, note)

    across, down = (rows[0][1:] if top else header[left + 1 : right]), list(columns[left][top:])
    if across != down and sorted(across) == sorted(down):
        note("its rows and columns have the same labels in different orders; both were left in the file's order")
    left += index
    while left < right - 1 and all(map(is_word, columns[left][top:])):
        left += 1
    return Layout(top, range(left, right), width)


def _header(candidates: Iterable[list[str]], width: int) -> list[str]:
    """The last line that names most columns, as `width` cells (R leaves out the corner), or else []."""
    headers = [cells for cells in candidates if width - 1 <= len(cells) <= width and 2 * len(filled(cells)) > width]
    return ["(corner)"] * (width - len(headers[-1])) + headers[-1] if headers else []


def _is_remark(column: Sequence[str], name: str) -> bool:
    # A remark has letters: the * after the scale factor in MATLAB's display must not be passed over.
    words = all(is_word(cell) and any(map(str.isalpha, cell)) for cell in filled(column))
    return name in TOTALS or (words and (any(column) or not name))


def _counts(cells: Iterable[str], *starts: int) -> bool:
    cells = list(cells)
    return any(cells == list(map(str, range(start, start + len(cells)))) for start in starts)


def _has_corner(rows: Rows, height: int) -> bool:
    """Whether the first cell is the corner between two sets of labels, and not an entry that is missing."""
    (corner, *across), down = rows[0], [row[0] for row in rows[1:]]
    if not down or is_number(corner):
        return False
    if all(map(is_word, down)):
        return not corner or (_counts(across, 0, 1) and height == len(across) + 1)
    if sorted(across) == sorted(down) and len(set(down)) == len(down):
        return True
    if _counts(across, 0, 1) and _counts(down, 0, 1):
        return True
    return not corner and len(across) > 2 and _counts(across, 0) and len(set(down)) == len(down)


def _counting_labels(
    rows: Rows, height: int, headed: bool, decimal: str, shape: tuple[int, int] | None, note: Note
) -> tuple[bool, bool]:
    """Whether a first row, and a first column, that count 0, 1, 2 are labels.

    That is how pandas labels, but also how some matrices start. There are two clues: all the other cells are spelled
    as floats, and the table has the right shape only without them. Where the clues disagree, the user must say.
    """
    width = len(rows[0])

    def fits(height: int, width: int) -> bool:
        if shape is None:
            return height == width
        return width == shape[0] * shape[1] or (width == shape[1] and height % shape[0] == 0)

    def are_labels(others: Iterable[str], fits_without: bool, what: str, flag: str) -> bool:
        spelled = all(decimal in cell or "e" in cell for cell in others) and (height, width) != (2, 2)
        fits_with = fits(height, width) and not (shape and spelled)  # under --shape, this may be a piece of the table
        if fits_without != fits_with and fits_without != spelled:
            raise UserError(f"the first {what} counts 0, 1, ..., so it may be labels: give --labels {flag} or none")
        if spelled:
            note(f"took the first {what}, which counts 0, 1, ..., for labels; --labels none keeps it")
        return spelled

    if height < 2:
        return False, False
    below = (cell for row in rows[1:] for cell in row)
    if not headed and _counts(rows[0], 0) and are_labels(below, fits(height - 1, width), "row", "header"):
        return True, False
    counted = _counts((row[0] for row in rows), 0, int(headed))
    others = (cell for row in rows for cell in row[1:])
    return False, counted and are_labels(others, fits(height, width - 1), "column", "index")

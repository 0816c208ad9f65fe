"""Where each attention head looks at the start of guided training. No torch.

A product of matrices needs, for entry (i, j), the entries (i, k) and (k, j). Heads that begin at random take thousands
of updates to find those. These queries and keys start them there, and training is free to move them.
"""

from typing import NamedTuple

import numpy as np

SHARPNESS = 2.0  # a head starts with most of its attention on its token, and enough elsewhere to learn by
FIRMNESS = 36.0  # times that, for a head that must keep to its token until its product has been found


class Grid(NamedTuple):
    """A matrix in a sequence. Its tokens begin at position `start`, and each number takes `width` of them."""

    rows: int
    columns: int
    width: int
    start: int
    split: int = 0  # the column at which a second operand begins, if there is one

    @property
    def positions(self) -> slice:
        return slice(self.start, self.start + self.rows * self.columns * self.width)

    @property
    def indices(self) -> np.ndarray:
        """(3, T): each token's row, column, and place in its number."""
        return np.indices((self.rows, self.columns, self.width)).reshape(3, -1)

    def code(self, row: np.ndarray | int, column: np.ndarray | int, place: np.ndarray | int) -> np.ndarray:
        """(T, 6 or 7): a point on a circle for each index, so that a code is closest to itself.

        Two operands share a circle of columns, and a sign tells them apart: a crowded circle blurs the routes.
        """
        row, column, place = np.broadcast_arrays(row, column, place)
        points = []
        for index, count in ((row, self.rows), (column, self.split or self.columns), (place, self.width)):
            count = max(count, 3)
            angles = 2 * np.pi * index / count
            points += [np.cos(angles) * count / 3, np.sin(angles) * count / 3]  # neighbours stay as far apart
        if self.split:
            points.append(np.where(column < self.split, 1, -1))
        return SHARPNESS * np.column_stack(points)

    @property
    def keys(self) -> np.ndarray:
        return self.code(*self.indices)


def own_number(grid: Grid) -> list[np.ndarray]:
    """Queries for one head on each token of the same number."""
    row, column, _ = grid.indices
    return [grid.code(row, column, place) for place in range(grid.width)]


def factors(grid: Grid) -> list[np.ndarray]:
    """Queries for the entries that a product needs: those of A A, or of Aᵀ B where two operands stand side by side."""
    row, column, place = grid.indices
    if grid.split:
        pairs = [((k, row), (k, grid.split + column % (grid.columns - grid.split))) for k in range(grid.rows)]
    else:
        pairs = [((row, k), (k, column)) for k in range(min(grid.rows, grid.columns))]
    return [grid.code(*cell, place) for pair in pairs for cell in pair]


def same_entry(output: Grid, source: Grid, heads: int) -> list[np.ndarray]:
    """The decoder's queries for the input's entry in the same row and column. Half look at its first token."""
    row, column, _ = output.indices
    return [source.code(row, column, head % source.width if head >= heads // 2 else 0) for head in range(heads)]

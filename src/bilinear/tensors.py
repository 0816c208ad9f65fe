"""What a scheme computes: the matrix product, or a user's own bilinear map, and what is known of its rank."""

import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from pathlib import Path

import numpy as np

from ..utils import UserError

Shape = tuple[int, int, int]

MAX_ENTRIES = 2**22
MAX_DENOMINATOR = 1000
MAX_MAGNITUDE = 1e15

# Published lower bounds as (rank, border rank). Each also holds for any product that contains the shape.
LOWER_BOUNDS = {(2, 2, 2): (7, 7), (2, 2, 3): (11, 10), (2, 2, 4): (14, 10), (2, 3, 3): (14, 14), (3, 3, 3): (19, 17)}


@dataclass(frozen=True, eq=False)
class Tensor:
    """The bilinear map c[k] = Σ entries[i, j, k]·a[i]·b[j], with exact entries."""

    sizes: Shape
    entries: dict[Shape, Fraction]  # the non-zero ones
    product: Shape | None = None  # (m, k, n), when the map is the product of an m×k and a k×n matrix

    @classmethod
    def of_product(cls, m: int, k: int, n: int) -> Tensor:
        """The matrix product, with the entries of each matrix in row-major order."""
        if min(m, k, n) < 1:
            raise UserError(f"the sizes of a product must be positive, not {m},{k},{n}")
        _check_size((m * k, k * n, m * n))
        entries = {(x * k + y, y * n + z, x * n + z): Fraction(1) for x, y, z in np.ndindex(m, k, n)}
        return cls((m * k, k * n, m * n), entries, (m, k, n))

    @classmethod
    def of_array(cls, array: np.ndarray) -> Tensor:
        """An (I, J, K) array of integers, or of floats that stand for simple fractions such as 1/3."""
        if array.ndim != 3 or array.dtype.kind not in "biuf":
            raise UserError(f"a tensor must be real with 3 axes, not {array.dtype} of shape {array.shape}")
        _check_size(array.shape)
        if not 0 < np.abs(array.astype(float)).max(initial=0) <= MAX_MAGNITUDE:  # NaN fails too
            raise UserError(f"a tensor's entries must be finite, at most {MAX_MAGNITUDE:g} in size, and not all zero")
        exact = {value: Fraction(*value.item().as_integer_ratio()) for value in np.unique(array)}
        for value, fraction in exact.items():
            exact[value] = fraction.limit_denominator(MAX_DENOMINATOR)
            if exact[value] != fraction and array.dtype.type(float(exact[value])) != value:
                raise UserError(f"the tensor's entry {value} is no fraction with a denominator up to {MAX_DENOMINATOR}")
        return cls(array.shape, {(i, j, k): exact[array[i, j, k]] for i, j, k in np.argwhere(array).tolist()})

    @cached_property
    def array(self) -> np.ndarray:
        array = np.zeros(self.sizes)
        array[tuple(np.transpose(list(self.entries)))] = list(self.entries.values())
        return array

    @cached_property
    def names(self) -> tuple[list[str], list[str], list[str]]:
        """The names of the inputs and outputs, counted from 1: a12 in a matrix, a2 in a vector."""
        if self.product:
            m, k, n = self.product
            shapes: list[tuple[int, ...]] = [(m, k), (k, n), (m, n)]
        else:
            shapes = [(size,) for size in self.sizes]
        joint = "_" if max(map(max, shapes)) > 9 else ""
        a, b, c = (
            [letter + joint.join(str(x + 1) for x in index) for index in np.ndindex(shape)]
            for letter, shape in zip("abc", shapes, strict=True)
        )
        return a, b, c

    def __str__(self) -> str:
        return (
            "the {},{},{} product".format(*self.product) if self.product else "the {}×{}×{} tensor".format(*self.sizes)
        )

    def upper_bound(self) -> int:
        """The schoolbook rank: one product for each non-zero fibre."""
        return min(int(self.array.any(axis=mode).sum()) for mode in range(3))

    def lower_bound(self, border: bool) -> int:
        """The largest of the ranks of the three flattenings and the published bounds."""
        flattenings = (np.moveaxis(self.array, mode, 0).reshape(size, -1) for mode, size in enumerate(self.sizes))
        bounds = [int(np.linalg.matrix_rank(flattening)) for flattening in flattenings]
        if self.product:
            bounds += [pair[border] for shape, pair in LOWER_BOUNDS.items() if (np.sort(self.product) >= shape).all()]
        return max(bounds)


def _check_size(sizes: tuple[int, ...]) -> None:
    if math.prod(sizes) > MAX_ENTRIES:
        raise UserError(f"a tensor of shape {sizes} is past the limit of {MAX_ENTRIES:,} entries")


def read_tensor(path: str | Path) -> Tensor:
    """Read an (I, J, K) array from an .npy file."""
    try:
        array = np.lib.format.open_memmap(path, mode="r")  # never unpickles, and reads nothing before the size check
    except (ValueError, EOFError) as error:
        raise UserError(f"{path} is not an .npy file of numbers: {error}") from error
    return Tensor.of_array(np.asarray(array))

"""One large singular, defective or non-normal matrix at a time, where a solver cannot rely on eigenvectors."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import product

import numpy as np

from ...api.solver import compute
from . import Row, plain, seconds
from .operations import FLAGS

OPERATIONS = [*plain.SCIPY, "matrix_sqrt", "matrix_fractional_power", "matrix_function"]


def tridiagonal(n: int, below: float, middle: float, above: float) -> np.ndarray:
    return below * np.eye(n, k=-1) + middle * np.eye(n) + above * np.eye(n, k=1)


def path_laplacian(n: int) -> np.ndarray:
    edges = tridiagonal(n, 1, 0, 1)
    return np.diag(edges.sum(axis=1)) - edges


def rotated(a: np.ndarray) -> np.ndarray:
    """The same operator in a random orthonormal basis, which hides its structure."""
    q = np.linalg.qr(np.random.default_rng(0).normal(size=a.shape)).Q
    return q @ a @ q.T


SINGULAR: dict[str, Callable[[int], np.ndarray]] = {
    "ones": lambda n: np.ones((n, n)),
    "path Laplacian": path_laplacian,
    "rotated singular triangle": lambda n: rotated(np.diag(np.arange(n) / n) + np.eye(n, k=1) / n),
}
MATRICES = SINGULAR | {
    "tridiagonal (0.01, 2, 1)": lambda n: tridiagonal(n, 0.01, 2, 1),
    "Jordan block": lambda n: tridiagonal(n, 0, 2, 1),
    "rotated Jordan block": lambda n: rotated(tridiagonal(n, 0, 2, 1)),
}
# A singular matrix has no logarithm or sign. SciPy's logm may never return on one.
NEED_AN_INVERSE = ("matrix_logarithm", "matrix_sign")


def by_scipy(name: str, a: np.ndarray) -> None:
    """Its time counts even where it ends by finding an overflow, as funm does on repeated eigenvalues."""
    with suppress(ValueError):
        plain.solve_each(name, a[None])


def _case(n: int, matrix: str, name: str, quick: bool) -> Row:
    a = MATRICES[matrix](n)
    ours = seconds(lambda: compute(a, name, **FLAGS.get(name, {})), quick)
    return f"{name} {n}×{n}, {matrix}", ours, seconds(lambda: by_scipy(name, a), quick)


def measure(quick: bool) -> Iterator[Row]:
    for n, matrix, name in product((6,) if quick else (256, 1000), MATRICES, OPERATIONS):
        if not (matrix in SINGULAR and name in NEED_AN_INVERSE):
            yield _case(n, matrix, name, quick)

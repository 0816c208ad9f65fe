"""Laws of entries and of eigenvalues, at the scale c = 1."""

from collections.abc import Callable
from math import sqrt

import numpy as np
from numpy.random import Generator

from .batch import Array

Law = Callable[[Generator, tuple[int, ...]], Array]

DEVIATION = 1 / sqrt(3)  # of the uniform law on [-1, 1]


def normal(rng: Generator, shape: tuple[int, ...]) -> Array:
    return rng.normal(0, DEVIATION, shape)


def _truncated_normal(rng: Generator, shape: tuple[int, ...]) -> Array:
    x = normal(rng, shape)
    while (outside := np.abs(x) > 1).any():
        x[outside] = normal(rng, (outside.sum(),))
    return x


def _uniform(rng: Generator, shape: tuple[int, ...]) -> Array:
    return rng.uniform(-1, 1, shape)


def _laplace(rng: Generator, shape: tuple[int, ...]) -> Array:
    return rng.laplace(0, DEVIATION / sqrt(2), shape)


GENERATORS: dict[str, Law] = {
    "uniform": _uniform,
    "gaussian": normal,
    "normal": normal,
    "truncated_gaussian": _truncated_normal,
}


def _with_spectrum(change: Callable[[Generator, Array], Array]) -> Callable[[Generator, Array], Array]:
    """Keep the eigenvectors of a plain symmetric matrix, and change its eigenvalues."""

    def build(rng: Generator, entries: Array) -> Array:
        values, q = np.linalg.eigh(entries)
        return (q * change(rng, values)[:, None]) @ q.mT

    return build


def _redrawn(law: Law) -> Callable[[Generator, Array], Array]:
    """Independent eigenvalues with the semicircle's deviation."""
    return _with_spectrum(lambda rng, values: law(rng, values.shape) * sqrt(values.shape[1]))


# Each maps entries with c = 1 to matrices of which the lower triangle counts.
EIGEN_DISTRIBUTIONS: dict[str, Callable[[Generator, Array], Array]] = {
    "semicircle": lambda rng, entries: entries,
    "positive": _with_spectrum(lambda rng, values: np.abs(values)),
    "uniform": _redrawn(_uniform),
    "gaussian": _redrawn(normal),
    "laplace": _redrawn(_laplace),
    "positive2": _redrawn(lambda rng, shape: np.abs(_laplace(rng, shape))),
    "marcenko": lambda rng, entries: entries.mT @ entries,
}

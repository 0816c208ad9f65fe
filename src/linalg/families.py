"""The built-in families of square matrices, at the scale c = 1."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.random import Generator

from .batch import Array, diagonal, mirror
from .laws import EIGEN_DISTRIBUTIONS, GENERATORS
from .registry import BUILT_IN_FAMILIES, FAMILIES, register_family

MARGIN = 0.01  # on the diagonal: it keeps a matrix definite when its entries are rounded to three digits


def _register(name: str, build: Callable[..., Array], flags: tuple[str, ...] = (), **options: bool) -> None:
    """Register the family that `build(rng, entries)` makes from (B, n, n) independent entries of --generator."""

    def draw(rng: Generator, count: int, n: int, generator: str, **values: Any) -> Array:
        return build(rng, GENERATORS[generator](rng, (count, n, n)), **values)

    register_family(name, draw, flags=("generator", *flags), **options)


def _offsets(entries: Array) -> Array:
    """(n, n): row minus column."""
    index = np.arange(entries.shape[1])
    return index[:, None] - index


def _symmetric(rng: Generator, entries: Array, eigen_distribution: str) -> Array:
    laws = [EIGEN_DISTRIBUTIONS[name.strip()] for name in eigen_distribution.split(",")]
    choice = rng.integers(len(laws), size=len(entries))
    for index, law in enumerate(laws):
        entries[choice == index] = law(rng, entries[choice == index])
    return mirror(entries)


def _skew_symmetric(rng: Generator, entries: Array) -> Array:
    lower = np.tril(entries, -1)
    return lower - lower.mT


def _orthogonal(rng: Generator, shape: tuple[int, ...]) -> Array:
    """Haar measure: QR of a normal matrix, with R's diagonal made positive."""
    q, r = np.linalg.qr(rng.normal(size=shape))
    return q * np.sign(diagonal(r))[:, None]


def _covariance(rng: Generator, count: int, n: int, condition_number: float) -> Array:
    """The eigenvalues are 1, 1 / condition_number, and log-uniform between the two."""
    exponents = rng.random((count, 1, n))
    exponents[:, :, -1] = 1
    exponents[:, :, 0] = 0
    q = _orthogonal(rng, (count, n, n))
    return mirror((q * condition_number**-exponents) @ q.mT)


def _toeplitz(rng: Generator, entries: Array) -> Array:
    count, n, _ = entries.shape
    return entries.reshape(count, n * n)[:, _offsets(entries) + n - 1]


def _circulant(rng: Generator, entries: Array) -> Array:
    return entries[:, 0][:, _offsets(entries) % entries.shape[1]]


def _stochastic(rng: Generator, entries: Array) -> Array:
    weights = np.abs(entries)
    return weights / weights.sum(axis=2, keepdims=True)


def _rate(rng: Generator, entries: Array) -> Array:
    """The generator of a Markov chain: rates off the diagonal, and rows that sum to zero."""
    rates = np.abs(entries)
    diagonal(rates)[:] = 0
    diagonal(rates)[:] = -rates.sum(axis=2)
    return rates


def _band(rng: Generator, entries: Array, bandwidth: int) -> Array:
    """A drawn bandwidth is from 1 to n - 2, so that the matrix is neither diagonal nor full where n allows."""
    count, n, _ = entries.shape
    width = bandwidth if bandwidth >= 0 else rng.integers(1, max(n - 1, 2), (count, 1, 1))
    return np.where(np.abs(_offsets(entries)) <= width, entries, 0.0)


def _positive_definite(rng: Generator, entries: Array) -> Array:
    n = entries.shape[1]
    return mirror(entries @ entries.mT / n + MARGIN * np.eye(n))


def _z_matrix(rng: Generator, entries: Array) -> Array:
    return np.where(_offsets(entries) == 0, entries, -np.abs(entries))


def _m_matrix(rng: Generator, entries: Array) -> Array:
    """A Z-matrix with Av > 0 for some v > 0, which characterises the non-singular M-matrices."""
    size = np.abs(entries)
    v = rng.uniform(0.5, 1, (*size.shape[:2], 1))
    return np.where(_offsets(entries) == 0, size @ v / v + MARGIN, -size)


def _p_matrix(rng: Generator, entries: Array) -> Array:
    """xᵀAx > 0 makes every principal minor positive, and scaling the rows by positive numbers keeps them so."""
    upper = np.triu(rng.uniform(-0.5, 0.5, entries.shape), 1)
    row_scales = rng.uniform(0.5, 1, (*entries.shape[:2], 1))
    return (_positive_definite(rng, entries) + upper - upper.mT) * row_scales


def _hadamard(rng: Generator, entries: Array) -> Array:
    """One Hadamard matrix with its rows and columns shuffled and negated at random."""
    count, n, _ = entries.shape
    base = hadamard(n)
    assert base is not None
    rows, columns = rng.random((2, count, n)).argsort(axis=2)
    left, right = rng.choice([-1.0, 1.0], (2, count, n))
    return left[:, :, None] * base[rows[:, :, None], columns[:, None]] * right[:, None]


@cache
def hadamard(n: int) -> Array | None:
    """A Hadamard matrix by Sylvester's doubling or Paley's constructions over a prime; None if they give none."""
    two = np.array([[1.0, 1], [1, -1]])
    if n <= 2:
        return two[:n, :n]
    if n % 4:
        return None
    if (half := hadamard(n // 2)) is not None:
        return np.kron(two, half)
    if (core := _conference(n - 1)) is not None:
        return core + np.eye(n)
    if n % 8 == 4 and (core := _conference(n // 2 - 1)) is not None:
        return np.kron(core, two) + np.kron(np.eye(n // 2), [[1, -1], [-1, -1]])
    return None


def _conference(q: int) -> Array | None:
    """The conference matrix of order q + 1 from the squares modulo q, if q is prime."""
    if any(q % k == 0 for k in range(2, q)):
        return None
    index = np.arange(q)
    character = np.where(np.isin(index, index**2 % q), 1.0, -1.0) * (index > 0)
    result = np.zeros((q + 1, q + 1))
    result[0, 1:], result[1:, 0], result[1:, 1:] = 1, character[-1], character[(index[:, None] - index) % q]
    return result


_register("general", lambda rng, entries: entries, scaled=True)
_register("symmetric", _symmetric, ("eigen_distribution",), symmetric=True, scaled=True)
_register("skew_symmetric", _skew_symmetric, scaled=True)
_register("wigner", lambda rng, entries: (entries + entries.mT) / np.sqrt(2), symmetric=True, scaled=True)
_register("positive_definite", _positive_definite, symmetric=True, scaled=True)
register_family("covariance", _covariance, flags=("condition_number",), symmetric=True, scaled=True)
_register("orthogonal", lambda rng, entries: _orthogonal(rng, entries.shape))
_register("toeplitz", _toeplitz, scaled=True)
_register("hankel", lambda rng, entries: _toeplitz(rng, entries)[:, :, ::-1], symmetric=True, scaled=True)
_register("circulant", _circulant, scaled=True)
_register("stochastic", _stochastic)
_register("rate", _rate, scaled=True)
_register("band", _band, ("bandwidth",), scaled=True)
_register("z_matrix", _z_matrix, scaled=True)
_register("m_matrix", _m_matrix, scaled=True)
_register("h_matrix", lambda rng, entries: np.copysign(_m_matrix(rng, entries), entries), scaled=True)
_register("p_matrix", _p_matrix, scaled=True)
_register("hadamard", _hadamard)
BUILT_IN_FAMILIES.update(FAMILIES)

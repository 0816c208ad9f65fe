"""Families of square matrices, each built from a batch of independent entries."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from .batch import Array, diagonal, mirror


@dataclass(frozen=True)
class Source:
    """What a family is built from."""

    rng: np.random.Generator
    entries: Array  # (B, n, n), independent, from --generator
    scale: Array  # (B, 1, 1), each matrix's c
    bandwidth: int

    @property
    def offsets(self) -> Array:
        """(n, n): row minus column."""
        index = np.arange(self.entries.shape[1])
        return index[:, None] - index


def _wigner(source: Source) -> Array:
    return (source.entries + source.entries.mT) / np.sqrt(2)


def _orthogonal(source: Source) -> Array:
    """Haar measure: QR of a normal matrix, with R's diagonal made positive."""
    q, r = np.linalg.qr(source.rng.normal(size=source.entries.shape))
    return q * np.sign(diagonal(r))[:, None]


def _toeplitz(source: Source) -> Array:
    count, n, _ = source.entries.shape
    return source.entries.reshape(count, n * n)[:, source.offsets + n - 1]


def _circulant(source: Source) -> Array:
    return source.entries[:, 0][:, source.offsets % source.entries.shape[1]]


def _stochastic(source: Source) -> Array:
    weights = np.abs(source.entries)
    return weights / weights.sum(axis=2, keepdims=True)


def _band(source: Source) -> Array:
    """A drawn bandwidth is from 1 to n - 2, so that the matrix is neither diagonal nor full where n allows."""
    count, n, _ = source.entries.shape
    width = source.bandwidth if source.bandwidth >= 0 else source.rng.integers(1, max(n - 1, 2), (count, 1, 1))
    return np.where(np.abs(source.offsets) <= width, source.entries, 0.0)


def _positive_definite(source: Source) -> Array:
    """The shift keeps the matrix definite when its entries are rounded to three digits."""
    m, n = source.entries / source.scale, source.entries.shape[1]
    return mirror(source.scale * (m @ m.mT / n + np.eye(n) / 100))


def _z_matrix(source: Source) -> Array:
    return np.where(source.offsets == 0, source.entries, -np.abs(source.entries))


def _m_matrix(source: Source) -> Array:
    """A Z-matrix with Av > 0 for some v > 0, which characterises the non-singular M-matrices."""
    size = np.abs(source.entries)
    v = source.rng.uniform(0.5, 1, (*size.shape[:2], 1))
    return np.where(source.offsets == 0, size @ v / v + source.scale / 100, -size)


def _h_matrix(source: Source) -> Array:
    return np.copysign(_m_matrix(source), source.entries)


def _p_matrix(source: Source) -> Array:
    """xᵀAx > 0 makes every principal minor positive, and scaling the rows by positive numbers keeps them so."""
    skew = np.triu(source.rng.uniform(-0.5, 0.5, source.entries.shape), 1) * source.scale
    return (_positive_definite(source) + skew - skew.mT) * source.rng.uniform(0.5, 1, (*skew.shape[:2], 1))


def _hadamard(source: Source) -> Array:
    """One Hadamard matrix with its rows and columns shuffled and negated at random."""
    count, n, _ = source.entries.shape
    base = hadamard(n)
    assert base is not None
    rows, columns = source.rng.random((2, count, n)).argsort(axis=2)
    left, right = source.rng.choice([-1.0, 1.0], (2, count, n))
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


FAMILIES: dict[str, Callable[[Source], Array]] = {
    "general": lambda source: source.entries,
    "symmetric": lambda source: mirror(source.entries),
    "wigner": _wigner,
    "positive_definite": _positive_definite,
    "orthogonal": _orthogonal,
    "toeplitz": _toeplitz,
    "hankel": lambda source: _toeplitz(source)[:, :, ::-1],
    "circulant": _circulant,
    "stochastic": _stochastic,
    "band": _band,
    "z_matrix": _z_matrix,
    "m_matrix": _m_matrix,
    "h_matrix": _h_matrix,
    "p_matrix": _p_matrix,
    "hadamard": _hadamard,
}
SYMMETRIC_FAMILIES = ("symmetric", "wigner", "positive_definite", "hankel")

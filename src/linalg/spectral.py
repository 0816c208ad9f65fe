"""f(A) from the spectrum, by the quickest method whose error estimate is small enough for that matrix."""

from abc import ABC, abstractmethod

import numpy as np

from .batch import EPS, Array, frobenius, invert, largest, unit_scale

MAX_AMPLIFICATION = 1e4  # of round-off, in a result that a fast method may keep


class SpectralFunction(ABC):
    """A scalar function, and its extension to real matrices."""

    @abstractmethod
    def value(self, z: Array) -> Array:
        """f at complex points. On a branch cut along the real axis, the limit from above."""

    @abstractmethod
    def slope(self, z: Array) -> Array:
        """f' at complex points."""

    @abstractmethod
    def clearance(self, z: Array) -> Array:
        """How far an eigenvalue can move before f jumps or ceases to exist."""

    @abstractmethod
    def careful(self, a: Array) -> Array:
        """f of one matrix, whatever its Jordan form."""

    def __call__(self, x: Array) -> Array:
        """(B, n, n), complex if some f(A) is not real, NaN where it is undefined."""
        result = np.empty(x.shape, dtype=complex)
        result[:], trusted = self._diagonalise(x)
        for row in np.flatnonzero(~trusted):
            result[row] = self.careful(x[row])
        return result

    def _diagonalise(self, x: Array) -> tuple[Array, Array]:
        """V f(Λ) V⁻¹, and a mask of the matrices for which it is accurate."""
        z, v, w = eigensystem(x)
        values = self.value(z)
        result = (v * values[:, None]) @ w
        amplification = frobenius(w)  # the columns of V have length 1
        noise = 1e3 * EPS * amplification * x.shape[1] * largest(x)
        trusted = (amplification < MAX_AMPLIFICATION) & (self.clearance(z) > noise[:, None]).all(axis=1)
        trusted &= np.isfinite(values).all(axis=1)
        constant = (values == values[:, :1]).all(axis=1)
        result[constant] = values[constant, :1, None] * np.eye(x.shape[1])
        return result, trusted


def eigensystem(x: Array) -> tuple[Array, Array, Array]:
    """Complex eigenvalues (B, n), eigenvectors V and V⁻¹, which is huge or NaN for a defective matrix."""
    scale = unit_scale(x)
    if np.array_equal(x, x.mT):
        z, v = np.linalg.eigh(x / scale)
        return z * scale[:, 0] + 0j, v, v.mT
    z, v = np.linalg.eig(x / scale)
    return z * scale[:, 0] + 0j, v, invert(v)

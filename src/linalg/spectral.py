"""f(A) from the spectrum, by the quickest of three methods that is accurate for that matrix."""

from abc import ABC, abstractmethod

import numpy as np

from . import characteristic
from .batch import EPS, Array, RealPart, frobenius, invert, largest, unit_scale

MAX_AMPLIFICATION = 1e3  # of round-off by the eigenvectors
MIN_BATCH = 48  # below this, the characteristic polynomial's many array operations cost more than LAPACK


class SpectralFunction(ABC):
    """A scalar function with f(conj z) = conj f(z) off its branch cuts, and its extension to real matrices."""

    @abstractmethod
    def evaluate(self, z: Array) -> tuple[Array, Array, Array]:
        """f and f' at (B, n) eigenvalues, and how far each can move before f jumps or ceases to exist."""

    @abstractmethod
    def careful(self, a: Array) -> Array:
        """f of one matrix, whatever its Jordan form: of complex type if it is not real, NaN if it is undefined."""

    def __call__(self, x: Array) -> RealPart:
        """f of (B, n, n) matrices."""
        result, not_real, rest = np.empty(x.shape), np.empty(len(x), dtype=bool), np.arange(len(x))
        if len(x) >= MIN_BATCH and 1 < x.shape[1] <= characteristic.MAX_SIZE:
            result, not_real, accurate = _finish(*characteristic.interpolate(x, self.evaluate))
            rest = rest[~accurate]
        if len(rest):
            result[rest], not_real[rest], accurate = _finish(*self._diagonalise(x[rest]))
            rest = rest[~accurate]
        for row in rest:
            y = self.careful(x[row])
            result[row], not_real[row] = y.real, np.iscomplexobj(y)
        return RealPart(result, not_real)

    def _diagonalise(self, x: Array) -> tuple[Array, Array, Array, Array]:
        """Re V f(Λ) V⁻¹, the eigenvalues, f at them, and a mask of the accurate results."""
        z, v, w = eigensystem(x)
        values, _, clearance = self.evaluate(z)
        result = ((v * values[:, None]) @ w).real
        amplification = frobenius(w)  # the columns of V have length 1
        drift = EPS * amplification * x.shape[1] * largest(x)
        accurate = (amplification < MAX_AMPLIFICATION * x.shape[1]) & (clearance > 1e3 * drift[:, None]).all(axis=1)
        infinite = ~np.isfinite(values)
        accurate &= ~infinite.any(axis=1)
        if infinite.any():
            # Where f also fails a little way off, no singularity is removable and no method will do better.
            nearby = self.evaluate(z + (1 + 1j) * 1e-3 * (1 + np.abs(z)))[0]
            hopeless = (infinite & ~np.isfinite(nearby)).any(axis=1)
            result[hopeless], accurate[hopeless] = np.nan, True
        return result, z, values, accurate


def eigensystem(x: Array) -> tuple[Array, Array, Array]:
    """Complex eigenvalues (B, n), eigenvectors V and V⁻¹, which is huge or NaN for a defective matrix."""
    scale = unit_scale(x)
    if np.array_equal(x, x.mT):
        z, v = np.linalg.eigh(x / scale)
        return z * scale[:, 0] + 0j, v, v.mT
    z, v = np.linalg.eig(x / scale)
    return z * scale[:, 0] + 0j, v, invert(v)


def _finish(result: Array, z: Array, values: Array, accurate: Array) -> tuple[Array, Array, Array]:
    """Make multiples of I exact, and mark the results that have an imaginary part."""
    constant = np.flatnonzero((values == values[:, :1]).all(axis=1))
    result[constant] = values[constant, :1, None].real * np.eye(result.shape[1])
    not_real = ((z.imag == 0) & (np.abs(values.imag) > 1e-13 * np.abs(values.real))).any(axis=1)
    return result, not_real, accurate

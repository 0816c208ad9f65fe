"""f(A) from the spectrum, by the quickest of three methods that is accurate for that matrix."""

from abc import ABC, abstractmethod
from math import inf

import numpy as np

from . import characteristic
from .batch import EPS, Array, RealPart, frobenius, invert, largest, round_off, unit_scale
from .schur import Schur

MAX_AMPLIFICATION = 1e3  # of round-off by the eigenvectors
MIN_BATCH = 48  # below this, the characteristic polynomial's many array operations cost more than LAPACK


class SpectralFunction(ABC):
    """A scalar function with f(conj z) = conj f(z) off its branch cuts, and its extension to matrices."""

    at_zero: float | None = None  # f(0), if 0 is a singular point: NaN where f has no value there
    diagonalise_up_to = inf  # the size past which `careful` is no slower, unless A is Hermitian

    @abstractmethod
    def evaluate(self, z: Array) -> tuple[Array, Array, Array]:
        """f and f' at (B, n) eigenvalues, and how far each can move before f jumps or ceases to exist."""

    @abstractmethod
    def careful(self, form: Schur) -> Array:
        """f of one matrix, whatever its Jordan form: of complex type if it is not real, NaN if it is undefined."""

    def __call__(self, x: Array, eps: float = EPS) -> Array | RealPart:
        """f of (B, n, n) matrices whose entries have the precision `eps`. Real matrices give a `RealPart`."""
        count, n, _ = x.shape
        real = not np.iscomplexobj(x)
        result = np.empty_like(x)
        not_real = np.empty(count, dtype=bool)
        rest = np.arange(count)
        if real and count >= MIN_BATCH and 1 < n <= characteristic.MAX_SIZE:
            result, not_real, accurate = _finish(*characteristic.interpolate(x, self.evaluate, eps))
            rest = rest[~accurate]
        if len(rest) and (n <= self.diagonalise_up_to or is_hermitian(x)):
            result[rest], not_real[rest], accurate = _finish(*self._diagonalise(x[rest], eps))
            rest = rest[~accurate]
        for row in rest:
            y = self.careful(Schur(x[row], eps))
            result[row] = y.real if real else y
            not_real[row] = np.iscomplexobj(y)
        return RealPart(result, not_real) if real else result

    def _diagonalise(self, x: Array, eps: float) -> tuple[Array, Array, Array, Array]:
        """V f(Λ) V⁻¹ (its real part for real x), the eigenvalues, f at them, and a mask of the accurate results."""
        n = x.shape[1]
        z, v, w = eigensystem(x)
        values, _, clearance = self.evaluate(z)
        amplification = frobenius(w)  # the columns of V have length 1
        # How far storing the entries can move each eigenvalue. Entry by entry, so that graded matrices keep small ones.
        blur = eps * np.einsum("bij,bji->bi", np.abs(w), np.abs(x) @ np.abs(v)) if eps > EPS else 0
        drift = (1e3 * EPS * amplification * n * largest(x))[:, None] + 4 * blur
        settled = (clearance > drift) & np.isfinite(values)
        if self.at_zero is not None and not settled.all() and is_hermitian(x):
            # Rounding moves these eigenvalues no further than its own size. A matrix that may fall into blocks is
            # left to `careful`, as a block of its own can hold a true eigenvalue that is smaller still.
            connected = x.diagonal(1, 1, 2).all(axis=1)
            zero = connected[:, None] & (np.abs(z) <= round_off(x, EPS)[:, None] + blur)
            z[zero] = 0
            values[zero] = self.at_zero
            settled[connected] = True
        accurate = (amplification < MAX_AMPLIFICATION * n) & settled.all(axis=1)
        result = (v * (values if values.imag.any() else values.real)[:, None]) @ w
        infinite = ~np.isfinite(values)
        if infinite.any():
            # Where f also fails a little way off, no singularity is removable and no method will do better.
            nearby = self.evaluate(z + (1 + 1j) * 1e-3 * (1 + np.abs(z)))[0]
            hopeless = (infinite & ~np.isfinite(nearby)).any(axis=1)
            result[hopeless] = np.nan
            accurate[hopeless] = True
        return result.astype(complex, copy=False) if np.iscomplexobj(x) else result.real, z, values, accurate


def is_hermitian(x: Array) -> bool:
    """Whether all the matrices are. The first row usually settles it."""
    return np.array_equal(x[:, 0], x[:, :, 0].conj()) and np.array_equal(x, x.mT.conj())


def eigensystem(x: Array) -> tuple[Array, Array, Array]:
    """Complex eigenvalues (B, n), eigenvectors V and V⁻¹, which is huge or NaN for a defective matrix."""
    if np.iscomplexobj(x) and not x.imag.any():
        x = x.real  # its real eigenvalues then come out exactly real
    scale = unit_scale(x)
    if is_hermitian(x):
        z, v = np.linalg.eigh(x / scale)
        return z * scale[:, 0] + 0j, v, v.mT.conj()
    z, v = np.linalg.eig(x / scale)
    return z * scale[:, 0] + 0j, v, invert(v)


def _finish(result: Array, z: Array, values: Array, accurate: Array) -> tuple[Array, Array, Array]:
    """Make multiples of I exact, and mark the results of real matrices that have an imaginary part."""
    constant = np.flatnonzero((values == values[:, :1]).all(axis=1))
    multiples = values[constant, :1, None]
    result[constant] = (multiples if np.iscomplexobj(result) else multiples.real) * np.eye(result.shape[1])
    not_real = ((z.imag == 0) & (np.abs(values.imag) > 1e-13 * np.abs(values.real))).any(axis=1)
    return result, not_real, accurate

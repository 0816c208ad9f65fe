"""The named matrix functions that have a jump, a branch cut or a pole."""

import numpy as np

from .batch import EPS, Array, invert, largest
from .spectral import SpectralFunction


class Sign(SpectralFunction):
    def value(self, z: Array) -> Array:
        return np.sign(z.real) + 0j

    def slope(self, z: Array) -> Array:
        return np.zeros_like(z)

    def clearance(self, z: Array) -> Array:
        return np.abs(z.real)

    def careful(self, a: Array) -> Array:
        from . import schur

        return schur.sign(a)


class Log(SpectralFunction):
    def value(self, z: Array) -> Array:
        return _log(z)

    def slope(self, z: Array) -> Array:
        return 1 / z

    def clearance(self, z: Array) -> Array:
        return _cut_clearance(z)

    def careful(self, a: Array) -> Array:
        from . import schur

        return schur.log(a)


class Power(SpectralFunction):
    """z^p for a p that is not whole."""

    def __init__(self, p: float) -> None:
        self.p = p

    def value(self, z: Array) -> Array:
        return np.abs(z) ** self.p * np.exp(1j * self.p * np.angle(z))

    def slope(self, z: Array) -> Array:
        return self.p * self.value(z) / z

    def clearance(self, z: Array) -> Array:
        return _cut_clearance(z)

    def careful(self, a: Array) -> Array:
        from . import schur

        return schur.power(a, self.p)


def inverse(x: Array) -> Array:
    """A⁻¹, NaN where rounding A's entries could make it singular.

    The test is the spectral radius of |A⁻¹||A|, which unlike the usual condition number ignores bad scaling.
    """
    result = invert(x)
    doubtful = np.flatnonzero(largest(result) * largest(x) > 1e10)
    growth = np.nan_to_num(np.abs(result[doubtful]) @ np.abs(x[doubtful]), nan=1e300, posinf=1e300)
    result[doubtful[np.abs(np.linalg.eigvals(growth)).max(axis=1) > 0.1 / EPS]] = np.nan
    return result


def whole_power(x: Array, p: int) -> Array:
    """A^p by repeated squaring."""
    return np.linalg.matrix_power(inverse(x) if p < 0 else x, abs(p)).copy()


def _log(z: Array) -> Array:
    return np.log(np.abs(z)) + 1j * np.angle(z)  # several times quicker than the complex np.log


def _cut_clearance(z: Array) -> Array:
    """A simple real eigenvalue stays real, so only a conjugate pair can cross the negative axis."""
    return np.where((z.real < 0) & (z.imag != 0), np.abs(z.imag), np.abs(z))

"""The named matrix functions that have a jump, a branch cut or a pole."""

import numpy as np

from .batch import EPS, Array, invert, largest
from .spectral import SpectralFunction


class Sign(SpectralFunction):
    """The sign of the real part."""

    def evaluate(self, z: Array) -> tuple[Array, Array, Array]:
        return np.sign(z.real) + 0j, np.zeros_like(z), np.abs(z.real)

    def careful(self, a: Array) -> Array:
        from . import schur

        return schur.sign(a)


class Log(SpectralFunction):
    """The principal logarithm."""

    def evaluate(self, z: Array) -> tuple[Array, Array, Array]:
        return principal_log(z), 1 / z, cut_clearance(z, stays_real=z.imag == 0)

    def careful(self, a: Array) -> Array:
        from . import schur

        return schur.log(a)


class Power(SpectralFunction):
    """The principal z^p, for a p that is not whole."""

    def __init__(self, p: float) -> None:
        self.p = p

    def evaluate(self, z: Array) -> tuple[Array, Array, Array]:
        values = principal_power(z, self.p)
        return values, self.p * values / z, cut_clearance(z, stays_real=z.imag == 0)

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


def principal_log(z: Array) -> Array:
    """Several times quicker than NumPy's complex logarithm."""
    return np.log(np.abs(z)) + 1j * np.angle(z)


def principal_power(z: Array, p: float) -> Array:
    return np.abs(z) ** p * np.exp(1j * p * np.angle(z))


def cut_clearance(z: Array, stays_real: Array) -> Array:
    """The distance to the negative axis, or to 0 for points that move along it, as a simple real eigenvalue does."""
    return np.where((z.real < 0) & ~stays_real, np.abs(z.imag), np.abs(z))

"""The named matrix functions that have a jump, a branch cut or a pole."""

import numpy as np

from . import schur
from .batch import EPS, Array, invert
from .spectral import SpectralFunction


class Sign(SpectralFunction):
    """The sign of the real part."""

    at_zero = np.nan

    def evaluate(self, z: Array) -> tuple[Array, Array, Array]:
        return np.sign(z.real) + 0j, np.zeros_like(z), np.abs(z.real)

    def careful(self, form: schur.Schur) -> Array:
        return schur.sign(form)


class Log(SpectralFunction):
    """The principal logarithm."""

    at_zero = np.nan

    def evaluate(self, z: Array) -> tuple[Array, Array, Array]:
        return principal_log(z), 1 / z, cut_clearance(z, stays_real=z.imag == 0)

    def careful(self, form: schur.Schur) -> Array:
        return schur.log(form)


class Power(SpectralFunction):
    """The principal z^p, for a p that is not whole."""

    def __init__(self, p: float) -> None:
        self.p = p
        self.at_zero = 0.0 if p > 0 else np.nan
        if p == 0.5:
            self.diagonalise_up_to = 48

    def evaluate(self, z: Array) -> tuple[Array, Array, Array]:
        values = principal_power(z, self.p)
        return values, self.p * values / z, cut_clearance(z, stays_real=z.imag == 0)

    def careful(self, form: schur.Schur) -> Array:
        return schur.power(form, self.p)


def inverse(x: Array, eps: float = EPS) -> Array:
    """A⁻¹, NaN where rounding A's entries to the precision `eps` could make it singular.

    The test is the condition number of the determinant, which unlike the usual one ignores bad scaling.
    """
    result = invert(x)
    sensitivity = np.einsum("bij,bji->b", np.abs(result), np.abs(x))
    result[sensitivity * max(10 * EPS, eps) > 1] = np.nan
    return result


def whole_power(x: Array, p: int, eps: float = EPS) -> Array:
    """A^p by repeated squaring."""
    return np.linalg.matrix_power(inverse(x, eps) if p < 0 else x, abs(p)).copy()


def principal_log(z: Array) -> Array:
    """Several times quicker than NumPy's complex logarithm."""
    return np.log(np.abs(z)) + 1j * np.angle(z)


def principal_power(z: Array, p: float) -> Array:
    return np.abs(z) ** p * np.exp(1j * p * np.angle(z))


def cut_clearance(z: Array, stays_real: Array | np.bool) -> Array:
    """The distance to the negative axis, or to 0 for points that move along it, as a simple real eigenvalue does."""
    return np.where((z.real < 0) & ~stays_real, np.abs(z.imag), np.abs(z))

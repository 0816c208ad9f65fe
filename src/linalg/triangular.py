"""The principal logarithm and powers of a regular upper triangular matrix T, by inverse scaling and squaring.

The methods are those of Al-Mohy and Higham (2012) and Higham and Lin (2011). SciPy's `logm` and
`fractional_matrix_power` never return if a square root overflows, and they draw from NumPy's global generator.
"""

import threading
import warnings

import numpy as np
lazy import scipy.linalg as sla

from . import series
from .batch import Array

PADE_DEGREE = 7
PADE_RADIUS = 0.26  # within which that approximant of log(1 + x) is exact in double precision
_WARNINGS = threading.Lock()  # catch_warnings changes global state


def sqrt(t: Array) -> Array:
    """SciPy's root, without its warnings of small eigenvalues, which the caller has judged."""
    with _WARNINGS, warnings.catch_warnings(action="ignore"):
        return sla.sqrtm(t)


def log(t: Array) -> Array:
    small, roots = _log_of_root(t)
    return small * np.exp2(roots)


def power(t: Array, p: float) -> Array:
    if p == 0.5:
        return sqrt(t)
    small, roots = _log_of_root(t)
    result = series.exp(p * small[None])[0]
    for remaining in reversed(range(roots)):
        result = result @ result
        np.fill_diagonal(result, t.diagonal() ** (p * 0.5**remaining))  # squaring alone would double its error
    return result


def _log_of_root(t: Array) -> tuple[Array, int]:
    """Take square roots of T until it is near I. Returns the logarithm of the last, and their count."""
    identity = np.eye(len(t))
    logs = np.log(t.diagonal())
    roots = 0
    while not _is_small(t - identity):
        t = sqrt(t)
        roots += 1
        if not np.isfinite(t).all():
            return t, 0
    offset = t - identity
    np.fill_diagonal(offset, np.expm1(logs * 0.5**roots))  # free of the subtraction's cancellation
    # The Padé approximant is Gauss's rule for log(I + X) = ∫ (I + sX)⁻¹ X ds over [0, 1].
    result = np.zeros_like(offset)
    for node, weight in zip(*np.polynomial.legendre.leggauss(PADE_DEGREE), strict=True):
        result += weight / 2 * sla.solve_triangular(identity + (node + 1) / 2 * offset, offset, check_finite=False)
    return result, roots


def _is_small(x: Array) -> bool:
    """Whether the powers of X are within those of PADE_RADIUS. For a non-normal X its own norm says too little."""
    if np.abs(x.diagonal()).max() > PADE_RADIUS:
        return False
    square = x @ x
    fourth = square @ square
    return bool(np.linalg.norm(fourth, 1) <= PADE_RADIUS**4 and np.linalg.norm(fourth @ x, 1) <= PADE_RADIUS**5)

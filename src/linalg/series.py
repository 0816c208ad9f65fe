"""exp, sin and cos by scaling, a Taylor polynomial, and repeated doubling.

No eigenvectors are involved, so defective matrices need no special care. The scaling follows the norms of the
matrix's powers (Al-Mohy and Higham, 2009), which can be far below the powers of its norm.
"""

from math import factorial

import numpy as np
lazy from scipy.linalg import expm

from .batch import Array, combine, frobenius, powers_of

# Each doubling can double the error. Past this many, SciPy's expm takes over: it is exact on triangular parts.
MAX_DOUBLINGS = 10

_EXP = np.array([1 / factorial(k) for k in range(20)]).reshape(5, 4)
_COS = np.array([(-1) ** k / factorial(2 * k) for k in range(12)]).reshape(3, 4)
_SINC = np.array([(-1) ** k / factorial(2 * k + 1) for k in range(12)]).reshape(3, 4)


def exp(x: Array) -> Array:
    """(B, n, n) exponentials."""
    powers = powers_of(x, 5)
    doublings, large = _scale(powers, degree=1, radius=1.0)
    result = _polynomial(_EXP, powers)
    for step in range(doublings.max(initial=0)):
        rows = np.flatnonzero(doublings > step)
        part = result[rows]
        result[rows] = part @ part
    if large.any():
        result[large] = expm(x[large])
    return result


def cos(x: Array) -> Array:
    """(B, n, n) cosines."""
    return _cos_sin(x)[0]


def sin(x: Array) -> Array:
    """(B, n, n) sines."""
    return _cos_sin(x)[1]


def _cos_sin(x: Array) -> tuple[Array, Array]:
    """The two are doubled together, because cos 2X = 2 cos² X - I alone loses digits."""
    powers = powers_of(x @ x, 5)
    doublings, large = _scale(powers, degree=2, radius=1.75)
    cos = _polynomial(_COS, powers)
    sin = (x * np.ldexp(1.0, -doublings)[:, None, None]) @ _polynomial(_SINC, powers)
    for step in range(doublings.max(initial=0)):
        rows = np.flatnonzero(doublings > step)
        c, s = cos[rows], sin[rows]
        cos[rows], sin[rows] = (c + s) @ (c - s), 2 * (s @ c)
    if large.any():
        forward = expm(1j * x[large])
        if np.iscomplexobj(x):
            backward = expm(-1j * x[large])
            cos[large], sin[large] = (forward + backward) / 2, (forward - backward) / 2j
        else:
            cos[large], sin[large] = forward.real, forward.imag
    return cos, sin


def _scale(powers: Array, degree: int, radius: float) -> tuple[Array, Array]:
    """Halve X, in the powers of Y = X^degree, until it is within `radius`. Gives the counts and who needs too many."""
    size = np.maximum(np.cbrt(frobenius(powers[3])), frobenius(powers[4]) ** 0.25) ** (1 / degree) / radius
    large = ~(size < 2.0**MAX_DOUBLINGS)
    doublings = np.where(large, 0, np.frexp(size)[1].clip(0))
    for k in range(1, 5):
        powers[k] *= np.ldexp(1.0, -k * degree * doublings)[:, None, None]
    return doublings, large


def _polynomial(coefficients: Array, powers: Array) -> Array:
    """Σ coefficients[i, j] Y^(4i + j), by Horner's rule in Y⁴ (Paterson and Stockmeyer)."""
    blocks = combine(coefficients, powers[:4])
    result = blocks[-1]
    for block in blocks[-2::-1]:
        result = result @ powers[4]
        result += block
    return result

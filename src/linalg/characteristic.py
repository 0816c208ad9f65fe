"""Matrix functions of small matrices through the characteristic polynomial.

f(A) is the polynomial in A that interpolates f at the eigenvalues. Every step is arithmetic on whole batches, which
beats one LAPACK call per matrix several times over. The method is unstable for close eigenvalues, so each result
comes with a first-order error estimate. Arrays of scalars have the batch last, where NumPy is quickest.
"""

from collections.abc import Callable

import numpy as np

from .batch import EPS, Array, diagonal, frobenius, input_noise, powers_of, smallest

MAX_SIZE = 10  # past this, few results pass the error test
TOLERANCE = 1e-10  # on the estimate, which is pessimistic
MAX_ITERATIONS = 30

Evaluate = Callable[[Array], tuple[Array, Array, Array]]


def interpolate(x: Array, evaluate: Evaluate, eps: float = EPS) -> tuple[Array, Array, Array, Array]:
    """Re f(A) (B, n, n), the eigenvalues and f at them (B, n), and a mask of the accurate results.

    `evaluate` gives f, f' and the distance to f's nearest jump at (B, n) eigenvalues. `eps` is x's precision.
    """
    count, n, _ = x.shape
    centre = np.einsum("bii->b", x) / n
    centred = x.copy()
    diagonal(centred)[:] -= centre[:, None]
    scale = frobenius(centred) / np.sqrt(n)
    powers = powers_of(centred / scale[:, None, None], n)
    polynomial = _coefficients(powers, n)
    roots = _roots(polynomial)
    z = centre + scale * roots
    values, slopes, clearance = (part.T for part in evaluate(z.T))

    # Lagrange: f(X) = Σ f(z_i) q_i(X) / q_i(z_i), where q_i(t) = p(t) / (t - z_i) comes from Horner's rule.
    spread = np.prod([roots - np.roll(roots, k, axis=0) for k in range(1, n)], axis=0)
    weights = values / spread
    norms = np.sqrt(np.einsum("kbij,kbij->kb", powers, powers))
    rounding = EPS * norms * norms[1]  # of X^(k + 1)
    quotient, projector = np.ones_like(roots), np.zeros(roots.shape)
    derivative = np.zeros_like(roots)
    coefficients = np.empty((n, count), dtype=complex)
    noise, radius = np.zeros(roots.shape), np.abs(roots)
    for k in range(n):
        power = n - 1 - k
        coefficients[power] = (weights * quotient).sum(axis=0)
        projector += np.abs(quotient) * norms[power]
        if power:
            derivative = derivative * roots + power * coefficients[power]
        quotient = quotient * roots + polynomial[k + 1]
        noise = noise * radius + np.einsum("jb,jb->b", np.abs(polynomial[k::-1]), rounding[: k + 1]) / (k + 1)
    residual = np.abs(quotient)
    result = np.einsum("kb,kbij->bij", np.ascontiguousarray(coefficients.real), powers)

    # A root that is off by d leaves the interpolant off by d times the gap in slopes, along that root's projector.
    spread = np.abs(spread)
    drift = (noise + residual) / spread
    error = ((drift * np.abs(derivative - scale * slopes) + n * EPS * np.abs(values)) * projector / spread).sum(axis=0)
    # Relative to the smallest entry too: LAPACK keeps the tiny entries of a nearly triangular result.
    accurate = error < np.minimum(TOLERANCE * frobenius(result), 1e-3 * smallest(result))
    accurate |= (values == values[0]).all(axis=0)  # a multiple of I, which the caller writes exactly
    doubt = 1e3 * (scale * drift + EPS * np.abs(centre)) + 4 * input_noise(x, eps) * projector / spread
    accurate &= (clearance > doubt).all(axis=0)
    return result, z.T, values.T, accurate & ((drift < 1e-9) & np.isfinite(values)).all(axis=0)


def coefficients_of(x: Array) -> Array:
    """(n + 1, B) coefficients of det(tI - X), highest first. X should have a spectrum of order one."""
    return _coefficients(powers_of(x, (x.shape[1] + 3) // 2), x.shape[1])


def _coefficients(powers: Array, n: int) -> Array:
    """(n + 1, B) coefficients of det(tI - X), highest first, from the traces of X's powers (Newton's identities)."""
    top = len(powers) - 1
    traces = np.empty((n, powers.shape[1]))
    traces[:top] = np.einsum("kbii->kb", powers[1:])
    traces[top:] = np.einsum("kbij,bji->kb", powers[1 : n - top + 1], powers[top])
    polynomial = np.ones((n + 1, powers.shape[1]))
    for k in range(1, n + 1):
        polynomial[k] = np.einsum("jb,jb->b", polynomial[k - 1 :: -1], traces[:k]) / -k
    return polynomial


def _roots(polynomial: Array) -> Array:
    """(n, B) roots of monic real polynomials, all at once by the Ehrlich-Aberth iteration. Real ones come out real."""
    n, count = len(polynomial) - 1, polynomial.shape[1]
    # A start that is not symmetric about the real axis lets a pair of guesses split into two real roots.
    start = 0.9 * np.exp(2j * np.pi * (np.arange(n) + 0.3) / n)
    roots = np.repeat(start[:, None], count, axis=1)
    active, z, p = np.arange(count), roots.copy(), polynomial.astype(complex)
    for _ in range(MAX_ITERATIONS):
        step = _aberth_step(p, z)
        z -= step
        moving = (np.abs(step) > 1e-6).any(axis=0)  # convergence is cubic, so this step was the last one needed
        if 4 * np.count_nonzero(moving) <= 3 * len(active):
            roots[:, active] = z
            active, z, p = active[moving], z.compress(moving, axis=1), p.compress(moving, axis=1)
        if not len(active):
            break
    roots[:, active] = z
    roots.imag[np.abs(roots.imag) < 1e-9] = 0
    return roots


def _aberth_step(polynomial: Array, z: Array) -> Array:
    """The Newton step for p(t) / Π (t - z_j) over the other guesses, arranged to need one division."""
    n, twice = len(z), np.concatenate([z, z])
    p, dp = z + polynomial[1], np.ones_like(z)
    q, dq = z - twice[1 : n + 1], np.ones_like(z)
    for k in range(2, n + 1):
        dp *= z
        dp += p
        p *= z
        p += polynomial[k]
        if k < n:
            gap = z - twice[k : n + k]
            dq *= gap
            dq += q
            q *= gap
    return p * q / (dp * q - p * dq)

"""Relative condition numbers ‖L‖ ‖A‖ / ‖f(A)‖, where L is the Fréchet derivative, in the Frobenius norm."""

from collections.abc import Callable

import numpy as np

from .batch import Array, RealPart, Solver, frobenius, largest, unit_scale
from .spectral import MAX_AMPLIFICATION, eigensystem

Condition = Callable[[Array], Array]
Scalar = Callable[[Array], tuple[Array, ...]]  # f and f' at complex points, then the distance to any jump

EXACT_UP_TO = 5  # larger matrices get a lower bound from power iteration
ITERATIONS = 20


def of_function(solver: Callable[[Array], Array | RealPart], scalar: Scalar | None = None) -> Condition:
    """The condition number of a matrix function, quicker given the scalar function and its derivative."""

    def solve(x: Array) -> Array:
        return solver(x).real

    def condition(x: Array) -> Array:
        y = solve(x)
        size = np.full(len(x), np.nan)
        if scalar is not None:
            size = _norm_by_eigenvectors(x, scalar)
        rest = np.isnan(size) & np.isfinite(largest(y))
        if rest.any():
            size[rest] = _norm_by_blocks(x[rest], solve)
        return np.where(size == 0, 0.0, size * _norm(x) / _norm(y))

    return condition


def of_inverse(x: Array) -> Array:
    """L(E) = -A⁻¹ E A⁻¹, whose norm is ‖A⁻¹‖₂²."""
    s = np.linalg.svd(x / unit_scale(x), compute_uv=False)
    return np.linalg.norm(s, axis=1) / s[:, -1] / np.linalg.norm(s[:, -1:] / s, axis=1)


def perfect(x: Array) -> Array:
    """Transposition, symmetric eigenvalues and singular values keep the norm and never stretch a change."""
    return np.ones(len(x))


def of_sum(x: Array) -> Array:
    a, b = np.split(x, 2, axis=2)
    return np.sqrt(2) * _norm(x) / _norm(a + b)


def of_product(a: Array, b: Array) -> Array:
    """For AᵀB, L(E, F) = EᵀB + AᵀF."""
    size = np.hypot(np.linalg.matrix_norm(a, ord=2), np.linalg.matrix_norm(b, ord=2))
    return size * np.hypot(_norm(a), _norm(b)) / _norm(a.mT @ b)


def of_eigenvectors(x: Array) -> Array:
    """Of Q alone, under symmetric changes: one over the smallest gap."""
    gap = np.diff(np.linalg.eigvalsh(x)).min(axis=1, initial=np.inf)
    return _norm(x) / (gap * np.sqrt(x.shape[1]))


def of_singular_vectors(x: Array) -> Array:
    """Of U and V together. The longer vectors of a rectangular matrix can also turn into its null space."""
    s = np.linalg.svd(x, compute_uv=False)
    size = np.sqrt(2) / np.abs(np.diff(s)).min(axis=1, initial=np.inf)
    if x.shape[1] != x.shape[2]:
        size = np.maximum(size, 1 / s[:, -1])
    return size * _norm(x) / np.sqrt(2 * s.shape[1])


def _norm_by_eigenvectors(x: Array, scalar: Scalar) -> Array:
    """‖L‖ from L(E) = V (D ∘ V⁻¹EV) V⁻¹, with D the divided differences of f; NaN where V is ill-conditioned."""
    z, v, w = eigensystem(x)
    f, slopes, *clearance = scalar(z)
    gaps = z[:, :, None] - z[:, None]
    close = np.abs(gaps) <= 1e-7 * np.abs(z[:, None])
    d = np.where(close, slopes[:, None], (f[:, :, None] - f[:, None]) / gaps)
    good = (frobenius(w) < MAX_AMPLIFICATION) & np.isfinite(largest(d))
    if clearance:
        good &= (clearance[0] > 1e-12 * largest(x)[:, None]).all(axis=1)
    scale = unit_scale(d[good])
    v, w, d = v[good], w[good], d[good] / scale
    size, n = np.full(len(x), np.nan), x.shape[1]
    if n <= EXACT_UP_TO:
        projectors = np.einsum("bik,bkj->bkij", v, w).reshape(-1, n, n * n)
        # L(E) = Σ D[k, l] P_k E P_l, regrouped from (row, E's row, E's column, column).
        jacobian = (projectors.mT @ d @ projectors).real.reshape(-1, n, n, n, n).transpose(0, 1, 4, 2, 3)
        size[good] = _spectral_norm(jacobian.reshape(-1, n * n, n * n))
    else:
        size[good] = _power_iteration(lambda e: (v @ (d * (w @ e @ v)) @ w).real, v.shape)
    size[good] *= scale[:, 0, 0]
    return size


def _norm_by_blocks(x: Array, solve: Solver) -> Array:
    """‖L‖ for any Jordan form: L(E) is the top right block of f([[A, E], [0, A]])."""
    n, scale = x.shape[1], unit_scale(x)

    def derivative(e: Array) -> Array:
        return solve(np.block([[x, e * scale], [np.zeros_like(x), x]]))[:, :n, n:] / scale

    if n > EXACT_UP_TO:
        return _power_iteration(derivative, x.shape)
    columns = [derivative(np.broadcast_to(e, x.shape)) for e in np.eye(n * n).reshape(-1, n, n)]
    jacobian = np.stack(columns, axis=1).reshape(len(x), n * n, n * n)
    finite = np.isfinite(largest(jacobian))
    return np.where(finite, np.linalg.matrix_norm(np.where(finite[:, None, None], jacobian, 0), ord=2), np.inf)


def _power_iteration(derivative: Solver, shape: tuple[int, ...]) -> Array:
    """A lower bound on ‖L‖. The adjoint of a matrix function's derivative is E ↦ L(Eᵀ)ᵀ."""
    e = np.broadcast_to(np.random.default_rng(0).normal(size=shape[1:]), shape)
    size = _norm(e)
    for _ in range(ITERATIONS):
        e = derivative(e / np.where(size > 0, size, 1)[:, None, None]).mT
        size = _norm(e)
    return np.where(np.isnan(size), np.inf, size)


def _spectral_norm(x: Array) -> Array:
    return np.sqrt(np.linalg.eigvalsh(x.mT @ x)[:, -1].clip(0))


def _norm(x: Array) -> Array:
    scale = unit_scale(x)
    return frobenius(x / scale) * scale[:, 0, 0]

"""Small tools for stacks of matrices, shape (B, r, c)."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

type Array = np.ndarray
Solver = Callable[[Array], Array]

EPS = float(np.finfo(np.float64).eps)
ONE_THREAD = 2**17  # multiplications in a product


class RealPart(NamedTuple):
    """The real parts (B, p, q) of results, and a (B,) mask of those that have an imaginary part too."""

    real: Array
    not_real: Array


def frobenius(x: Array) -> Array:
    """(B,) Frobenius norms. Squares overflow past 1e154: see `largest` for a safe scale."""
    flat = np.ascontiguousarray(x).reshape(len(x), x.shape[1] * x.shape[2])
    if np.iscomplexobj(flat):
        flat = flat.view(np.float64)
    return np.sqrt(np.einsum("bi,bi->b", flat, flat))


def largest(x: Array) -> Array:
    """(B,) largest absolute entries; NaN where a matrix holds one."""
    return _magnitudes(x).max(axis=0)


def smallest(x: Array) -> Array:
    """(B,) smallest absolute entries."""
    return _magnitudes(x).min(axis=0)


def _magnitudes(x: Array) -> Array:
    """(r c, B): NumPy reduces a short last axis slowly, so for small matrices the batch goes there."""
    entries = x.shape[1] * x.shape[2]
    return np.abs(x.reshape(len(x), entries).T, order="C" if entries < 64 else "F")


def unit_scale(x: Array) -> Array:
    """(B, 1, 1) powers of two that bring each matrix's largest entry into [1, 2) without rounding."""
    return np.ldexp(1.0, np.frexp(largest(x))[1] - 1)[:, None, None]


def double(x: Array) -> Array:
    """x as contiguous float64 or complex128."""
    return np.ascontiguousarray(x, dtype=complex if np.iscomplexobj(x) else float)


def precision(x: Array) -> float:
    """The machine epsilon of x's type, or of float64 if that is coarser."""
    return max(float(np.finfo(x.dtype).eps), EPS) if x.dtype.kind in "fc" else EPS


def input_noise(x: Array, eps: float) -> Array:
    """(B,) twice a bound on the 2-norm of the error that storing x with the precision `eps` left; 0 for float64."""
    if eps <= EPS:
        return np.zeros(len(x))
    size = np.abs(x)
    row_sums = np.einsum("bij->ib", size, order="C").max(axis=0)
    column_sums = np.einsum("bij->jb", size, order="C").max(axis=0)
    return eps * np.minimum(frobenius(x), np.sqrt(row_sums * column_sums))


def round_off(x: Array, eps: float) -> Array:
    """(B,) the size of the change in each matrix that its own precision and an eigensolver's errors amount to."""
    return 4 * x.shape[1] * EPS * largest(x) + input_noise(x, eps)


def diagonal(x: Array) -> Array:
    """A writable (B, n) view of the diagonals."""
    return np.einsum("bii->bi", x)


def identity_like(x: Array) -> Array:
    """(B, c, c) identities, read-only."""
    return np.broadcast_to(np.eye(x.shape[2]), (len(x), x.shape[2], x.shape[2]))


def powers_of(x: Array, count: int) -> Array:
    """(count, B, n, n): I, X, X², …"""
    powers = np.empty((count, *x.shape), x.dtype)
    powers[0], powers[1] = np.eye(x.shape[1]), x
    for k in range(2, count):
        np.matmul(powers[k - 1], powers[1], out=powers[k])
    return powers


def mirror(x: Array) -> Array:
    """The symmetric matrices with the lower triangles of x."""
    return np.where(np.tri(x.shape[1], dtype=bool), x, x.mT)


def invert(x: Array) -> Array:
    """Inverses, NaN where LAPACK meets a zero pivot (NumPy would refuse the whole batch)."""
    try:
        return np.linalg.inv(x)
    except np.linalg.LinAlgError:
        regular = np.linalg.slogdet(x).logabsdet > -np.inf
        result = np.full_like(x, np.nan)
        result[regular] = np.linalg.inv(x[regular])
        return result


def combine(weights: Array, terms: Array) -> Array:
    """(m, ...) weighted sums of terms (k, ...), for real weights (m, k).

    The products are too small for BLAS to start its threads, which would then spin on the cores that a model needs.
    """
    flat = terms.reshape(len(terms), -1).view(np.float64)
    sums = np.empty((len(weights), flat.shape[1]))
    step = ONE_THREAD // weights.size
    for start in range(0, flat.shape[1], step):
        np.matmul(weights, flat[:, start : start + step], out=sums[:, start : start + step])
    return sums.view(terms.dtype).reshape(len(weights), *terms.shape[1:])


def in_chunks(solver: Solver, x: Array, size: int) -> Array:
    """Apply `solver` to about `size` matrices at a time, which bounds memory and keeps the work in cache."""
    if len(x) <= size:
        return solver(x)
    return np.concatenate([solver(part) for part in np.array_split(x, -(-len(x) // max(size, 1)))])

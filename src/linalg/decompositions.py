"""Eigenvalues, singular values and their vectors, stacked as the networks read them."""

import numpy as np

from .batch import Array


def eigenvalues(x: Array) -> Array:
    """(B, n, 1), descending."""
    return np.linalg.eigvalsh(x)[:, ::-1, None]


def eigenvectors(x: Array) -> Array:
    """(B, 1 + n, n): a row of ascending eigenvalues above the eigenvectors, one per column."""
    values, q = np.linalg.eigh(x)
    return np.concatenate([values[:, None], q * _signs(q)], axis=1)


def singular_values(x: Array) -> Array:
    """(B, min(r, c), 1), descending. x may be complex."""
    return np.linalg.svd(x, compute_uv=False)[:, :, None]


def singular_vectors(x: Array) -> Array:
    """(B, 1 + r + c, min(r, c)): a row of descending singular values above U above V."""
    u, values, vt = np.linalg.svd(x, full_matrices=False)
    signs = _signs(vt.mT)
    return np.concatenate([values[:, None], u * signs, vt.mT * signs], axis=1)


def split_eigenvectors(x: Array, stacked: Array) -> tuple[Array, Array, Array]:
    """The values (B, n) and the left and right vectors, which are the same."""
    return stacked[:, 0], stacked[:, 1:], stacked[:, 1:]


def split_singular_vectors(x: Array, stacked: Array) -> tuple[Array, Array, Array]:
    """The values (B, k), U (B, r, k) and V (B, c, k)."""
    return stacked[:, 0], stacked[:, 1 : 1 + x.shape[1]], stacked[:, 1 + x.shape[1] :]


def _signs(vectors: Array) -> Array:
    """(B, 1, k) signs that make each column's sum positive or, if that is zero, its first non-zero entry.

    The sum does not depend on the order of the rows, so a network without positions can learn it too.
    """
    total = vectors.sum(axis=1, keepdims=True)
    first = np.take_along_axis(vectors, (np.abs(vectors) > 1e-8).argmax(axis=1, keepdims=True), axis=1)
    return np.sign(np.where(np.abs(total) > 1e-8, total, first))

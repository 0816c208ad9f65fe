"""Error measures: each maps inputs x, targets y and predictions to one error per matrix."""

from collections.abc import Callable

import numpy as np

from ..utils import UserError
from .batch import Array, identity_like, largest, unit_scale

Measure = Callable[[Array, Array, Array, str], Array]
Split = Callable[[Array, Array], tuple[Array, Array, Array]]

NORMS: dict[str, Callable[[Array], Array]] = {
    "d1": lambda x: np.abs(x).sum(axis=(1, 2)),
    "d2": lambda x: np.square(np.abs(x)).sum(axis=(1, 2)),
    "max": largest,
}


def relative_error(pred: Array, y: Array, norm: str = "d1") -> Array:
    """(B,) ‖pred - y‖ / ‖y‖ in d1 (sum of absolute values), d2 (sum of squares, no root) or max.

    It is 0 for an exact match, even of zeros, and inf where anything is not finite.
    """
    if norm not in NORMS:
        raise UserError(f"unknown norm {norm!r}: choose from {', '.join(NORMS)}")
    with np.errstate(all="ignore"):
        scale = unit_scale(y)
        distance = NORMS[norm](pred / scale - y / scale)
        error = np.where(distance == 0, 0.0, distance / NORMS[norm](y / scale))
    return np.where(np.isnan(error), np.inf, error)


def relative(x: Array, y: Array, pred: Array, norm: str) -> Array:
    """The distance to the target."""
    return relative_error(pred, y, norm)


def inverse_residual(x: Array, y: Array, pred: Array, norm: str) -> Array:
    """‖AP - I‖ / ‖I‖."""
    return relative_error(x @ pred, identity_like(x), norm)


def orthonormality(vectors: Array, norm: str) -> Array:
    """‖QᵀQ - I‖ / ‖I‖."""
    return relative_error(vectors.mT @ vectors, identity_like(vectors), norm)


def diagonalisation(split: Split) -> Measure:
    """The worst of ‖UᵀAV - diag(s)‖ / ‖diag(s)‖ and the orthonormality of U and V.

    The first term alone is zero for stretched or skew vectors with values to match.
    """

    def measure(x: Array, y: Array, pred: Array, norm: str) -> Array:
        values, left, right = split(x, pred)
        residual = relative_error(left.mT @ x @ right, values[:, None] * identity_like(right), norm)
        return np.maximum.reduce([residual, orthonormality(left, norm), orthonormality(right, norm)])

    return measure

"""Levenberg–Marquardt for the weights of one network, on scalars."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack

from .network import ProductNetwork

ROUND = 10  # steps between two updates of the ridge and of Lawson's weights
PROBE = 0.1  # the share of a step at which its curvature is measured
MAX_BEND = 0.75  # a step is trusted while its acceleration is below this share of its velocity
FINE_DAMPING = 1e-12  # below this, the normal equations have lost too many digits
LEAST_DAMPING = 1e-28
ASTRAY = 2  # a round that multiplies the error by this is undone
RIDGE_POINTS = 64
CAUTION = 8  # rounding weighs this much more than other error, since no further product can take it away


@dataclass(frozen=True, eq=False)
class Targets:
    """What a network should give at N scalars, and how far it may be off."""

    x: np.ndarray  # (N,) in order along the interval or the circle
    values: np.ndarray  # (N,)
    allowed: np.ndarray  # (N,) error of each value
    allowed_change: np.ndarray  # (N - 1,) change of the error between neighbours, which bounds the gradient's error
    round_off: float

    def scale(self, errors: np.ndarray) -> np.ndarray:
        """Errors (..., N) and their changes, (..., 2N - 1), as shares of what is allowed."""
        return np.concatenate([errors / self.allowed, np.diff(errors) / self.allowed_change], axis=-1)

    def residuals(self, network: ProductNetwork) -> np.ndarray:
        return self.scale(network(self.x) - self.values)

    def rounding(self, network: ProductNetwork) -> float:
        """The error that rounding is expected to add, as a share of what is allowed."""
        share = np.linalg.norm(_ridge(*network.sensitivities(self.x), self) * network.weights)
        return float(np.nan_to_num(share, nan=np.inf))

    def worst(self, network: ProductNetwork) -> float:
        """The largest residual plus the rounding. At 1 or less, the network meets the targets."""
        return self._with_rounding(np.abs(self.residuals(network)).max(), network)

    def typical(self, network: ProductNetwork) -> float:
        """As `worst`, for the root mean square, which better foretells what more training will give."""
        return self._with_rounding(np.sqrt(np.mean(np.abs(self.residuals(network)) ** 2)), network, CAUTION)

    def _with_rounding(self, error: float, network: ProductNetwork, weight: float = 1) -> float:
        return float(np.nan_to_num(error + max(1, error) * weight * self.rounding(network), nan=np.inf))


def _ridge(inputs: np.ndarray, gains: np.ndarray, targets: Targets) -> np.ndarray:
    """The error that rounding adds for each unit of each weight.

    In a matrix, rounding at one eigenvalue leaks to all the others. So a channel's size at one point meets the
    answer's sensitivity at another, and the larger of their two allowances applies.
    """
    order = np.argsort(targets.allowed, kind="stable")
    starts = np.arange(0, len(order), max(1, len(order) // RIDGE_POINTS))
    size, gain = (
        np.maximum.accumulate(np.maximum.reduceat(np.abs(part)[:, order], starts, axis=1), axis=1)
        for part in (inputs, gains)
    )
    return targets.round_off * (size * gain / targets.allowed[order[starts]]).max(axis=1)


def _real(rows: np.ndarray) -> np.ndarray:
    """Complex entries as pairs of real ones, along the last axis."""
    return np.ascontiguousarray(rows).view(float)


def train(network: ProductNetwork, targets: Targets, steps: int, minimax: bool = False) -> ProductNetwork:
    """The best network met in so many steps of least squares, or with `minimax` of Lawson's reweighted squares."""
    emphasis = np.full(2 * len(targets.x) - 1, 1 / len(targets.x))
    damping = 1e-4
    quality = targets.worst if minimax else targets.typical
    best = network
    least = quality(network)
    for _ in range(steps // ROUND):
        network, damping = _descend(network, targets, np.sqrt(emphasis), damping)
        if (error := quality(network)) < least:
            best = network
            least = error
        elif error > ASTRAY * least:  # the ridge was fixed for the round, and no longer told the truth
            network = best
            damping = min(1.0, 1e4 * damping)
        if minimax:
            emphasis *= np.abs(targets.residuals(network)) + 1e-30
            emphasis = emphasis / emphasis.sum() + 1e-3 / len(emphasis)
    return best


def _descend(
    network: ProductNetwork, targets: Targets, emphasis: np.ndarray, damping: float
) -> tuple[ProductNetwork, float]:
    """One round of steps with geodesic acceleration (Transtrum and Sethna, 2012), and the damping to go on with."""

    def residuals(weights: np.ndarray) -> np.ndarray:
        return _real(targets.residuals(network.with_weights(weights)) * emphasis)

    def loss(weights: np.ndarray, errors: np.ndarray) -> float:
        return errors @ errors + np.square(ridge * weights).sum()

    weights = network.weights
    errors = residuals(weights)
    ridge = CAUTION * _ridge(*network.sensitivities(targets.x), targets) * max(1, np.linalg.norm(errors))
    moved = True
    for _ in range(ROUND):
        if moved:
            inputs, gains = network.with_weights(weights).sensitivities(targets.x)
            jacobian = _real(targets.scale(inputs * gains) * emphasis)  # (weights, residuals)
            gram = jacobian @ jacobian.T
            sizes = gram.diagonal() + 1e-12 * np.median(gram.diagonal()) + 1e-300
        diagonal = ridge**2 + damping * sizes
        if damping > FINE_DAMPING:
            factor, _ = lapack.dpotrf(gram + np.diag(diagonal))
        else:
            factor = np.linalg.qr(np.hstack([jacobian, np.diag(np.sqrt(diagonal))]).T, mode="r")
        velocity, _ = lapack.dpotrs(factor, -(jacobian @ errors + ridge**2 * weights))
        curvature = 2 / PROBE * ((residuals(weights + PROBE * velocity) - errors) / PROBE - velocity @ jacobian)
        acceleration, _ = lapack.dpotrs(factor, -(jacobian @ curvature))
        moved = sizes @ acceleration**2 < MAX_BEND**2 * (sizes @ velocity**2)
        if moved:
            trial = weights + velocity + acceleration / 2
            trial_errors = residuals(trial)
            moved = loss(trial, trial_errors) < loss(weights, errors)
        if moved:
            weights, errors = trial, trial_errors
        damping = np.clip(damping / 4 if moved else damping * 3, LEAST_DAMPING, 1.0)
    return network.with_weights(weights), damping

"""Minimisers of the network's residual, and the paper's random rescaling."""

import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dposv

from .network import Network

SOLVED = 1e-11  # a residual that counts as zero


class OutOfTime(Exception):
    """The budget ended in the middle of a solve."""


@dataclass(frozen=True)
class Clock:
    """A time budget, checked at every step of every solver."""

    deadline: float = float("inf")

    def check(self) -> None:
        if time.monotonic() > self.deadline:
            raise OutOfTime


def alternate(network: Network, weights: np.ndarray, ridges: np.ndarray, clock: Clock) -> None:
    """Alternating least squares, in place, on a batch (B, rows, 1, R) of degree zero. `ridges` is (sweeps, B)."""
    batch, rank = len(weights), weights.shape[-1]
    factors = [weights[:, rows, 0] for rows in network.rows]
    grams = [factor.mT @ factor for factor in factors]
    targets = [np.moveaxis(network.tensor, mode, 0).reshape(size, -1) for mode, size in enumerate(network.tensor.shape)]
    for ridge in ridges:
        clock.check()
        penalty = np.multiply.outer(ridge, np.eye(rank))
        for mode, factor in enumerate(factors):
            design = network.design(weights, mode).reshape(batch, -1, rank)
            sides = targets[mode] @ design
            if network.powers is None:
                factor[...] = np.linalg.solve(grams[mode - 1] * grams[mode - 2] + penalty, sides.mT).mT
                grams[mode] = factor.mT @ factor
            else:  # each row has its own equations, and so its own matrix
                mask = np.moveaxis(network.mask, mode + 1, 1).reshape(batch, factor.shape[1], 1, -1)
                systems = (design.mT[:, None] * mask).reshape(batch, -1, mask.shape[-1]) @ design
                systems = systems.reshape(*factor.shape, rank) + penalty[:, None]
                factor[...] = np.linalg.solve(systems, sides[..., None])[..., 0]


def rescale(network: Network, weights: np.ndarray, draw: Callable[..., np.ndarray], steps: int, clock: Clock) -> None:
    """The paper's rule on a batch: multiply the last product by random numbers, and drop it once it vanishes.

    The walk never looks at the error. To its credit, `weights` is left at the best point that each start visited.
    """
    walk, best = weights.copy(), network.error(weights)
    starts, last = np.arange(len(walk)), np.full(len(walk), walk.shape[-1] - 1)
    for _ in range(steps):
        clock.check()
        with np.errstate(over="ignore", invalid="ignore"):
            walk[starts, ..., last] *= draw(walk.shape[:-1])
            error = network.error(walk)
        vanished = np.abs(walk[starts, ..., last]).max(axis=(1, 2)) < SOLVED
        last = np.maximum(last - vanished, 0)
        better = error < best
        weights[better], best[better] = walk[better], error[better]


def descend(
    network: Network,
    weights: np.ndarray,
    clock: Clock,
    *,
    ridge: float | np.ndarray = 0.0,
    free: np.ndarray | None = None,
    damping: float = 1e-3,
    steps: int = 30,
    stall: float = 1e-3,
) -> np.ndarray:
    """Levenberg–Marquardt on ‖residual‖² + Σ ridge·weights² for one start, with Nielsen's damping rule.

    Only the weights marked `free` move. It stops once a step gains less than the fraction `stall`.
    """
    moving = np.arange(weights.size) if free is None else np.flatnonzero(free)
    penalty = np.broadcast_to(ridge, weights.shape).ravel()[moving]

    def evaluate(point: np.ndarray) -> tuple[np.ndarray, float]:
        residual = network.residual(point)
        return residual, float(np.vdot(residual, residual) + penalty @ point.ravel()[moving] ** 2)

    residual, loss = evaluate(weights)
    for _ in range(steps if moving.size else 0):
        clock.check()
        if loss < SOLVED**2:
            break
        gram, gradient = network.linearise(weights, residual, moving)
        gradient += penalty * weights.ravel()[moving]
        while True:
            system = gram.copy()
            system.flat[:: len(system) + 1] += penalty + damping
            _, step, singular = dposv(system.T, gradient, lower=1, overwrite_a=1)
            trial = weights.copy()
            trial.ravel()[moving] -= step
            trial_residual, trial_loss = evaluate(trial)
            if trial_loss < loss and not singular:
                break
            damping *= 5
            if damping > 1e4:
                return weights
        gain = (loss - trial_loss) / (step @ (gradient + damping * step))
        damping = max(damping * max(0.1, 1 - (2 * min(gain, 1) - 1) ** 3), 1e-13)
        stalled = loss - trial_loss < stall * loss
        weights, residual, loss = trial, trial_residual, trial_loss
        if stalled:
            break
    return weights

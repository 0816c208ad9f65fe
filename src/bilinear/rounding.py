"""From a numerical solution to one whose weights are small rationals.

Solutions come in continuous families: changes of basis, scalings of each product, and often more. Rounding spends
that freedom, first on zeros and then on simple values, until the equations determine what is left.
"""

from copy import copy
from fractions import Fraction

import numpy as np
from scipy.linalg import eigh

from .gauge import scaling_directions
from .network import Network
from .solvers import SOLVED, Clock, descend

SIMPLE = np.array([1, -1, 2, 1 / 2, -2, -1 / 2, 3, 1 / 3, 3 / 2, 2 / 3])
NEGLIGIBLE = 1e-5  # near a singular solution, a weight is only as accurate as the square root of the residual
LARGEST = 50.0  # a solve that needs larger weights is running off to infinity
MOBILE = 1e-3  # a weight that moves less than this along every unit tangent is determined
PATIENCE = 24  # failed attempts in a row after which no more zeros are sought


class Pins:
    """A numerical solution, some of whose weights are fixed. Every change keeps it a solution."""

    def __init__(self, network: Network, weights: np.ndarray, clock: Clock) -> None:
        self.network, self.weights, self.clock = network, weights, clock
        self.free = np.ones(weights.shape, bool)

    def attempt(self, guess: np.ndarray, pinned: np.ndarray) -> bool:
        """Fix the weights marked `pinned` at their values in `guess`, and solve for the others. Undone on failure."""
        free = self.free & ~pinned
        solution = descend(self.network, guess, self.clock, free=free, steps=40, stall=0.1)
        if self.network.error(solution) > SOLVED or np.abs(solution).max() > LARGEST:
            return False
        self.weights, self.free = solution, free
        return True

    def clear(self, guess: np.ndarray, below: float) -> bool:
        """Pin every small weight of `guess` to zero at once."""
        small = np.abs(guess) < below
        return self.attempt(np.where(small, 0.0, guess), small)

    def tangents(self) -> np.ndarray:
        """(weights.size, d): an orthonormal basis of the directions in which the solution can still move."""
        moving = np.flatnonzero(self.free)
        gram, _ = self.network.linearise(self.weights, self.network.residual(self.weights), moving)
        basis = eigh(gram, lower=False, subset_by_value=(-np.inf, 1e-9))[1] if moving.size else gram
        tangents = np.zeros((self.weights.size, basis.shape[1]))
        tangents[moving] = basis
        return tangents

    def move(self, index: int, value: float, tangents: np.ndarray) -> bool:
        """Pin one weight, starting the solve from the shortest move along `tangents` that takes it there."""
        direction = tangents @ tangents[index]
        guess = self.weights + ((value - self.weights.flat[index]) / direction[index] * direction).reshape(
            self.free.shape
        )
        guess.flat[index] = value
        return self.attempt(guess, np.arange(guess.size).reshape(guess.shape) == index)


def _shrink(pins: Pins) -> None:
    """Slide along the family of solutions to a sparse one, by reweighted ridges that tend to Σ√|weight|.

    A strong pull finds more zeros, but may leave the family, and then a weaker one is tried.
    """
    for pull in (5e-4, 3e-5, 2e-6):
        weights, free = pins.weights, pins.free
        for smoothing in np.geomspace(0.3, 0.003, 12):
            ridge = pull / (weights**2 + smoothing**2) ** 0.75
            weights = descend(pins.network, weights, pins.clock, ridge=ridge, free=free, damping=pull, steps=5, stall=0)
            if smoothing < 0.1:
                free = np.abs(weights) > 1e-3
                weights = weights * free
        if pins.clear(weights, 0.02) or pins.clear(weights, 0.002):
            return


def _pin_zeros(pins: Pins) -> None:
    """Pin weights to zero one at a time, the nearest first."""
    refused = np.zeros(pins.weights.size, bool)
    while True:
        pins.clear(pins.weights, NEGLIGIBLE)
        tangents, scalings = pins.tangents(), scaling_directions(pins.network, pins.weights)
        tangents -= scalings @ (scalings.T @ tangents)  # no rescaling makes a zero
        mobility = np.linalg.norm(tangents, axis=1)
        movable = np.flatnonzero((mobility > MOBILE) & ~refused)
        for index in movable[np.argsort(np.abs(pins.weights.flat[movable]) / mobility[movable])][:PATIENCE]:
            if pins.move(index, 0.0, tangents):
                break
            refused[index] = True
        else:
            return


def _pin_values(pins: Pins) -> None:
    """Pin each weight that can still move to the value that leaves the weights which it determines simplest."""
    refused = np.zeros(pins.weights.size, bool)
    tangents = pins.tangents()
    while (movable := np.flatnonzero((np.linalg.norm(tangents, axis=1) > MOBILE) & ~refused)).size:
        # W comes last: given U and V it solves linear equations, whereas a pin in W can make them irrational.
        in_w = movable >= pins.network.rows[2].start * pins.weights[0].size
        index = movable[np.lexsort((np.abs(np.log(np.abs(pins.weights.flat[movable]) + NEGLIGIBLE)), in_w))[0]]
        refused[index] = True
        outcomes = []
        for value in SIMPLE * np.copysign(1, pins.weights.flat[index]):
            trial = copy(pins)
            if trial.move(index, value, tangents):
                left = trial.tangents()
                determined = movable[np.linalg.norm(left[movable], axis=1) <= MOBILE]
                cost = sum(np.log(height(_simplest(weight))) for weight in trial.weights.flat[determined])
                outcomes.append((cost, trial, left))
                if cost == 0:
                    break
        if outcomes:
            _, best, tangents = min(outcomes, key=lambda outcome: outcome[0])
            pins.weights, pins.free = best.weights, best.free


def _normalise(pins: Pins) -> None:
    """Scale each product so that its largest weights in U and V are 1, and pin those."""
    weights, pinned = pins.weights.copy(), np.zeros_like(pins.free)
    products = np.arange(weights.shape[-1])
    for rows in pins.network.rows[:2]:
        flat = np.abs(weights[rows]).reshape(-1, len(products)).argmax(axis=0)
        largest = (*np.unravel_index(flat, weights[rows].shape[:2]), products)
        scale = np.where(weights[rows][largest] == 0, 1.0, weights[rows][largest])
        weights[rows] /= scale
        weights[pins.network.rows[2]] *= scale
        pinned[rows][largest] = True
    pins.attempt(weights, pinned)


def height(value: Fraction) -> int:
    return max(abs(value.numerator), value.denominator)


def _simplest(value: float) -> Fraction:
    rough = Fraction(value).limit_denominator(32)
    return rough if abs(rough - value) < NEGLIGIBLE else Fraction(value).limit_denominator(20_000)


def rationalise(network: Network, weights: np.ndarray, clock: Clock) -> np.ndarray:
    """Fractions, in the shape of the solution `weights`, that are likely to solve the equations. Nothing is proved."""
    pins = Pins(network, weights, clock)
    for stage in (_shrink, _pin_zeros, _normalise, _pin_values):
        stage(pins)
    return np.frompyfunc(_simplest, 1, 1)(pins.weights)

"""From a sequence of ever larger approximate solutions to a solution in polynomials of λ."""

from collections.abc import Iterator

import numpy as np

from .network import Network
from .solvers import SOLVED, Clock, descend


def lift(
    network: Network, weights: np.ndarray, rng: np.random.Generator, clock: Clock
) -> Iterator[tuple[Network, np.ndarray]]:
    """Solutions in λ near `weights`, a point whose large products nearly cancel.

    Such a point is U(λ), V(λ), W(λ)/λ^order at a small λ. Scaled down, it is close to the constant terms.
    """
    largest = np.prod([np.linalg.norm(weights[rows, 0], axis=0) for rows in network.rows], axis=0).max()
    lifted = Network(network.tensor, 1, 1)
    guess = 0.01 * rng.standard_normal(lifted.shape(weights.shape[-1]))
    guess[:, :1] = weights * np.cbrt(3 / largest)
    for ridge, damping in ((1e-3, 0.1), (1e-4, 1e-3), (0, 1e-3)):
        guess = descend(lifted, guess, clock, ridge=ridge, damping=damping)
    if lifted.error(guess) < SOLVED:
        yield lifted, guess

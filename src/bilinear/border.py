"""Two ways to a border scheme: grade the rows by powers of λ, or lift a solution that runs off to infinity."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import null_space

from .network import Network
from .solvers import SOLVED, Clock, descend

MAX_LIFTED = 600  # weights; rounding more of them takes minutes


class Gradings:
    """The ways to give each row a power of λ so that every entry of the tensor has the power zero."""

    def __init__(self, network: Network) -> None:
        self.rows = network.rows
        unit = np.eye(sum(network.tensor.shape))
        entries = np.sum([unit[rows][x] for rows, x in zip(self.rows, np.nonzero(network.tensor), strict=True)], axis=0)
        self.basis = null_space(entries.T @ entries, rcond=1e-9)

    def draw(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(count, I, J, K): the equations that count under random gradings. Only signs matter, so powers are real."""
        powers = rng.standard_normal((count, self.basis.shape[1])) @ self.basis.T
        u, v, w = (powers[:, rows] for rows in self.rows)
        return u[:, :, None, None] + v[:, None, :, None] + w[:, None, None, :] < 1e-9


def lift(
    network: Network, weights: np.ndarray, rng: np.random.Generator, clock: Clock
) -> Iterator[tuple[Network, np.ndarray]]:
    """Solutions in polynomials of λ near `weights`, a point whose large products nearly cancel.

    Such a point is U(λ), V(λ), W(λ)/λ^order at a small λ. Scaled down, it is close to the constant terms.
    """
    largest = np.prod([np.linalg.norm(weights[rows, 0], axis=0) for rows in network.rows], axis=0).max()
    for order in range(1, min(4, MAX_LIFTED // weights.size)):
        lifted = Network(network.tensor, order, order)
        guess = 0.05 * rng.standard_normal(lifted.shape(weights.shape[-1]))  # zeros would be a saddle point
        guess[:, :1] = weights * np.cbrt(3 / largest)
        for ridge, damping in ((1e-3, 0.1), (1e-4, 1e-3), (0, 1e-3)):
            guess = descend(lifted, guess, clock, ridge=ridge, damping=damping)
        if lifted.error(guess) < SOLVED:
            yield lifted, guess
            return

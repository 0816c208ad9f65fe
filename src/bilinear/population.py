"""A batch of starts that hop from one local minimum to the next."""

from collections.abc import Callable

import numpy as np

from .network import Network
from .solvers import Clock, alternate

SWEEPS = 120
PROBE_SWEEPS = 16
REDRAWN = 0.3  # the share of products that a hop draws anew
SLACK = 0.05  # a hop may raise the residual by this much
STALE = 30  # rounds without progress after which a start is replaced


class Population:
    """Each round redraws some products of every start, solves again, and keeps the result unless it is worse.

    Most local minima are right but for a few products, so this reaches schemes far sooner than fresh starts do.
    """

    def __init__(self, network: Network, draw: Callable[[], np.ndarray], ridges: list[tuple[float, float]]) -> None:
        """`draw` gives random weights (B, rows, 1, R). The starts take turns in `ridges`, each a first and last ridge."""
        self.network, self.draw, self.weights = network, draw, draw()
        batch = len(self.weights)
        self.ridges = np.geomspace(*np.resize(ridges, (batch, 2)).T, SWEEPS)  # (SWEEPS, B)
        self.errors, self.ages = np.full(batch, np.inf), np.zeros(batch, int)
        self.fresh = np.ones(batch, bool)

    def replace(self, members: np.ndarray) -> None:
        self.weights[members] = self.draw()[members]
        self.errors[members], self.ages[members], self.fresh[members] = np.inf, 0, True

    def hop(self, rng: np.random.Generator, clock: Clock) -> np.ndarray:
        """One round. Returns the starts that reached a new minimum."""
        batch, rank = len(self.weights), self.weights.shape[-1]
        redrawn = (rng.random((batch, rank)).argsort() < REDRAWN * rank) & ~self.fresh[:, None]
        trial = np.where(redrawn[:, None, None], self.draw(), self.weights)
        alternate(self.network, trial, self.ridges, clock)
        errors = self.network.error(trial)
        kept, improved = errors < self.errors + SLACK, errors < 0.98 * self.errors
        self.weights[kept], self.errors[kept] = trial[kept], errors[kept]
        self.ages, self.fresh[:] = np.where(improved, 0, self.ages + 1), False
        self.replace(np.flatnonzero(self.ages > STALE))
        return np.flatnonzero(improved)

    def responses(self, members: np.ndarray, clock: Clock) -> np.ndarray:
        """The factor by which each member's residual falls under a quarter of its ridge: 1 at a dead end."""
        if not len(members):
            return np.empty(0)
        probe = self.weights[members]
        alternate(self.network, probe, np.tile(self.ridges[-1, members] / 4, (PROBE_SWEEPS, 1)), clock)
        return self.network.error(probe) / self.errors[members]

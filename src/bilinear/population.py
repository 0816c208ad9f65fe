"""A batch of starts that hop from one local minimum to the next."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from .border import draw_gradings
from .network import Network
from .solvers import Clock, alternate

SWEEPS = 120
PROBE_SWEEPS = 16
REDRAWN = 0.3  # the share of products that a hop draws anew
SLACK = 0.06  # a hop may raise the residual by this share
STALE = 30  # rounds without progress after which a start is replaced
UNGRADED = 3  # rounds before any start is graded: gradings find more, but with higher poles
WORK_PER_THREAD = 20_000  # equations × products; on less, threads only wait for the interpreter
# First and last ridges. A large ridge leads to bounded solutions, which round well. Only a small one allows the
# growing weights of an ungraded border scheme, or products for the small entries of a tensor.
LARGE, MEDIUM, SMALL = (0.05, 0.02), (0.03, 0.005), (0.002, 0.0002)


class Population:
    """Each round redraws some products of every start, solves again, and keeps the result unless it is worse.

    Most local minima are right but for a few products, so this reaches schemes far sooner than fresh starts do.
    """

    def __init__(self, tensor: np.ndarray, draw: Callable[[], np.ndarray], rng: np.random.Generator, pole: int) -> None:
        """`draw` gives random weights (B, rows, 1, R). With a `pole`, three starts in four become graded."""
        self.tensor, self.draw, self.rng, self.weights = tensor, draw, rng, draw()
        batch = len(self.weights)
        self.pole = pole
        self.powers = np.zeros(self.weights.shape[:2], int)
        ridges = [MEDIUM, MEDIUM, MEDIUM, SMALL] if pole else [LARGE]
        if np.abs(tensor[tensor != 0]).min() < 1:
            ridges = [*ridges, MEDIUM, SMALL]
        first, last = np.resize(ridges, (batch, 2)).T
        self.ridges = np.geomspace(first, last, SWEEPS)  # (SWEEPS, B)
        self.errors, self.ages = np.full(batch, np.inf), np.zeros(batch, int)
        self.fresh = np.ones(batch, bool)
        self.rounds = 0

    def network(self, members: int | slice | np.ndarray) -> Network:
        powers = self.powers[members]
        return Network(self.tensor, powers=powers if powers.any() else None)

    def replace(self, members: np.ndarray) -> None:
        self.weights[members] = self.draw()[members]
        self.errors[members], self.ages[members], self.fresh[members] = np.inf, 0, True
        if self.pole and self.rounds >= UNGRADED and len(graded := members[members % 4 != 3]):
            self.powers[graded] = draw_gradings(Network(self.tensor), self.pole, self.rng, len(graded))

    def hop(self, clock: Clock) -> np.ndarray:
        """One round. Returns the starts that reached a new minimum."""
        self.rounds += 1
        if self.pole and self.rounds == UNGRADED:
            self.replace(np.arange(len(self.weights)))
        batch, *_, rank = self.weights.shape
        redrawn = (self.rng.random((batch, rank)).argsort() < REDRAWN * rank) & ~self.fresh[:, None]
        trial = np.where(redrawn[:, None, None], self.draw(), self.weights)
        threads = min(os.process_cpu_count() or 1, batch, 1 + self.tensor.size * rank // WORK_PER_THREAD)
        parts = [slice(batch * k // threads, batch * (k + 1) // threads) for k in range(threads)]
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(lambda part: alternate(self.network(part), trial[part], self.ridges[:, part], clock), parts))
        errors = self.network(slice(None)).error(trial)
        kept, improved = errors < (1 + SLACK) * self.errors, errors < 0.98 * self.errors
        self.weights[kept], self.errors[kept] = trial[kept], errors[kept]
        self.ages, self.fresh[:] = np.where(improved, 0, self.ages + 1), False
        self.replace(np.flatnonzero(self.ages > STALE))
        return np.flatnonzero(improved)

    def responses(self, members: np.ndarray, clock: Clock) -> np.ndarray:
        """The factor by which each member's residual falls under a quarter of its ridge: 1 at a dead end."""
        if not len(members):
            return np.empty(0)
        network, probe = self.network(members), self.weights[members]
        alternate(network, probe, np.tile(self.ridges[-1, members] / 4, (PROBE_SWEEPS, 1)), clock)
        return network.error(probe) / self.errors[members]

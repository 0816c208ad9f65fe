"""Two ways to a border scheme: grade the rows by powers of λ, or lift a solution that runs off to infinity."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import null_space, qr

from .network import Network
from .solvers import SOLVED, Clock, descend

CANDIDATES = 1024  # gradings drawn for each one kept
MAX_LIFTED = 1000  # weights; rounding more of them takes minutes
DRIFT_LAMBDA = 0.6  # at which a graded solution starts to drift
DRIFT_RIDGES = (3e-3, 1e-3, 1e-4, 1e-5, 1e-6)


def draw_gradings(network: Network, pole: int, rng: np.random.Generator, count: int) -> np.ndarray:
    """(count, rows): whole powers of λ, which sum to zero on the tensor's entries and allow this pole at most."""
    unit = np.eye(sum(network.tensor.shape))
    entries = np.sum([unit[rows][x] for rows, x in zip(network.rows, np.nonzero(network.tensor), strict=True)], axis=0)
    basis = null_space(entries.T @ entries, rcond=1e-9)
    chosen = qr(basis.T, pivoting=True)[2][: basis.shape[1]]  # rows whose powers decide the others'
    real = rng.integers(-1, 2, size=(count, CANDIDATES, len(chosen))) @ np.linalg.solve(basis[chosen].T, basis.T)
    powers = np.rint(real).astype(int)
    poles = -sum(powers[..., rows].min(-1) for rows in network.rows)
    allowed = np.isclose(powers, real).all(-1) & (poles <= pole)
    # Those in which all three factors take part solve most often.
    spread = 1 + np.min([powers[..., rows].var(-1).round(6) for rows in network.rows], axis=0)
    return (powers * allowed[..., None])[np.arange(count), (spread * allowed).argmax(1)]


def _sizes(network: Network, weights: np.ndarray) -> np.ndarray:
    return np.prod([np.linalg.norm(weights[rows, 0], axis=0) for rows in network.rows], axis=0) + SOLVED


def lift(
    network: Network, weights: np.ndarray, below: float, rng: np.random.Generator, clock: Clock
) -> Iterator[tuple[Network, np.ndarray]]:
    """A solution in polynomials of λ with a pole under `below`, from a graded one or one that runs off to infinity.

    As a ridge falls, the point drifts to the curve U(λ), V(λ), W(λ) whose products grow the least. Scaled down, it is
    close to that curve's leading terms. A product of pole p grows as ridge^(−3p / (6 + 2p)).
    """
    ridges: tuple[float, ...] = DRIFT_RIDGES[-2:]
    if network.powers is not None:
        weights = weights * DRIFT_LAMBDA ** network.powers[:, None, None]
        network = Network(network.tensor)
        ridges = DRIFT_RIDGES
    for ridge in ridges:
        earlier = _sizes(network, weights)
        weights = descend(network, weights, clock, ridge=ridge, steps=60, stall=3e-4)
    sizes = _sizes(network, weights)
    growth = np.log10(sizes / earlier).clip(0, 1)
    poles = np.rint(6 * growth / (3 - 2 * growth)).astype(int)
    order = int(poles.max())
    if not 0 < order < below or weights.size * (order + 1) > MAX_LIFTED:
        return

    lifted = Network(network.tensor, order, order)
    guess = 0.01 * rng.standard_normal(lifted.shape(len(poles)))  # zeros would be a saddle point
    leading = weights[:, 0] / np.cbrt([sizes[poles == pole].max() for pole in poles])
    w = network.rows[2]
    guess[: w.start, 0] = leading[: w.start]
    guess[w, order - poles, np.arange(len(poles))] = leading[w]
    for ridge, damping in ((3e-3, 0.1), (3e-4, 1e-3), (0, 1e-3)):
        guess = descend(lifted, guess, clock, ridge=ridge, damping=damping)
    if lifted.error(guess) < SOLVED:
        yield lifted, guess

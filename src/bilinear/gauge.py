"""The rescalings of single weights that take a solution to another with the same zeros."""

from fractions import Fraction

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.optimize import Bounds, LinearConstraint, milp

from .network import Network

PRIMES = (2, 3, 5, 7)


def _balance(network: Network, support: np.ndarray) -> sparse.csr_array:
    """A matrix whose null vectors g are the ways to scale the weights in `support` by exp(g).

    The terms u·v·w of an equation must all scale alike, and not at all where the target is not zero.
    """
    u, v, w = (support[rows] for rows in network.rows)
    i, a, j, b, k, c, product = np.nonzero(u[:, :, None, None, None, None] & v[:, :, None, None] & w)
    number = np.cumsum(support).reshape(support.shape) - 1
    unit = sparse.eye_array(support.sum(), format="csr")
    first, second, third = (
        unit[number[rows][x, power, product]] for rows, x, power in zip(network.rows, (i, j, k), (a, b, c), strict=True)
    )
    equation = np.ravel_multi_index((i, j, k, a + b + c), network.target.shape, mode="clip")
    counts = (a + b + c <= network.order) & (network.mask.flat[equation] != 0)
    terms = (first + second + third)[counts]  # each row marks a term's three weights
    equation = equation[counts]
    _, leader, group = np.unique(equation, return_index=True, return_inverse=True)
    return terms - sparse.diags_array(1.0 * (network.target.flat[equation] == 0)) @ terms[leader[group]]


def scaling_directions(network: Network, weights: np.ndarray) -> np.ndarray:
    """(weights.size, d): an orthonormal basis of the moves that only rescale."""
    support = weights != 0
    balance = _balance(network, support)
    logarithms = eigh((balance.T @ balance).toarray(), subset_by_value=(-np.inf, 1e-8))[1]
    directions = np.zeros((weights.size, logarithms.shape[1]))
    directions[support.ravel()] = np.linalg.qr(weights[support][:, None] * logarithms).Q
    return directions


def _valuation(value: Fraction, prime: int) -> int:
    if value.numerator % prime == 0:
        return 1 + _valuation(value / prime, prime)
    return _valuation(value * prime, prime) - 1 if value.denominator % prime == 0 else 0


def simplify(network: Network, fractions: np.ndarray) -> np.ndarray:
    """Rescale a rational solution so that each small prime divides its weights as little as possible.

    One integer program for each prime: the new valuations are up − down, with Σ up + 2 Σ down least.
    """
    support = fractions != 0
    balance, values = _balance(network, support), fractions[support]
    for prime in PRIMES:
        valuations = np.array([_valuation(value, prime) for value in values])
        if not valuations.any():
            continue
        best = milp(
            np.repeat([1, 2], len(values)),
            constraints=LinearConstraint(sparse.hstack([balance, -balance]), *[balance @ valuations] * 2),
            integrality=np.ones(2 * len(values), int),
            bounds=Bounds(0, 60),
            options={"node_limit": 100},
        )
        if best.x is not None:
            up, down = np.rint(best.x).reshape(2, -1)
            values = values * [Fraction(prime) ** int(shift) for shift in up - down - valuations]
    simplified = fractions.copy()
    simplified[support] = values
    return simplified

"""The rescalings of single weights that take a solution to another with the same zeros."""

from dataclasses import replace
from fractions import Fraction

import numpy as np
from scipy import sparse
from scipy.linalg import eigh
from scipy.optimize import Bounds, LinearConstraint, milp

from .network import Network
from .solvers import SOLVED

PRIMES = (2, 3, 5, 7)
MAX_POWER = 9  # fast-matmul reads one digit


def _terms(network: Network, support: np.ndarray) -> tuple[sparse.csr_array, np.ndarray]:
    """Every term u·v·w of the weights in `support`: a row that marks its three weights, and its equation.

    The equation is a flat index into the target, or -1 where it does not count.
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
    return first + second + third, np.where(counts, equation, -1)


def _balance(network: Network, support: np.ndarray) -> sparse.csr_array:
    """A matrix whose null vectors g are the ways to scale the weights in `support` by exp(g).

    The terms of an equation must all scale alike, and not at all where the target is not zero.
    """
    terms, equation = _terms(network, support)
    terms, equation = terms[equation >= 0], equation[equation >= 0]
    _, first, group = np.unique(equation, return_index=True, return_inverse=True)
    return terms - sparse.diags_array(1.0 * (network.target.flat[equation] == 0)) @ terms[first[group]]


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


def powers_of_lambda(network: Network, fractions: np.ndarray) -> np.ndarray | None:
    """The power of λ on each weight of a solution, or None if it needs too high a one.

    For a graded network, an integer program rescales by powers of λ so that every equation left unsolved gets a
    positive power. It takes the lowest pole, as that decides the accuracy in floating point, and then small powers.
    """
    powers = np.indices(fractions.shape)[1]
    if network.counted is None:
        powers[network.rows[2]] -= network.order
        return powers
    support = fractions != 0
    solved = np.abs(Network(network.tensor).residual(fractions.astype(float))[..., 0]) < SOLVED
    network = replace(network, counted=solved)
    (terms, equation), balance = _terms(network, support), _balance(network, support)
    counts = [rows.sum() for rows in np.split(support, [network.rows[2].start])]

    def constraint(matrix: sparse.csr_array, pole: int, least: float, most: float) -> LinearConstraint:
        last = sparse.csr_array(np.full((matrix.shape[0], 1), pole))
        return LinearConstraint(sparse.hstack([matrix, -matrix, last]), least, most)

    best = milp(  # the unknowns are up, down and the pole. By custom, negative powers go to W
        np.repeat([1, 1, 100, 1, 10**4], [*counts, *counts, 1]),
        constraints=[
            constraint(balance, 0, 0, 0),
            constraint(terms[equation < 0], 0, 1, np.inf),
            constraint(terms, 1, 0, np.inf),
        ],
        integrality=np.ones(2 * sum(counts) + 1, int),
        bounds=Bounds(0, np.repeat([MAX_POWER, 3 * MAX_POWER], [2 * sum(counts), 1])),
        options={"node_limit": 100},
    )
    if best.x is None:
        return None
    powers[support] = np.subtract(*np.rint(best.x[:-1]).reshape(2, -1))
    return powers

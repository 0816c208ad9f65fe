"""ReLU networks that square and multiply numbers in [-1, 1], each with its error bound and its size.

The bounds include float64 round-off, for any order of summation. docs/relu-exp.md derives them.
"""

import numpy as np

from .network import ReluNetwork, affine, concatenate, identity, layer, parallelise, repeat

ROUNDOFF = 2.0**-53
MAX_FOLDS = 26  # one more would change the result by less than the round-off
# Ranges and bounds are themselves computed in float64, from positive terms. This factor covers their rounding.
MARGIN = 1 + 2.0**-30


def square(folds: int) -> ReluNetwork:
    """z ↦ z² on [-1, 1], interpolated linearly between multiples of 2^-folds (Yarotsky's construction).

    With t₀ = |z| and the tent map tₛ₊₁ = 2tₛ − 4·relu(tₛ − ½), z² = t₀ − Σ tₛ/4ˢ over s ≥ 1. A layer holds
    tₛ, relu(tₛ − ½) and the sum before tₛ's term, which starts at 2t₀ so that s = 0 needs no special case.
    """
    bend = [0, -0.5, 0]
    last = 4.0 ** (1 - folds)
    return ReluNetwork(
        (
            layer([[1], [-1]]),
            layer([[1, 1], [1, 1], [2, 2]], bend),
            *(layer([[2, -4, 0], [2, -4, 0], [-(4.0**-s), 0, 1]], bend) for s in range(folds - 1)),
            layer([[-1.5 * last, last, 1]]),  # the last two terms
            layer([[1]]),
        )
    )


def square_depth(folds: int) -> int:
    return folds + 2


def square_weights(folds: int) -> int:
    """Weights between the hidden layers of `square`. Those of its outer layers depend on what it is joined to."""
    return 7 * folds + 3


def square_overshoot(folds: int) -> float:
    """In exact arithmetic, `square` exceeds z² by between 0 and this."""
    return 4.0 ** -(folds + 1)


def square_roundoff(folds: int) -> float:
    """What float64 adds to `square`, where z is a weighted sum of up to four terms whose moduli total at most 1.

    The tent map is exact. The running sum rounds folds + 3 times at most, and forming z costs 12 round-offs in z².
    The other 5 are for factors that wait a level in `product_of`.
    """
    return (folds + 20) * ROUNDOFF


def product(folds: int) -> ReluNetwork:
    """(x, y) ↦ xy = ((x + y)/2)² − ((x − y)/2)² on [-1, 1]². Its modulus is at most max(|x|, |y|)."""
    return concatenate(affine([[0.5, 0.5], [0.5, -0.5]]), repeat(square(folds), 2), affine([[1, -1]]))


def product_error(folds: int) -> float:
    """Both squares overshoot, so their difference is off by one overshoot at most."""
    return square_overshoot(folds) + 2 * square_roundoff(folds)


def tree_levels(factors: int) -> list[tuple[int, int]]:
    """For each level of a binary tree over `factors` leaves: the pairs that it multiplies, and the 0 or 1 left over."""
    levels = []
    while factors > 1:
        levels.append(divmod(factors, 2))
        factors = sum(levels[-1])
    return levels


def product_of(factors: int, folds: int) -> ReluNetwork:
    """The product of `factors` numbers in [-1, 1] (Lemma 4.2.5), within (factors − 1) × `product_error`."""
    pair, wait = product(folds), identity(1, square_depth(folds))
    levels = (parallelise([pair] * pairs + [wait] * odd, share_input=False) for pairs, odd in tree_levels(factors))
    return concatenate(affine(np.eye(factors)), *levels)

"""The network of Theorem 4.3.1: one product network for each index path of each power in the Taylor sum."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy import sparse

from ..utils import UserError
from .arithmetic import (
    MARGIN,
    MAX_FOLDS,
    ROUNDOFF,
    product_error,
    product_of,
    square_depth,
    square_weights,
    tree_levels,
)
from .network import ReluNetwork, Size, affine, concatenate, identity, parallelise, pick, repeat
from .problem import Plan, ReluProblem, rounded_up

_SPARE_DEGREES = 12  # tried past the first, in case round-off needs the truncation's half of eps


@dataclass(frozen=True)
class TheoremPlan(Plan):
    recursive = False

    folds: int

    @property
    def _powers(self) -> list[int]:
        return [k for k in range(1, self.degree + 1) if self.problem.derivative(k)]

    @property
    def _depth(self) -> int:
        """The deepest product tree, and a layer for the sums over paths."""
        return len(tree_levels(self.degree)) * square_depth(self.folds) + 1

    @property
    def error(self) -> float:
        problem, k = self.problem, np.array(self._powers)
        terms = problem.terms(problem.norm * MARGIN)[k]
        products = (k - 1) * product_error(self.folds)
        # A sum of N terms is off by at most N round-offs of their moduli's total. A path gives two, which total ≤ 1.
        paths = np.exp(np.minimum((k - 1) * math.log(problem.n), 100))  # capped far past any usable guarantee
        path_sums = 2 * paths * ROUNDOFF
        taylor_sum = (self.degree + 4) * ROUNDOFF * (terms.sum() + math.sqrt(problem.n))
        return MARGIN * float(problem.tails(problem.norm)[self.degree] + terms @ (products + path_sums) + taylor_sum)

    @property
    def size(self) -> Size:
        n, stage = self.problem.n, square_depth(self.folds)
        width, weights = 0, n * self.problem.derivative(0)
        for k in self._powers:
            levels = tree_levels(k)
            per_path, fan_in = 0, 1  # a factor is one input at the first level, and two neurons after it
            for pairs, odd in levels:
                per_path += pairs * (8 * fan_in + 2 * square_weights(self.folds)) + odd * 2 * (fan_in + stage - 1)
                fan_in = 2
            weights += n ** (k + 1) * (per_path + 2 * fan_in)
            weights -= 6 * (k // 2) * n ** (k - 1)  # a diagonal entry times itself takes 2 weights, not 8
            weights += 2 * n * n * (self._depth - len(levels) * stage)  # waiting for the deepest power
            width += n ** (k + 1) * (6 * (k // 2) + 2 * (k % 2))
        return Size(width, self._depth, weights)

    def assemble(self) -> ReluNetwork:
        problem = self.problem
        scale = 1 / (problem.radius * MARGIN)  # takes entries into [-1, 1]
        powers = [self._power(k, scale) for k in self._powers]
        coefficients = [float(problem.derivative(k) / Fraction(scale) ** k / math.factorial(k)) for k in self._powers]
        taylor_sum = affine(sparse.kron([coefficients], sparse.eye_array(problem.n**2)), problem.constant_term())
        return concatenate(parallelise(powers, share_input=True), taylor_sum)

    def _power(self, k: int, scale: float) -> ReluNetwork:
        """A ↦ (scale·A)ᵏ, entry (i, j) being the sum over all paths i, l₁, …, j of k steps (Lemma 4.2.6)."""
        n = self.problem.n
        path = np.arange(n ** (k + 1))[:, None]
        digits = path // n ** np.arange(k, -1, -1) % n  # (paths, k + 1)
        gather = affine(scale * pick(digits[:, :-1] * n + digits[:, 1:], n * n))
        total = affine(pick(digits[:, 0] * n + digits[:, -1], n * n).T)
        power = concatenate(gather, repeat(product_of(k, self.folds), len(path)), total)
        return concatenate(power, identity(n * n, self._depth - power.depth))


def plan_theorem(problem: ReluProblem) -> TheoremPlan:
    """Take the least degree whose remainder is within eps/2, then the fewest folds that keep the total within eps."""
    tails = problem.tails(problem.norm)
    tolerance = max(problem.eps / 2, ROUNDOFF * tails[0])
    degrees = [k for k in problem.degrees() if tails[k] <= tolerance][:_SPARE_DEGREES]
    floor = math.inf
    for degree in degrees:
        for folds in range(1, MAX_FOLDS + 1):
            plan = TheoremPlan(problem, degree, 0, folds)
            if plan.error <= problem.eps:
                return plan
            floor = min(floor, plan.error)
    fewest = TheoremPlan(problem, degrees[0], 0, 1).size.weights
    if fewest > 1 / ROUNDOFF and tolerance == problem.eps / 2:
        raise UserError(
            f"the theorem's network is too large for any memory, with {rounded_up(fewest)} weights or more; "
            "try --recursive"
        )
    raise problem.below_float64(floor)


def stated_rates(problem: ReluProblem) -> tuple[int, int, int]:
    """K, and the bounds on width and depth with C₁ = C₂ = 1, as Theorem 4.3.1 states them for exp and M ≥ 1."""
    n, bound, log_eps = problem.n, max(problem.bound, 1), math.log(problem.eps)
    degree = math.ceil(max(math.e * n * bound, (n * bound + math.log(2 / math.pi) / 2 - log_eps) / math.log(2) - 1))
    depth = 1 + math.log(degree) * (math.log(2 * math.e * degree) - log_eps + degree * math.log(n * bound))
    return degree, degree * n**degree, max(1, math.ceil(depth))

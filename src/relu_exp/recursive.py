"""A network of polynomial width: matrix products, composed by Horner's rule and then scaling and squaring.

It works on f(A) − f(0), whose entries are small until the last steps, so that the early products need few folds.
Every norm here is n·max|aᵢⱼ|.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy import sparse

from .arithmetic import (
    MARGIN,
    MAX_FOLDS,
    ROUNDOFF,
    square,
    square_depth,
    square_overshoot,
    square_roundoff,
    square_weights,
)
from .network import ReluNetwork, Size, affine, concatenate, identity, parallelise, pick, repeat
from .problem import Plan, ReluProblem


class Step(NamedTuple):
    """Form `product`·X·H + `linear`·X. The state is a matrix X, at first A, and perhaps H; without one, H is X.

    With `keep`, the result is the next H. Otherwise it is the next X, and there is no H.
    """

    product: float
    linear: float
    keep: bool


# The factor r, and the steps that take f(B) − f(0) to f(rB) − f(0).
_SCALING = {
    "exp": (2, (Step(1, 2, keep=False),)),
    "cos": (2, (Step(2, 4, keep=False),)),
    "sin": (3, (Step(1, 0, keep=True), Step(-4, 3, keep=False))),
}
_MIN_SCALED_NORM = 2.0**-10
_MAX_DEGREE = 40
_PROBE = 1e-30  # small enough that the error bound is linear in it


@dataclass(frozen=True)
class RecursivePlan(Plan):
    recursive = True

    steps: tuple[Step, ...]
    truncation: float  # the Taylor remainder at the scaled matrix
    folds: tuple[int, ...]  # for each step

    @property
    def error(self) -> float:
        return self._bounds[0]

    @cached_property
    def _bounds(self) -> tuple[float, list[tuple[float, float]]]:
        n = self.problem.n
        slips = [2 * square_overshoot(folds) + 3 * square_roundoff(folds) for folds in self.folds]
        summation = (3 * n + 8) * ROUNDOFF  # 3n + 3 terms at most, with rounded weights
        error, ranges = self.propagate(slips, summation, self.truncation)
        return MARGIN * (error + summation * math.sqrt(n) * self.problem.derivative(0)), ranges

    def propagate(
        self, slips: Sequence[float], summation: float, truncation: float
    ) -> tuple[float, list[tuple[float, float]]]:
        """Bound the final error, and the norms of the X and H that each step really receives.

        `slips` holds each step's error in a product of two numbers in [-1, 1].
        """
        x = h = self.problem.norm  # bounds on the exact values
        x_error = h_error = 0.0
        ranges = []
        for (product, linear, keep), slip in zip(self.steps, slips, strict=True):
            product, linear = abs(product), abs(linear)
            x_range, h_range = (x + x_error) * MARGIN, (h + h_error) * MARGIN
            ranges.append((x_range, h_range))
            inherited = product * (x * h_error + x_error * (h + h_error)) + linear * x_error
            added = product * x_range * h_range * (slip + 3 * summation) + linear * x_range * summation
            h, h_error = product * x * h + linear * x, inherited + added
            if not keep:  # the first such step ends the series: from there on, "exact" means f itself
                x, x_error = h, h_error = h + truncation, h_error + truncation
                truncation = 0.0
        return x_error, ranges

    def _layout(self) -> Iterator[tuple[Step, int, bool]]:
        """Each step, its folds, and whether it receives an H."""
        return zip(self.steps, self.folds, [False, *(step.keep for step in self.steps[:-1])], strict=True)

    @property
    def size(self) -> Size:
        n, cells = self.problem.n, self.problem.n**2
        width, depth, weights = 0, -1, n * self.problem.derivative(0)
        for index, (step, folds, has_h) in enumerate(self._layout()):
            squares = n**3 + cells * (1 + has_h)
            # Without an H some weights coincide: xᵢᵢ pairs with itself, and xᵢⱼ is in both row i and column j.
            into = 2 * (squares + n**3 + cells - n * (not has_h))
            out = cells * (3 * n - (not has_h) + 2 * bool(step.linear) + 2 * step.keep)
            # Between steps a number is two neurons.
            weights += into * (1 + (index > 0)) + out * (1 + (index < len(self.steps) - 1))
            weights += squares * square_weights(folds) + 2 * cells * (square_depth(folds) - 1)
            width = max(width, 3 * squares + 2 * cells)
            depth += square_depth(folds) + 1
        return Size(width, depth, weights)

    def assemble(self) -> ReluNetwork:
        n = self.problem.n
        parts = []
        for (step, folds, has_h), (x_range, h_range) in zip(self._layout(), self._bounds[1], strict=True):
            network = _step_network(n, step, folds, [x_range / n, h_range / n][: 1 + has_h])
            # Merging one step's sums straight into the next step's squares would take n⁴ weights.
            parts += [network, identity(network.outputs, 1)]
        return concatenate(*parts[:-1], affine(sparse.eye_array(n * n), self.problem.constant_term()))


def _step_network(n: int, step: Step, folds: int, radii: Sequence[float]) -> ReluNetwork:
    """One step on the flattened state, where `radii` bounds the entries of X and, if there is one, of H.

    xh = 2((x + h)/2)² − x²/2 − h²/2 shares the last two squares along rows and columns, so the matrix product
    takes n³ + 2n² squares in place of 2n³.
    """
    cells = n * n
    inputs = cells * len(radii)
    i, j, k = np.indices((n, n, n))
    pairs = pick(i * n + k, inputs) + pick(inputs - cells + k * n + j, inputs)  # (n³, inputs): xᵢₖ + hₖⱼ
    arguments = sparse.vstack([pairs / 2, sparse.eye_array(inputs)]) @ sparse.diags_array(1 / np.repeat(radii, cells))
    sum_over_k = pick(i * n + j, cells).T
    matrix_product = sum_over_k @ sparse.hstack([2 * sparse.eye_array(n**3), -pairs / 2])

    squares = concatenate(affine(arguments), repeat(square(folds), n**3 + inputs))
    carry = concatenate(affine(sparse.eye_array(cells, inputs)), identity(cells, squares.depth))
    eye = sparse.eye_array(cells)
    result = [step.product * radii[0] * radii[-1] * matrix_product, step.linear * eye]
    combine = sparse.block_array([[None, eye], result] if step.keep else [result])
    return concatenate(parallelise([squares, carry], share_input=True), affine(combine))


def _finest_plans(problem: ReluProblem, scalings: int) -> Iterator[RecursivePlan]:
    """The plans with the most folds, by rising degree until the remainder is lost in the round-off."""
    factor, scaling = _SCALING[problem.function]
    tails = problem.tails(problem.norm / factor**scalings)

    def coefficient(k: int) -> float:
        return problem.derivative(k) / (math.factorial(k) * factor ** (scalings * k))

    for degree in problem.degrees():
        horner = [
            Step(coefficient(degree) if k == degree - 1 else 1, coefficient(k), keep=k > 1)
            for k in range(degree - 1, 0, -1)
        ]
        steps = (*horner, *scaling * scalings)
        yield RecursivePlan(problem, degree, scalings, steps, tails[degree], (MAX_FOLDS,) * len(steps))
        if degree >= _MAX_DEGREE or tails[degree] < ROUNDOFF * tails[0]:
            return


def _coarsen(finest: RecursivePlan) -> RecursivePlan:
    """Drop the folds that eps does not need. A fold costs about the same in any step, so steps get equal shares."""
    eps, count = finest.problem.eps, len(finest.steps)
    share = max(eps - finest.error, eps * ROUNDOFF) / count
    gains = np.array([finest.propagate(probe, 0, 0)[0] / _PROBE for probe in (_PROBE * np.eye(count)).tolist()])
    wanted = np.ceil((np.log2(2 * gains) - np.log2(share)) / 2 - 1).astype(int)
    # The shares are right to first order only, so the true bound decides. At worst this ends at `finest`.
    while not (plan := replace(finest, folds=tuple(np.clip(wanted, 1, MAX_FOLDS).tolist()))).error <= eps:
        wanted += 1
    for index, folds in enumerate(plan.folds):  # rounding up left some slack
        trial = replace(plan, folds=(*plan.folds[:index], max(folds - 1, 1), *plan.folds[index + 1 :]))
        if trial.error <= eps:
            plan = trial
    return plan


def plan_recursive(problem: ReluProblem) -> RecursivePlan:
    """Search the number of scalings and the degree for the fewest weights that guarantee eps."""
    factor = _SCALING[problem.function][0]
    most = max(0, math.ceil(math.log(problem.norm / _MIN_SCALED_NORM, factor)))
    candidates: list[RecursivePlan] = []
    for scalings in range(most + 1):
        feasible = (plan for plan in _finest_plans(problem, scalings) if plan.error <= problem.eps)
        candidates += map(_coarsen, islice(feasible, 2))  # the least degree may leave the products too little of eps
    if not candidates:
        errors = [plan.error for scalings in range(most + 1) for plan in _finest_plans(problem, scalings)]
        raise problem.below_float64(float(np.nanmin(errors)))
    return min(candidates, key=lambda plan: plan.size.weights)

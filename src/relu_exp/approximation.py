"""Plan a network, build it if it fits in memory, apply it and measure it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from scipy.linalg import expm

from ..runtime.ranks import installed_memory
from ..utils import UserError, stream
from .network import ReluNetwork
from .problem import Plan, ReluProblem, rounded_up
from .recursive import plan_recursive
from .theorem import plan_theorem

if TYPE_CHECKING:
    import torch

# Peak memory while building: the layers and the parts they are joined from, and temporaries for the widest layer.
_BYTES_PER_WEIGHT = 40
_BYTES_PER_WIDTH = 160
_MAX_SAMPLED_ENTRIES = 10**7
_MEASURING_WORK = 10**9  # weights × matrices: a second or two


@dataclass(frozen=True)
class Approximation:
    """A built network, and the plan that holds its guarantee."""

    plan: Plan
    network: ReluNetwork

    def __call__(self, matrices: ArrayLike) -> np.ndarray:
        """(..., n, n) -> (..., n, n), within `plan.error` of the function. Refuses entries outside the cube."""
        array = self.plan.problem.check(matrices)
        return self.network(array.reshape(-1, self.network.inputs)).reshape(array.shape)

    def to_torch(self) -> torch.nn.Sequential:
        """Stock modules that map float64 (batch, n, n) to (batch, n, n). They do not check the cube."""
        import torch

        n = self.plan.problem.n
        return torch.nn.Sequential(torch.nn.Flatten(), *self.network.to_torch(), torch.nn.Unflatten(1, (n, n)))

    def measure(self, samples: int | None = None, seed: int = 0) -> dict[str, tuple[int, float]]:
        """For "random" and "corner" matrices: how many were tried, and the largest Frobenius error against SciPy.

        Each kind gets `samples` matrices, by default up to 1,000 and fewer for a large network. A cube with no more
        corners than that has all of them tried; otherwise they include the two whose entries are equal.
        """
        problem = self.plan.problem
        n, cells = problem.n, problem.n**2
        check_sampling(n, samples, seed)
        if samples is None:
            samples = min(1000, max(4, _MEASURING_WORK // self.plan.size.weights))
        rng = stream(seed, "relu_exp")
        random = rng.uniform(-1, 1, (samples, cells))
        if 2**cells <= samples:
            bits = np.arange(2**cells)[:, None] >> np.arange(cells) & 1
        else:
            bits = rng.integers(0, 2, (samples, cells))
            bits[:2] = [[1], [0]]
        results = {}
        for kind, unit in (("random", random), ("corner", 2 * bits - 1)):
            matrices = problem.bound * unit.reshape(-1, n, n)
            errors = np.linalg.norm(self(matrices) - _reference(problem.function, matrices), axis=(1, 2))
            results[kind] = (len(matrices), float(errors.max()))
        return results


def check_sampling(n: int, samples: int | None, seed: int) -> None:
    most = _MAX_SAMPLED_ENTRIES // n**2
    if samples is not None and not 2 <= samples <= most:
        raise UserError(f"samples must be from 2 to {most:,} for n = {n}, not {samples}")
    if seed < 0:
        raise UserError(f"seed must not be negative, and is {seed}")


def _reference(function: str, matrices: np.ndarray) -> np.ndarray:
    if function == "exp":
        return expm(matrices)
    rotation = expm(1j * matrices)
    return rotation.real if function == "cos" else rotation.imag


def plan(n: int, bound: float, eps: float, *, function: str = "exp", recursive: bool = False) -> Plan:
    """Work out the size and guaranteed error of a network for `function` on [-bound, bound]^(n×n), without building it.

    The construction is Theorem 4.3.1's, or with `recursive` Horner's rule with scaling and squaring.
    """
    problem = ReluProblem(n, bound, eps, function)
    return plan_recursive(problem) if recursive else plan_theorem(problem)


def build(plan: Plan, *, max_gigabytes: float = 4.0) -> Approximation:
    """Build a planned network, unless that would take more than `max_gigabytes` or the machine's memory.

    >>> exp = build(plan(2, 1.0, 1e-6, recursive=True))
    >>> bool(np.linalg.norm(exp([[0, 1], [0, 0]]) - [[1, 1], [0, 1]]) <= 1e-6)
    True
    """
    if not max_gigabytes > 0:
        raise UserError(f"max_gigabytes must be positive, not {max_gigabytes}")
    installed = installed_memory() / 1e9
    width, _, weights = plan.size
    needed = (weights * _BYTES_PER_WEIGHT + width * _BYTES_PER_WIDTH) / 1e9
    if needed > min(max_gigabytes, installed):
        limit = f"this machine has {installed:.3g}" if needed > installed else f"--max_gigabytes is {max_gigabytes:g}"
        advice = "a smaller n or a larger eps" if plan.recursive else "--recursive"
        raise UserError(
            f"the network is too large: its {rounded_up(weights)} weights need {rounded_up(needed)} GB of memory "
            f"and {limit}; try {advice}"
        )
    return Approximation(plan, plan.assemble())

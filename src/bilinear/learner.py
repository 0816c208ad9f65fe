"""The search: many random starts at once, the best of them refined, rounded and proved, then one product fewer."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from ..utils import UserError, stream
from .border import lift
from .gauge import simplify
from .network import Network
from .population import Population
from .proof import Verdict, verify
from .rounding import height, rationalise
from .scheme import Scheme
from .solvers import SOLVED, Clock, OutOfTime, descend, rescale
from .tensors import Tensor

METHODS = ("als", "rescale")
STARTS: dict[str, Callable[[np.random.Generator, tuple[int, ...]], np.ndarray]] = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "lognormal": lambda rng, shape: rng.lognormal(size=shape),
    "cauchy": lambda rng, shape: rng.standard_cauchy(shape),
}
MAX_UNKNOWNS = 4000
MAX_BATCH_ENTRIES = 2**24  # starts × equations × products
BATCH = 16
RESCALINGS = 1000
GRADED_POLE = 3  # unless a higher one is allowed. With less, gradings rarely help
POLE_ROUNDS = 20  # for which a search goes on after a proof, to lower the pole


@dataclass(frozen=True)
class Options:
    """How to search. The same options give the same scheme, provided that the time suffices."""

    rank: int | None = None  # None: start from the schoolbook rank, and remove one product at a time
    border: bool = False  # allow Laurent polynomials in λ
    seconds: float = 300.0
    seed: int = 0
    start: str = "normal"
    method: str = "als"
    max_coefficient: int | None = None  # on numerators and denominators. None: 4, or no limit for a user's tensor
    max_pole: int | None = None  # on the power of 1/λ in a product of a border scheme

    def __post_init__(self) -> None:
        for name, least in (("rank", 1), ("seed", 0), ("max_coefficient", 1), ("max_pole", 1)):
            if (value := getattr(self, name)) is not None and value < least:
                raise UserError(f"{name} must be at least {least}, not {value}")
        if self.max_pole and not self.border:
            raise UserError("max_pole applies only to a border search")
        if not 0 < self.seconds < math.inf:
            raise UserError(f"seconds must be positive and finite, not {self.seconds}")
        for name, choices in (("start", STARTS), ("method", METHODS)):
            if getattr(self, name) not in choices:
                raise UserError(f"{name} must be one of {', '.join(choices)}, not {getattr(self, name)!r}")


@dataclass
class Outcome:
    """The best proved scheme, if any, and how far the search got at the last rank that it tried."""

    lower_bound: int
    rank: int
    scheme: Scheme | None = None
    verdict: Verdict | None = None
    residual: float = math.inf  # the least Euclidean norm, with the tensor's largest entry scaled to 1
    starts: int = 0  # a hop, which redraws part of a start, counts as one


class _Search:
    def __init__(
        self, tensor: Tensor, options: Options, bar: tqdm, on_proof: Callable[[Scheme, Verdict], None]
    ) -> None:
        self.tensor, self.options, self.bar, self.on_proof = tensor, options, bar, on_proof
        self.scale = max(map(abs, tensor.entries.values()))
        self.network = Network(tensor.array / float(self.scale))
        self.clock = Clock(time.monotonic() + options.seconds)
        self.rng = stream(options.seed, "bilinear")
        self.draw = partial(STARTS[options.start], self.rng)
        rank = min(options.rank or math.inf, tensor.upper_bound())
        self.batch = min(BATCH, MAX_BATCH_ENTRIES // (math.prod(tensor.sizes) * int(rank)))
        if sum(tensor.sizes) * rank > MAX_UNKNOWNS or not self.batch:
            raise UserError(
                f"rank {rank} for {tensor} is too large to search: the limits are {MAX_UNKNOWNS:,} coefficients, "
                f"and {MAX_BATCH_ENTRIES:,} for the tensor's size times the rank"
            )
        self.outcome = Outcome(tensor.lower_bound(options.border), int(rank))
        self.pole_limit = (options.max_pole or math.inf) + 1  # the next scheme's pole must be below this
        self.rounds_left = math.inf

    def note(self, residual: float | np.ndarray, starts: int = 0) -> None:
        outcome = self.outcome
        outcome.residual, outcome.starts = min(outcome.residual, float(residual)), outcome.starts + starts
        self.bar.set_description(
            f"rank {outcome.rank}, {outcome.starts} starts, residual {outcome.residual:.1e}", False
        )
        self.bar.update(min(self.bar.total + time.monotonic() - self.clock.deadline, self.bar.total) - self.bar.n)

    def starts(self, network: Network) -> np.ndarray:
        return 0.3 * self.draw((self.batch, *network.shape(self.outcome.rank)))

    def rounds(self) -> Iterator[None]:
        """Until some time after a proof. An impossible rank gets one round, which shows its residual."""
        yield
        while self.outcome.rank >= self.outcome.lower_bound and self.rounds_left > 0:
            self.rounds_left -= 1
            yield

    def rescaled(self) -> Iterator[tuple[Network, np.ndarray]]:
        """Numerical solutions by the paper's rule. Under `border` it runs on the paper's network with M = 1."""
        network = Network(self.network.tensor, order=2, degree=1) if self.options.border else self.network
        for _ in self.rounds():
            weights = self.starts(network)
            self.note(network.error(weights).min())
            rescale(network, weights, self.draw, RESCALINGS, self.clock)
            errors = network.error(weights)
            self.note(errors.min(), self.batch)
            yield from ((network, solution) for solution in weights[errors < SOLVED])

    def minimised(self, warm: np.ndarray | None) -> Iterator[tuple[Network, np.ndarray]]:
        """Numerical solutions by least squares. Only starts whose residual falls with their ridge are followed."""
        pole = max(GRADED_POLE, self.options.max_pole or 0) if self.options.border else 0
        population = Population(self.network.tensor, partial(self.starts, self.network), self.rng, pole)
        if warm is not None:
            population.weights[: len(warm)] = warm + 0.1 * population.weights[: len(warm)]
        self.note(self.network.error(population.weights).min())
        for _ in self.rounds():
            improved = population.hop(self.clock)
            self.note(population.errors.min(), self.batch)
            for response, member in sorted(zip(population.responses(improved, self.clock), improved, strict=True)):
                network = population.network(member)
                may_diverge = self.options.border and network.powers is None
                if response > (0.99 if may_diverge else 0.55):
                    continue
                point = self.follow(network, population.weights[member], population.ridges[-1, member], may_diverge)
                solved = point is not None and network.error(point) < SOLVED
                if point is not None and solved:
                    yield network, point
                if point is not None and self.options.border and solved != may_diverge:
                    yield from lift(network, point, self.pole_limit, self.rng, self.clock)
                population.replace(np.array([member]))

    def follow(self, network: Network, weights: np.ndarray, ridge: float, may_diverge: bool) -> np.ndarray | None:
        """Lower the ridge tenfold at a time for as long as the residual falls with it; None if it does not.

        Near a solution the residual is proportional to the ridge. On the way to infinity it falls as a root of it.
        """
        error = network.error(weights)
        for level in ridge * np.logspace(-1, -3, 3):
            weights = descend(network, weights, self.clock, ridge=level, steps=60, stall=3e-4)
            previous, error = error, network.error(weights)
            self.note(error)
            if error > previous * (0.8 if may_diverge else 0.3):
                return None
        solution = descend(network, weights, self.clock, stall=0.1)
        self.note(error := network.error(solution))
        return solution if error < SOLVED else weights

    def prove(self, network: Network, weights: np.ndarray) -> bool:
        """Round a numerical solution, and keep it if the result is small and passes the exact check."""
        self.note(network.error(weights))
        fractions = rationalise(network, weights, self.clock)
        if network.error(fractions.astype(float)) > SOLVED:
            return False
        powers = network.powers_of_lambda(weights.shape[-1])
        fractions[network.rows[2]] *= self.scale
        scheme = Scheme.of_weights(self.tensor.sizes, simplify(network, fractions), powers)
        return self.keep(scheme)

    def keep(self, scheme: Scheme) -> bool:
        limit = self.options.max_coefficient or (4 if self.tensor.product else math.inf)
        if max(map(height, scheme.coefficients)) > limit or scheme.pole >= self.pole_limit:
            return False
        if not (verdict := verify(scheme, self.tensor)).proved:
            return False
        self.outcome.scheme, self.outcome.verdict = scheme, verdict
        with tqdm.external_write_mode():
            self.on_proof(scheme, verdict)
        return True

    def solve(self, warm: np.ndarray | None) -> np.ndarray | None:
        """The numerical solution behind the proved scheme of lowest pole at the current rank."""
        self.pole_limit = (self.options.max_pole or math.inf) + 1
        self.rounds_left = math.inf
        best = None
        for network, weights in self.minimised(warm) if self.options.method == "als" else self.rescaled():
            if self.prove(network, weights) and self.outcome.scheme:
                best = weights
                self.pole_limit = self.outcome.scheme.pole
                self.rounds_left = POLE_ROUNDS
                if self.pole_limit <= 1:
                    break
        return best

    def square(self) -> bool:
        """An m²,k²,n² product at rank r²: search for m,k,n at rank r, and apply that scheme to its own blocks."""
        wanted = (*(self.tensor.product or (2,)), self.options.rank or 2)
        *shape, rank = roots = [math.isqrt(size) for size in wanted]
        if rank < 2 or [root**2 for root in roots] != list(wanted) or self.options.border:
            return False
        root = search(Tensor.of_product(*shape), replace(self.options, rank=rank, seconds=self.options.seconds / 2))
        return bool(root.scheme and self.keep(root.scheme.squared()))

    def run(self) -> None:
        outcome, warm = self.outcome, None
        while not self.square() and (weights := self.solve(warm)) is not None:
            assert outcome.scheme
            if self.options.rank or outcome.scheme.rank <= outcome.lower_bound:
                return
            outcome.rank, outcome.residual = outcome.scheme.rank - 1, math.inf
            # Half of the next batch is this solution with one product or another removed.
            largest = np.argsort(-np.linalg.norm(weights[:, 0], axis=0))[: outcome.scheme.rank]
            removed = range(len(largest))[::-1][: (self.batch + 1) // 2]
            warm = np.stack([weights[:, :1, np.delete(largest, r)] for r in removed])


def search(
    tensor: Tensor,
    options: Options | None = None,
    on_proof: Callable[[Scheme, Verdict], None] = lambda scheme, verdict: None,
    progress: bool = False,
) -> Outcome:
    """Look for a scheme from random starts. `on_proof` receives each proved scheme as soon as there is one.

    >>> search(Tensor.of_product(2, 2, 2), Options(rank=7)).verdict.proved
    True
    """
    options = options or Options()
    layout = "{desc}|{bar:10}| {n:.0f}/{total:.0f} s"
    bar = tqdm(total=options.seconds, bar_format=layout, disable=None if progress else True, leave=False, miniters=0)
    with bar, threadpool_limits(1):  # BLAS's own threads would change the rounding
        state = _Search(tensor, options, bar, on_proof)
        with suppress(OutOfTime):
            state.run()
    return state.outcome

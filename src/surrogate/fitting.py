"""Finding the network with the fewest products that meets a tolerance, and measuring its error."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from ..utils import UserError, stream
from .domains import ROUND_OFF, SLACK, Disc, Domain, Interval
from .functions import Function
from .network import ProductNetwork
from .training import Targets, train

MAX_PRODUCTS = 12
BEAM = 3  # networks kept for each count of products
STARTS = 8  # random pairs of factors tried on each
FIRST_STEPS, MORE_STEPS, MINIMAX_STEPS = 60, 300, 600
WITHIN_REACH = 12  # minimax training gains less than this factor
ATTEMPTS = 4  # at a count of products whose error lies between these shares of the tolerance
CLEARLY_MET, NEARLY_MET = 0.7, 2
LEAST_GAIN = 1.25  # two products in a row that gain less end the search
FEWEST_POINTS, MOST_POINTS = 160, 512  # to train on; between these, one for each degree
DENSE_POINTS = 2**15  # on which the error is measured; the degree is 2¹² at most
EXP_REACH = 4  # an exponential over a wider domain is fitted on one this wide, and squared

TEST_SIZES = {2: 48, 5: 24, 48: 7}  # and how many of each measure the rounding
ROUNDING_MARGIN = 24  # 4 for matrices that the test did not meet, times 6 for 1,024×1,024: rounding grows as √n
FINEST = 32  # round-offs: a search for less error than this would heed nothing but rounding


@dataclass(frozen=True)
class Specification:
    function: Function
    domain: Domain
    tolerance: float
    precision: str = "float32"

    def __post_init__(self) -> None:
        if self.precision not in ROUND_OFF:
            raise UserError(f"the precision must be float32 or float64, not {self.precision!r}")
        if not 0 < self.tolerance < 1:
            raise UserError(f"the tolerance must lie between 0 and 1, not {self.tolerance:g}")

    @property
    def slack(self) -> float:
        """In the scaled variable. An input far from zero has coarser round-off there."""
        return SLACK * ROUND_OFF[self.precision] * max(1, abs(self.domain.center) / self.domain.radius)

    def targets(self, count: int) -> Targets:
        """The gradient's error is held to the square root of the tolerance."""
        x = self.domain.points(count, 2 * self.slack)
        z = self.domain.center + self.domain.radius * x
        values = self.function(z)
        units = self.function.units(values)
        reach = np.abs(z) if self.function.singular_at_zero else np.full(len(z), self.domain.radius)
        changes = np.maximum(np.abs(np.diff(values)), np.abs(np.diff(z)) * (units / reach)[1:])
        return Targets(x, values, self.tolerance * units, self.tolerance**0.5 * changes, ROUND_OFF[self.precision])


@dataclass(frozen=True)
class Fit:
    """A network, and its errors in the units of the promise."""

    specification: Specification
    network: ProductNetwork
    approximation: float  # the largest on scalars
    rounding: float  # on matrices, in the working precision
    seed: int = 0

    @property
    def bound(self) -> float:
        return self.approximation + self.rounding


def _test_matrices(specification: Specification, n: int, count: int, rng: np.random.Generator) -> np.ndarray:
    """Scaled matrices (count, n, n). Some spread over the domain, and some gather at one or two of its points."""
    points = specification.domain.points(256, 0)
    places = rng.integers(len(points), size=(count, n))
    places[0::7] = rng.choice([0, -1], (len(places[0::7]), n))
    places[1::7] = rng.integers(8, size=(len(places[1::7]), n))
    places[2::7] = -1 - rng.integers(8, size=(len(places[2::7]), n))
    places[3::7] = places[3::7, :1] + rng.integers(-4, 1, size=(len(places[3::7]), n))
    places[5::7] = rng.choice([len(points) // 2 - 1, len(points) // 2], (len(places[5::7]), n))  # across a gap
    matrices = points[places][:, None] * np.eye(n)
    if isinstance(specification.domain, Disc):  # not normal
        matrices[4::7] += np.triu(rng.normal(size=matrices[4::7].shape), 1)
        matrices /= np.linalg.norm(matrices, 2, axis=(1, 2), keepdims=True)
    bases = np.linalg.qr(rng.normal(size=matrices.shape)).Q
    return bases @ matrices @ bases.mT


def _measured_rounding(specification: Specification, network: ProductNetwork) -> float:
    """The largest distance from the same network's answer in a wider type."""
    domain = specification.domain
    wider = np.float64 if specification.precision == "float32" else np.longdouble
    shares = []
    for n, count in TEST_SIZES.items():
        scaled = _test_matrices(specification, n, count, stream(0, "rounding", n))
        kind = 1j if np.iscomplexobj(scaled) else 1.0
        a = (domain.center * np.eye(n) + domain.radius * scaled).astype(np.result_type(specification.precision, kind))
        working, exact = (
            network.of_matrices((copy - domain.center * np.eye(n, dtype=copy.dtype)) / domain.radius)
            for copy in (a, a.astype(np.result_type(wider, kind)))
        )
        if not np.isfinite(working).all():
            return math.inf
        errors, sizes = np.linalg.norm(np.array([working - exact, exact], complex), 2, axis=(2, 3))
        shares.append(errors / (sizes if specification.function.relative else np.maximum(sizes, 1)))
    return float(np.concatenate(shares).max())


def measure(specification: Specification, network: ProductNetwork) -> Fit:
    """The weights are rounded to the working precision first."""
    network = network.rounded(specification.precision)
    dense = specification.targets(DENSE_POINTS)
    shares = np.abs(network(dense.x) - dense.values) / dense.allowed
    approximation = specification.tolerance * float(np.nan_to_num(shares, nan=math.inf).max())
    expected = specification.tolerance * specification.targets(256).rounding(network)
    rounding = max(expected, ROUNDING_MARGIN * _measured_rounding(specification, network))
    return Fit(specification, network, approximation, rounding)


def _children(parents: list[ProductNetwork], targets: Targets, rng: np.random.Generator) -> Iterator[ProductNetwork]:
    """Networks with one more product, whose factors are of order one and lean on the newest channels."""
    for parent in parents * STARTS:
        channels = parent.channels(targets.x)
        sizes = np.abs(channels).max(axis=1) + 1e-300
        factors = rng.normal(size=(2, len(sizes))) / sizes
        factors[:, :-1] *= rng.choice([0.1, 1], (2, 1))
        yield parent.with_product(*factors / np.abs(factors @ channels).max(axis=1, keepdims=True))


def _best(networks: list[ProductNetwork], targets: Targets) -> list[ProductNetwork]:
    return sorted(networks, key=targets.typical)[:BEAM]


def grow(specification: Specification, rng: np.random.Generator) -> Iterator[ProductNetwork]:
    """The best network found with one product, then with two, and so on."""
    finest = FINEST * ROUND_OFF[specification.precision]
    specification = replace(specification, tolerance=max(specification.tolerance, finest))
    beam = [train(ProductNetwork.square(), specification.targets(FEWEST_POINTS), MORE_STEPS)]
    yield beam[0]
    for products in range(2, MAX_PRODUCTS + 1):
        targets = specification.targets(max(FEWEST_POINTS, min(2**products, MOST_POINTS)))
        parents = beam
        beam = []
        best = None
        for _ in range(ATTEMPTS):
            found = _best([train(child, targets, FIRST_STEPS) for child in _children(parents, targets, rng)], targets)
            found = [train(network, targets, MORE_STEPS) for network in found]
            beam = _best(beam + found, targets)
            if targets.worst(beam[0]) < WITHIN_REACH:
                found = [train(network, targets, MINIMAX_STEPS, minimax=True) for network in found]
            best = min([*found, best or found[0]], key=targets.worst)
            if not CLEARLY_MET < targets.worst(best) < NEARLY_MET:
                break
        assert best
        yield best


def _squared_exponentials(specification: Specification, rng: np.random.Generator) -> Iterator[ProductNetwork]:
    """exp(A) = e^c exp((A − cI) / 2^s)^(2^s), and each squaring doubles the relative error."""
    domain = specification.domain
    squarings = max(0, math.ceil(math.log2(domain.radius / EXP_REACH)))
    reach = domain.radius / 2**squarings
    narrow = Disc(0, reach) if isinstance(domain, Disc) else replace(domain, low=-reach, high=reach)
    for network in grow(replace(specification, domain=narrow, tolerance=specification.tolerance / 2**squarings), rng):
        for _ in range(squarings):
            network = network.times_network(network.output)
        yield network.times(math.exp(domain.center))


def _signs(specification: Specification, rng: np.random.Generator) -> Iterator[ProductNetwork]:
    """sign(A) = A (A²)^(−1/2), which is far easier to learn than a jump."""
    domain = specification.domain
    assert isinstance(domain, Interval)
    squares = Interval(domain.gap**2, 1)
    for network in grow(
        replace(specification, function=Function("matrix_fractional_power", -0.5), domain=squares), rng
    ):
        inverse_modulus = network.of_square(squares.center, squares.radius)
        yield inverse_modulus.times_network(np.eye(len(inverse_modulus.output))[1])


def candidates(specification: Specification, seed: int) -> Iterator[Fit]:
    """A fit for each count of products, in rising order."""
    search = grow
    if specification.function.operation == "matrix_exponential":
        search = _squared_exponentials
    elif isinstance(specification.domain, Interval) and specification.domain.mirrored:
        search = _signs
    networks = search(specification, stream(seed, "surrogate"))
    while True:
        with threadpool_limits(1), np.errstate(all="ignore"):  # the matrices are tiny, and many a step overflows
            fits = [replace(measure(specification, network), seed=seed) for network in islice(networks, 1)]
        if not fits:
            return
        yield fits[0]


def fit(specification: Specification, seed: int = 0, progress: bool = True) -> Fit:
    specification.function.require_analytic(specification.domain)
    _require_representable(specification)
    tried: list[Fit] = []
    with tqdm(disable=not progress, bar_format="fitting {elapsed}{postfix}", mininterval=0) as bar:
        for found in candidates(specification, seed):
            bar.set_postfix_str(f"{found.network.products} products, error {found.bound:.1e}")
            if found.bound <= specification.tolerance:
                return found
            tried.append(found)
            if _stalled(tried):
                break
    best = min(tried, key=lambda found: found.bound)
    wider = " or precision float64" * (specification.precision == "float32")
    raise UserError(
        f"no network reaches {specification.tolerance:g} for {specification.function} on {specification.domain} in "
        f"{specification.precision}: the best has {best.bound:.1e} with {best.network.products} products; "
        f"choose a looser tolerance, a narrower domain{wider}"
    )


def _require_representable(specification: Specification) -> None:
    targets = specification.targets(64)
    limits = np.finfo(specification.precision)
    room = limits.eps**-1  # for the channels, and for the smallest entries that matter
    if not (np.abs(targets.values) < limits.max / room).all() or (targets.allowed < limits.tiny * room).any():
        raise UserError(
            f"{specification.precision} cannot hold {specification.function} on {specification.domain}, or tell that "
            "domain from a singularity; choose a narrower one, or precision float64"
        )


def _stalled(tried: list[Fit]) -> bool:
    """Rounding has taken over. While the error is still large, a plateau only means that the degree is too low."""
    if len(tried) < 3:
        return False
    before = min(found.bound for found in tried[:-2])
    return before < 0.05 and before < LEAST_GAIN * min(found.bound for found in tried[-2:])

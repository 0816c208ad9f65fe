from fractions import Fraction

import numpy as np
import pytest
import sympy

from src.bilinear import Options, Tensor, population, search
from src.bilinear.network import Network
from src.utils import UserError

LAM = sympy.Symbol("lam")


def limit_of(scheme):
    """The tensor that a scheme tends to, by SymPy's general expansion. A pole that is left fails the test."""

    def linear(form, names):
        return sum(sympy.Rational(x) * LAM**power * names[row] for (row, power), x in form.items())

    a, b, c = (sympy.symbols(f"{letter}:{size}") for letter, size in zip("abc", scheme.sizes, strict=True))
    products = zip(scheme.u, scheme.v, scheme.w, strict=True)
    total = sympy.expand(sum(linear(u, a) * linear(v, b) * linear(w, c) for u, v, w in products)).subs(LAM, 0)
    tensor = np.zeros(scheme.sizes)
    for powers, value in sympy.Poly(total, *a, *b, *c).terms():
        tensor[tuple(np.flatnonzero(powers) - [0, len(a), len(a) + len(b)])] = value
    return tensor


def assert_multiplies(scheme, m, k, n):
    a, b = np.eye(m * k).reshape(-1, 1, m, k), np.eye(k * n).reshape(1, -1, k, n)
    np.testing.assert_array_equal(limit_of(scheme), (a @ b).reshape(m * k, k * n, m * n))


@pytest.mark.parametrize(
    ("shape", "rank"), [((2, 2, 2), 7), ((3, 2, 2), 11), ((2, 3, 3), 15), ((3, 3, 3), 23), ((2, 3, 4), 20)]
)
def test_best_known_ranks(shape, rank):
    scheme = search(Tensor.of_product(*shape), Options(rank=rank, seed=1)).scheme
    assert (scheme.rank, scheme.pole) == (rank, 0)
    assert all(abs(x.numerator) <= 4 and x.denominator <= 4 for x in scheme.coefficients)
    assert_multiplies(scheme, *shape)


def test_border_rank_by_lifting(border):
    assert (border.rank, border.pole) == (10, 1)
    assert_multiplies(border, 2, 2, 3)


def test_border_rank_by_grading(monkeypatch):
    monkeypatch.setattr(population, "UNGRADED", 1)
    monkeypatch.setattr("src.bilinear.learner.POLE_ROUNDS", 0)
    monkeypatch.setattr("src.bilinear.learner.lift", lambda *args: iter(()))
    scheme = search(Tensor.of_product(2, 2, 3), Options(rank=10, border=True)).scheme
    assert scheme.rank == 10
    assert 1 <= scheme.pole <= 3
    assert_multiplies(scheme, 2, 2, 3)


def test_a_border_search_goes_on_to_smirnovs_pole(monkeypatch):
    monkeypatch.setattr("src.bilinear.learner.POLE_ROUNDS", 0)
    scheme = search(Tensor.of_product(2, 2, 4), Options(rank=13, border=True, max_pole=2)).scheme
    assert (scheme.rank, scheme.pole) == (13, 2)
    assert_multiplies(scheme, 2, 2, 4)


def test_a_scheme_applied_to_its_own_blocks():
    scheme = search(Tensor.of_product(4, 4, 4), Options(rank=49)).scheme
    assert scheme.rank == 49
    assert_multiplies(scheme, 4, 4, 4)


def test_the_scheme_does_not_depend_on_the_cores(monkeypatch, exact):
    monkeypatch.setattr(population, "WORK_PER_THREAD", 1)
    monkeypatch.setattr("os.process_cpu_count", lambda: 3)
    assert search(Tensor.of_product(2, 2, 2), Options(rank=7)).scheme == exact


@pytest.mark.parametrize(("is_border", "ranks"), [(False, [12, 11]), (True, [12, 11, 10])])
def test_products_are_removed_down_to_the_lower_bound(is_border, ranks):
    seen = []
    search(Tensor.of_product(2, 2, 3), Options(border=is_border), lambda scheme, verdict: seen.append(scheme.rank))
    assert seen == sorted(seen, reverse=True)
    assert set(seen) <= set(ranks)
    assert seen[-1] == ranks[-1]


@pytest.mark.parametrize("start", ["lognormal", "cauchy"])
def test_other_starts_and_unit_coefficients(start, exact):
    scheme = search(Tensor.of_product(2, 2, 2), Options(rank=7, start=start, max_coefficient=1)).scheme
    assert scheme != exact
    assert set(scheme.coefficients) <= {1, -1}
    assert_multiplies(scheme, 2, 2, 2)


def test_the_seed_fixes_the_scheme(exact):
    first, second = (search(Tensor.of_product(2, 2, 2), Options(rank=7, seed=seed)).scheme for seed in (0, 1))
    assert first == exact != second


def test_failure_gives_a_residual_and_no_scheme():
    impossible = search(Tensor.of_product(2, 2, 2), Options(rank=6))
    assert impossible.scheme is None
    assert impossible.residual == pytest.approx(
        1, abs=0.05
    )  # one of the eight terms is missing; the ridge adds a little
    hurried = search(Tensor.of_product(3, 3, 3), Options(rank=19, seconds=0.05))
    assert hurried.scheme is None
    assert 0 < hurried.residual < np.inf


@pytest.mark.parametrize("is_border", [False, True])
def test_random_rescaling_stays_far_from_a_solution(is_border):
    outcome = search(Tensor.of_product(2, 2, 2), Options(rank=6, method="rescale", border=is_border))
    assert outcome.scheme is None
    assert 2 < outcome.residual < 3.5  # the zero scheme has √8


COMPLEX = np.array([[[1, 0], [0, 1]], [[0, 1], [-1, 0]]])
POLYNOMIAL = np.array([[np.convolve(p, q) for q in np.eye(3)] for p in np.eye(3)])
DUAL = np.array([[[1, 0], [0, 1]], [[0, 1], [0, 0]]])
SKEWED_DUAL = np.einsum("ijk,ai,bj,ck->abc", DUAL, *[np.array([[1, 1], [1, 2]])] * 3)
DENSE = np.einsum("ir,jr,kr->ijk", *np.random.default_rng(0).integers(-3, 4, (3, 4, 3)))


@pytest.mark.parametrize(
    ("array", "rank", "is_border"),
    [
        (COMPLEX, 3, False),
        (COMPLEX / 3, 3, False),
        (COMPLEX * [100, 1], 3, False),
        (POLYNOMIAL, 5, False),
        (DENSE, 3, False),
        (np.pad(DUAL, 1), 2, True),
        (SKEWED_DUAL, 2, True),
    ],
)
def test_own_tensors(array, rank, is_border):
    scheme = search(Tensor.of_array(array), Options(rank=rank, border=is_border, seconds=30)).scheme
    assert scheme.rank == rank
    np.testing.assert_array_equal(limit_of(scheme), array)


def test_tensor_entries_are_exact():
    assert Tensor.of_array(np.full((1, 1, 1), 0.1, np.float32)).entries == {(0, 0, 0): Fraction(1, 10)}
    for bad in (np.ones((2, 2)), np.zeros((2, 2, 2)), COMPLEX * np.pi, COMPLEX * 1j, COMPLEX * np.nan):
        with pytest.raises(UserError):
            Tensor.of_array(bad)


@pytest.mark.parametrize(("order", "degree", "graded"), [(0, 0, False), (0, 0, True), (2, 1, False), (2, 2, False)])
def test_residual_and_its_derivatives(order, degree, graded):
    rng = np.random.default_rng(0)
    tensor = rng.normal(size=(2, 3, 4))
    powers = rng.integers(-1, 2, 9) * graded
    counted = np.add.outer(np.add.outer(powers[:2], powers[2:5]), powers[5:]) <= 0
    network = Network(tensor, order, degree, powers if graded else None)
    weights = rng.normal(size=network.shape(5))

    def residual(flat):
        u, v, w = np.split(flat.reshape(weights.shape), [2, 5])
        result = np.zeros((*tensor.shape, 3 * degree + 1))
        for i, j, k, r in np.ndindex(*tensor.shape, 5):
            result[i, j, k] += np.convolve(np.convolve(u[i, :, r], v[j, :, r]), w[k, :, r])
        result[..., order] -= tensor
        return (result[..., : order + 1] * counted[..., None]).ravel()

    moving = np.flatnonzero(rng.random(weights.size) < 0.4)
    at = residual(weights)
    jacobian = np.array([residual(weights.ravel() + step) - at for step in np.eye(weights.size)[moving]]).T
    gram, gradient = network.linearise(weights, network.residual(weights), moving)
    np.testing.assert_allclose(network.residual(weights).ravel(), at, atol=1e-12)
    np.testing.assert_allclose(np.triu(gram), np.triu(jacobian.T @ jacobian), atol=1e-10)
    np.testing.assert_allclose(gradient, jacobian.T @ at, atol=1e-10)

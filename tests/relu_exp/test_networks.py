import itertools
import math
from fractions import Fraction

import mpmath
import numpy as np
import pytest
from scipy import sparse

from src.relu_exp import ReluProblem, build, plan
from src.relu_exp.arithmetic import MAX_FOLDS, product_error, product_of, square, square_overshoot, square_roundoff
from src.relu_exp.network import affine, concatenate, identity, parallelise
from src.relu_exp.theorem import stated_rates
from src.utils import UserError

FUNCTIONS = {"exp": mpmath.expm, "sin": mpmath.sinm, "cos": mpmath.cosm}


def true_error(function, matrix, result):
    with mpmath.workdps(50):
        exact = FUNCTIONS[function](mpmath.matrix(matrix.tolist()))
        return float(mpmath.mnorm(exact - mpmath.matrix(result.tolist()), "f"))


def hard_matrices(n, bound):
    """The two corners where exp is largest, one where sin and cos are large, other corners, and inner points."""
    rng = np.random.default_rng(0)
    ones = np.ones((n, n))
    special = [ones, -ones, np.triu(ones) - np.tril(ones, -1), 0 * ones]
    inner = [*rng.uniform(0.9, 1, (2, n, n)), *rng.uniform(-1, 1, (2, n, n))]
    return bound * np.array([*special, *rng.choice([-1, 1], (2, n, n)), *inner])


@pytest.mark.parametrize("folds", [1, 2, 5])
def test_square_interpolates_and_attains_its_bound(folds):
    z = np.linspace(-1, 1, 2 ** (folds + 2) + 1)
    excess = square(folds)(z[:, None])[:, 0] - z**2
    assert np.all(excess[::2] == 0)
    assert np.all(excess[1::2] == square_overshoot(folds))


def test_square_round_off_in_exact_arithmetic():
    z = np.random.default_rng(0).uniform(-1, 1, 2000)
    results = square(MAX_FOLDS)(z[:, None])[:, 0]
    worst = max(abs(Fraction(y) - Fraction(x) ** 2) for x, y in zip(z, results, strict=True))
    assert square_overshoot(MAX_FOLDS) < worst <= square_roundoff(MAX_FOLDS)


@pytest.mark.parametrize("factors", [1, 2, 3, 7, 8])
def test_product_of_many(factors):
    x = np.random.default_rng(0).uniform(0.7, 1, (500, factors)) * np.resize([1, -1, -1], factors)
    error = np.abs(product_of(factors, 6)(x)[:, 0] - x.prod(axis=1)).max()
    assert (factors > 1) * product_error(6) / 2 <= error <= (factors - 1) * product_error(6)


def test_concatenation_and_parallelisation():
    x = np.random.default_rng(0).normal(size=(20, 2))
    shift = concatenate(affine([[1, 2]], 3), identity(1, 2), affine([[2]], 1))
    expected = 2 * (x @ [1, 2] + 3) + 1
    assert np.allclose(parallelise([shift, identity(2, 2)], share_input=True)(x), np.c_[expected, x])
    assert np.allclose(parallelise([shift, shift], share_input=False)(np.c_[x, 0 * x]), np.c_[expected, [7] * 20])


CASES = [
    *((2, 1, 1e-2, function, False) for function in FUNCTIONS),
    (1, 2.5, 1e-11, "exp", False),
    (3, 0.1, 1e-4, "exp", False),
    (2, 1e-300, 1e-9, "sin", False),
    *((3, 1, 1e-6, function, True) for function in FUNCTIONS),
    *((2, 5, 1e-3, function, True) for function in FUNCTIONS),
    (1, 1, 1e-13, "exp", True),
    (1, 100, 1e34, "exp", True),
    (2, 0.7, 5e-13, "exp", True),
    (2, 1e-300, 10, "cos", True),
    (8, 1, 1e-5, "exp", True),
]


@pytest.mark.parametrize(("n", "bound", "eps", "function", "recursive"), CASES)
def test_guarantee_and_size_hold(n, bound, eps, function, recursive):
    planned = plan(n, bound, eps, function=function, recursive=recursive)
    network = build(planned)
    assert network.network.size == planned.size
    matrices = hard_matrices(n, bound)[:: 1 if n < 8 else 4]
    worst = max(true_error(function, *pair) for pair in zip(matrices, network(matrices), strict=True))
    assert worst <= planned.error <= eps


@pytest.mark.parametrize(("function", "recursive"), list(itertools.product(FUNCTIONS, [False, True])))
def test_scalar_guarantee_holds_on_a_fine_grid(function, recursive):
    planned = plan(1, 2, 1e-4, function=function, recursive=recursive)
    x = np.linspace(-2, 2, 20_001)
    worst = np.abs(build(planned)(x[:, None, None]).ravel() - getattr(np, function)(x)).max()
    assert planned.error / (10 if function == "exp" else 100) < worst <= planned.error


@pytest.mark.parametrize("recursive", [False, True])
def test_guarantee_holds_at_the_stated_float64_floor(recursive):
    with pytest.raises(UserError, match="below what float64 can deliver") as refusal:
        plan(1, 1, 1e-30, recursive=recursive)
    floor = float(str(refusal.value).split()[-1])
    with pytest.raises(UserError, match="float64"):
        plan(1, 1, 0.98 * floor, recursive=recursive)
    matrices = np.random.default_rng(0).uniform(0.5, 1, (30, 1, 1))
    results = build(plan(1, 1, floor, recursive=recursive))(matrices)
    assert max(true_error("exp", *pair) for pair in zip(matrices, results, strict=True)) <= floor < 1e-13


def test_the_stated_degree_can_miss_eps_and_ours_does_not():
    # At the 2×2 matrix of fives, the norm of Aᵏ is 10ᵏ and all the terms point one way.
    def remainder(degree):
        return sum(10**k / math.factorial(k) for k in range(degree + 1, 100))

    stated = stated_rates(ReluProblem(2, 5, 1e-4))[0]
    assert stated == 28 and remainder(stated) > 1e-2
    ours = plan(2, 5, 1e-4).degree
    assert remainder(ours) <= 0.5e-4 < remainder(ours - 1)


def test_recursive_network_is_polynomial_and_far_smaller():
    assert 1000 * plan(8, 1, 1e-5, recursive=True).size.weights <= plan(3, 1, 1e-3).size.weights
    assert all(plan(n, 1, 1e-2, recursive=True).size.width <= 3 * n**3 + 8 * n**2 for n in (2, 8, 16))


@pytest.mark.parametrize("recursive", [False, True])
def test_only_affine_layers_and_relus(recursive):
    import torch

    network = build(plan(2, 0.5, 1e-2, recursive=recursive))
    for weight, bias in network.network.layers:
        assert isinstance(weight, sparse.csr_array) and weight.dtype == bias.dtype == np.float64
    module = network.to_torch()
    inner = [torch.nn.Linear, torch.nn.ReLU] * network.plan.size.depth + [torch.nn.Linear]
    assert [type(part) for part in module] == [torch.nn.Flatten, *inner, torch.nn.Unflatten]
    assert all(parameter.dtype == torch.float64 for parameter in module.parameters())
    matrices = hard_matrices(2, 0.5)
    assert np.allclose(module(torch.tensor(matrices)).numpy(), network(matrices), rtol=0, atol=1e-13)


def test_measure_tries_every_corner_of_a_small_cube():
    network = build(plan(2, 1, 1e-3, function="sin", recursive=True))
    corners = np.array(list(itertools.product([-1.0, 1.0], repeat=4))).reshape(-1, 2, 2)
    worst = max(true_error("sin", *pair) for pair in zip(corners, network(corners), strict=True))
    assert network.measure(50)["corner"] == (16, pytest.approx(worst))


def test_input_shapes_and_refusals():
    network = build(plan(2, 1, 1e-2, recursive=True))
    for shape in [(2, 2), (0, 2, 2), (3, 1, 2, 2)]:
        assert np.array_equal(network(np.zeros(shape, int)), np.broadcast_to(np.eye(2), shape))
    for bad, reason in [
        ([np.eye(2), [[0, 0], [np.nextafter(1, 2), 0]]], "matrix 2 has the entry 1.0000000000000002"),
        (np.full((2, 2), np.nan), "entry nan"),
        (np.eye(3), "2×2"),
        (1j * np.eye(2), "real numbers"),
    ]:
        with pytest.raises(UserError, match=reason):
            network(bad)

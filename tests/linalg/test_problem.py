"""Distributions, families, shapes, rejection and flag validation."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest

from src.config.data import DataConfig
from src.linalg import FAMILIES, Problem, ignored_flags, register_family, registry
from src.linalg.families import hadamard
from src.utils import UserError

pytestmark = pytest.mark.filterwarnings("error")


def problem(n=None, **flags):
    return Problem(DataConfig(**({"min_dimension": n, "max_dimension": n} if n else {}), **flags))


def draw(count, n=4, **flags):
    (samples,) = problem(n, **{"operation": "transpose"} | flags).draw(np.random.default_rng(0), count)
    return samples


def kurtosis(x):
    return np.mean(x**4) / np.mean(x**2) ** 2


def off_diagonal(x):
    return x * (1 - np.eye(x.shape[1]))


def is_toeplitz(x):
    return (x[:, 1:, 1:] == x[:, :-1, :-1]).all()


def is_m_matrix(x):
    return (off_diagonal(x) <= 0).all() and (np.linalg.inv(x) >= 0).all()


def is_p_matrix(x):
    subsets = [list(s) for k in range(1, x.shape[1] + 1) for s in combinations(range(x.shape[1]), k)]
    return all((np.linalg.det(x[:, s][:, :, s]) > 0).all() for s in subsets)


PROPERTIES = {
    "general": lambda x: (np.linalg.matrix_rank(x) == x.shape[1]).all(),
    "symmetric": lambda x: (x == x.mT).all(),
    "skew_symmetric": lambda x: (x == -x.mT).all(),
    "rate": lambda x: (off_diagonal(x) >= 0).all() and np.allclose(x.sum(axis=2), 0),
    "covariance": lambda x: (x == x.mT).all() and (np.linalg.eigvalsh(x) > 0).all(),
    "wigner": lambda x: (x == x.mT).all(),
    "positive_definite": lambda x: (x == x.mT).all() and (np.linalg.eigvalsh(x) > 0).all(),
    "orthogonal": lambda x: np.allclose(x @ x.mT, np.eye(x.shape[1])) and abs(x.mean(axis=0)).max() < 0.2,
    "toeplitz": is_toeplitz,
    "hankel": lambda x: is_toeplitz(x[:, ::-1]),
    "circulant": lambda x: (np.roll(x, 1, axis=(1, 2)) == x).all(),
    "stochastic": lambda x: (x >= 0).all() and np.allclose(x.sum(axis=2), 1),
    "band": lambda x: not np.triu(x, 3).any() and not np.tril(x, -3).any(),
    "z_matrix": lambda x: (off_diagonal(x) <= 0).all(),
    "m_matrix": is_m_matrix,
    "h_matrix": lambda x: is_m_matrix(np.abs(x) - 2 * np.abs(off_diagonal(x))),
    "p_matrix": is_p_matrix,
    "hadamard": lambda x: (np.abs(x) == 1).all() and (x @ x.mT == x.shape[1] * np.eye(x.shape[1])).all(),
}


@pytest.mark.parametrize("family", sorted(registry.BUILT_IN_FAMILIES))
def test_each_family_has_its_defining_property(family):
    for n in (1, 2, 4):
        x = draw(300, n, matrix_type=family).inputs
        assert PROPERTIES[family](x)
    assert len(np.unique(x, axis=0)) > 200
    assert family == "general" or not PROPERTIES[family](draw(300).inputs)


def test_covariances_have_the_chosen_condition_number():
    values = draw(
        50, operation="eigenvalues", matrix_type="covariance", condition_number=1e3, max_input_coeff=2
    ).targets
    np.testing.assert_allclose(values[:, [0, -1], 0], [[2, 2e-3]] * 50, rtol=1e-10)


@pytest.fixture
def mine():
    yield lambda draw, **options: register_family("mine", draw, **options)
    FAMILIES.pop("mine", None)


def test_a_registered_family_is_scaled_only_if_it_asks(mine):
    mine(lambda rng, count, n: np.ones((count, n, n), dtype=int))
    assert (draw(3, matrix_type="mine").inputs == 1).all()
    assert "does not scale" in problem(matrix_type="mine", max_input_coeff=2).notes()[0]
    with pytest.raises(UserError, match="symmetric input"):
        problem(operation="eigenvalues", matrix_type="mine")
    mine(lambda rng, count, n, p: np.full((count, n, n), p), scaled=True, symmetric=True, flags=["p"])
    assert draw(3, operation="eigenvalues", matrix_type="mine", p=3).targets[:, 0, 0] == pytest.approx([60] * 3)


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (lambda rng, count, n: 1 / 0, r"draw\(rng, 3, 4\) of --matrix_type mine raised ZeroDivisionError"),
        (lambda rng, n: np.eye(n), "mine raised TypeError"),
        (lambda rng, count, n: np.eye(n), r"shape \(4, 4\), not real numbers of shape \(3, 4, 4\)"),
        (lambda rng, count, n: np.ones((count, n, n), complex), "gave complex128"),
    ],
)
def test_a_faulty_family_is_named(mine, faulty, message):
    mine(faulty)
    with pytest.raises(UserError, match=message):
        draw(3, matrix_type="mine")
    with pytest.raises(UserError, match="built in"):
        register_family("rate", faulty)


def test_ignored_flags_include_those_of_an_ignored_family():
    config = DataConfig("matrix_sum", matrix_type="band", bandwidth=1, p=2)
    assert set(ignored_flags(config)) == {"matrix_type", "bandwidth", "p"}
    assert ignored_flags(DataConfig(matrix_type="band", bandwidth=1)) == {}


def test_family_details():
    assert ((draw(5, 5, matrix_type="band", bandwidth=2).inputs != 0) == (np.tri(5, k=2) > np.tri(5, k=-3))).all()
    variance = draw(4000, matrix_type="wigner").inputs.var(axis=0)
    np.testing.assert_allclose(variance, 25 / 3 * (1 + np.eye(4)), rtol=0.1)
    sizes = [n for n in range(1, 101) if hadamard(n) is not None]
    assert set(sizes) == {1, 2, *range(4, 101, 4)} - {52, 92, 100}
    assert all(PROPERTIES["hadamard"](hadamard(n)[None]) for n in sizes)
    assert [r for _, r, _ in problem(matrix_type="hadamard", max_dimension=9).shapes()] == [4, 8]


@pytest.mark.parametrize(
    ("generator", "deviation", "tails", "bounded"),
    [
        ("uniform", 1, 1.8, True),
        ("gaussian", 1, 3, False),
        ("normal", 1, 3, False),
        ("truncated_gaussian", 0.815, 2.23, True),
    ],
)
def test_laws_of_entries(generator, deviation, tails, bounded):
    x = draw(4000, generator=generator).inputs
    assert x.std() == pytest.approx(deviation * 5 / 3**0.5, rel=0.01)
    assert kurtosis(x) == pytest.approx(tails, rel=0.03)
    assert (np.abs(x).max() <= 5) == bounded


def test_notes():
    assert "normal" in problem(generator="gaussian").notes()[0]
    assert "--generator has no effect" in problem(matrix_type="covariance", generator="normal").notes()[0]
    assert len(problem(force_dim=True, sigma=0.3).notes()) == 2
    assert problem(generator="normal", sigma=0).notes() == []


def test_each_matrix_draws_a_whole_range():
    ranges = np.abs(draw(300, 12, min_input_coeff=2).inputs).max(axis=(1, 2))
    assert set(ranges.round()) == {2, 3, 4, 5} and (ranges.round() - ranges).max() < 0.4


@pytest.mark.parametrize(
    ("name", "tails", "positive"),
    [
        ("semicircle", 2, False),
        ("positive", 2, True),
        ("uniform", 1.8, False),
        ("gaussian", 3, False),
        ("laplace", 6, False),
        ("positive2", 6, True),
    ],
)
def test_laws_of_eigenvalues(name, tails, positive):
    values = draw(3000, 8, operation="eigenvalues", eigen_distribution=name).targets
    assert np.mean(values**2) == pytest.approx(25 * 8 / 3, rel=0.04)
    assert kurtosis(values) == pytest.approx(tails, rel=0.1)
    assert (values >= 0).all() == positive


def test_marcenko_and_mixtures():
    values = draw(2000, 5, operation="eigenvalues", eigen_distribution="marcenko").targets
    assert (values >= 0).all() and values.mean() == pytest.approx(5 * 5 / 3, rel=0.02)
    values = draw(2000, 5, operation="eigenvalues", eigen_distribution="semicircle,positive").targets
    assert (values[:, -1] > 0).mean() == pytest.approx(0.5, abs=0.04)


def test_noise_touches_the_input_only():
    samples = draw(2000, noisy_input=True, sigma=0.1)
    assert np.abs(samples.targets).max() <= 5
    assert (samples.inputs - samples.targets.mT).std() == pytest.approx(0.5 / 3**0.5, rel=0.02)
    x = draw(5, operation="eigenvalues", noisy_input=True).inputs
    assert (x == x.mT).all()


def test_forced_shapes():
    shapes = problem(operation="cotraining", force_dim=True, first_dimension=2, second_dimension=7).shapes()
    assert [shape[1:] for shape in shapes] == [(2, 7), (7, 4), (2, 8), (7, 4), (3, 3), (3, 3), (3, 3)]


def test_tasks_and_shapes_are_uniform_and_groups_are_multiples():
    mixed = problem(operation="cotraining", cotraining_tasks="AE", min_dimension=2, max_dimension=3, rectangular=True)
    assert [operation.letter for operation in mixed.operations.values()] == ["A", "E"]
    groups = mixed.draw(np.random.default_rng(0), 8000, multiple=4)
    sizes = Counter({(group.task, *group.inputs.shape[1:]): len(group) for group in groups})
    assert list(sizes) == mixed.shapes() and sizes.total() == 8000
    assert not any(size % 4 for size in sizes.values())
    np.testing.assert_allclose(list(sizes.values()), [1000] * 4 + [2000] * 2, rtol=0.2)
    assert mixed.draw(np.random.default_rng(0), 0) == []


def test_rejection_keeps_the_conditional_distribution():
    logs = problem(operation="matrix_logarithm")
    (samples,) = logs.draw(np.random.default_rng(0), 5000)
    x = np.random.default_rng(1).uniform(-5, 5, (15000, 3, 3))
    z = np.linalg.eigvals(x)
    real = ~((z.imag == 0) & (z.real < 0)).any(axis=1)
    assert len(samples) == 5000 and np.isfinite(samples.targets).all()
    assert logs.redrawn_share == pytest.approx(1 - real.mean(), abs=0.02)
    np.testing.assert_allclose(samples.inputs.mean(axis=0), x[real].mean(axis=0), atol=0.2)


def test_accept_and_indexing():
    (samples,) = problem().draw(np.random.default_rng(0), 99, accept=lambda s: s.inputs[:, 0, 0] > 4)
    assert len(samples) == 99 and (samples.inputs[:, 0, 0] > 4).all()
    assert [len(samples[index]) for index in (slice(5), np.arange(99) < 7, np.array([3, 1]))] == [5, 7, 2]


def test_draws_depend_on_the_generator_alone_even_in_threads():
    def targets(source, seed):
        return [group.targets.tobytes() for group in source.draw(np.random.default_rng(seed), 300)]

    flags = {"operation": "matrix_logarithm", "max_dimension": 4}
    shared = problem(**flags)
    with ThreadPoolExecutor(3) as pool:
        together = list(pool.map(lambda seed: targets(shared, seed), range(6)))
    assert together == [targets(problem(**flags), seed) for seed in range(6)]


@pytest.mark.parametrize(
    ("flags", "accept", "advice"),
    [
        ({"operation": "matrix_logarithm", "matrix_type": "symmetric", "n": 8}, None, "--complex_targets real_part"),
        ({"operation": "matrix_sqrt", "matrix_type": "symmetric", "n": 40}, None, "positive_definite"),
        ({"operation": "matrix_cube", "max_input_coeff": 1e200}, None, "--max_input_coeff"),
        ({"operation": "matrix_logarithm", "complex_targets": "ask"}, None, "--complex_targets reject"),
        ({}, lambda samples: np.zeros(len(samples), bool), "--output_encoding"),
    ],
)
def test_a_barren_distribution_names_the_flags_that_help(flags, accept, advice):
    with pytest.raises(UserError, match=advice):
        problem(**flags).draw(np.random.default_rng(0), 10**6, accept=accept)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ({"operation": "matrix_exp"}, "Did you mean matrix_exponential"),
        ({"operation": "eigenvlaues"}, "Did you mean eigenvalues"),
        ({"matrix_type": "random"}, "general"),
        ({"generator": "cauchy"}, "truncated_gaussian"),
        ({"operation": "eigenvalues", "eigen_distribution": "laplace,wide"}, "'wide'"),
        ({"operation": "cotraining", "cotraining_tasks": "TX"}, "T transpose"),
        ({"operation": "eigenvalues", "matrix_type": "toeplitz"}, "symmetric input"),
        ({"operation": "matrix_sum", "matrix_type": "toeplitz"}, "--matrix_type"),
        ({"matrix_type": "hadamard"}, "multiple of 4"),
        ({"min_input_coeff": 1.2, "max_input_coeff": 1.8}, "whole number"),
        ({"function": "x"}, "--function"),
        ({"p": 2}, "--p"),
        ({"bandwidth": 1}, "--bandwidth"),
        ({"condition_number": 10}, "--matrix_type covariance"),
        ({"rectangular": True}, "--rectangular"),
        ({"first_dimension": 2}, "--force_dim"),
        ({"classic_eval": True}, "--classic_eval"),
        ({"complex_input": True}, "singularvalues"),
        ({"cotraining_tasks": "TA"}, "--cotraining_tasks"),
        ({"eigen_distribution": "laplace"}, "--eigen_distribution"),
    ],
)
def test_bad_and_ignored_flags_are_refused(flags, message):
    with pytest.raises(UserError, match=message):
        problem(**flags)

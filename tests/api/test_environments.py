"""Every operation through every environment that takes it."""

import numpy as np
import pytest
import scipy.linalg
import torch

import src
from src.data.datasets import Synthetic
from src.data.sources import Lanes
from src.envs.setup import Setup
from src.utils import UserError

CASES = [
    *(
        {"operation": name, "rectangular": True, "min_dimension": 2, "max_dimension": 3}
        for name in (
            "transpose",
            "matrix_sum",
            "matrix_vector",
            "matrix_product",
            "singularvalues",
            "singularvectors",
            "cotraining",
        )
    ),
    *(
        {"operation": name, "dimension": 2}
        for name in ("eigenvalues", "eigenvectors", "invert_matrix", "syminverse", "matrix_cube")
    ),
    {"operation": "matrix_fractional_power", "p": 0.3, "matrix_type": "positive_definite", "dimension": 2},
    {"operation": "matrix_function", "function": "(1+x)/(1+2*x+2*x**2)", "dimension": 2, "noisy_input": True},
]


@pytest.mark.parametrize("env", ["matrix_function", "numeric", "tokens"])
@pytest.mark.parametrize("flags", CASES, ids=lambda flags: flags["operation"])
def test_the_transformers_take_every_operation(tiny, env, flags):
    model = src.train(**tiny(env, **flags, encoding="P1000"))
    for group in Synthetic(Setup.of(model.config)).problem.draw(np.random.default_rng(0), 4):
        answers = model.predict(group.inputs, task=group.task, beam_size=2, raw=True)
        assert answers.shape == group.targets.shape
        assert env != "matrix_function" or np.isfinite(answers).all()


@pytest.mark.parametrize(
    ("env", "flags", "mse"),
    [
        ("mlp", {"operation": "matrix_exponential", "dimension": 2, "train_size": 2000}, 0.1),
        ("fourier", {"operation": "matrix_exponential", "dimension": 2, "train_size": 2000}, 0.3),
        (
            "fourier",
            {"operation": "matrix_exponential", "dimension": 2, "train_size": 2000, "fourier_features": False},
            0.3,
        ),
        (
            "cnn",
            {
                "complex_input": True,
                "force_dim": True,
                "first_dimension": 3,
                "second_dimension": 2,
                "train_size": 2000,
                "optimizer": "adam,lr=0.01",
            },
            0.6,
        ),
        ("equivariant", {"operation": "singularvalues"}, 0.1),
        ("equivariant", {"operation": "eigenvalues"}, 0.1),
        ("equivariant", {"operation": "eigenvectors"}, 0.1),
        ("matrix_function", {"operation": "eigenvalues"}, 0.1),
        ("matrix_function", {"operation": "matrix_sum", "dimension": 2, "encoding": "FP15"}, 0.1),
    ],
)
def test_each_environment_beats_the_constant_answer(tiny, env, flags, mse):
    score = src.evaluate(src.train(**tiny(env, epoch_size=6400, batch_size=32, eval_size=200, **flags)))
    assert score["mse"] < mse * score["mse_floor"]


def test_the_score_is_what_predictions_get_against_scipy(tiny):
    model = src.train(**tiny("equivariant", operation="matrix_exponential", max_input_coeff=1, epoch_size=3200))
    x = np.random.default_rng(0).uniform(-1, 1, (300, 3, 3))
    truth = scipy.linalg.expm(x)
    errors = np.abs(model.predict(x, raw=True) - truth).sum((1, 2)) / np.abs(truth).sum((1, 2))
    tolerance = float(np.quantile(errors, 0.3))
    score = src.evaluate(model, data=x, float_tolerance=tolerance)
    assert (score["count"], score["accuracy"][str(tolerance)]) == (300, 30)
    assert score["interval"][str(tolerance)] == pytest.approx([25.09, 35.41], abs=0.01)  # Wilson's, for 90 of 300


def test_floor_and_ceiling_of_the_sign(tiny):
    """About a tenth of general 3×3 signs are I, and rounding the input costs 2% at the finest tolerance."""
    score = src.evaluate(src.train(**tiny()), eval_size=3000)
    assert score["floor"]["0.005"] == pytest.approx(10.5, abs=1.7)
    assert score["ceiling"]["0.005"] == pytest.approx(98, abs=0.8)
    assert sum(part["count"] for part in score["by_condition"].values()) == 3000


def test_training_validation_and_test_matrices_are_disjoint_and_only_training_follows_the_seed(tiny):
    def sets(seed):
        model = src.train(**tiny("equivariant", seed=seed))
        dataset = Synthetic(Setup.of(model.config))
        groups = [dataset.training(model.env, Lanes(range(1), 1)).first_samples()]
        groups += [dataset.held_out(model.env, split)[split].groups for split in ("valid", "test")]
        return [set(group[0].inputs.flat) for group in groups]

    (train, valid, test), (other_train, *others) = sets(0), sets(1)
    assert not (train & valid or train & test or valid & test or train & other_train)
    assert others == [valid, test]


def test_equivariant_predictions_are_differentiable_and_take_any_size(tiny):
    model = src.train(
        **tiny("equivariant", operation="matrix_exponential", max_input_coeff=2, epoch_size=1600, max_dimension=4)
    )
    a = torch.tensor(np.random.default_rng(0).uniform(-2, 2, (5, 5)), requires_grad=True)
    step = 1e-2 * torch.ones(5, 5).triu()
    (gradient,) = torch.autograd.grad(model.predict(a, raw=True).trace(), a)
    difference = (model.predict(a + step, raw=True) - model.predict(a - step, raw=True)).trace().item() / 2
    assert (gradient * step).sum().item() == pytest.approx(difference, rel=0.05)


def test_hypotheses_are_real_tokens_with_their_probabilities(tiny):
    model = src.train(**tiny(output_encoding="FP15", dimension=2))
    a = [[1.0, 2.0], [3.0, -4.0]]
    (hypotheses,) = model.generate(a, beam_size=4)
    assert len({h.tokens for h in hypotheses}) == 4
    assert all(h.log_prob < 0 for h in hypotheses)
    np.testing.assert_allclose(
        [float(word[1:]) * 1e-9 for word in hypotheses[0].tokens.split()[2:]], hypotheses[0].matrix.flat
    )
    np.testing.assert_array_equal(hypotheses[0].matrix, model.predict(a, beam_size=4, raw=True))


@pytest.mark.parametrize("env", ["matrix_function", "numeric", "tokens"])
def test_attention_maps_are_distributions_and_the_decoders_are_causal(tiny, env):
    maps = src.train(**tiny(env, dimension=2)).attention(np.ones((3, 2, 2)) + np.eye(2))
    assert len(maps) == 3
    for name, weights in maps.items():
        np.testing.assert_allclose(weights.sum(-1), 1, atol=0.02)
        assert weights.shape[:2] == (3, 2)
        assert np.triu(weights, 1).any() != ("decoder" in name and "self" in name)


def test_a_registered_operation_trains(tiny):
    src.register_operation("test_square", lambda a: a @ a, spectral="function")
    score = src.evaluate(src.train(**tiny("equivariant", operation="test_square", epoch_size=9600)))
    assert score["mse"] < 0.1 * score["mse_floor"]


def test_a_users_matrices_are_split_without_leaks(tiny):
    x = np.random.default_rng(0).uniform(-100, 100, (50, 2, 2))
    model = src.train(**tiny(data=np.concatenate([x, x])))
    assert src.evaluate(model.path)["count"] == 5
    assert list(model.check(np.stack([x[0], 10 * x[0]]), x[:2])["outside_training_range"]) == [False, True]


@pytest.mark.parametrize(
    ("matrices", "message"),
    [
        (np.ones((4, 4)), "trained on 3×3"),
        (np.full((3, 3), np.nan), "NaN"),
        ([[1, 2], [3]], "ragged"),
        (1j * np.eye(3), "complex"),
        (np.ones(9), "shape"),
    ],
)
def test_bad_input_is_refused(tiny, matrices, message):
    with pytest.raises(UserError, match=message):
        src.train(**tiny("mlp")).predict(matrices)


def test_an_input_past_the_encodings_range_gives_nan_and_spares_the_rest(tiny):
    answers = src.train(**tiny(encoding="FP15")).predict(np.stack([np.eye(3), 1e12 * np.eye(3)]), raw=True)
    assert np.isfinite(answers[0]).all() and np.isnan(answers[1]).all()


@pytest.mark.parametrize("n", [3, 5])
@pytest.mark.parametrize("name", ["exp", "log", "sign", "sin", "cos"])
def test_the_shipped_models_agree_with_scipy(name, n):
    """They are format 1 checkpoints, so this also holds later releases to opening those."""
    x = np.random.default_rng(n).uniform(-5, 5, (100, n, n))
    truth = np.real([getattr(scipy.linalg, f"{name}m")(matrix) for matrix in x])
    errors = np.abs(src.load(f"{name}-{n}x{n}").predict(x, raw=True) - truth).sum((1, 2)) / np.abs(truth).sum((1, 2))
    assert (errors < 0.01).mean() >= 0.92


def test_weights_of_one_size_refuse_another():
    with pytest.raises(UserError, match="trained on 3×3"):
        src.load("exp-3x3").predict(np.eye(4))


@pytest.mark.parametrize(("sizes", "rate"), [((2,), 0.012), ((6,), 0.005), ((2, 4), 0.003)])
def test_a_file_sets_the_sizes_and_the_rate(tiny, tmp_path, sizes, rate):
    rng, file = np.random.default_rng(0), tmp_path / "matrices.jsonl"
    file.write_text("".join(f"{rng.uniform(-1, 1, (n, n)).tolist()}\n" for n in sizes for _ in range(30)))
    flags = tiny("equivariant", data=str(file), operation="matrix_exponential", exp_id="a")
    for config in (src.train(**flags).config, src.train(**flags).config):  # new, then resumed
        assert (config.data.min_dimension, config.data.max_dimension) == (sizes[0], sizes[-1])
        assert f"lr={rate}," in config.train.optimizer
    assert src.train(**flags | {"exp_id": "b", "optimizer": "adam"}).config.train.optimizer == "adam"


def test_a_model_too_large_for_the_memory_is_refused_before_it_is_built(tiny):
    with pytest.raises(src.UserError, match="weights.*needs over .* GB"):
        src.train(**tiny("fourier", dimension=100, n_enc_layers=16, operation="transpose"))


def test_the_limit_on_drawn_sets_does_not_refuse_a_small_file_of_large_matrices(tiny):
    flags = tiny("mlp", operation="transpose", eval_size=2**15, train_size=0)
    model = src.train(**flags, data=np.random.default_rng(0).normal(size=(20, 100, 100)))
    assert model.config.data.max_dimension == 100

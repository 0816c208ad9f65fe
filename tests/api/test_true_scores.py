"""A score counts no training matrix, no answer that rounds to zero, and no flag that did nothing."""

import json

import numpy as np
import pytest
import torch

import src
from src.commands import main
from src.runtime.machine import exact_products

MATRICES = np.random.default_rng(0).uniform(-1, 1, (300, 2, 2))


@pytest.fixture
def on_a_file(tiny, tmp_path):
    np.save(tmp_path / "mine.npy", MATRICES)
    flags = tiny("mlp", operation="transpose", data=str(tmp_path / "mine.npy"), train_size=0, exp_id="a")
    del flags["eval_size"]
    return flags


def test_training_matrices_are_known_by_their_content(on_a_file):
    model = src.train(**on_a_file)
    assert src.evaluate(model.path)["count"] == 30
    shuffled = np.concatenate([MATRICES[::-1], 0.5 * np.eye(2)[None]]).astype(np.float32)
    assert src.evaluate(model.path, data=shuffled)["count"] == 61  # validation, test and the new one
    assert src.evaluate(model.path, data=MATRICES, include_training=True)["count"] == 300
    assert src.evaluate(model.path, eval_seed=1)["count"] < 15  # most of that split was trained on


def test_a_changed_file_is_noticed_before_an_old_result_is_shown(on_a_file):
    src.train(**on_a_file)
    np.save(on_a_file["data"], MATRICES[1:])
    with pytest.raises(src.UserError, match="mine.npy has changed"):
        src.train(**on_a_file)


@pytest.mark.parametrize(
    ("operation", "largest", "side"), [("matrix_cube", 1e-4, "output"), ("matrix_sign", 1e-12, "input")]
)
def test_a_problem_that_rounds_to_zero_is_refused(tiny, operation, largest, side):
    with pytest.raises(src.UserError, match=f"100% of the {side}s are too small"):
        src.train(**tiny(operation=operation, max_input_coeff=largest, encoding="FP15"))


def test_the_redrawn_share_is_stored_and_a_useless_model_is_called_so(tiny, words, tmp_path, capsys):
    assert main(["train", *words(tiny("mlp", operation="matrix_logarithm", exp_id="a", eval_size=1000))]) == 0
    assert "no better than a constant" in capsys.readouterr().out
    redrawn = json.loads((tmp_path / "debug/a/result.json").read_text())["score"]["redrawn"]
    assert redrawn == pytest.approx(66, abs=4)  # a third of general 3×3 matrices have a real logarithm


@pytest.mark.parametrize(
    ("env", "flags"),
    [
        ("equivariant", {"beam_size": 3}),
        ("mlp", {"echo": 2}),
        ("equivariant", {"data": MATRICES, "matrix_type": "symmetric"}),
        ("equivariant", {"data": MATRICES, "noisy_input": True}),
    ],
)
def test_a_flag_that_would_do_nothing_is_refused(tiny, env, flags):
    with pytest.raises(src.UserError, match=f"--{list(flags)[-1]}"):
        src.train(**tiny(env, **flags))


def test_evaluate_obeys_the_device_and_explains_a_bare_module():
    model = src.load("exp-3x3", device="cpu")
    absent = "mps" if torch.cuda.is_available() else "cuda"
    with pytest.raises(src.UserError, match=f"no {absent} device"):
        src.evaluate(model, device=absent)
    with pytest.raises(src.UserError, match="register_model"):
        src.evaluate(model.module)


def test_tf32_is_off_inside_and_as_it_was_afterwards(tf32):
    with exact_products(torch.device("cuda")):
        assert torch.backends.cuda.matmul.fp32_precision == "ieee"
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


def test_unused_positions_are_not_counted_as_weights(tiny):
    model = src.train(**tiny("numeric", dimension=2))
    counted = json.loads((model.path / "result.json").read_text())["weights"]
    unused = sum(parameter.numel() for parameter in model.network.parameters()) - counted
    assert 2 * 16 * 4000 < unused < 2 * 16 * 4096  # two tables of 4,096 positions

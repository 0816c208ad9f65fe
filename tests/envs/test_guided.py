"""Guided training: what it is told, and that nothing of it stays in the model."""

import json

import numpy as np
import pytest
import scipy.linalg
import torch

import src
from src.api.settings import resolve
from src.commands import main
from src.config import FLAGS, pick
from src.envs.tokens.lessons import Lesson, hints
from src.envs.tokens.vocabulary import PAD
from src.experiments.bench.setup import fresh
from src.linalg import Samples
from src.model.token_transformer import TokenTransformer

ENCODINGS = ["P10", "P1000", "B1999", "FP15"]


def lesson_of(env, inputs, targets):
    batch = env.encode(Samples(env.config.data.operation, np.array(inputs, float), np.array(targets, float)))
    return Lesson(*(tensor.numpy() for tensor in batch.tensors[:-1]))


def first_attention(layer, **flags):
    """(B, heads, N, N): an untrained encoder layer's attention among the numbers, in FP15."""
    model, dataset = fresh(env_name="tokens", **flags)
    model.network = model.env.for_inference(model.network)
    a = dataset.problem.draw(np.random.default_rng(0), 20)[0].inputs
    numbers = slice(3, 3 + a[0].size)
    return np.asarray(model.attention(a)[f"encoder.layers.{layer}.self_attention"])[:, :, numbers, numbers]


def test_a_lesson_finds_each_number_in_a_ragged_sequence():
    env = fresh(env_name="tokens", encoding="P10", dimension=2, soft_labels=False)[0].env
    a = [[[0, 3.14], [-2, 1]]]
    lesson = lesson_of(env, a, a)
    words = np.array(env.tokens.vocabulary.words)
    assert " ".join(words[lesson.inputs[0, :11]]) == "<s> V2 V2 + 0 E0 + 3 1 4 E-2"
    assert lesson.anchors.tolist() == [[3, 6, 11, 16]]
    assert lesson.numbers[0].tolist() == [4, 4, *[0] * 3, *[1] * 5, *[2] * 5, *[3] * 5, 4, 4, 4]
    assert ((lesson.token_weights > 0) == (lesson.labels != PAD)).all()
    square = np.linalg.matrix_power(a[0], 2) / env.domain.deviation**2 / 2**0.5
    np.testing.assert_allclose(lesson.hints[0, :, 1], square.ravel(), rtol=1e-6)


def test_after_a_digit_that_is_too_low_the_label_is_nine():
    env = fresh(env_name="tokens", encoding="P10", dimension=1)[0].env
    lesson = lesson_of(env, np.ones((400, 1, 1)), np.full((400, 1, 1), 3.01))
    words = np.array(env.tokens.vocabulary.words)
    shown, labels = words[lesson.previous[:, 4:6]], words[lesson.labels[:, 3:6]]
    low = shown[:, 0] == "2"
    assert 50 < low.sum() < 350 and (labels[:, 0] == "3").all()
    assert (labels[low, 1:] == "9").all() and (labels[~low, 1] == "0").all()


@pytest.mark.parametrize(("n", "layer"), [(3, 0), (5, 0), (5, 1)])
def test_the_first_heads_start_on_the_factors_of_a_product(n, layer):
    weights = first_attention(layer, dimension=n)
    sought = weights.mean(0)[: 2 * n, : n * n].argmax(-1)
    row, column = np.divmod(np.arange(n * n), n)
    assert sought.tolist() == [cells.tolist() for k in range(n) for cells in (n * row + k, n * k + column)]


def test_firm_routes_find_the_factors_in_two_operands_whatever_their_values():
    weights = first_attention(0, dimension=5, operation="matrix_product")
    row, column = np.divmod(np.arange(50), 10)
    factors = np.array([cells for k in range(5) for cells in (10 * k + row, 10 * k + 5 + column % 5)])
    assert np.take_along_axis(weights, factors[None, :, :, None], 3).min() > 0.9


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"dimension": 3}, (64, 8, 3, False)),
        ({"dimension": 5}, (80, 10, 5, True)),
        ({"dimension": 5, "enc_emb_dim": 128}, (128, 8, 5, False)),
        ({"dimension": 5, "operation": "transpose"}, (64, 8, 3, False)),
        ({"min_dimension": 2, "max_dimension": 5}, (64, 8, 3, False)),
    ],
)
def test_routes_are_firm_where_a_larger_product_has_a_head_for_each_factor(flags, expected):
    config = resolve({"env_name": "tokens"} | flags).config
    model, guidance = config.model, config.guidance
    assert (model.enc_emb_dim, model.n_enc_heads, guidance.hint_degree, guidance.firm_routes) == expected


def test_the_hints_of_a_five_by_five_matrix_give_its_spectrum_and_its_answer():
    a = np.random.default_rng(0).uniform(-1, 1, (5, 5))
    answer = scipy.linalg.expm(a)
    _, *powers, traces, coefficients = np.split(hints(a[None], answer[None], 3, 5)[0], [1, 2, 3, 4, 9], axis=1)
    np.testing.assert_allclose(powers[-1].reshape(5, 5), np.linalg.matrix_power(a, 4) / 5**1.5)
    eigenvalues = np.linalg.eigvals(a)
    centred = eigenvalues - eigenvalues.mean()
    np.testing.assert_allclose(traces[0, 1:], [(centred**k).sum().real / 5 ** (k - 1) for k in range(2, 6)])
    polynomial = np.sinh(coefficients[0]) / 5 ** np.array([0, 0, 0.5, 1, 1.5])
    np.testing.assert_allclose(np.polyval(polynomial[::-1], centred), np.exp(eigenvalues), rtol=1e-3)


def test_a_remainder_is_what_the_digits_before_leave_of_the_mantissa():
    env = fresh(env_name="tokens", encoding="P10", dimension=2, soft_labels=False)[0].env
    a = [[[0, 3.14], [-0.0275, 100]]]
    lesson = lesson_of(env, a, a)
    asked = lesson.remainder_weights[0] > 0
    assert " ".join(np.array(env.tokens.vocabulary.words)[lesson.labels[0, asked]]) == "3 1 4 2 7 5 1 0 0"
    np.testing.assert_allclose(lesson.remainders[0, asked], [3.14, 0.14, 0.04, 2.75, 0.75, 0.05, 1, 0, 0], atol=1e-6)


@pytest.mark.parametrize(("operation", "pooled"), [("matrix_sign", True), ("eigenvalues", True), ("transpose", False)])
def test_numbers_are_pooled_unless_their_digits_may_be_copied(operation, pooled):
    assert fresh(env_name="tokens", operation=operation)[0].config.guidance.pooled_numbers == pooled


@pytest.mark.parametrize("pooled", [True, False])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_the_plain_model_computes_what_was_trained(encoding, pooled):
    model, _ = fresh(env_name="tokens", encoding=encoding, pooled_numbers=pooled, min_dimension=2, max_dimension=3)
    generator = torch.Generator().manual_seed(0)
    a = np.random.default_rng(0).uniform(-5, 5, (16, 3, 3))
    a[::2, 1] = 0  # which P10 writes in fewer tokens
    lesson = Lesson(*map(torch.from_numpy, lesson_of(model.env, a, a)))
    mask = model.env._mask(lesson.inputs)
    with torch.no_grad():
        for parameter in model.network.parameters():
            parameter += 0.1 * parameter.requires_grad * torch.randn(parameter.shape, generator=generator)
        plain = model.env.for_inference(model.network)
        reading = model.network.encoder.read(lesson.inputs, mask, lesson.anchors)
        trained = model.network.decoder.write(lesson.previous, reading.memory, reading.mask)
        exported = plain.decoder(lesson.previous, mask, plain.encode(lesson.inputs, mask))
    assert (reading.memory.shape[1] == 10) == pooled
    torch.testing.assert_close(exported, trained, rtol=0, atol=2e-3)


@pytest.mark.parametrize("encoding", ENCODINGS)
def test_it_learns_to_write_tokens_with_no_help_from_a_grammar(tiny, encoding):
    flags = {"operation": "transpose", "dimension": 1, "enc_emb_dim": 32, "dec_emb_dim": 32, "batch_size": 32}
    flags |= {"optimizer": "matrix,lr=0.01,warmup_updates=10", "decoder_share": 1, "float_tolerance": 0.3}
    model = src.train(**tiny("tokens", **flags, encoding=encoding, epoch_size=9600, eval_size=100))
    score = json.loads((model.path / "result.json").read_text())["score"]
    assert type(model.network) is TokenTransformer
    assert score["well_formed"] > 95 and score["accuracy"]["0.3"] > 70 > score["floor"]["0.3"]


@pytest.mark.parametrize(
    "flags",
    [
        {"env_name": "tokens", "input_encoding": "P10", "output_encoding": "FP15", "operation": "matrix_logarithm"},
        {"env_name": "numeric", "operation": "matrix_sign", "precision": "fp32", "optimizer": "adam,lr=0.02"},
    ],
)
def test_an_export_is_a_lawt_checkpoint_that_writes_the_same_tokens(tiny, tmp_path, flags):
    model = src.train(**tiny(**flags, dimension=2, epoch_size=800))
    assert main(["export", str(model.path), "--output", str(model.path / "checkpoint.pth")]) == 2
    assert main(["export", str(model.path), "--output", str(tmp_path / "lawt.pth")]) == 0
    content = torch.load(tmp_path / "lawt.pth", weights_only=True)
    assert {"params", "encoder", "decoder", "epoch"} <= content.keys() and "," in content["params"]["input_encoding"]
    exported = src.load(tmp_path / "lawt.pth")
    assert exported.config.run.env_name == "numeric"
    assert exported.config.data.matrix_type == model.config.data.matrix_type
    a = np.random.default_rng(0).uniform(-5, 5, (30, 2, 2))
    with torch.no_grad():
        ours, theirs = (m.env.decode(m.network, flags["operation"], a, m.config.eval).ids for m in (model, exported))
    np.testing.assert_array_equal(ours, theirs)
    assert len(np.unique(ours)) > 2


def test_an_export_has_the_names_and_shapes_that_lawt_wrote(lawt, tmp_path):
    assert main(["export", str(lawt / "mixed_run"), "--output", str(tmp_path / "a.pth")]) == 0
    ours, theirs = (
        torch.load(path, weights_only=True) for path in (tmp_path / "a.pth", lawt / "mixed_run/checkpoint.pth")
    )
    for part in ("encoder", "decoder"):
        torch.testing.assert_close(ours[part], dict(theirs[part]), rtol=0, atol=0)
    assert all(ours["params"][name] == theirs["params"][name] for name in ("n_words", "eos_index", "pad_index"))


@pytest.mark.parametrize("flag", pick(FLAGS, "guidance"))
def test_each_part_of_the_guidance_changes_the_loss_and_leaves_no_weight_unused(flag):
    losses = []
    for value in (3, 5) if flag == "hint_degree" else (True, False):
        model, dataset = fresh(env_name="tokens", encoding="P10", **{flag: value})
        batch = model.env.encode(dataset.problem.draw(np.random.default_rng(0), 4)[0])
        losses.append(model.env.loss(model.network, batch, torch.tensor(0.5)))
        losses[-1].backward()
        assert all(p.grad is not None for p in model.network.parameters() if p.requires_grad)  # as ranks require
    assert losses[0].isfinite() and losses[1].isfinite() and losses[0] != losses[1]


@pytest.mark.parametrize("env", ["tokens", "matrix_function"])
def test_pictures(tiny, tmp_path, env):
    run = str(src.train(**tiny(env, dimension=2, encoding="B1999")).path)
    (tmp_path / "a.txt").write_text("1 2\n3 -4\n")
    assert main(["inspect", run, "--matrix", str(tmp_path / "a.txt"), "--attention", str(tmp_path / "a.svg")]) == 0
    assert ("N-400" if env == "tokens" else "2,1") in (tmp_path / "a.svg").read_text()
    assert main(["inspect", run, "--embeddings", str(tmp_path / "e.png")]) == (0 if env == "tokens" else 2)

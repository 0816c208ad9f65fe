"""Decoding, against exhaustive search and against passes that use no cache."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from src.envs.tokens import code_words
from src.envs.tokens.code_words import best_words, intervals, rank
from src.envs.tokens.encodings import parse_encoding
from src.envs.tokens.search import beam_search
from src.experiments.bench.setup import fresh
from src.linalg import Samples
from src.model.mixture import Mixture


def next_scores(row, prefix):
    return torch.tensor(np.log(np.random.default_rng([row, *prefix, 9]).dirichlet(np.ones(3))), dtype=torch.float32)


class TableStepper:
    """A language over 3 symbols whose next symbol depends on the whole prefix."""

    def __init__(self, rows, beams):
        self.prefixes = [(row,) for row in range(rows) for _ in range(beams)]

    def step(self, previous, width):
        self.prefixes = [(*prefix, int(symbol)) for prefix, symbol in zip(self.prefixes, previous, strict=True)]
        scores, symbols = torch.stack([next_scores(p[0], p[2:]) for p in self.prefixes]).topk(min(width, 3))
        return symbols, scores

    def reorder(self, rows):
        self.prefixes = [self.prefixes[row] for row in rows]


def total(row, sequence):
    return sum(float(next_scores(row, sequence[:at])[symbol]) for at, symbol in enumerate(sequence))


@pytest.mark.parametrize("penalty", [0.0, 1.0, 2.0])
def test_a_wide_beam_ranks_closed_sequences_as_exhaustive_search_does(penalty):
    found, exists = beam_search(TableStepper(3, 30), torch.zeros(3, dtype=torch.long), 4, 30, 0, penalty, False)
    sequences = [(*body, 0) for length in range(4) for body in itertools.product((1, 2), repeat=length)]
    for row in range(3):
        ranked = sorted(sequences, key=lambda s: -total(row, s) / len(s) ** penalty)
        assert found[row][exists[row]].tolist() == [[*s, *[0] * (4 - len(s))] for s in ranked]


def test_a_wide_beam_of_fixed_length_is_exhaustive():
    found, _ = beam_search(TableStepper(2, 27), torch.zeros(2, dtype=torch.long), 3, 27)
    for row in range(2):
        assert list(map(tuple, found[row].tolist())) == sorted(
            itertools.product(range(3), repeat=3), key=lambda s: -total(row, s)
        )


def random_mixture(count, seed=0):
    generator = torch.Generator().manual_seed(seed)
    weights, centres, spreads = (torch.randn(k, count, generator=generator, dtype=torch.float64) for k in (4, 3, 3))
    weights = weights.log_softmax(0)
    return Mixture(weights[1:], centres, (2 * spreads - 3).exp(), weights[:1])


def every_code(encoding):
    return np.arange(-encoding.top, encoding.top + 1)[:, None]


@pytest.mark.parametrize("name", ["FP15", "FP15,1,3", "float,1,10"])
def test_the_mixture_is_a_distribution_over_code_words(name):
    encoding = parse_encoding(name)
    parts = intervals(encoding, every_code(encoding))
    np.testing.assert_allclose(random_mixture(5).log_mass(*map(torch.from_numpy, parts)).exp().sum(0), 1, atol=1e-9)


def test_wider_intervals_above_a_power_of_ten_do_not_pull_the_answer():
    one = torch.ones(3, 1, dtype=torch.float64)
    mixture = Mixture((one / 3).log(), 0.993 * one, 0.01 * one, -50 * one[:1])
    encoding = parse_encoding("FP15")
    codes = every_code(encoding)
    assert encoding.values(codes[rank(mixture, encoding, codes).argmax()]) == 0.993


@pytest.mark.parametrize("name", ["FP15,1,3", "float,1,10"])
@pytest.mark.parametrize("count", [1, 4])
def test_the_words_near_the_modes_are_nearly_always_the_best_of_all(name, count):
    mixture, encoding = random_mixture(200), parse_encoding(name)
    codes, scores = best_words(Mixture(*(field.float() for field in mixture)), encoding, count)
    table = rank(mixture, encoding, every_code(encoding)).T
    torch.testing.assert_close(scores, table.gather(1, codes + encoding.top).float(), atol=1e-4, rtol=1e-4)
    assert all(len(set(row)) == count for row in codes.tolist())
    assert (scores > table.topk(count).values - 0.01).all(1).float().mean() > 0.97


def shaken(flags):
    model, dataset = fresh(**flags, precision="fp32")
    generator = torch.Generator().manual_seed(0)
    with torch.no_grad():
        for parameter in model.network.parameters():
            parameter += 0.1 * torch.randn(parameter.shape, generator=generator).to(parameter.device)
    return model, dataset.problem.draw(np.random.default_rng(0), 6)[0]


@torch.no_grad()
def test_the_number_decoder_finds_the_best_of_all_answers(tiny):
    """Two numbers of one digit each can be enumerated, and scored without the cache."""
    flags = tiny(
        operation="transpose",
        force_dim=True,
        first_dimension=2,
        second_dimension=1,
        output_encoding="FP15,0,2",
        device="cpu",
    )
    model, samples = shaken(flags)
    env, encoding = model.env, model.env.tokens.target
    found = env.decode(model.network, "transpose", samples.inputs, replace(model.config.eval, beam_size=40)).values
    codes = np.array(list(itertools.product(range(-encoding.top, encoding.top + 1), repeat=2)))
    values = encoding.values(codes)
    for x, hypotheses in zip(env.round_inputs(samples.inputs), found, strict=True):
        inputs = torch.tensor(x, dtype=torch.float32).expand(len(codes), 2, 1)
        _, encoded = model.network.encode(inputs, env._layout(("transpose", 2, 1)))
        mixture = model.network.decode(encoded, torch.tensor(values[:, :1] * [0, 1], dtype=torch.float32))
        scores = rank(Mixture(*(field.double() for field in mixture)), encoding, codes[None]).sum((0, 2))
        np.testing.assert_array_equal(hypotheses[:5, 0], values[scores.topk(5).indices])
        every = Samples("transpose", inputs.numpy().astype(float), values[:, None])
        assert np.exp(env.log_probs(model.network, every)).sum() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize("passes", [25, 2])
def test_decoding_all_numbers_at_once_gives_the_answer_of_decoding_in_order(tiny, monkeypatch, passes):
    model, samples = shaken(tiny(operation="transpose", dimension=5, encoding="float,1,10", device="cpu"))
    calls, decode = [], model.network.decode
    monkeypatch.setattr(model.network, "decode", lambda *args: calls.append(args[1].shape[1]) or decode(*args))

    @torch.no_grad()
    def answers(most_passes):
        calls.clear()
        monkeypatch.setattr(code_words, "MOST_PASSES", most_passes)
        return model.env.decode(model.network, "transpose", samples.inputs, model.config.eval).values

    in_order = answers(0)
    assert calls == [1] * 25
    np.testing.assert_array_equal(answers(passes), in_order)
    assert calls[:2] == [25, 25]
    assert (1 in calls) == (passes == 2)


@torch.no_grad()
@pytest.mark.parametrize("beams", [1, 3])
def test_cached_token_decoding_scores_as_a_full_pass_does(tiny, beams):
    model, samples = shaken(
        tiny("numeric", operation="transpose", dimension=1, encoding="float,0,2", max_encoder_dimension=1, device="cpu")
    )
    env, network = model.env, model.network
    network.decoder.proj.bias[0] += 3  # so that sequences close
    ids = env.decode(
        network, "transpose", samples.inputs, replace(model.config.eval, beam_size=beams, beam_length_penalty=0)
    ).ids
    sources, mask = env._read(network, env._inputs("transpose", samples.inputs))
    totals = []
    for hypothesis in torch.from_numpy(ids).unbind(1):
        scores = network.decoder.proj(
            network.decoder(torch.nn.functional.pad(hypothesis[:, :-1], (1, 0)), mask, sources)
        ).log_softmax(2)
        live = (hypothesis == 0).cumsum(1) - (hypothesis == 0).long() == 0
        totals.append((scores.gather(2, hypothesis[..., None])[..., 0] * live).sum(1))
        if beams == 1:
            assert (scores.argmax(2) == hypothesis)[live].all()
    assert (torch.stack(totals).diff(dim=0) < 0).all()

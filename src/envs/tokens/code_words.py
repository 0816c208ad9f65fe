"""Choosing an encoding's code words from the number-aware transformer's distributions."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ...model.attention import Cache
from ...model.mixture import Mixture
from ...model.number_transformer import Encoded, NumberTransformer
from ..base import LARGEST, as_tensor
from .encodings import Encoding
from .search import beam_search

NUMBERS_PER_CALL = 400  # a call of the decoder has a fixed cost, about that of this many numbers
LONG = 600  # at this length, attention doubles a number's cost


def intervals(encoding: Encoding, codes: np.ndarray) -> list[np.ndarray]:
    """Each code's value, and how far below and above it numbers still round to it. The end codes take the tails."""
    values, below, above = encoding.neighbourhoods(codes)
    below[codes <= -encoding.top] = above[codes >= encoding.top] = LARGEST
    return [values, below, above]


def rank(mixture: Mixture, encoding: Encoding, codes: np.ndarray) -> Tensor:
    """The score that decoding maximises, for codes (C, ...): the log of each code word's mean density.

    Probability alone would favour 1.00 over 0.999, whose interval is ten times narrower. Zero's point mass has no
    width, so it is spread like the densest component, and wins if it is the more probable of the two.
    """
    values, below, above = map(torch.from_numpy, intervals(encoding, codes))
    densest = (mixture.log_weights - mixture.spreads.log()).max(0, keepdim=True).indices
    # Words too narrow for the mixture's precision, as zero's can be, are widened. That keeps their mean density.
    least = (1e-20 * mixture.spreads.amax(0)).clamp_min(1e-37)
    below, above = (side.to(least.dtype).maximum(least) for side in (below, above))
    widths = below + above
    widths = torch.where(values == 0, widths.maximum(4 * mixture.spreads.gather(0, densest)), widths)
    return mixture.log_mass(values, below, above) - widths.log()


def best_words(mixture: Mixture, encoding: Encoding, count: int) -> tuple[Tensor, Tensor]:
    """The `count` best codes (N, count) of each of N distributions, and their scores."""
    mixture = Mixture(*(field.flatten(1).cpu() for field in mixture))
    # They lie next to a mode of the density, or at zero. Each mode's window starts past the one before.
    top, span = encoding.top, 2 * count - 1
    starts = encoding.codes(mixture.modes().numpy()).clip(-top, top) + 1 - count
    if count > 1:
        offsets = span * np.arange(len(starts))[:, None]
        starts = np.maximum.accumulate(np.sort(starts, 0) - offsets) + offsets
    near = (starts[:, None] + np.arange(span)[:, None]).reshape(-1, starts.shape[1])
    codes = np.concatenate([np.zeros_like(near[:1]), near.clip(-top, top)])
    scores = rank(mixture, encoding, codes).nan_to_num_(-math.inf, neginf=-math.inf)
    scores[1:].masked_fill_(torch.from_numpy((near == 0) | (near != codes[1:])), -math.inf)
    scores, index = scores.max(0, keepdim=True) if count == 1 else scores.topk(count, 0)
    return torch.from_numpy(codes).gather(0, index).T, scores.T


def _numbers(encoding: Encoding, codes: Tensor, encoded: Encoded) -> Tensor:
    """What the decoder reads of the words that it has written."""
    return as_tensor(encoding.values(codes.numpy()).clip(-LARGEST, LARGEST)).to(encoded.scale.device)


class _Stepper:
    def __init__(self, model: NumberTransformer, encoded: Encoded, encoding: Encoding) -> None:
        self.model, self.encoded, self.encoding = model, encoded, encoding
        self.caches = [Cache(encoded.estimate.shape[1]) for _ in encoded.sources]

    def step(self, previous: Tensor, width: int) -> tuple[Tensor, Tensor]:
        numbers = _numbers(self.encoding, previous[:, None], self.encoded)
        return best_words(self.model.decode(self.encoded, numbers, self.caches), self.encoding, width)

    def reorder(self, rows: Tensor) -> None:
        for cache in self.caches:
            cache.reorder(rows.to(self.encoded.scale.device))


def usual_passes(length: int) -> float:
    return 1 + math.log2(length)


def _settle(model: NumberTransformer, encoded: Encoded, encoding: Encoding) -> tuple[Tensor, Tensor]:
    """Greedy decoding of a few matrices, without a call for each number (Jacobi iteration).

    From the encoder's estimate, each pass chooses every word again, given the last pass's earlier words. A row that
    no longer changes is the greedy answer. Returns codes (B, T), and the rows that have not settled at the cost of
    decoding in order.
    """
    count, length = encoded.estimate.shape
    codes = torch.from_numpy(encoding.codes(encoded.estimate.cpu().double().numpy()).clip(-encoding.top, encoding.top))
    rows, row_cost = torch.arange(count), length * (1 + length / LONG) / NUMBERS_PER_CALL
    budget = length + count * row_cost
    if budget < usual_passes(length) * (1 + count * row_cost):
        return codes, rows
    while len(rows) and (budget := budget - 1 - len(rows) * row_cost) > 0:
        guess = codes[rows]
        mixture = model.decode(encoded.take(rows), _numbers(encoding, F.pad(guess[:, :-1], (1, 0)), encoded))
        codes[rows] = chosen = best_words(mixture, encoding, 1)[0].view_as(guess)
        rows = rows[(chosen != guess)[:, :-1].any(1)]
    return codes, rows


def search_words(model: NumberTransformer, encoded: Encoded, encoding: Encoding, beams: int) -> tuple[Tensor, Tensor]:
    """Hypotheses (B, beams, T) of codes, best first, and whether each exists (B, beams)."""

    def in_order(part: Encoded) -> tuple[Tensor, Tensor]:
        count, length = part.estimate.shape
        return beam_search(_Stepper(model, part, encoding), torch.zeros(count, dtype=torch.int64), length, beams)

    if beams > 1:
        return in_order(encoded)
    codes, rest = _settle(model, encoded, encoding)
    if len(rest):
        codes[rest] = in_order(encoded.take(rest))[0][:, 0]
    return codes[:, None], torch.ones(len(codes), 1, dtype=torch.bool)

"""Choosing an encoding's numbers, or code words, from the number-aware transformer's distributions."""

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

# Up to these sizes a call of the decoder costs more than its numbers do, so decoding them all at once pays.
FEW_MATRICES = 8
FEW_NUMBERS = 4096
MOST_PASSES = 24
MOST_WORDS = 40  # that one hypothesis may go on with, or the time would grow as the square of the beam


def intervals(encoding: Encoding, codes: np.ndarray) -> list[np.ndarray]:
    """Each code's value, and how far below and above it numbers still round to it. The end codes take the tails."""
    values, below, above = encoding.neighbourhoods(codes)
    below[codes <= -encoding.top] = LARGEST
    above[codes >= encoding.top] = LARGEST
    return [values, below, above]


def rank(mixture: Mixture, encoding: Encoding, codes: np.ndarray) -> Tensor:
    """The score that decoding maximises, for codes (C, ...): the log of each code word's mean density.

    Probability alone would favour 1.00 over 0.999, whose interval is ten times narrower.
    """
    values, below, above = map(torch.from_numpy, intervals(encoding, codes))
    # Intervals too narrow for float32, as zero's can be, are widened. That keeps their mean density.
    narrowest = (1e-20 * mixture.spreads.amax(0)).clamp_min(1e-37)
    below = below.to(narrowest.dtype).maximum(narrowest)
    above = above.to(narrowest.dtype).maximum(narrowest)
    # Zero's point mass is spread like the densest component, whose peak is 1 / (4 spread). So the likelier one wins.
    densest = (mixture.log_weights - mixture.spreads.log()).max(0, keepdim=True).indices
    widths = below + above
    widths = torch.where(values == 0, widths.maximum(4 * mixture.spreads.gather(0, densest)), widths)
    return mixture.log_mass(values, below, above) - widths.log()


def _near_modes(mixture: Mixture, encoding: Encoding, count: int) -> np.ndarray:
    """Distinct codes (C, N): a window that reaches `count` words from each mode of each distribution."""
    span = 2 * count - 1
    starts = encoding.codes(mixture.modes().numpy()).clip(-encoding.top, encoding.top) - (count - 1)
    if count > 1:  # move each window past the one before
        offsets = span * np.arange(len(starts))[:, None]
        starts = np.maximum.accumulate(np.sort(starts, 0) - offsets) + offsets
    return (starts[:, None] + np.arange(span)[:, None]).reshape(-1, starts.shape[1])


def best_words(mixture: Mixture, encoding: Encoding, count: int) -> tuple[Tensor, Tensor]:
    """The `count` best codes (N, count) of each of N distributions, and their scores: near a mode, or zero."""
    mixture = Mixture(*(field.flatten(1).cpu() for field in mixture))
    near = _near_modes(mixture, encoding, count)
    codes = np.concatenate([np.zeros_like(near[:1]), near.clip(-encoding.top, encoding.top)])
    scores = rank(mixture, encoding, codes).nan_to_num_(-math.inf, neginf=-math.inf)
    repeated = (near == 0) | (np.abs(near) > encoding.top)
    scores[1:].masked_fill_(torch.from_numpy(repeated), -math.inf)
    scores, index = scores.max(0, keepdim=True) if count == 1 else scores.topk(count, 0)
    return torch.from_numpy(codes).gather(0, index).T, scores.T


class _WordStepper:
    def __init__(self, model: NumberTransformer, encoded: Encoded, encoding: Encoding) -> None:
        self.model = model
        self.encoded = encoded
        self.encoding = encoding
        self.device = encoded.estimate.device
        self.caches = [Cache(encoded.estimate.shape[1]) for _ in encoded.sources]

    def choose(self, previous: Tensor, width: int, caches: list[Cache] | None) -> tuple[Tensor, Tensor]:
        numbers = as_tensor(self.encoding.values(previous.numpy()).clip(-LARGEST, LARGEST))
        mixture = self.model.decode(self.encoded, numbers.to(self.device), caches)
        return best_words(mixture, self.encoding, width)

    def step(self, previous: Tensor, width: int) -> tuple[Tensor, Tensor]:
        return self.choose(previous[:, None], min(width, MOST_WORDS), self.caches)

    def reorder(self, rows: Tensor) -> None:
        for cache in self.caches:
            cache.reorder(rows.to(self.device))


def search_words(model: NumberTransformer, encoded: Encoded, encoding: Encoding, beams: int) -> tuple[Tensor, Tensor]:
    """Hypotheses (B, beams, T) of codes, best first, and whether each exists (B, beams)."""
    stepper = _WordStepper(model, encoded, encoding)
    count, length = encoded.estimate.shape
    if beams == 1 and count <= FEW_MATRICES and count * length <= FEW_NUMBERS:
        # Jacobi iteration: choose every word again given the last guess. Its fixed point is the greedy answer.
        guess = torch.from_numpy(encoding.codes(encoded.estimate.cpu().double().numpy()))
        for _ in range(MOST_PASSES):
            codes = stepper.choose(F.pad(guess[:, :-1], (1, 0)), 1, None)[0].view_as(guess)
            if codes[:, :-1].equal(guess[:, :-1]):
                return codes[:, None], torch.ones(count, 1, dtype=torch.bool)
            guess = codes
    return beam_search(stepper, torch.zeros(count, dtype=torch.int64), length, beams)

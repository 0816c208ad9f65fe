"""What guided training tells the model about a sample, besides its tokens. No torch."""

import zlib
from typing import Any, NamedTuple

import numpy as np

from ...linalg import Samples
from .encodings import ABSENT, Encoding, Positional
from .presentation import Presentation
from .vocabulary import END, PAD

JITTER = 0.004  # decades, by which the numbers that the decoder is shown stray from the true ones
LEAST_SHARE = 0.1  # of the mean weight, which even an entry of zero gets
POWERS = 3  # of the input, in the hints


class Lesson(NamedTuple):
    """For B samples with N input and K output numbers, and L output tokens. Each field is an array or a tensor."""

    inputs: Any  # (B, S) ids
    anchors: Any  # (B, N) the position of each input number's first token
    previous: Any  # (B, L) the ids that the decoder is shown
    labels: Any  # (B, L) those that it should write
    numbers: Any  # (B, L) which number each token is part of; K for the header and the end
    values: Any  # (B, K) asinh of each number, in units of the typical size
    value_weights: Any  # (B, K) which sum to 1
    token_weights: Any  # (B, L)
    signs: Any  # (B, K)
    logs: Any  # (B, K) log₁₀ of each magnitude
    hints: Any  # (B, N, H), see `hints`


def _starts(encoding: Encoding, matrices: np.ndarray, header: int) -> np.ndarray:
    """(B, N + 1): the position of each number's first token, and that of the closing token."""
    lengths = (encoding.spell(matrices) != ABSENT).sum(-1).reshape(len(matrices), -1)
    return header + np.pad(lengths.cumsum(1), ((0, 0), (1, 0)))


def hints(a: np.ndarray, with_powers: bool) -> np.ndarray:
    """(B, r, c) -> (B, r·c, H): each entry itself, then its like in A² and A³, then the traces of A, A² and A³."""
    columns = [a]
    if with_powers:
        n = a.shape[1]
        while len(columns) < POWERS:
            columns.append(columns[-1] @ a / n**0.5)  # of order one, as A is
        traces = [np.trace(power, axis1=1, axis2=2)[:, None, None] / n**0.5 for power in columns]
        columns += [np.broadcast_to(trace, a.shape) for trace in traces]
    return np.stack(columns, -1).reshape(len(a), -1, len(columns))


def _steered(encoding: Positional, true: np.ndarray, shown: np.ndarray) -> np.ndarray:
    """(B, K, width): the spelling of `shown`, with each digit the one that leads closest to `true` after those before.

    So a decoder that has written 2 for 3.01 learns to go on with 9 9, not with 0 1.
    """
    mantissas, exponents = encoding.split(encoding.codes(shown))
    wanted = np.rint(np.abs(true) / 10.0**exponents).clip(max=10**encoding.precision * 10 - 1).astype(np.int64)
    written = np.abs(mantissas)[..., None] // encoding.places
    digits = written % encoding.base
    leading = written == digits
    steered = np.clip(
        digits + wanted[..., None] // encoding.places - written, leading & (digits > 0), encoding.base - 1
    )
    spelling = encoding.spell(shown)
    present = spelling[..., 1:-1] != ABSENT
    spelling[..., 1:-1] += (steered - digits) * present
    return spelling


def _shown_and_labels(tokens: Presentation, task: str, targets: np.ndarray, jitter: bool) -> tuple[np.ndarray, ...]:
    """The numbers that the decoder is shown, their ids, and the ids that it should write.

    In decoding, it sees its own slightly wrong numbers. Shown the same in training, it learns to carry on from them,
    and to make an exponent agree with the mantissa that it has written.
    """
    encoding = tokens.target
    shown = targets
    if jitter:
        rng = np.random.default_rng(zlib.crc32(targets.tobytes()))  # so that a resumed run sees the same
        shown = encoding.round(targets * 10 ** (JITTER * rng.standard_normal(targets.shape)))
        shown = np.where(np.isfinite(shown), shown, targets)
    ids = tokens.target_ids(task, shown)
    if not (jitter and isinstance(encoding, Positional) and encoding.ragged):
        return shown, ids, ids
    return shown, ids, tokens.vocabulary.target.write(shown, tokens.letter(task), _steered(encoding, targets, shown))


def lesson(
    tokens: Presentation, samples: Samples, scales: tuple[float, float], *, jitter: bool, shares: bool, powers: bool
) -> Lesson:
    """`scales` are the typical sizes of an input's entries and of an answer's."""
    task = samples.task
    input_scale, output_scale = scales
    header = len(tokens.letter(task)) + 2
    inputs = tokens.source.round(samples.inputs)
    targets = tokens.target.round(samples.targets)
    shown, ids, labels = _shown_and_labels(tokens, task, targets, jitter)

    entries = targets.reshape(len(targets), -1)
    count = entries.shape[1]
    marks = np.zeros(ids.shape, np.int64)
    np.put_along_axis(marks, _starts(tokens.target, shown, header), 1, axis=1)
    numbers = (marks.cumsum(1) - 1) % (count + 1)

    # The score weighs an entry's relative error by its size, and so do the losses, more gently.
    sizes = np.abs(entries)
    values = np.arcsinh(entries / output_scale)
    value_weights = np.cosh(values) ** 0.5 if shares else np.ones_like(sizes)
    number_weights = LEAST_SHARE + sizes / sizes.mean(1, keepdims=True).clip(1e-300) if shares else np.ones_like(sizes)
    token_weights = np.take_along_axis(np.pad(number_weights, ((0, 0), (0, 1)), constant_values=1), numbers, axis=1)

    return Lesson(
        inputs=np.pad(tokens.input_ids(task, inputs), ((0, 0), (1, 0)), constant_values=END),
        anchors=_starts(tokens.source, inputs, header + 1)[:, :-1],
        previous=np.pad(ids[:, :-1], ((0, 0), (1, 0)), constant_values=END),
        labels=labels,
        numbers=numbers,
        values=values,
        value_weights=value_weights / value_weights.sum(1, keepdims=True),
        token_weights=token_weights * (labels != PAD) / count,
        signs=np.sign(entries),
        logs=np.log10(sizes.clip(1e-100)),
        hints=hints(inputs / input_scale, powers),
    )

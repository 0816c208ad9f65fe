"""What guided training tells the model about a sample, besides its tokens. No torch."""

import zlib
from typing import Any, NamedTuple, TypeGuard

import numpy as np

from ...config.guidance import GuidanceConfig
from ...linalg import Samples
from ...linalg.batch import powers_of
from .encodings import ABSENT, Encoding, Positional
from .presentation import Presentation
from .vocabulary import END, PAD

JITTER = 0.004  # decades, by which the numbers that the decoder is shown stray from the true ones
LEAST_SHARE = 0.1  # of the mean weight, which even an entry of zero gets
VALUE_UNIT = 0.25  # of an answer's typical entry: read-outs are linear in smaller numbers, and logarithmic in larger
RIDGE = 1e-6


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
    remainders: Any  # (B, L) see `_remainders`
    remainder_weights: Any  # (B, L)
    hints: Any  # (B, N, H), see `hints`


def _starts(encoding: Encoding, matrices: np.ndarray, header: int) -> np.ndarray:
    """(B, N + 1): the position of each number's first token, and that of the closing token."""
    lengths = (encoding.spell(matrices) != ABSENT).sum(-1).reshape(len(matrices), -1)
    return header + np.pad(lengths.cumsum(1), ((0, 0), (1, 0)))


def hints(a: np.ndarray, answers: np.ndarray, stages: int, degree: int) -> np.ndarray:
    """(B, r·c, H): for each entry of A, the steps from it to a function of A, as far as `stages` says.

    1. The entry itself.
    2. Its like in A² and later powers, and `degree` invariants: the traces of A, B², B³ and so on, where B is A less
       its mean diagonal.
    3. The answer's `degree` least-squares coefficients on I, B, B² and so on. At n = degree, they give it whole.
    """
    columns = [a]
    count, n, _ = a.shape
    if stages > 1:
        powers = _scaled_powers(a, hinted_powers(degree)[-1])
        centred = _scaled_powers(a - _trace(a) / n * np.eye(n), degree)
        columns += list(powers[2:])
        columns += [_trace(a) / n**0.5] + [_trace(centred[k]) / n ** ((k - 1) / 2) for k in range(2, degree + 1)]
    if stages > 2:
        basis = np.stack(centred[:degree], -1).reshape(count, n * n, degree)
        gram = basis.mT @ basis + RIDGE * np.eye(degree)
        coefficients = np.linalg.solve(gram, basis.mT @ answers.reshape(count, -1, 1))
        columns += list(np.arcsinh(coefficients).swapaxes(0, 1)[..., None])
    return np.stack(np.broadcast_arrays(*columns), -1).reshape(count, -1, len(columns))


def hinted_powers(degree: int) -> range:
    """A function of an n×n matrix is a polynomial in it of degree n - 1."""
    return range(2, max(degree, 4))


def _scaled_powers(a: np.ndarray, last: int) -> np.ndarray:
    """I, A, A² and so on, each scaled to have entries of order one if A has."""
    products = np.arange(-1, last).clip(min=0)
    return powers_of(a, last + 1) / a.shape[1] ** (products / 2)[:, None, None, None]


def _trace(a: np.ndarray) -> np.ndarray:
    return np.trace(a, axis1=1, axis2=2)[:, None, None]


def splits_mantissa(encoding: Encoding) -> TypeGuard[Positional]:
    """Whether a mantissa takes several tokens, as in P10."""
    return isinstance(encoding, Positional) and encoding.ragged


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


def _remainders(encoding: Positional, true: np.ndarray, shown: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At each digit (B, K, width): what the digits before it leave of the mantissa, and that mantissa's reciprocal.

    Mantissas are from 1 to 10. Signs and exponents have zeros.
    """
    mantissas, exponents = encoding.split(encoding.codes(shown))
    unit = 10**encoding.precision
    wanted = (np.abs(true) / 10.0**exponents / unit)[..., None]
    written = np.abs(mantissas)[..., None]
    before = written - written % (encoding.places * encoding.base)
    weights = np.broadcast_to((written > 0) / wanted.clip(min=1), before.shape)
    margins = ((0, 0), (0, 0), (1, 1))
    return np.pad(wanted - before / unit, margins), np.pad(weights, margins)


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
    if not (jitter and splits_mantissa(encoding)):
        return shown, ids, ids
    return shown, ids, tokens.vocabulary.target.write(shown, tokens.letter(task), _steered(encoding, targets, shown))


def lesson(
    tokens: Presentation, samples: Samples, scales: tuple[float, float], guidance: GuidanceConfig, stages: int
) -> Lesson:
    """`scales` are the typical sizes of an input's entries and of an answer's."""
    task = samples.task
    input_scale, output_scale = scales
    header = len(tokens.letter(task)) + 2
    inputs = tokens.source.round(samples.inputs)
    targets = tokens.target.round(samples.targets)
    shown, ids, labels = _shown_and_labels(tokens, task, targets, guidance.soft_labels)

    entries = targets.reshape(len(targets), -1)
    count = entries.shape[1]
    marks = np.zeros(ids.shape, np.int64)
    np.put_along_axis(marks, _starts(tokens.target, shown, header), 1, axis=1)
    numbers = (marks.cumsum(1) - 1) % (count + 1)

    # The score weighs an entry's relative error by its size, and so do the losses, more gently.
    shares = guidance.share_weights
    sizes = np.abs(entries)
    values = np.arcsinh(entries / (VALUE_UNIT * output_scale))
    value_weights = np.cosh(values) ** 0.5 if shares else np.ones_like(sizes)
    number_weights = LEAST_SHARE + sizes / sizes.mean(1, keepdims=True).clip(1e-300) if shares else np.ones_like(sizes)
    token_weights = np.take_along_axis(np.pad(number_weights, ((0, 0), (0, 1)), constant_values=1), numbers, axis=1)

    remainders = np.zeros((2, *ids.shape))
    if splits_mantissa(tokens.target):
        flat = shown.reshape(entries.shape)
        present = tokens.target.spell(flat) != ABSENT
        remainders[:, numbers < count] = np.stack(_remainders(tokens.target, entries, flat))[:, present]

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
        remainders=remainders[0],
        remainder_weights=remainders[1] * token_weights,
        hints=hints(inputs / input_scale, targets / output_scale, stages, guidance.hint_degree),
    )

"""What guided training knows about words and positions beforehand, as the bases of its tables. No torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from .encodings import Balanced, Encoding, Kind, Positional, SingleToken
from .routes import Grid
from .vocabulary import Vocabulary

# A feature's gain sets how far one update moves it. Output features have large gains, as their logits must be sharp.
VALUE_GAIN = 1.0
BUMP_GAIN = 0.3
SIGN_GAIN = 5.0
DIGIT_GAIN = 10.0
DECADE_GAIN = 3.0
DECADE_REACH = 12  # exponents further than this from the typical one are told apart by their free vectors only
STAND_INS_PER_DECADE = 3


@dataclass(frozen=True)
class Basis:
    """Entry i of a table is features[i] times a learned matrix, plus the free vector rows[i]."""

    features: np.ndarray  # (entries, F): entries with similar features get similar vectors
    rows: np.ndarray  # (entries,): entries may share a free vector

    @classmethod
    def free(cls, entries: int) -> Basis:
        """That of an ordinary table."""
        return cls(np.zeros((entries, 1)), np.arange(entries))


@dataclass(frozen=True)
class OutputBasis:
    """The basis of an output table, in which a few stand-ins take the place of the words that hold whole mantissas.

    Those words have the last free vector, and besides their features a phase: the angle 2π log₁₀|mantissa|.
    """

    words: Basis
    phases: np.ndarray  # (words, 2): the cosine and sine of that angle; zero for other words
    stand_ins: np.ndarray  # (S,) numbers
    stand_in_features: np.ndarray  # (S, F)

    @classmethod
    def listing(cls, words: Basis) -> OutputBasis:
        """That in which every word stands for itself."""
        return cls(words, np.zeros((len(words.rows), 2)), np.zeros(0), words.features[:0])


def _bumps(x: np.ndarray, low: float, high: float, count: int) -> np.ndarray:
    """(N,) -> (N, count): overlapping Gaussians, evenly spaced from `low` to `high`."""
    centres, spacing = np.linspace(low, high, count, retstep=True)
    return np.exp(-(((x[:, None] - centres) / spacing) ** 2))


def _parabola(x: np.ndarray) -> np.ndarray:
    """A Gaussian peak of any place and width is linear in these two features."""
    return np.column_stack([x, x**2])


def phases(numbers: np.ndarray) -> np.ndarray:
    """(...) -> (..., 2): each mantissa as a point on a circle, on which 999 is next to 100. Zero is the centre."""
    angles = 2 * np.pi * np.log10(np.abs(numbers), out=np.zeros(numbers.shape), where=numbers != 0)
    return np.stack([np.cos(angles), np.sin(angles)], -1) * (numbers != 0)[..., None]


class Lexicon:
    """What each word of a vocabulary means in one encoding, for numbers of about the size `scale`."""

    def __init__(self, vocabulary: Vocabulary, encoding: Encoding, scale: float, smooth: bool) -> None:
        """Unless `smooth`, and for a user's own encoding, the bases are those of ordinary tables."""
        self.encoding: Any = encoding
        self.scale = scale
        words = encoding.words()
        meanings = np.zeros((3, len(vocabulary.words)), dtype=np.int64)
        meanings[:, [vocabulary.ids[word.text] for word in words]] = np.array([word[1:] for word in words]).T
        self.kinds, self.digits, self.exponents = meanings
        self.has_digits = np.isin(self.kinds, [Kind.DIGIT, Kind.MANTISSA, Kind.WHOLE])
        self.values = self.digits * 10.0**self.exponents * self.has_digits
        self.starts_number = np.isin(self.kinds, [Kind.SIGN, Kind.MANTISSA, Kind.WHOLE])
        self.built_in = type(encoding) in (Positional, Balanced, SingleToken)
        self.known = smooth and self.built_in
        other_side = vocabulary.target if encoding is vocabulary.source.encoding else vocabulary.source
        foreign = {word.text for word in other_side.encoding.words()} - {word.text for word in words}
        self.unused = np.array([word in foreign for word in vocabulary.words])

    def _decades(self) -> np.ndarray:
        """Of each exponent word, from the typical one."""
        typical = np.log10(self.scale) - self.encoding.precision
        return np.clip(self.exponents - typical, -DECADE_REACH, DECADE_REACH) * (self.kinds == Kind.EXPONENT)

    def reading(self) -> Basis:
        """The basis of an embedding."""
        if not self.known:
            return Basis.free(len(self.kinds))
        if isinstance(self.encoding, SingleToken):
            values = self.values / self.scale
            logs = np.arcsinh(values).clip(-8, 8)
            parts = [VALUE_GAIN * values.clip(-3, 3), logs / 2, BUMP_GAIN * _bumps(logs, -8, 8, 12)]
        else:
            values = self.values / self.values.max()
            logs = np.log10(np.abs(values).clip(min=0.1)) + 0.5
            parts = [VALUE_GAIN * 2 * values, logs, BUMP_GAIN * _bumps(values, values.min(), 1, 6)]
        numbers = np.column_stack([*parts, values == 0]) * self.has_digits[:, None]
        return Basis(np.column_stack([numbers, self._decades() / 4]), _rows(self.unused, self.has_digits))

    def writing(self) -> OutputBasis:
        """The basis of an output table."""
        if not self.known:
            return OutputBasis.listing(Basis.free(len(self.kinds)))
        signs = SIGN_GAIN * (1 - 2 * self.digits) * (self.kinds == Kind.SIGN)
        features = np.column_stack([signs, DECADE_GAIN * _parabola(self._decades()) / [1, 4]])
        if self.encoding.width > 3:  # a mantissa takes several words
            digits = DIGIT_GAIN * _parabola(2 * self.values / self.values.max() - 1) * self.has_digits[:, None]
            rows = _rows(self.unused, np.zeros_like(self.unused))
            return OutputBasis.listing(Basis(np.column_stack([features, digits]), rows))

        unit = 10**self.encoding.precision
        sizes = np.abs(self.values)
        written = (sizes > 0) if self.encoding.gradual else (unit <= sizes) & (sizes < 10 * unit)
        mantissas = self._magnitude_features(np.where(written, self.values, 1)) * written[:, None]
        words = Basis(np.column_stack([features, mantissas]), _rows(self.unused | (sizes > 0) & ~written, written))
        stand_ins = self._stand_ins()
        stand_in_features = np.pad(self._magnitude_features(stand_ins), ((0, 0), (features.shape[1], 0)))
        return OutputBasis(words, phases(self.values * written), stand_ins, stand_in_features)

    def _stand_ins(self) -> np.ndarray:
        """One number for each sign and size that a mantissa word can tell, whatever its phase."""
        if isinstance(self.encoding, Positional):
            return np.array([1.0])
        if isinstance(self.encoding, Balanced):
            return np.array([1.0, -1.0])
        low, high = self.encoding.lowest, round(np.log10(self.encoding.limit))
        sizes = np.logspace(low, high, STAND_INS_PER_DECADE * (high - low) + 1)
        return np.concatenate([sizes, -sizes])

    def _magnitude_features(self, numbers: np.ndarray) -> np.ndarray:
        """Smooth functions of a nonzero number's sign and size."""
        features = np.full((len(numbers), 1), SIGN_GAIN)
        if isinstance(self.encoding, SingleToken):
            low, high = self.encoding.lowest, round(np.log10(self.encoding.limit))
            logs = np.log10(np.abs(numbers))
            decades = [_parabola(logs - np.log10(self.scale)) / [1, 4], _bumps(logs, low, high, high - low + 1)]
            features = np.column_stack([features, DECADE_GAIN * np.column_stack(decades)])
        return np.column_stack([features, features * np.sign(numbers)[:, None]])


def _rows(unused: np.ndarray, smooth: np.ndarray) -> np.ndarray:
    """A free vector for each word, but the first for all the unused words and the last for all the smooth ones."""
    own = ~(unused | smooth)
    return np.where(smooth, own.sum() + 1, own.cumsum() * own)


def grid_basis(length: int, grid: Grid) -> Basis:
    """The basis of `length` positions: marks for the row, the column, the place in the number, and the diagonal."""
    row, column, place = grid.indices
    marks = [np.eye(index.max() + 1)[index] for index in (row, column, place)]
    features = np.column_stack([*marks, row == column])
    return Basis(np.pad(features, ((grid.start, length - grid.positions.stop), (0, 0))), np.arange(length))

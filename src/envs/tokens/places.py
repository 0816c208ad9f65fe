"""The easy way to write an encoding of one's own."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from ...utils import UserError
from .encodings import Encoding, Word

MAX_SPELLINGS = 2**22  # that are listed to rank the numbers


class PlaceEncoding(Encoding):
    """Spells every number with one token in each of a few places. A subclass gives `places`, `write` and `read`.

    Examples
    --------
    >>> import matfun
    >>> import numpy as np
    >>> class Tenths(matfun.PlaceEncoding):
    ...     places = [["+", "-"], "0123456789", "0123456789"]
    ...     def write(self, values):
    ...         tenths = np.rint(10 * abs(values))
    ...         return values < 0, tenths // 10, tenths % 10
    ...     def read(self, negative, units, tenths):
    ...         return (-1) ** negative * (units + tenths / 10)
    >>> Tenths().round(np.array([3.14, -0.5, 12]))
    array([ 3.1, -0.5,  nan])
    >>> matfun.register_encoding("tenths", Tenths())
    """

    places: Sequence[Sequence[str]]  # the tokens that each place can hold

    @abstractmethod
    def write(self, values: np.ndarray) -> Sequence[np.ndarray]:
        """For each place, every value's index among its tokens. A sample with an index out of range is redrawn."""

    @abstractmethod
    def read(self, *digits: np.ndarray) -> np.ndarray:
        """The values of such indices, given as one integer array for each place."""

    @cached_property
    def width(self) -> int:  # type: ignore[override]
        return len(self.places)

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return len(self.words())

    def words(self) -> list[Word]:
        texts = dict.fromkeys(text for place in self.places for text in place)
        for text in texts:
            if not isinstance(text, str) or text.split() != [text] or "|" in text or text in ("<s>", "</s>"):
                raise UserError(f"{text!r} cannot be a token: use text with no space or |, other than <s> and </s>")
        return [Word(text) for text in texts]

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        """For each place, the word of each digit, and the digit of each word and of ABSENT (-1 if it has none)."""
        index = {word.text: at for at, word in enumerate(self.words())}
        words = np.zeros((self.width, max(map(len, self.places))), dtype=np.int64)
        digits = np.full((self.width, self.size + 1), -1)
        for place, texts in enumerate(self.places):
            words[place, : len(texts)] = [index[text] for text in texts]
            digits[place, words[place, : len(texts)]] = np.arange(len(texts))
        return words, digits

    def _digits(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each value's digits (..., width), and whether it can be written. If it cannot, they are zeros."""
        with np.errstate(all="ignore"):
            digits = np.stack(self.write(values.ravel()), axis=-1)
        if digits.shape != (values.size, self.width):
            raise UserError(f"{type(self).__name__}.write must return one array for each of its {self.width} places")
        digits = digits.reshape(*values.shape, self.width)
        fits = np.isfinite(values) & ((digits >= 0) & (digits < list(map(len, self.places)))).all(-1)
        return np.where(fits[..., None], digits, 0).astype(np.int64), fits

    def _read(self, digits: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return np.reshape(self.read(*digits.reshape(-1, self.width).T), digits.shape[:-1]).astype(np.float64)

    def round(self, values: np.ndarray) -> np.ndarray:
        digits, fits = self._digits(values)
        return np.where(fits, self._read(digits), np.nan)

    def spell(self, values: np.ndarray) -> np.ndarray:
        return self._tables[0][np.arange(self.width), self._digits(values)[0]]

    def parse(self, indices: np.ndarray, lengths: np.ndarray, count: int) -> np.ndarray:
        values = np.full((len(indices), count), np.nan)
        rows = np.flatnonzero(lengths == count * self.width)
        words = indices[rows, : count * self.width].reshape(len(rows), count, self.width)
        digits = self._tables[1][np.arange(self.width), words]
        valid = (digits >= 0).all((1, 2))
        values[rows[valid]] = self._read(digits[valid])
        return values

    @cached_property
    def _magnitudes(self) -> np.ndarray:
        """The numbers from zero upwards. Only the default model needs them, to write an answer."""
        sizes = list(map(len, self.places))
        if math.prod(sizes) <= MAX_SPELLINGS:
            numbers = np.unique(self.round(self._read(np.indices(sizes).T)))
            numbers = numbers[np.isfinite(numbers)]
            if 0 in numbers and np.array_equal(numbers, -numbers[::-1]):
                return numbers[numbers >= 0]
        raise UserError(
            f"this model writes only encodings that have zero, each number's negative and at most {MAX_SPELLINGS:,} "
            f"spellings; use {type(self).__name__} with --env_name numeric"
        )

    @cached_property
    def top(self) -> int:  # type: ignore[override]
        return len(self._magnitudes) - 1

    @cached_property
    def _midpoints(self) -> np.ndarray:
        return (self._magnitudes[1:] + self._magnitudes[:-1]) / 2

    def codes(self, values: np.ndarray) -> np.ndarray:
        ranks = np.searchsorted(self._midpoints, np.abs(values))
        return np.where(values < 0, -ranks, ranks)

    def values(self, codes: np.ndarray) -> np.ndarray:
        return np.sign(codes) * self._magnitudes.take(np.abs(codes), mode="clip")

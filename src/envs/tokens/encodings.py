"""How a real number becomes tokens, and back. The built-in encodings' tokens are LAWT's."""

from abc import ABC, abstractmethod
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...linalg.batch import largest
from ...utils import UserError

MAX_PRECISION = 14  # float64 holds 15 digits
MAX_EXPONENT = 100
SHORT_NAMES = {"P10": "float,2,10", "P1000": "float,2,1000", "B1999": "floatsymbol,2", "FP15": "FP15,2,16"}
ABSENT = -1  # the index of no word

_POWERS = np.array([float(f"1e{exponent}") for exponent in range(309)])  # each correctly rounded


class Kind(IntEnum):
    """The part that a word plays in a decimal number. The last two end a number."""

    OTHER = 0
    SIGN = 1
    DIGIT = 2
    MANTISSA = 3
    EXPONENT = 4
    WHOLE = 5


_MAY_FOLLOW = np.zeros((len(Kind), len(Kind)), dtype=bool)  # by the kinds of a word and of the next
_MAY_FOLLOW[np.ix_([Kind.EXPONENT, Kind.WHOLE], [Kind.SIGN, Kind.MANTISSA, Kind.WHOLE])] = True
_MAY_FOLLOW[[Kind.SIGN, Kind.DIGIT], Kind.DIGIT] = True
_MAY_FOLLOW[[Kind.DIGIT, Kind.MANTISSA], Kind.EXPONENT] = True


class Word(NamedTuple):
    text: str
    kind: Kind = Kind.OTHER
    digit: int = 0  # for a sign, 1 if negative
    exponent: int = 0


def shift(values: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """values * 10**exponents. Dividing for negative exponents makes 314e-2 the same float as 3.14."""
    with np.errstate(over="ignore"):
        return values * _POWERS.take(exponents, mode="clip") / _POWERS.take(-exponents, mode="clip")


class Encoding(ABC):
    """A finite set of numbers, each with a spelling.

    A number's *code* is its signed rank in the set, so that 0 is zero and neighbouring codes are neighbouring numbers.
    """

    ragged = False  # whether some numbers take fewer tokens than others
    width: int  # most tokens in a number
    size: int  # words
    top: int  # the largest code

    @abstractmethod
    def words(self) -> list[Word]:
        """Every word that the encoding adds to a vocabulary."""

    @abstractmethod
    def spell(self, values: np.ndarray) -> np.ndarray:
        """(...) values -> (..., width) indices into `words()`, ABSENT where a number leaves a token out."""

    @abstractmethod
    def parse(self, indices: np.ndarray, lengths: np.ndarray, count: int) -> np.ndarray:
        """(B, L) indices -> (B, count) values; NaN unless a row's first `lengths` spell exactly `count` numbers."""

    @abstractmethod
    def round(self, values: np.ndarray) -> np.ndarray:
        """The values as this encoding writes them; NaN where it cannot."""

    @abstractmethod
    def codes(self, values: np.ndarray) -> np.ndarray:
        """The code of the number nearest to each value."""

    @abstractmethod
    def values(self, codes: np.ndarray) -> np.ndarray: ...

    def neighbourhoods(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each code's value, and half its distance to the number below and to the number above."""
        values = self.values(codes)
        return values, (values - self.values(codes - 1)) / 2, (self.values(codes + 1) - values) / 2

    def fits(self, matrices: np.ndarray) -> np.ndarray:
        """Which matrices (B, r, c) it can write."""
        return np.isfinite(self.round(matrices)).all((1, 2))


class DecimalEncoding(Encoding):
    """Numbers m * 10**e, where the integer mantissa m has `precision` + 1 digits."""

    lowest, highest = -MAX_EXPONENT, MAX_EXPONENT
    gradual = False  # whether the lowest exponent also takes shorter mantissas
    base = 1  # of the mantissa's tokens, if it has several

    def __init__(self, precision: int) -> None:
        if not 0 <= precision <= MAX_PRECISION:
            raise ValueError(f"the precision must be from 0 to {MAX_PRECISION}")
        self.precision = precision
        self._unit = 10**precision  # the least mantissa of full length
        self._decade = 9 * self._unit  # the mantissas of one exponent
        self._skipped = 0 if self.gradual else self._unit - 1  # short mantissas, which have no code
        self.top = (self.highest - self.lowest) * self._decade + 10 * self._unit - 1 - self._skipped

    def codes(self, values: np.ndarray) -> np.ndarray:
        """Overflow and NaN give a code beyond `top`."""
        magnitudes = np.fmin(np.abs(values), 1e200)
        exponents = np.floor(np.log10(np.maximum(magnitudes, 1e-200))).astype(np.int64) - self.precision
        if self.gradual:
            exponents = np.maximum(exponents, self.lowest)
        mantissas = self._mantissas(magnitudes, exponents)
        ranks = (exponents - self.lowest) * self._decade + mantissas - self._skipped
        ranks = np.clip(ranks, 0, self.top + 1)
        return np.where(values < 0, -ranks, ranks)

    def _mantissas(self, magnitudes: np.ndarray, exponents: np.ndarray) -> np.ndarray:
        """Rounded as `%e` rounds them. Scaling can move a near tie, so those few are formatted."""
        scaled = shift(magnitudes, -exponents)
        mantissas = np.rint(scaled)
        tied = np.abs(scaled - mantissas) > 0.5 - 1e-15 * scaled
        if tied.any():
            printed = np.strings.mod(f"%.{self.precision}e", magnitudes[tied]).astype(np.float64)
            mantissas[tied] = np.rint(shift(printed, -exponents[tied]))
        return mantissas.astype(np.int64)

    def split(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Signed mantissas, and exponents."""
        ranks = np.abs(codes) + self._skipped
        decades = np.maximum(ranks - self._unit, 0) // self._decade
        mantissas = np.sign(codes) * (ranks - decades * self._decade)
        exponents = decades + self.lowest
        return mantissas, exponents if self.gradual else np.where(codes == 0, 0, exponents)

    def values(self, codes: np.ndarray) -> np.ndarray:
        return shift(*self.split(codes))

    def round(self, values: np.ndarray) -> np.ndarray:
        codes = self.codes(values)
        return np.where(np.abs(codes) > self.top, np.nan, self.values(codes))

    @cached_property
    def limit(self) -> float:
        """The least magnitude that overflows."""
        return float(self.values(np.array([self.top, self.top + 1])).mean())

    def fits(self, matrices: np.ndarray) -> np.ndarray:
        return largest(matrices) < self.limit

    @cached_property
    def _meanings(self) -> np.ndarray:
        """The kind, digit and exponent (3, words + 1) of each word, and last of ABSENT."""
        return np.array([word[1:] for word in (*self.words(), Word(""))]).T.copy()

    def parse(self, indices: np.ndarray, lengths: np.ndarray, count: int) -> np.ndarray:
        inside = np.arange(indices.shape[1]) < lengths[:, None]
        kinds = self._meanings[0][indices]
        before = np.insert(kinds[:, :-1], 0, Kind.EXPONENT, axis=1)  # as if a number had just ended
        ends = (kinds >= Kind.EXPONENT) & inside
        valid = (_MAY_FOLLOW[before, kinds] | ~inside).all(1)
        valid &= ends.sum(1) == count
        valid &= ends[np.arange(len(ends)), np.maximum(lengths - 1, 0)]
        values = np.full((len(indices), count), np.nan)
        values[valid] = self._evaluate(indices[inside & valid[:, None]]).reshape(-1, count)
        return values

    def _evaluate(self, indices: np.ndarray) -> np.ndarray:
        """The values of a flat run of well-formed numbers."""
        kinds, digits, exponents = self._meanings[:, indices]
        is_end = kinds >= Kind.EXPONENT
        ends = np.flatnonzero(is_end)
        number = np.cumsum(is_end) - is_end  # to which each token belongs
        places = np.where(kinds == Kind.DIGIT, ends[number] - np.arange(len(kinds)) - 1, 0)
        with np.errstate(over="ignore", invalid="ignore"):
            terms = digits * float(self.base) ** places
        mantissas = np.bincount(number, np.where(kinds == Kind.SIGN, 0, terms))
        negative = np.bincount(number, np.where(kinds == Kind.SIGN, digits, 0))
        return shift(np.where(negative, -mantissas, mantissas), exponents[ends])


_EXPONENT_WORDS = [Word(f"E{e}", Kind.EXPONENT, exponent=e) for e in range(-MAX_EXPONENT, MAX_EXPONENT + 1)]
_SIGN_WORDS = [Word("+", Kind.SIGN, 0), Word("-", Kind.SIGN, 1)]


class Positional(DecimalEncoding):
    """P10, P1000: a sign, the mantissa's digits in some base, an exponent."""

    def __init__(self, precision: int, base: int) -> None:
        if base < 2:
            raise ValueError("the base must be at least 2")
        super().__init__(precision)
        self.base = base
        self.places = np.array([base**k for k in reversed(range(64)) if base**k < 10 * self._unit])
        self._first_digit = len(_SIGN_WORDS) + len(_EXPONENT_WORDS)
        self.ragged = len(self.places) > 1
        self.width = len(self.places) + 2
        self.size = self._first_digit + base

    def words(self) -> list[Word]:
        return [*_SIGN_WORDS, *_EXPONENT_WORDS, *(Word(str(d), Kind.DIGIT, d) for d in range(self.base))]

    def spell(self, values: np.ndarray) -> np.ndarray:
        mantissas, exponents = self.split(self.codes(values)[..., None])
        quotients = np.abs(mantissas) // self.places
        leading_zeros = (quotients == 0) & (self.places > 1)
        digits = np.where(leading_zeros, ABSENT, self._first_digit + quotients % self.base)
        return np.concatenate([mantissas < 0, digits, len(_SIGN_WORDS) + exponents - self.lowest], axis=-1)


class Balanced(DecimalEncoding):
    """B1999: a signed mantissa and an exponent."""

    width = 2

    def __init__(self, precision: int) -> None:
        super().__init__(precision)
        self._range = range(-10 * self._unit, 10 * self._unit + 1)
        self.size = len(_EXPONENT_WORDS) + len(self._range)

    def words(self) -> list[Word]:
        return [*_EXPONENT_WORDS, *(Word(f"N{m}", Kind.MANTISSA, m) for m in self._range)]

    def spell(self, values: np.ndarray) -> np.ndarray:
        mantissas, exponents = self.split(self.codes(values))
        return np.stack([len(_EXPONENT_WORDS) + mantissas - self._range.start, exponents - self.lowest], axis=-1)


class SingleToken(DecimalEncoding):
    """FP15: one word for each number, over a short range of exponents."""

    gradual = True
    width = 1

    def __init__(self, precision: int, decades: int) -> None:
        if (precision + decades) % 2 or not 0 < decades <= 2 * MAX_EXPONENT:
            raise ValueError("its exponent count must be from 1 to 200, and even when added to the precision")
        self.lowest = -(precision + decades) // 2
        self.highest = self.lowest + decades - 1
        super().__init__(precision)
        self.size = 2 * self.top + 3  # with zero, and overflow of each sign

    def _mantissas(self, magnitudes: np.ndarray, exponents: np.ndarray) -> np.ndarray:
        return np.floor(shift(magnitudes, -exponents) + 0.5).astype(np.int64)  # ties go up

    def words(self) -> list[Word]:
        mantissas, exponents = self.split(np.arange(-self.top, self.top + 1))
        pairs = zip(mantissas.tolist(), exponents.tolist(), strict=True)
        numbers = (Word(f"N{m}e{e - self.lowest}", Kind.WHOLE, m, e) for m, e in pairs)
        return [Word("-NaN"), *numbers, Word("NaN")]

    def spell(self, values: np.ndarray) -> np.ndarray:
        return self.codes(values)[..., None] + self.top + 1


ENCODINGS: dict[str, Encoding] = {}
_LONG_FORMS = {"float": Positional, "floatsymbol": Balanced, "FP15": SingleToken}


def register_encoding(name: str, encoding: Encoding) -> None:
    """Make an encoding available as ``--input_encoding name`` and ``--output_encoding name``.

    Parameters
    ----------
    name : str
        Letters, digits and underscores. Registering a name of yours again replaces it.
    encoding : Encoding
        An instance of your subclass of `PlaceEncoding`, whose help has a full example.

    Raises
    ------
    UserError
        If the name is built in, or `encoding` is not an encoding.

    Examples
    --------
    >>> import matfun
    >>> from matfun.envs.tokens.encodings import Positional
    >>> matfun.register_encoding("binary", Positional(precision=2, base=2))
    """
    if not isinstance(encoding, Encoding):
        raise UserError(f"register_encoding takes an instance of a subclass of matfun.PlaceEncoding, not {encoding!r}")
    if not name.isidentifier() or (name.upper() in SHORT_NAMES and name.upper() in ENCODINGS):
        raise UserError(f"cannot register {name!r}: choose a name of letters, digits and _ that is not built in")
    ENCODINGS[name] = encoding


def long_form(name: str) -> str:
    return SHORT_NAMES.get(name.upper(), name.replace(" ", ""))


def parse_encoding(name: str) -> Encoding:
    """An encoding from its registered name (P1000) or LAWT's long form (float,2,1000)."""
    if name in ENCODINGS:
        return ENCODINGS[name]
    family, *arguments = long_form(name).split(",")
    try:
        return _LONG_FORMS[family](*map(int, arguments))
    except KeyError, TypeError:
        forms = "float,PRECISION,BASE; floatsymbol,PRECISION; FP15,PRECISION,EXPONENTS"
        raise UserError(f"unknown encoding {name!r}: use {', '.join(ENCODINGS)} or a long form ({forms})") from None
    except ValueError as error:
        raise UserError(f"bad encoding {name!r}: {error}") from None


for _name in SHORT_NAMES:
    register_encoding(_name, parse_encoding(_name))

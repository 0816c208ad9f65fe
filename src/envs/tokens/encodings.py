"""How a real number becomes tokens, and back. The tokens are LAWT's.

An encoding can write a finite, ordered set of numbers m * 10**e. Each has a *code*: its signed rank in that
set, so that 0 is zero and neighbouring codes are neighbouring numbers.
"""

from abc import ABC, abstractmethod
from enum import IntEnum
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ...utils import UserError

MAX_PRECISION = 14  # float64 holds 15 digits
MAX_WORDS = 3_000_000
SHORT_NAMES = {"P10": "float,2,10", "P1000": "float,2,1000", "B1999": "floatsymbol,2", "FP15": "FP15,2,16"}
_POWERS = np.array([float(f"1e{exponent}") for exponent in range(-308, 309)])
_FACTORS, _DIVISORS = np.maximum(_POWERS, 1), np.maximum(_POWERS[::-1], 1)


class Kind(IntEnum):
    """The part that a word plays in a number."""

    OTHER = 0
    SIGN = 1
    DIGIT = 2
    MANTISSA = 3
    EXPONENT = 4
    WHOLE = 5


class Word(NamedTuple):
    text: str
    kind: Kind
    digit: int = 0  # for a sign, 1 if negative
    exponent: int = 0


def shift(values: np.ndarray, exponents: np.ndarray) -> np.ndarray:
    """values * 10**exponents. Dividing for negative exponents makes 314e-2 the same float as 3.14."""
    index = exponents + 308
    with np.errstate(over="ignore"):
        return values * _FACTORS.take(index) / _DIVISORS.take(index)


class Encoding(ABC):
    """Numbers with `precision` + 1 significant digits, whose mantissas are integers."""

    lowest, highest = -100, 100  # exponents
    gradual = False  # whether the lowest exponent also takes shorter mantissas
    width: int  # most tokens in a number
    size: int  # words

    def __init__(self, precision: int) -> None:
        self.precision = precision
        self._unit = 10**precision
        self._skipped = 0 if self.gradual else self._unit - 1
        self.top = (self.highest - self.lowest) * 9 * self._unit + 10 * self._unit - 1 - self._skipped

    def codes(self, values: np.ndarray) -> np.ndarray:
        """The code of each value, rounded. Overflow and NaN give a code beyond `top`."""
        size = np.fmin(np.abs(values), 1e200)
        exponents = np.floor(np.log10(np.maximum(size, 1e-200))).astype(np.int64) - self.precision
        if self.gradual:
            exponents = np.maximum(exponents, self.lowest)
        mantissas = self._round(size, exponents)
        ranks = (exponents - self.lowest) * 9 * self._unit + mantissas - self._skipped
        ranks = np.clip(ranks, 0, self.top + 1)
        return np.where(values < 0, -ranks, ranks)

    def _round(self, size: np.ndarray, exponents: np.ndarray) -> np.ndarray:
        """Mantissas as `%e` rounds them. Scaling can move a near tie, so those few are formatted."""
        scaled = shift(size, -exponents)
        mantissas = np.rint(scaled)
        near = np.abs(scaled - mantissas) > 0.5 - 1e-15 * scaled
        if near.any():
            printed = np.char.mod(f"%.{self.precision}e", size[near]).astype(np.float64)
            mantissas[near] = np.rint(shift(printed, -exponents[near]))
        return mantissas.astype(np.int64)

    def _split(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Unsigned mantissas and exponents."""
        ranks = np.abs(codes) + self._skipped
        decades = np.maximum(ranks - self._unit, 0) // (9 * self._unit)
        mantissas = np.where(codes == 0, 0, ranks - decades * 9 * self._unit)
        return mantissas, np.where(codes == 0, self.lowest if self.gradual else 0, decades + self.lowest)

    def values(self, codes: np.ndarray) -> np.ndarray:
        mantissas, exponents = self._split(codes)
        return shift(np.sign(codes) * mantissas, exponents)

    def neighbourhoods(self, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each code's value, and half its distance to the number below and to the number above."""
        mantissas, exponents = self._split(codes)
        outward = _POWERS.take(exponents + 308) / 2
        inward = outward.copy()
        inward[(mantissas == self._unit) & (exponents > self.lowest)] /= 10
        inward[np.abs(codes) <= 1] = outward[codes == 0] = (self._skipped + 1) * _POWERS[self.lowest + 308] / 2
        negative = codes < 0
        values = shift(np.sign(codes) * mantissas, exponents)
        return values, np.where(negative, outward, inward), np.where(negative, inward, outward)

    def round(self, values: np.ndarray) -> np.ndarray:
        """The values as this encoding writes them; NaN where they overflow."""
        codes = self.codes(values)
        return np.where(np.abs(codes) > self.top, np.nan, self.values(codes))

    @cached_property
    def limit(self) -> float:
        """The least magnitude that overflows."""
        return float(self.values(np.array([self.top, self.top + 1])).mean())

    def _exponent_words(self) -> list[Word]:
        return [Word(f"E{e}", Kind.EXPONENT, exponent=e) for e in range(self.lowest, self.highest + 1)]

    @abstractmethod
    def words(self) -> list[Word]:
        """Every word that the encoding adds to a vocabulary."""

    @abstractmethod
    def spell(self, codes: np.ndarray) -> np.ndarray:
        """(...) codes -> (..., width) indices into `words()`, with -1 for a slot that the number leaves out."""


class Positional(Encoding):
    """P10, P1000: a sign, the mantissa's digits in some base, an exponent."""

    def __init__(self, precision: int, base: int) -> None:
        if base < 2:
            raise ValueError("the base must be at least 2")
        super().__init__(precision)
        self.base = base
        self._places = np.array([base**k for k in range(64) if base**k < 10 * self._unit][::-1])
        self.width, self.size = len(self._places) + 2, base + 203

    def words(self) -> list[Word]:
        signs = [Word("+", Kind.SIGN, 0), Word("-", Kind.SIGN, 1)]
        return [*signs, *self._exponent_words(), *(Word(str(d), Kind.DIGIT, d) for d in range(self.base))]

    def spell(self, codes: np.ndarray) -> np.ndarray:
        mantissas, exponents = self._split(codes[..., None])
        leading = (mantissas < self._places) & (self._places > 1)
        digits = np.where(leading, -1, 203 + mantissas // self._places % self.base)
        return np.concatenate([codes[..., None] < 0, digits, 2 + exponents - self.lowest], axis=-1)


class Balanced(Encoding):
    """B1999: a signed mantissa and an exponent."""

    width = 2

    def __init__(self, precision: int) -> None:
        super().__init__(precision)
        self.size = 20 * self._unit + 202

    def words(self) -> list[Word]:
        mantissas = range(-10 * self._unit, 10 * self._unit + 1)
        return [*self._exponent_words(), *(Word(f"N{m}", Kind.MANTISSA, m) for m in mantissas)]

    def spell(self, codes: np.ndarray) -> np.ndarray:
        mantissas, exponents = self._split(codes)
        return np.stack([201 + 10 * self._unit + np.sign(codes) * mantissas, exponents - self.lowest], axis=-1)


class SingleToken(Encoding):
    """FP15: one word for each number, over a short range of exponents."""

    gradual, width = True, 1

    def __init__(self, precision: int, decades: int) -> None:
        if (precision + decades) % 2 or not 0 < decades <= 200:
            raise ValueError("its exponent count must be from 1 to 200, and even when added to the precision")
        self.lowest = -(precision + decades) // 2
        self.highest = self.lowest + decades - 1
        super().__init__(precision)
        self.size = 2 * self.top + 3

    def _round(self, size: np.ndarray, exponents: np.ndarray) -> np.ndarray:
        return np.floor(shift(size, -exponents) + 0.5).astype(np.int64)

    def words(self) -> list[Word]:
        codes = np.arange(-self.top, self.top + 1)
        mantissas, exponents = self._split(codes)
        pairs = zip((np.sign(codes) * mantissas).tolist(), exponents.tolist(), strict=True)
        numbers = (Word(f"N{m}e{e - self.lowest}", Kind.WHOLE, m, e) for m, e in pairs)
        return [Word("-NaN", Kind.OTHER), *numbers, Word("NaN", Kind.OTHER)]

    def spell(self, codes: np.ndarray) -> np.ndarray:
        return codes[..., None] + self.top + 1


ENCODINGS: dict[str, type[Encoding]] = {"float": Positional, "floatsymbol": Balanced, "FP15": SingleToken}


def long_form(name: str) -> str:
    return SHORT_NAMES.get(name.upper(), name.replace(" ", ""))


def parse_encoding(name: str) -> Encoding:
    """An encoding from its short name (P1000) or LAWT's long form (float,2,1000)."""
    family, *arguments = long_form(name).split(",")
    try:
        numbers = [int(argument) for argument in arguments]
        if not 0 <= numbers[0] <= MAX_PRECISION:
            raise ValueError(f"the precision must be from 0 to {MAX_PRECISION}")
        return ENCODINGS[family](*numbers)
    except KeyError, IndexError, TypeError:
        forms = "float,PRECISION,BASE; floatsymbol,PRECISION; FP15,PRECISION,EXPONENTS"
        raise UserError(f"unknown encoding {name!r}: use {', '.join(SHORT_NAMES)} or a long form ({forms})") from None
    except ValueError as error:
        raise UserError(f"bad encoding {name!r}: {error}") from None

"""Schemes with exact coefficients, and their files in the format of fast-matmul."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path

import numpy as np
from tabulate import tabulate

from ..utils import UserError, atomic_write
from .tensors import Shape, Tensor

Form = dict[tuple[int, int], Fraction]  # a linear form over Laurent polynomials: (row, power of λ) → coefficient

FORMAT = 1
MAX_FILE_BYTES = 2**23
VERSION_LINE = re.compile(r"#\s*matfun bilinear scheme, format (\S+)")
TERM = re.compile(
    r"(?P<sign>-?)(?=[\dx])(?P<number>\d{1,60}(?:\.\d{1,60}|/[1-9]\d{0,59})?)?(?P<x>x(?P<power>\d{0,2})(?P<inverse>i?))?"
)


@dataclass(frozen=True)
class Scheme:
    """Product r multiplies the forms u[r](a) and v[r](b), and is added to the outputs with the weights w[r]."""

    sizes: Shape
    u: list[Form]
    v: list[Form]
    w: list[Form]

    @classmethod
    def of_weights(cls, sizes: Shape, fractions: np.ndarray, powers: np.ndarray) -> Scheme:
        """From a network's (I + J + K, degree + 1, R) exact weights and their powers of λ, less any zero product."""
        blocks, exponents = (np.split(array, np.cumsum(sizes)[:2]) for array in (fractions, powers))
        alive = np.flatnonzero(np.all([(block != 0).any(axis=(0, 1)) for block in blocks], axis=0))
        u, v, w = (
            [{(i, int(power[i, t, r])): x for (i, t), x in np.ndenumerate(block[..., r]) if x} for r in alive]
            for block, power in zip(blocks, exponents, strict=True)
        )
        return cls(sizes, u, v, w)

    @property
    def factors(self) -> tuple[list[Form], list[Form], list[Form]]:
        return self.u, self.v, self.w

    @property
    def rank(self) -> int:
        return len(self.u)

    @property
    def coefficients(self) -> list[Fraction]:
        """All that are not zero."""
        return [value for factor in self.factors for form in factor for value in form.values()]

    @property
    def pole(self) -> int:
        """The highest power of 1/λ in any product, by which rounding errors grow."""
        lowest = [[min((power for _, power in form), default=0) for form in factor] for factor in self.factors]
        return max(0, -int(np.sum(lowest, axis=0).min()))

    def product_tensor(self) -> Tensor:
        """The matrix product whose shape follows from the row counts mk, kn and mn."""
        mk, kn, mn = self.sizes
        mkn = math.isqrt(mk * kn * mn)
        if mkn**2 != mk * kn * mn or any(mkn % size for size in self.sizes):
            raise UserError(f"blocks of {mk}, {kn} and {mn} rows fit no matrix product; another map needs its tensor")
        return Tensor.of_product(mkn // kn, mkn // mn, mkn // mk)

    def at(self, lam: Fraction) -> list[np.ndarray]:
        """U, V and W at one value of λ, as (rows, R) arrays of fractions."""
        matrices = [np.full((size, self.rank), Fraction(0)) for size in self.sizes]
        for matrix, factor in zip(matrices, self.factors, strict=True):
            for r, form in enumerate(factor):
                for (row, power), value in form.items():
                    matrix[row, r] += value * lam**power
        return matrices


def _parse_entry(text: str, place: str) -> dict[int, Fraction]:
    """`-2/3x2i` or `(1+-x3)` as {power of λ: coefficient}."""
    terms: dict[int, Fraction] = {}
    for part in text[1:-1].split("+") if text[0] + text[-1] == "()" else [text]:
        if not (term := TERM.fullmatch(part)):
            raise UserError(f"{place}: {text[:40]!r} is not an entry such as 1, -1/8, x2, 2/3xi or (1+-x3)")
        power = int(term["power"] or 1) * (-1 if term["inverse"] else 1) if term["x"] else 0
        terms[power] = terms.get(power, 0) + Fraction(term["sign"] + (term["number"] or "1"))
    return {power: value for power, value in terms.items() if value}


def _format_entry(form: Form, row: int) -> str:
    terms = []
    for power, value in sorted((power, value) for (index, power), value in form.items() if index == row):
        number = str(value).removesuffix("1") if power and abs(value) == 1 else str(value)
        variable = "x" + (str(abs(power)) if abs(power) > 1 else "") + ("i" if power < 0 else "")
        terms.append(number + variable if power else number)
    return f"({'+'.join(terms)})" if len(terms) > 1 else "".join(terms) or "0"


def read_scheme(path: str | Path) -> Scheme:
    """Read three blocks of rows, divided by lines that start with `#`. Nothing is proved: see `verify`."""
    with Path(path).open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise UserError(f"{path} is past the limit of {MAX_FILE_BYTES:,} bytes for a scheme")
    blocks: list[list[list[dict[int, Fraction]]]] = [[]]
    rank = 0
    for number, line in enumerate(data.decode("utf-8-sig", errors="replace").splitlines(), 1):
        if line.lstrip().startswith("#"):
            if (version := VERSION_LINE.match(line)) and version[1] != str(FORMAT):
                raise UserError(f"{path} has scheme format {version[1]!r}, and this version reads format {FORMAT}")
            blocks.append([])
        elif row := [_parse_entry(text, f"{path}, line {number}") for text in line.split()]:
            rank = rank or len(row)
            if len(row) != rank:
                raise UserError(f"{path}, line {number}: {len(row)} entries, where the first row has {rank}")
            blocks[-1].append(row)
    blocks = [block for block in blocks if block]
    if len(blocks) != 3:
        raise UserError(f"{path} has {len(blocks)} blocks of rows, and a scheme has 3, divided by lines of '#'")
    u, v, w = (
        [{(i, power): value for i, row in enumerate(block) for power, value in row[r].items()} for r in range(rank)]
        for block in blocks
    )
    return Scheme((len(blocks[0]), len(blocks[1]), len(blocks[2])), u, v, w)


def write_scheme(path: str | Path, scheme: Scheme, comment: str = "") -> None:
    """Write a scheme after a line with the format's version. No line is blank: fast-matmul would take it for a row."""
    header = [f"matfun bilinear scheme, format {FORMAT}", *comment.splitlines()]
    blocks = (
        [[_format_entry(form, row) for form in factor] for row in range(size)]
        for factor, size in zip(scheme.factors, scheme.sizes, strict=True)
    )
    body = "\n#\n".join(tabulate(block, tablefmt="plain", stralign="right", disable_numparse=True) for block in blocks)
    with atomic_write(path) as partial:
        partial.write_text("".join(f"# {line}\n" for line in header) + body + "\n", encoding="utf-8")

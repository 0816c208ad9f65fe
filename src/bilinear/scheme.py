"""Schemes with exact coefficients, and their files in the format of fast-matmul."""

import math
import re
from dataclasses import dataclass
from fractions import Fraction
from itertools import product
from pathlib import Path

import numpy as np
from tabulate import tabulate

from ..utils import UserError, atomic_write
from .tensors import Shape, Tensor

Form = dict[tuple[int, int], Fraction]  # a linear form over Laurent polynomials: (row, power of λ) → coefficient
Block = list[list[dict[int, Fraction]]]  # rows of entries, each a power of λ → its coefficient

FORMAT = 1
MAX_FILE_BYTES = 2**23
VERSION_LINE = re.compile(r"#\s*matfun bilinear scheme, format (\S+)")
TERM = re.compile(
    r"(?P<sign>-?)(?=[\d.x])(?P<number>\d{1,60}/[1-9]\d{0,59}|(?:\d{1,60}\.?\d{0,60}|\.\d{1,60})(?:[eE][-+]?\d\d?)?)?"
    r"(?P<x>x(?P<power>\d{0,2})(?P<inverse>i?))?"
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

    def squared(self) -> Scheme:
        """An exact scheme for m,k,n, applied to its own blocks: one for m²,k²,n²."""
        m, k, n = self.product_tensor().product or (1, 1, 1)
        shapes = (m, k), (k, n), (m, n)
        factors = [f.T.reshape(-1, *shape) for f, shape in zip(self.at(Fraction(1)), shapes, strict=True)]
        weights = np.concatenate([np.kron(f, f).reshape(self.rank**2, -1).T for f in factors])[:, None]
        return Scheme.of_weights(((m * k) ** 2, (k * n) ** 2, (m * n) ** 2), weights, np.zeros(weights.shape, int))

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
    for part in re.split(r"(?<![eE])\+", text[1:-1]) if text[0] + text[-1] == "()" else [text]:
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


def _substitute(rows: Block, sums: Block) -> Block:
    """An eliminated block's last rows stand for these sums of its first ones. Fold them in."""
    kept = len(rows) - len(sums)
    for row, weights in zip(rows[kept:], sums, strict=True):
        for target, weight in zip(rows[:kept], weights, strict=True):
            for entry, added in zip(target, row, strict=True):
                for (p, x), (q, y) in product(weight.items(), added.items()):
                    entry[p + q] = entry.get(p + q, 0) + x * y
    return rows[:kept]


def read_scheme(path: str | Path) -> Scheme:
    """Read three blocks of rows, divided by lines that start with `#`. Nothing is proved: see `verify`."""
    with Path(path).open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES or b"\0" in data:
        raise UserError(f"{path} is not a scheme, which is UTF-8 text of at most {MAX_FILE_BYTES:,} bytes")
    blocks: list[Block] = [[]]
    for number, line in enumerate(data.decode("utf-8-sig", errors="replace").splitlines(), 1):
        if line.lstrip().startswith("#"):
            if (version := VERSION_LINE.match(line)) and version[1] != str(FORMAT):
                raise UserError(f"{path} has scheme format {version[1]!r}, and this version reads format {FORMAT}")
            blocks += [[]] if blocks[-1] or len(blocks) > 3 else []  # only a block of shared sums may be empty
        elif row := [_parse_entry(text, f"{path}, line {number}") for text in line.split()]:
            if blocks[-1] and len(row) != len(blocks[-1][0]):
                raise UserError(f"{path}, line {number}: {len(row)} entries, after rows of {len(blocks[-1][0])}")
            blocks[-1].append(row)
    if sum(map(bool, blocks[:3])) != 3 or any(blocks[6:]):
        raise UserError(f"{path} has {sum(map(bool, blocks))} blocks of rows; a scheme has 3, divided by lines of '#'")
    u, v, w, u_sums, v_sums, w_sums = (blocks + [[]] * 3)[:6]
    try:
        columns = _substitute([list(column) for column in zip(*w, strict=True)], w_sums)  # W's sums are of products
        factors = _substitute(u, u_sums), _substitute(v, v_sums), list(zip(*columns, strict=True))
        products = list(zip(*(zip(*factor, strict=True) for factor in factors), strict=True))
    except ValueError:
        raise UserError(f"{path}: the widths of its blocks do not agree on the number of products") from None
    forms = (
        [{(i, power): x for i, entry in enumerate(column) for power, x in entry.items() if x} for column in factor]
        for factor in zip(*products, strict=True)
    )
    return Scheme((len(factors[0]), len(factors[1]), len(factors[2])), *forms)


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

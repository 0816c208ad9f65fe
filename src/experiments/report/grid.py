"""Runs into rows: repeats together, and a row for each cell of the grid that has no run."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import combinations, product
from statistics import fmean
from typing import Any, TypeVar

from ...config import Flags
from ...envs import ENVIRONMENTS
from ...envs.tokens.encodings import SHORT_NAMES
from ...evaluation.summary import wilson
from ...linalg import OPERATIONS
from .records import Record, Result, Shares
from .settings import ENCODINGS, PROBLEM, defaults_for, identity, protocol

T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

_OPERATION = ("operation", "function", "p", "complex_targets")
_ORDER = {name: index for index, name in enumerate([*OPERATIONS, *ENVIRONMENTS, *SHORT_NAMES])}


def grouped[T, K: Hashable](items: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def mean_shares(tables: Sequence[Shares]) -> Shares:
    """At the tolerances that all of them have."""
    return {t: fmean(table[t] for table in tables) for t in tables[0] if all(t in s for s in tables)} if tables else {}


@dataclass
class Row:
    """Runs that differ in nothing but their seed and machine. Figures are means over the finished ones."""

    flags: Flags
    records: list[Record] = field(default_factory=list)
    number: int = 0
    best: set[float] = field(default_factory=set)  # the tolerances at which it leads its protocol

    @cached_property
    def results(self) -> list[Result]:
        return [record.result for record in self.records if record.result]

    @cached_property
    def accuracy(self) -> Shares:
        return self.shares("accuracy")

    @property
    def status(self) -> str:
        if self.results or not self.records:
            return "finished" if self.results else "missing"
        return "damaged" if all(record.damaged for record in self.records) else "unfinished"

    def shares(self, name: str) -> Shares:
        return mean_shares([getattr(result, name) for result in self.results])

    def mean(self, name: str) -> float:
        return sum(getattr(result, name) for result in self.results) / len(self.results) if self.results else math.nan

    def spread(self, tolerance: float) -> Sequence[float]:
        """The range over repeats, or a single run's 95% interval."""
        values = [result.accuracy[tolerance] for result in self.results]
        return (min(values), max(values)) if len(values) > 1 else wilson(values[0], self.results[0].count)

    def laws(self) -> dict[str, Shares]:
        """Accuracy by the test set's eigenvalue law, if the runs have further test sets."""
        names = self.results[0].other_laws if self.results else {}
        others = {law: mean_shares([result.other_laws.get(law, {}) for result in self.results]) for law in names}
        return others | {self.flags["eigen_test_distribution"]: self.accuracy} if others else {}


def varying(cells: Sequence[Flags]) -> list[str]:
    names = dict.fromkeys(name for cell in cells for name in cell)
    return [name for name in names if len({cell.get(name) for cell in cells}) > 1]


def determines(cells: Sequence[Flags], first: str, second: str) -> bool:
    return len({(cell.get(first), cell.get(second)) for cell in cells}) == len({cell.get(first) for cell in cells})


def _axes(cells: Sequence[Flags]) -> list[list[str]]:
    """The flags that vary. One that follows from another, as a budget may from the size, shares its axis."""
    axes: list[list[str]] = []
    for name in sorted(varying(cells), key=lambda name: -len({cell.get(name) for cell in cells})):
        if leader := next((axis for axis in axes if determines(cells, axis[0], name)), None):
            leader.append(name)
        else:
            axes.append([name])
    return axes


def _span(cells: Sequence[Flags], axes: Sequence[Sequence[str]], limit: float) -> Iterator[Flags]:
    """Every combination of the axes' values, or none if there would be `limit` or more."""
    values = [dict.fromkeys(tuple((name, cell.get(name)) for name in axis) for cell in cells) for axis in axes]
    if math.prod(map(len, values)) < limit:
        for combination in product(*values):
            flags = cells[0] | {name: value for part in combination for name, value in part}
            yield {name: value for name, value in flags.items() if value is not None}


def _pairs(cell: Flags, axes: Sequence[Sequence[str]]) -> set[tuple[Any, ...]]:
    return set(combinations(((axis[0], cell.get(axis[0])) for axis in axes), 2))


def _grid(cells: Sequence[Flags]) -> Iterator[Flags]:
    """Operation by encoding, and all the varying flags if the runs fill most of that grid: ablations do not."""
    for group in grouped(cells, lambda cell: cell["env_name"]).values():
        axes = _axes(group)
        # Two values that never meet, whatever the other flags, were kept apart on purpose.
        met = set().union(*(_pairs(cell, axes) for cell in group))
        yield from (cell for cell in _span(group, axes, 2 * len(group)) if len(axes) < 3 or _pairs(cell, axes) <= met)
        for table in grouped(group, lambda cell: identity(cell, (*_OPERATION, *ENCODINGS))).values():
            yield from _span(table, [_OPERATION, ENCODINGS], math.inf)


def _rank(value: Any) -> tuple[float, str]:
    return (
        (_ORDER.get(value, math.inf), value) if isinstance(value, str) else (-math.inf if value is None else value, "")
    )


def rows_of(records: Sequence[Record]) -> list[Row]:
    """Numbered, with the rows of one protocol together and its best cells marked."""
    rows = [Row(group[0].flags, group) for group in grouped(records, lambda record: identity(record.flags)).values()]
    # How far one of LAWT's runs got is no axis of its grid.
    cells = {identity(row.flags, ("epochs",)): None for row in rows}
    planned = {identity(cell): cell for cell in _grid([dict(sorted(cell)) for cell in cells])}
    rows += [Row(cell) for key, cell in planned.items() if key not in cells]

    names = varying([row.flags for row in rows])
    order = ["max_dimension", "operation", *(name for name in names if name in PROBLEM), "env_name", *ENCODINGS]

    def place(row: Row) -> tuple[Any, ...]:
        """An ablation's rows follow its baseline, fewest changes first. A training size is an axis, and no change."""
        defaults = defaults_for(row.flags)
        changes = sum(row.flags.get(name) != defaults.get(name) for name in names) * (not row.flags["train_size"])
        return (*(_rank(row.flags.get(name)) for name in order), changes, *(_rank(row.flags.get(n)) for n in names))

    rows.sort(key=place)
    blocks = grouped(rows, lambda row: protocol(row.flags)).values()
    for block in blocks:
        for tolerance in {tolerance for row in block for tolerance in row.accuracy}:
            scores = [(row, row.accuracy[tolerance]) for row in block if tolerance in row.accuracy]
            top = max(share for _, share in scores)
            if any(share < top for _, share in scores):
                for row in (row for row, share in scores if share == top):
                    row.best.add(tolerance)
    rows = [row for block in blocks for row in block]
    for number, row in enumerate(rows, 1):
        row.number = number
    return rows


def tolerances_of(rows: Sequence[Row]) -> list[float]:
    return sorted({tolerance for row in rows for tolerance in row.accuracy}, reverse=True)

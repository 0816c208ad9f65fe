"""The tables of one experiment."""

import math
from collections.abc import Iterator, Sequence

from . import thesis
from .document import Block, Bold, Table
from .grid import Row, grouped, tolerances_of
from .labels import Labels, distribution, join, operation, percent, size
from .records import Shares
from .settings import protocol

BASELINES = ("mlp", "fourier", "cnn")  # their papers report mean errors


def _figure(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.3g}"


def count(value: float) -> str:
    """Three digits, in thousands or millions."""
    value = float(f"{value:.3g}")
    unit, suffix = next(((u, s) for u, s in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= u), (1, ""))
    return _figure(value / unit) + suffix


def _duration(seconds: float) -> str:
    unit, name = (3600, "h") if seconds >= 5400 else (60, "min") if seconds >= 90 else (1, "s")
    return "" if math.isnan(seconds) else f"{seconds / unit:.1f} {name}"


def compute_share(row: Row) -> float:
    return row.mean("weights") * row.mean("samples") / (thesis.WEIGHTS * thesis.SAMPLES)


def _fraction(share: float) -> str:
    return f"1/{float(f'{1 / share:.2g}'):,.0f}" if 0 < share < 0.1 else _figure(share)


def seeds(row: Row) -> str:
    done = sorted(record.seed for record in row.records if record.result)
    if len(done) > 3:
        listed = f"{done[0]}–{done[-1]}" if done == list(range(done[0], done[-1] + 1)) else f"{len(done)} runs"
    else:
        listed = join(*(str(seed) if seed >= 0 else "random" for seed in done))
    lost = grouped((record for record in row.records if not record.result), lambda record: record.damaged)
    rest = join(*(f"{len(runs)} {'damaged' if broken else 'unfinished'}" for broken, runs in lost.items()))
    return f"{listed} (+{rest})" if listed and rest else listed or f"none ({rest})"


def hardware(row: Row) -> str:
    return "; ".join(sorted({result.hardware for result in row.results}))


def _cell(row: Row, tolerance: float) -> str:
    if tolerance not in row.accuracy:
        return ""
    ends = row.spread(tolerance)
    low, high = (f"{end:.{1 if ends[1] - ends[0] >= 0.3 else 2}f}" for end in ends)
    spread = f"({low}–{high})" if len(row.results) > 1 else f"[{low}, {high}]"
    return (Bold if tolerance in row.best else str)(f"{row.accuracy[tolerance]:.2f} {spread}")


def _cells(shares: Shares, tolerances: Sequence[float]) -> tuple[str, ...]:
    return tuple(f"{shares[tolerance]:.2f}" if tolerance in shares else "" for tolerance in tolerances)


def _which(rows: Sequence[Row], block: Sequence[Row]) -> str:
    if len(rows) == sum(bool(row.results) for row in block):
        return ""
    return f" of row{'s' * (len(rows) > 1)} " + join(*(str(row.number) for row in rows))


def _lines(block: Sequence[Row], labels: Labels, tolerances: Sequence[float], errors: bool) -> Iterator[list[str]]:
    """The rows of one protocol, each with what it should be read against."""
    rough = " (rough)" * thesis.is_rough(block[0].flags)
    last = {row.flags["input_encoding"]: row for row in block if thesis.same_encoding(row.flags)}
    for row in block:
        cells = [_cell(row, tolerance) for tolerance in tolerances] if row.results else [row.status]
        cells += [_figure(row.mean("frobenius")), _figure(row.mean("mse"))] * (errors and bool(row.results))
        yield [str(row.number), labels.problem(row.flags) * (row is block[0]), labels.model(row.flags), *cells]
        if beam := row.shares("any_in_beam"):
            yield ["", "", f"any of {row.flags['beam_size']} in the beam", *_cells(beam, tolerances)]
        if last.get(name := row.flags.get("input_encoding")) is row:
            yield ["", "", f"thesis, {name}{rough}", *_cells(thesis.same_encoding(row.flags), tolerances)]
    if compared := [row for row in block if thesis.best_encoding(row.flags)]:
        others = join(*(str(row.number) for row in block if not thesis.best_encoding(row.flags)))
        label = f"thesis, best encoding{rough}" + f", not for row {others}" * bool(others)
        yield ["", "", label, *_cells(thesis.best_encoding(compared[0].flags), tolerances)]
    for bound in ("floor", "ceiling"):
        bounded = [(_cells(shares, tolerances), row) for row in block if (shares := row.shares(bound))]
        for figures, pairs in grouped(bounded, lambda pair: pair[0]).items():
            rows = [row for _, row in pairs]
            extra = ["", _figure(rows[0].mean("mse_floor"))] * (errors and bound == "floor")
            yield ["", "", bound + _which(rows, block), *figures, *extra]


def accuracy_table(rows: Sequence[Row], labels: Labels) -> Table:
    tolerances = tolerances_of(rows)
    errors = any(row.results and row.flags["env_name"] in BASELINES for row in rows)
    headers = ["Row", "Problem", "Model", *(list(map(percent, tolerances)) or ["Status"]), *["Error", "MSE"] * errors]
    blocks = grouped(rows, lambda row: protocol(row.flags)).values()
    lines = [list(_lines(block, labels, tolerances, errors)) for block in blocks]
    padded = [[[*line, *[""] * len(headers)][: len(headers)] for line in block] for block in lines]
    return Table(headers, padded, ("Problem", "Model"))


def _test_set(row: Row) -> str:
    return "; ".join(sorted({f"{result.count:,} in norm {row.flags['eval_norm']}" for result in row.results}))


def cost_table(rows: Sequence[Row]) -> list[Block]:
    """What each row ran on and cost. A long text that all rows share is said once, above the table."""
    rows = [row for row in rows if row.records]
    columns = {
        "Row": [str(row.number) for row in rows],
        "Problem": [f"{operation(row.flags)} {size(row.flags)}" for row in rows],
        "Environment": [row.flags["env_name"] for row in rows],
        "Distribution": [distribution(row.flags) for row in rows],
        "Matrices scored": list(map(_test_set, rows)),
        "Seeds": list(map(seeds, rows)),
        "Parameters": [count(row.mean("weights")) for row in rows],
        "Samples": [count(row.mean("samples")) for row in rows],
        "Compute": [_fraction(compute_share(row)) for row in rows],
        "Time": [_duration(row.mean("seconds")) for row in rows],
        "Hardware": list(map(hardware, rows)),
    }
    texts, shared = ("Environment", "Distribution", "Matrices scored", "Hardware"), []
    for name in texts:
        if len(values := set(columns[name]) - {""}) <= 1:
            shared += [f"{name}: {value}." for value in values]
            del columns[name]
    table = Table(list(columns), [[list(line) for line in zip(*columns.values(), strict=True)]], ("Problem", *texts))
    return [" ".join(shared), table] if shared else [table]

"""The tables of one experiment, as text and as a spreadsheet."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from .. import words
from . import thesis
from .document import Bold
from .experiment import Experiment
from .labels import axis_text
from .settings import LAWT

CSV_FORMAT = 1
CSV_COLUMNS = (
    *("experiment", "row", "status", "operation", "size", "encoding", "tolerance", "accuracy", "low", "high", "spread"),
    *("any_in_beam", "floor", "ceiling", "thesis_same_encoding", "thesis_best_encoding", "thesis_comparison"),
    *("thesis_model", "environment", "distribution", "conditions", "flags", "norm", "scored_on", "count", "finished"),
    *("seeds", "frobenius", "mse", "mse_floor", "weights", "samples", "seconds", "compute_vs_thesis", "hardware"),
    *("runs", "format", "deviation", "redrawn", "samples_to_reach"),
)
BASELINES = ("mlp", "fourier", "cnn")  # their papers report mean errors
FINE_RANGE = 0.3  # a range narrower than this gets a second decimal


def _figure(value: float) -> str:
    return "" if math.isnan(value) else f"{value:.3g}"


def amount(value: float) -> str:
    """Three digits, in thousands or millions."""
    if value == math.inf:
        return "not reached"
    value = float(f"{value:.3g}")
    unit, suffix = next(((u, s) for u, s in ((1e9, "G"), (1e6, "M"), (1e3, "k")) if value >= u), (1, ""))
    return _figure(value / unit) + suffix


def _duration(seconds: float) -> str:
    unit, name = (3600, "h") if seconds >= 5400 else (60, "min") if seconds >= 90 else (1, "s")
    return "" if math.isnan(seconds) else f"{seconds / unit:.1f} {name}"


def _compute_shares(rows: pd.DataFrame) -> pd.Series:
    return rows["weights"] * rows["samples"] / (thesis.WEIGHTS * thesis.SAMPLES)


def _fraction(share: float) -> str:
    return f"1/{float(f'{1 / share:.2g}'):,.0f}" if 0 < share < 0.1 else _figure(share)


def _seeds(runs: pd.DataFrame) -> str:
    finished = runs["status"] == "finished"
    done = sorted(runs["seed"][finished])
    listed = words.join(*(str(seed) if seed >= 0 else "random" for seed in done)) or "none"
    if len(done) > 3:
        listed = f"{done[0]}–{done[-1]}" if done == list(range(done[0], done[-1] + 1)) else f"{len(done)} runs"
    rest = words.join(*(f"{count} {status}" for status, count in runs["status"][~finished].value_counts().items()))
    return f"{listed} (+{rest})" if rest else listed


def cell_texts(experiment: Experiment, intervals: bool) -> pd.Series:
    """By row and tolerance, each accuracy with its spread, or why it has none. `intervals` are for single runs."""
    options = experiment.options

    def text(cell: Any) -> str:
        mean = f"{cell.accuracy:.{options.digits}f}"
        digits = min(options.digits, 1 if cell.high - cell.low >= FINE_RANGE else 2)
        if options.spread == "none" or (cell.repeats == 1 and not intervals):
            return mean
        if cell.repeats == 1:
            return f"{mean} [{cell.low:.{digits}f}, {cell.high:.{digits}f}]"
        if options.spread == "deviation":
            return f"{mean} ± {cell.deviation:.{options.digits}f}"
        return f"{mean} ({cell.low:.{digits}f}–{cell.high:.{digits}f})"

    texts = {cell.Index: Bold(text(cell)) if cell.best else text(cell) for cell in experiment.cells.itertuples()}
    statuses = experiment.rows["status"].replace("finished", "")
    index = pd.MultiIndex.from_product([statuses.index, experiment.tolerances], names=["row", "tolerance"])
    return pd.Series([texts.get(place, statuses[place[0]]) for place in index], index, dtype=object)


def _shares(shares: Mapping[float, float], experiment: Experiment) -> dict[str, str]:
    known = [tolerance for tolerance in experiment.tolerances if not math.isnan(shares.get(tolerance, math.nan))]
    return {words.percent(tolerance): f"{shares[tolerance]:.{experiment.options.digits}f}" for tolerance in known}


def _protocol_lines(experiment: Experiment, block: pd.DataFrame, texts: pd.Series) -> Iterator[dict[str, str]]:
    """The rows that took one test, each with what it should be read against."""
    settings = {row: experiment.settings[row] for row in block.index}
    scored = {row: experiment.cells.loc[row] for row in block.index[block["finished"] > 0]}
    published = {row: thesis.figures(setting) for row, setting in settings.items()}
    last_of_encoding = {setting.get("input_encoding"): row for row, setting in settings.items() if published[row]}
    rough = " (rough)" if thesis.is_rough(settings[block.index[0]]) else ""

    for row, setting in settings.items():
        mark = thesis.MARKS[thesis.kinship(setting)] if published[row] else ""
        line = {"Row": str(row + 1), "Model": block["model"][row] + mark}
        line["Problem"] = block["problem"][row] if row == block.index[0] else ""
        line |= {words.percent(tolerance): texts[row, tolerance] for tolerance in experiment.tolerances}
        if not experiment.tolerances:
            line["Status"] = block["status"][row]
        if row in scored and setting["env_name"] in BASELINES:
            line |= {"Error": _figure(scored[row]["frobenius"].iloc[0]), "MSE": _figure(scored[row]["mse"].iloc[0])}
        if experiment.options.reach:
            line[f"Samples to {experiment.options.reach:g}%"] = amount(experiment.reach[row])
        yield line
        if row in scored and (beam := _shares(scored[row]["any_in_beam"].to_dict(), experiment)):
            yield {"Model": f"any of {setting['beam_size']} in the beam"} | beam
        if "thesis_same_encoding" in published[row] and last_of_encoding[setting["input_encoding"]] == row:
            label = f"thesis, {setting['input_encoding']}{rough}"
            yield {"Model": label} | _shares(published[row]["thesis_same_encoding"], experiment)

    if compared := next(filter(None, published.values()), None):
        others = words.join(*(str(row + 1) for row in settings if not published[row]))
        label = f"thesis, best encoding{rough}" + (f", not for row {others}" if others else "")
        yield {"Model": label} | _shares(compared["thesis_best_encoding"], experiment)
    for bound in ("floor", "ceiling"):
        alike: dict[tuple, list[int]] = {}
        for row, cells in scored.items():
            alike.setdefault(tuple(_shares(cells[bound].to_dict(), experiment).items()), []).append(row)
        for shares, rows in alike.items():
            which = f" of row {words.join(*(str(row + 1) for row in rows))}" if len(alike) > 1 else ""
            baseline = bound == "floor" and settings[rows[0]]["env_name"] in BASELINES
            errors = {"MSE": _figure(scored[rows[0]]["mse_floor"].iloc[0])} if baseline else {}
            if shares:
                yield {"Model": bound + which} | dict(shares) | errors


def accuracy_table(experiment: Experiment, rows: pd.DataFrame) -> pd.DataFrame:
    texts = cell_texts(experiment, intervals=True)
    blocks = (block for _, block in rows.groupby("protocol"))
    table = pd.DataFrame([line for block in blocks for line in _protocol_lines(experiment, block, texts)], dtype=object)
    first = ["Row", "Problem", "Model"]
    return table[[*first, *table.columns.drop(first)]]


def cost_table(experiment: Experiment, rows: pd.DataFrame) -> tuple[str, pd.DataFrame]:
    """What each row ran on and cost. A long text that all rows share is said once, in the sentence."""
    first_cells = experiment.cells.groupby("row").first().reindex(rows.index)
    norms = [experiment.settings[row]["eval_norm"] for row in rows.index]
    counts = zip(first_cells["count"], norms, strict=True)
    table = pd.DataFrame(
        {
            "Row": (rows.index + 1).astype(str),
            "Problem": rows["task"],
            "Distribution": rows["distribution"],
            "Redrawn": first_cells["redrawn"].map(lambda share: f"{share:.3g}%" if share > 0 else ""),
            "Matrices scored": [f"{count:,.0f} in norm {norm}" if count > 0 else "" for count, norm in counts],
            "Seeds": experiment.runs.groupby("row")[["seed", "status"]].apply(_seeds).reindex(rows.index),
            "Parameters": rows["weights"].map(amount),
            "Samples": rows["samples"].map(amount),
            "Compute": _compute_shares(rows).map(_fraction),
            "Time": rows["seconds"].map(_duration),
            "Hardware": rows["hardware"].astype(object).fillna(""),
        }
    )
    if not any(thesis.figures(experiment.settings[row]) for row in rows.index):
        del table["Compute"]
    if not table["Redrawn"].astype(bool).any():
        del table["Redrawn"]
    shared = []
    for name in ("Distribution", "Matrices scored", "Hardware"):
        if len(values := set(table[name]) - {""}) <= 1:
            shared += [f"{name}: {value}." for value in values]
            del table[name]
    return " ".join(shared), table


def spreadsheet_lines(experiment: Experiment) -> pd.DataFrame:
    """Every figure, unrounded: a line for each row and tolerance."""
    rows = experiment.rows.assign(compute_vs_thesis=_compute_shares, samples_to_reach=experiment.reach)
    finished = experiment.runs[experiment.runs["status"] == "finished"]
    rows["seeds"] = finished.groupby("row")["seed"].agg(lambda seeds: " ".join(map(str, seeds)))
    rows = rows.join(pd.DataFrame(map(_facts, experiment.settings)))
    lines = rows.rename_axis("row").reset_index().merge(experiment.cells.reset_index(), "left", on="row")
    published = [thesis.figures(setting) for setting in experiment.settings]
    for name in ("thesis_same_encoding", "thesis_best_encoding"):
        places = zip(lines["row"], lines["tolerance"], strict=True)
        lines[name] = [published[row].get(name, {}).get(tolerance, math.nan) for row, tolerance in places]
    lines["spread"] = lines["repeats"].map(lambda count: "range" if count > 1 else "95% interval", na_action="ignore")
    return lines.assign(experiment=experiment.name, row=lines["row"] + 1, format=CSV_FORMAT)[list(CSV_COLUMNS)]


def _facts(setting: dict[str, Any]) -> dict[str, str]:
    comparison = "rough" if thesis.is_rough(setting) else "direct"
    return {
        "operation": setting["function"] or setting["operation"],
        "size": words.size(setting).replace("×", "x"),
        "encoding": axis_text(setting, "encoding").replace("none", ""),
        "thesis_comparison": comparison if thesis.figures(setting) else "",
        "thesis_model": thesis.kinship(setting),
        "environment": setting["env_name"],
        "norm": setting["eval_norm"],
        "scored_on": "validation, any in beam" if setting["env_name"] == LAWT else "test",
    }


def to_csv(lines: pd.DataFrame) -> str:
    def inert(value: Any) -> Any:
        """A spreadsheet would run text that starts like a formula."""
        return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value

    return lines.map(inert).to_csv(index=False, float_format="%.12g", lineterminator="\r\n")

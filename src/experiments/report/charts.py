"""Which plots an experiment's runs support, and the numbers in each. `drawing` puts them on paper."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd

from ...config import FLAGS, pick
from .. import words
from . import thesis
from .experiment import Experiment
from .labels import model_labels
from .pivots import transfer_table, transfers

MAX_PANELS, MAX_SERIES = 12, 16
KINDS = ("size", "transfer", "mse", "accuracy", "curves", "curves-time", "loss", "loss-time")  # most telling first
THESIS = "thesis, best encoding"
TIGHT = 0.01  # good models soon saturate the main tolerance, so curves show this one


@dataclass(frozen=True)
class Series:
    label: str
    x: Any  # this and the next three are sequences of numbers
    y: Any
    low: Any = ()
    high: Any = ()
    floor: float = math.nan


type Panels = dict[str, list[Series]]


@dataclass
class Chart:
    kind: str
    caption: str
    x_label: str
    y_label: str
    panels: Panels
    ticks: Sequence[str] = ()  # the names of x = 0, 1, ... in bars and heat maps

    def trimmed(self) -> Chart:
        """No more than can be read."""
        panels = dict(islice(self.panels.items(), MAX_PANELS))
        kept = list(dict.fromkeys(series.label for panel in panels.values() for series in panel))[:MAX_SERIES]
        panels = {title: [series for series in panel if series.label in kept] for title, panel in panels.items()}
        shown = sum(map(len, panels.values()))
        total = sum(map(len, self.panels.values()))
        note = f" Only the first {shown} of {total} series are drawn." if shown < total else ""
        return replace(self, caption=self.caption + note, panels={title: p for title, p in panels.items() if p})


def _geometric_band(scores: pd.DataFrame) -> tuple[float, float]:
    """The geometric mean and deviation of the thesis's Appendix D.1: over repeats, or else over the test matrices."""
    if len(scores) == 1:
        return scores["geometric_mean"].iloc[0], scores["geometric_deviation"].iloc[0]
    logs = np.log(scores["frobenius"].astype(float).clip(lower=1e-300))
    return math.exp(logs.mean()), math.exp(logs.std())


def _training_size(experiment: Experiment) -> Chart:
    scores = experiment.scores.drop_duplicates(["row", "run"]).dropna(subset="frobenius").groupby("row")
    rows = [row for row in scores.groups if experiment.settings[row]["train_size"] and experiment.rows["own"][row]]
    panels: Panels = defaultdict(list)
    if len({experiment.settings[row]["train_size"] for row in rows}) > 1:
        # A budget that was set for each training size does not split the curve.
        flags = pd.DataFrame([experiment.settings[row] for row in rows], dtype=object)
        follows_size = flags.groupby(["env_name", "train_size"]).nunique().max() == 1
        along = {"train_size", *(name for name in pick(FLAGS, "train") if follows_size.get(name))}
        rest = [{name: v for name, v in experiment.settings[row].items() if name not in along} for row in rows]
        lines = defaultdict(list)
        for row, model in zip(rows, model_labels(rest)[0].sort_index()["model"], strict=True):
            setting = experiment.settings[row]
            # The two statistics measure different things, so they never share a line.
            over = "over seeds" if len(scores.get_group(row)) > 1 else "over test matrices"
            title = words.join(words.operation(setting), experiment.rows["conditions"][row])
            point = setting["train_size"], *_geometric_band(scores.get_group(row))
            lines[title, words.join(f"{words.size(setting)} {model}", over)].append(point)
        for (title, label), points in lines.items():
            sizes, mean, deviation = np.array(sorted(points)).T
            series = Series(experiment.options.renamed(label), sizes, mean, mean / deviation, mean * deviation)
            panels[experiment.options.renamed(title)].append(series)
    caption = (
        "Relative Frobenius error against training size: the geometric mean, in a band of one geometric deviation. "
        "Over seeds, each run counts as its mean test error; a single run's statistics are over its test matrices."
    )
    return Chart("size", caption, "training matrices", "relative Frobenius error", dict(panels))


def _heat_maps(experiment: Experiment) -> Iterator[Chart]:
    tables: dict[str, dict[str, Any]] = defaultdict(dict)
    for transfer in transfers(experiment):
        tables[transfer.axis][transfer.title] = transfer_table(experiment, transfer, experiment.cells["accuracy"])
    for axis, by_title in tables.items():
        ticks = list(dict.fromkeys(tick for table in by_title.values() for tick in table))
        panels = {
            title: [
                Series(str(label), (), [line.get(tick, math.nan) for tick in ticks]) for label, line in table.iterrows()
            ]
            for title, table in by_title.items()
        }
        caption = (
            f"Accuracy (%) within {words.percent(experiment.tolerances[0])}, by {axis} in training and in the test."
        )
        label = experiment.options.renamed(axis)
        yield Chart("transfer", caption, f"{label} of the test", f"{label} of training", panels, ticks)


def _bars(experiment: Experiment) -> Chart:
    rows = experiment.rows
    places = range(len(experiment.tolerances))
    panels: Panels = defaultdict(list)
    for title, group in rows[rows["own"] & (rows["finished"] > 0)].groupby("problem", sort=False):
        for row, label in group["model"].items():
            cells = experiment.cells.loc[row].reindex(experiment.tolerances)
            panels[title].append(Series(label, places, cells["accuracy"], cells["low"], cells["high"]))
        settings = [experiment.settings[row] for row in group.index]
        if published := next(filter(None, map(thesis.figures, settings)), None):
            heights = [published["thesis_best_encoding"].get(t, math.nan) for t in experiment.tolerances]
            panels[title].append(Series(THESIS + (" (rough)" if thesis.is_rough(settings[0]) else ""), places, heights))
    caption = "Accuracy at each tolerance, with the range over seeds or a single run's 95% interval."
    drawn = dict(panels) if sum(map(len, panels.values())) > 1 else {}
    return Chart(
        "accuracy", caption, "tolerance", "accuracy (%)", drawn, list(map(words.percent, experiment.tolerances))
    )


def _curves(experiment: Experiment, lines: pd.DataFrame, x: str, y: str | float, unit: float = 1) -> Panels:
    """A mean and a range over each row's runs. They may validate at different points, so they are interpolated."""
    panels: Panels = defaultdict(list)
    if x not in lines or y not in lines:
        return {}
    for row, of_row in lines.dropna(subset=[x, y]).groupby("row"):
        runs = [run for _, run in of_row.groupby("run") if len(run) > 1]
        if not runs:
            continue
        grid = max(runs, key=len)[x].to_numpy()
        # Each run holds its last value to the end of a like run's budget, but a stopped one drops out.
        ends = [math.nan if len(run) < len(grid) else None for run in runs]
        values = np.array([np.interp(grid, run[x], run[y], right=end) for run, end in zip(runs, ends, strict=True)])
        low, high = (np.nanmin(values, 0), np.nanmax(values, 0)) if len(runs) > 1 else ((), ())
        facts = experiment.rows.loc[row]
        floor = experiment.cells.loc[row, "mse_floor"].iloc[0] if y == "mse" and facts["finished"] else math.nan
        label = facts["model"] + ("" if facts["finished"] else " (unfinished)")
        panels[facts["problem"]].append(Series(label, grid / unit, np.nanmean(values, 0), low, high, floor))
    return dict(panels)


def _learning_curves(experiment: Experiment, lines: pd.DataFrame) -> Iterator[Chart]:
    measured = [name for name in lines if isinstance(name, float)]
    tight = not experiment.options.tolerance and TIGHT in measured and lines[TIGHT].notna().all()
    for tolerance in [TIGHT] if tight else [*experiment.tolerances, *measured][:1]:
        within = f"Validation accuracy within {words.percent(tolerance)}"
        for kind, y, subject, y_label in (
            ("curves", tolerance, within, "accuracy (%)"),
            ("loss", "loss", "Training loss at each validation", "loss"),
        ):
            caption = f"{subject}: the mean over seeds, in a band of their range."
            yield Chart(kind, caption, "samples (millions)", y_label, _curves(experiment, lines, "samples", y, 1e6))
            yield Chart(f"{kind}-time", caption, "minutes", y_label, _curves(experiment, lines, "seconds", y, 60))


def charts_of(experiment: Experiment) -> list[Chart]:
    """A study of training size gets its own plot in place of bars and curves. The CNN's paper plots squared error."""
    size = _training_size(experiment)
    charts = [size, *_heat_maps(experiment)]
    lines = experiment.validations
    of_cnn = lines["row"].isin([row for row, setting in enumerate(experiment.settings) if setting["env_name"] == "cnn"])
    if of_cnn.any():
        caption = "Validation error after each epoch. The dotted line is the best constant answer's, on the test set."
        by_epoch = _curves(experiment, lines[of_cnn].assign(epoch=lines["epoch"] + 1), "epoch", "mse")
        charts.append(Chart("mse", caption, "epoch", "mean squared error", by_epoch))
    if not size.panels and not (len(lines) and of_cnn.all()):
        charts += [_bars(experiment), *_learning_curves(experiment, lines[~of_cnn])]
    return [chart.trimmed() for chart in charts if chart.panels]

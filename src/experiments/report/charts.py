"""Which plots an experiment's runs support, and the numbers in each. `drawing` puts them on paper."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...config import FLAGS, pick
from . import labels as words
from . import thesis
from .document import Table
from .grid import Row, determines, grouped, tolerances_of
from .labels import Labels, join, percent
from .records import Validation
from .settings import identity

MAX_PANELS, MAX_SERIES = 12, 16
KINDS = ("size", "laws", "mse", "accuracy", "curves")  # most telling first


@dataclass(frozen=True)
class Series:
    label: str
    x: Sequence[float]
    y: Sequence[float]
    low: Sequence[float] = ()
    high: Sequence[float] = ()
    floor: float = math.nan
    reference: bool = False  # the thesis's figures, and no run's


@dataclass
class Chart:
    kind: str
    caption: str
    x_label: str
    y_label: str
    panels: dict[str, list[Series]] = field(default_factory=dict)
    ticks: Sequence[str] = ()  # the names of x = 0, 1, ... in bars and heat maps

    def trimmed(self) -> Chart:
        """No more than can be read."""
        panels = dict(list(self.panels.items())[:MAX_PANELS])
        kept = list(dict.fromkeys(series.label for panel in panels.values() for series in panel))[:MAX_SERIES]
        panels = {title: some for title, every in panels.items() if (some := [s for s in every if s.label in kept])}
        shown, total = (sum(map(len, part.values())) for part in (panels, self.panels))
        note = f" Only the first {shown} of {total} series are drawn." * (shown < total)
        return Chart(self.kind, self.caption + note, self.x_label, self.y_label, panels, self.ticks)


def _band(row: Row) -> tuple[float, float]:
    """The geometric mean and deviation of Appendix D.1: over repeats, or else over the test matrices."""
    if len(row.results) == 1:
        return row.results[0].frobenius_geometric, row.results[0].frobenius_deviation
    logs = np.log10(np.maximum([result.frobenius for result in row.results], 1e-300))
    return 10 ** logs.mean(), 10 ** logs.std(ddof=1)


def _training_size(rows: Sequence[Row], labels: Labels) -> Chart:
    rows = [row for row in rows if row.flags["train_size"] and row.results and math.isfinite(row.mean("frobenius"))]
    panels = defaultdict(list)
    for group in grouped(rows, lambda row: row.flags["env_name"]).values():
        # A budget that was set for each training size does not split the curve.
        cells = [row.flags for row in group]
        along = ("train_size", *(name for name in pick(FLAGS, "train") if determines(cells, "train_size", name)))
        # The two statistics measure different things, so they never share a line.
        for line in grouped(group, lambda row: (identity(row.flags, along), len(row.results) > 1)).values():  # noqa: B023
            flags = line[0].flags
            line.sort(key=lambda row: row.flags["train_size"])
            mean, deviation = np.array(list(map(_band, line))).T
            over = "over seeds" if len(line[0].results) > 1 else "over test matrices"
            label = join(f"{words.size(flags)} {labels.model(flags, along)}", over)
            sizes = [row.flags["train_size"] for row in line]
            series = Series(label, sizes, list(mean), list(mean / deviation), list(mean * deviation))
            panels[join(words.operation(flags), labels.conditions(flags))].append(series)
    caption = (
        "Relative Frobenius error against training size: the geometric mean, in a band of one geometric deviation. "
        "Over seeds, each run counts as its mean test error; a single run's statistics are over its test matrices."
    )
    drawn = dict(panels) if any(len(series.x) > 1 for panel in panels.values() for series in panel) else {}
    return Chart("size", caption, "training matrices", "relative Frobenius error", drawn)


def eigenvalue_laws(rows: Sequence[Row], labels: Labels) -> Chart:
    """A series for each training law, over the test laws, at the main tolerance."""
    scored = [(row, laws) for row in rows if (laws := row.laws())]
    trained = dict.fromkeys(row.flags["eigen_distribution"] for row, _ in scored)
    tested = dict.fromkeys(law for _, laws in scored for law in laws)
    ticks = [law for law in trained | tested if law in tested]  # in the same order, so that the diagonal shows
    panels = defaultdict(list)
    for row, laws in scored:
        flags, tolerance = row.flags, row.flags["float_tolerance"]
        title = join(labels.problem(flags, ("law", "tested")), labels.model(flags), f"within {percent(tolerance)}")
        cells = [laws.get(law, {}).get(tolerance, math.nan) for law in ticks]
        panels[title].append(Series(flags["eigen_distribution"], range(len(ticks)), cells))
    caption = "Accuracy (%) by the eigenvalue law of training and of the test."
    return Chart("laws", caption, "test law", "training law", dict(panels), ticks)


def law_tables(chart: Chart) -> Iterator[Table | str]:
    for title, panel in chart.panels.items():
        lines = [[series.label, *("" if math.isnan(y) else f"{y:.2f}" for y in series.y)] for series in panel]
        yield f"Accuracy (%) by test law: {title}."
        yield Table(["Training law", *chart.ticks], [lines], ("Training law",))


def _bars(rows: Sequence[Row], labels: Labels) -> Chart:
    tolerances = tolerances_of(rows)
    panels: dict[str, list[Series]] = {}
    for title, group in grouped((row for row in rows if row.results), lambda row: labels.problem(row.flags)).items():
        panel = panels[title] = []
        for row in group:
            places = [x for x, tolerance in enumerate(tolerances) if tolerance in row.accuracy]
            cells = [(row.accuracy[tolerances[x]], *row.spread(tolerances[x])) for x in places]
            means, low, high = zip(*cells, strict=True)
            panel.append(Series(labels.model(row.flags), places, means, low, high))
        if best := next(filter(None, (thesis.best_encoding(row.flags) for row in group)), None):
            label = "thesis, best encoding" + " (rough)" * thesis.is_rough(group[0].flags)
            heights = [best.get(tolerance, math.nan) for tolerance in tolerances]
            panel.append(Series(label, range(len(tolerances)), heights, reference=True))
    caption = "Accuracy at each tolerance, with the range over seeds or a single run's 95% interval."
    drawn = panels if sum(map(len, panels.values())) > 1 else {}
    return Chart("accuracy", caption, "tolerance", "accuracy (%)", drawn, list(map(percent, tolerances)))


def _curves(
    rows: Sequence[Row], labels: Labels, point: Callable[[Validation], tuple[float, float]], floors: bool = False
) -> dict[str, list[Series]]:
    """A line for each run, since runs with a budget in minutes validate at different points."""
    panels: dict[str, list[Series]] = {}
    for row in rows:
        title, floor = labels.problem(row.flags), row.mean("mse_floor") if floors else math.nan
        for record in row.records:
            if len(points := [xy for xy in map(point, record.history()) if all(map(math.isfinite, xy))]) > 1:
                x, y = zip(*points, strict=True)
                label = labels.model(row.flags) + " (unfinished)" * (not record.result)
                panels.setdefault(title, []).append(Series(label, x, y, floor=floor))
    return panels


def charts_of(rows: Sequence[Row], labels: Labels) -> list[Chart]:
    """A study of training size or of eigenvalue laws gets its own plot, and any other gets bars and curves."""
    charts = [chart for chart in (_training_size(rows, labels), eigenvalue_laws(rows, labels)) if chart.panels]
    by_epoch = [row for row in rows if row.flags["env_name"] == "cnn"]
    if not charts:
        others = [row for row in rows if row.flags["env_name"] != "cnn"]
        scored = [row.accuracy for row in others if row.results]
        # Good models soon saturate the main tolerance.
        tight = scored and all(0.01 in accuracy for accuracy in scored)
        tolerance = 0.01 if tight else rows[0].flags["float_tolerance"]
        curves = _curves(others, labels, lambda step: (step.samples / 1e6, step.accuracy.get(tolerance, math.nan)))
        caption = f"Validation accuracy within {percent(tolerance)} during training, a line for each run."
        charts += [_bars(others, labels), Chart("curves", caption, "samples (millions)", "accuracy (%)", curves)]
    errors = _curves(by_epoch, labels, lambda step: (step.epoch, step.mse), floors=True)
    caption = "Validation error after each epoch. The dotted line is the best constant answer's, on the test set."
    charts.append(Chart("mse", caption, "epoch", "mean squared error", errors))
    return [chart.trimmed() for chart in charts if chart.panels]

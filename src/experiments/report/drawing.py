"""Charts as PNG and PDF."""

import math
import textwrap
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from ...utils import atomic_write
from .charts import THESIS, Chart, Series

Colours = dict[str, Any]

_PALETTE = [colormaps["tab20"](index) for index in (*range(0, 20, 2), *range(1, 20, 2)) if index not in (14, 15)]
_STYLE: Any = {"font.size": 9, "axes.titlesize": 9, "axes.spines.top": False, "axes.spines.right": False}


def _plain(text: str, width: int = 90) -> str:
    """Matplotlib reads text between dollar signs as mathematics."""
    return textwrap.fill(textwrap.shorten(text, 200), width).replace("$", r"\$")


def _bars(axes: Axes, chart: Chart, panel: list[Series], colours: Colours) -> None:
    width = 0.8 / len(panel)
    for index, series in enumerate(panel):
        x = np.array(series.x) + (index + 0.5) * width - 0.4
        axes.bar(x, series.y, width, color=colours[series.label], label=_plain(series.label))
        if len(series.low):
            axes.vlines(x, series.low, series.high, color="black", linewidth=0.8)
    axes.set_xticks(range(len(chart.ticks)), chart.ticks)
    axes.set_ylim(0, 101)


def _lines(axes: Axes, chart: Chart, panel: list[Series], colours: Colours) -> None:
    if chart.kind.startswith("curves"):
        axes.set_ylim(-1, 101)
    elif not chart.kind.startswith("loss"):  # a logarithmic loss can be negative
        axes.set_yscale("log")
    if chart.kind == "size":
        axes.set_xscale("log", base=2)
    if chart.kind == "mse":
        axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    for series in panel:
        colour = colours[series.label]
        marker = "." if len(series.x) < 20 else ""
        axes.plot(series.x, series.y, color=colour, marker=marker, linewidth=1.2, label=_plain(series.label))
        if len(series.low):
            axes.fill_between(series.x, series.low, series.high, color=colour, alpha=0.2, linewidth=0)
    for floor in {series.floor for series in panel if series.floor > 0}:
        axes.axhline(floor, color="black", linestyle=":", linewidth=1, label="best constant")
    low, high = axes.get_ylim()
    if axes.get_yscale() == "log":
        axes.yaxis.set_minor_locator(NullLocator())
        if high < 100 * low:  # too few powers of ten to read the scale by
            axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 5)) if high > 5 * low else MaxNLocator(4))
            axes.yaxis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.25)


def _heat_map(axes: Axes, chart: Chart, panel: list[Series], colours: Colours) -> None:
    cells = np.array([series.y for series in panel])
    axes.imshow(cells, cmap="Blues", vmin=0, vmax=100, aspect="auto")
    for (y, x), share in np.ndenumerate(cells):
        if not math.isnan(share):
            axes.text(x, y, f"{share:.1f}", ha="center", va="center", color="white" if share > 60 else "black")
    axes.set_xticks(range(len(chart.ticks)), list(map(_plain, chart.ticks)), rotation=30, ha="right")
    axes.set_yticks(range(len(panel)), [_plain(series.label, 30) for series in panel])


def _colours(chart: Chart) -> Colours:
    """The thesis's figures are grey."""
    labels = dict.fromkeys(series.label for panel in chart.panels.values() for series in panel)
    published = {label: "0.8" if "rough" in label else "0.55" for label in labels if label.startswith(THESIS)}
    return dict(zip([label for label in labels if label not in published], cycle(_PALETTE))) | published


def _figure(chart: Chart) -> Figure:
    colours = _colours(chart)
    count = len(chart.panels)
    panel_width, panel_height = (5.5, 4) if chart.kind == "transfer" else (3.2, 3.2 if count == 1 else 2.4)
    columns = min(count, {4: 2, 5: 5, 10: 5}.get(count, 3 if count <= 9 else 4), int(16 / panel_width))
    lines = math.ceil(count / columns)
    width = max(6.5, min(12, columns * panel_width))  # inches
    across = max(1, int(14 * width / (max(map(len, colours)) + 10)))  # entries in a line of the legend
    figure = Figure((width, lines * panel_height + 0.2 * math.ceil(len(colours) / across)), layout="constrained")
    legend: dict[str, Any] = {}
    for index, (title, panel) in enumerate(chart.panels.items()):
        axes = figure.add_subplot(lines, columns, index + 1)
        {"accuracy": _bars, "transfer": _heat_map}.get(chart.kind, _lines)(axes, chart, panel, colours)
        axes.set_title(_plain(title, int(12 * width / columns)))
        axes.set_xlabel(chart.x_label * (index + columns >= count))
        axes.set_ylabel(chart.y_label * (index % columns == 0))
        legend |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
    if legend:
        figure.legend(list(legend.values()), list(legend), loc="outside lower center", ncols=across, frameon=False)
    return figure


def draw(chart: Chart, stem: Path) -> list[Path]:
    """The files hold no date, so that the same runs give the same bytes."""
    with rc_context(_STYLE):
        figure = _figure(chart)
        paths = []
        for suffix, metadata in ((".png", {}), (".pdf", {"CreationDate": None})):
            paths.append(stem.with_name(stem.name + suffix))
            with atomic_write(paths[-1]) as partial:
                figure.savefig(partial, dpi=120, metadata=metadata)
            figure.set_layout_engine(None)  # laid out once
    return paths

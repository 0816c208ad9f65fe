"""A picture of where a model fails."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..config import EvalConfig
from ..utils import UserError, atomic_write
from .context import affordable
from .scoring import Cases

PICTURES = (".png", ".pdf", ".svg")
BINS = 12  # of equal counts, for the median
LEAST_ERROR, MOST_ERROR = 1e-5, 10.0  # exact answers and malformed ones are drawn at these edges


def check_picture_name(path: str | Path) -> None:
    if Path(path).suffix.lower() not in PICTURES:
        raise UserError(f"cannot draw {path}: its name must end in {', '.join(PICTURES)}")


def save_picture(figure: Figure, path: Path) -> None:
    with atomic_write(path) as partial:
        figure.savefig(partial, dpi=150)


def plot_errors(path: Path, cases: list[Cases], settings: EvalConfig) -> None:
    """Each error against its matrix's condition number, and against its distance to the function's singularity."""
    panels: dict[str, list[np.ndarray]] = {}
    for group, rows in zip(cases, affordable(cases), strict=True):
        inputs = group.samples.inputs[rows]
        errors = group.errors[settings.eval_norm][rows].clip(LEAST_ERROR, MOST_ERROR)
        causes = {
            "relative condition number": group.operation.condition(inputs),
            "distance from the spectrum to the singularity": group.operation.singularity_distance(inputs),
        }
        for label, values in causes.items():
            if values is not None:
                panels.setdefault(label, []).append(np.stack([values, errors]))
    if not panels:
        raise UserError(f"{cases[0].samples.task} has no known condition number, so there is nothing to plot against")

    figure = Figure(figsize=(5 * len(panels), 3.8), layout="constrained")
    axes = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
    for panel, (label, parts) in zip(axes, panels.items(), strict=True):
        sizes, errors = np.concatenate(parts, axis=1)
        _scatter(panel, sizes, errors, settings.float_tolerance)
        panel.set_xlabel(label)
    axes[0].set_ylabel("relative error")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=2, frameon=False)
    figure.suptitle(", ".join(dict.fromkeys(group.samples.task for group in cases)), parse_math=False)
    save_picture(figure, path)


def _scatter(axes: Axes, causes: np.ndarray, errors: np.ndarray, tolerance: float) -> None:
    shown = np.flatnonzero(np.isfinite(causes) & (causes > 0))
    shown = shown[causes[shown].argsort()]
    axes.axhline(tolerance, color="black", linestyle="--", linewidth=1, label=f"tolerance, {100 * tolerance:g}%")
    if len(shown):
        bins = np.array_split(shown, min(BINS, len(shown)))
        axes.loglog(causes[shown], errors[shown], ".", markersize=2, alpha=0.3, rasterized=True)
        medians = [[np.median(values[rows]) for rows in bins] for values in (causes, errors)]
        axes.loglog(*medians, "o-", color="tab:red", markersize=3, label="median")

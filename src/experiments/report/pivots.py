"""Tables whose rows and columns are flags: those that the user asks for, and those of training by test."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from ...config import ALIASES, Flags
from .. import words
from .experiment import Experiment
from .labels import axis_order, axis_text, pairs, varying
from .settings import DATA, TESTED

# The data flags that change together, under the axis that stands for them.
TOGETHER = {
    "dimension": ALIASES["dimension"],
    "sigma": ("noisy_input", "sigma"),
    "data": ("data", "data_key", "data_shape"),
}
OTHER = "other flags"


class Transfer(NamedTuple):
    """How a model trained at one value of a data flag does at the others."""

    axis: str
    title: str
    rows: list[int]


def pivot(experiment: Experiment, cells: pd.Series, rows: Sequence[str], columns: Sequence[str]) -> pd.DataFrame:
    """Lay out `cells`, indexed by row and tolerance. Settings that the axes do not tell apart are never averaged."""
    lines = cells.rename("cell").reset_index()
    settings = [experiment.settings[row] for row in lines["row"]]
    axes = [*rows, *columns]
    for axis in axes:
        if axis == "tolerance":
            keys = [(-tolerance, words.percent(tolerance)) for tolerance in lines[axis]]
        else:
            keys = [(axis_order(setting, axis), axis_text(setting, axis)) for setting in settings]
        texts = {key: experiment.options.renamed(key[1]) for key in sorted(set(keys))}
        lines[axis] = pd.Categorical([texts[key] for key in keys], dict.fromkeys(texts.values()))
    flags = pd.DataFrame(settings, dtype=object)
    ambiguous = flags.groupby([lines[axis] for axis in axes], observed=True).nunique(dropna=False).max() > 1
    if ambiguous.any():
        lines[OTHER] = list(map(pairs, flags.loc[:, ambiguous].to_dict("records")))
        rows = [*rows, OTHER]
    return lines.pivot(index=list(rows), columns=list(columns), values="cell").sort_index().sort_index(axis="columns")


def _changed_axes(setting: Flags) -> set[str]:
    changed = (name for name in DATA if setting.get(name) != setting.get(TESTED + name))
    return {next((axis for axis, names in TOGETHER.items() if name in names), name) for name in changed}


def transfers(experiment: Experiment) -> Iterator[Transfer]:
    """One for each data flag that a test changed alone, and each setting of the other flags."""
    scored = experiment.rows.index[experiment.rows["finished"] > 0]
    changes = {row: _changed_axes(experiment.settings[row]) for row in scored}
    for axis in sorted({axis for changed in changes.values() if len(changed) == 1 for axis in changed}):
        rows = [row for row in scored if changes[row] <= {axis}]
        names = [prefix + name for name in TOGETHER.get(axis, [axis]) for prefix in ("", TESTED)]
        others = pd.DataFrame([experiment.settings[row] for row in rows], rows, dtype=object).drop(columns=names)
        shown = [name for name in varying(others) if not name.startswith(TESTED) and name != "operation"]
        for _, group in others.groupby(list(others), dropna=False, sort=False):
            if any(changes[row] for row in group.index):
                flags = group.iloc[0]
                title = words.join(words.operation(dict(flags)), pairs(dict(flags[shown])))
                yield Transfer(axis, experiment.options.renamed(title), list(group.index))


def transfer_table(experiment: Experiment, transfer: Transfer, cells: pd.Series) -> pd.DataFrame:
    """At the main tolerance."""
    index = cells.index
    chosen = index.isin(transfer.rows, "row") & index.isin(experiment.tolerances[:1], "tolerance")
    return pivot(experiment, cells[chosen], [transfer.axis], [TESTED + transfer.axis])

"""Names for the rows of one experiment, which between them show every flag that differs."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import pandas as pd

from ...config import ALIASES, FLAGS, Flags
from ...envs import ENVIRONMENTS
from ...envs.tokens.encodings import SHORT_NAMES
from ...linalg import OPERATIONS
from .. import words
from .settings import DATA, ENCODINGS, LAWT, SCORING, TESTED, as_tested, comparable, with_defaults

MOST_FLAGS = 2  # that a label always shows. Where more vary, as in an ablation, it leaves out the usual values.

# Scoring flags that only some environments read, such as the beam's, belong to the model.
_TEST = (*(name for name in SCORING if not FLAGS[name].metadata["optional"]), "eval_data")
PROBLEM = (*DATA, *(TESTED + name for name in DATA), *_TEST)
_LISTED = [*OPERATIONS, *ENVIRONMENTS, *SHORT_NAMES]


def _encoding(flags: Flags) -> str:
    return " to ".join(dict.fromkeys(flags[name] for name in ENCODINGS if name in flags))


_IN_WORDS = {"operation": words.operation, "dimension": words.size, "encoding": _encoding}


def axis_text(setting: Flags, axis: str) -> str:
    """The value of a flag or a shorthand, for the head of a row or column."""
    if axis.startswith(TESTED):
        return axis_text(as_tested(setting), axis.removeprefix(TESTED))
    if axis == "data":
        return words.data_file(setting) or "random matrices"
    if axis in _IN_WORDS:
        return _IN_WORDS[axis](setting) or "none"
    return words.text(setting.get(ALIASES.get(axis, [axis])[0], ""))


def axis_order(setting: Flags, axis: str) -> tuple[float, str]:
    """Numbers sort by value, and names in the order that the manual lists them."""
    if axis.startswith(TESTED):
        return axis_order(as_tested(setting), axis.removeprefix(TESTED))
    value = setting.get(ALIASES.get(axis, [axis])[-1], -math.inf)
    if isinstance(value, str):
        value = _LISTED.index(value) if value in _LISTED else math.inf
    return value, axis_text(setting, axis)


def varying(table: pd.DataFrame) -> list[str]:
    return list(table.columns[table.nunique(dropna=False) > 1])


def pairs(flags: dict[Hashable, Any]) -> str:
    return " ".join(f"{name}={words.text(value)}" for name, value in flags.items() if not pd.isna(value))


def _matrices(flags: Flags) -> dict[str, str]:
    others = [name for name in DATA if name in flags and name not in words.SPELLED_OUT]
    unusual = pairs({name: flags[name] for name in others if flags[name] != FLAGS[name].default})
    return words.distribution(flags) | {"other": unusual}


def _tested_on(setting: Flags) -> str:
    trained, tested = (
        {"operation": words.operation(flags), "size": words.size(flags)} | _matrices(flags)
        for flags in (setting, as_tested(setting))
    )
    changes = [text or f"no {trained[part]}" for part, text in tested.items() if text != trained[part]]
    return f"tested on {words.join(*changes)}" if changes else ""


def problem_labels(settings: Sequence[Flags]) -> pd.DataFrame:
    """Each row's distribution in full, and its conditions: what sets its matrices and its test apart."""
    parts = pd.DataFrame(map(_matrices, settings))
    distribution = [words.join(*line) for line in parts.to_numpy()]
    for name in _TEST:
        parts[name] = [pairs({name: setting.get(name) or None}) for setting in settings]
    parts = parts[varying(parts)].assign(tested=list(map(_tested_on, settings)))
    conditions = [words.join(*line) for line in parts.to_numpy()]
    tasks = [f"{words.operation(setting)} {words.size(setting)}".strip() for setting in settings]
    problem = list(map(words.join, tasks, conditions, strict=True))
    return pd.DataFrame({"task": tasks, "distribution": distribution, "conditions": conditions, "problem": problem})


def model_labels(settings: Sequence[Flags]) -> tuple[pd.DataFrame, list[str]]:
    """Each row's model and the flags that set it apart, then notes of the flags that the labels leave out."""
    table = pd.DataFrame(settings, dtype=object)
    table = table.drop(columns=[*PROBLEM, *ENCODINGS], errors="ignore")
    labels = {}
    notes = []
    for name, group in table.groupby("env_name", sort=False):
        defaults = comparable(with_defaults({"env_name": name})) | {"precision": "fp32"}
        group = group.dropna(axis="columns", how="all")
        shown = varying(group)
        usual = {flag: value for flag, value in group.iloc[0].items() if flag not in shown}
        if len(shown) > MOST_FLAGS:
            commonest = {flag: list(group[flag].mode()) for flag in shown}
            usual |= {
                flag: defaults[flag] if defaults.get(flag) in modes else modes[0] for flag, modes in commonest.items()
            }
        for row, flags in group[shown].to_dict("index").items():
            setting = settings[row]
            own = pairs({flag: value for flag, value in flags.items() if value != usual.get(flag)})
            model = " ".join(filter(None, [name, _encoding(setting), own]))
            if name == LAWT:
                model += ", validation, any in beam"
            labels[row] = {"model": model, "flags": pairs(flags)}
        scoring = {flag: settings[group.index[0]].get(flag) for flag in _TEST}
        usual |= {flag: value for flag, value in scoring.items() if all(s.get(flag, value) == value for s in settings)}
        if listed := pairs({flag: value for flag, value in usual.items() if value != defaults.get(flag)}):
            notes.append(f"Flags of the {name} rows, unless a row says otherwise: {listed}")
    return pd.DataFrame.from_dict(labels, orient="index"), notes

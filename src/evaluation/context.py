"""What a score should be read against: its floor and ceiling, and where the failures lie."""

from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from ..config import EvalConfig
from ..envs.base import Environment
from ..envs.sequence import SequenceEnvironment
from .scoring import Cases
from .summary import Score, accuracy

CONDITION_EDGES = (10.0, 100.0, 1000.0, 10_000.0)
CONDITION_ENTRIES = 2**19  # condition numbers are costly, so large matrices are subsampled


def _constants(targets: np.ndarray) -> list[np.ndarray]:
    """Constant answers worth trying: zero, ±I, and the targets' mean, median and commonest."""
    eye = np.eye(*targets.shape[1:])
    if not len(targets):
        return [0 * eye, eye, -eye, eye, eye, eye]
    rows = np.ascontiguousarray(targets.reshape(len(targets), -1).round(9) + 0.0)
    _, first, counts = np.unique(rows.view(f"V{rows[0].nbytes}"), return_index=True, return_counts=True)
    return [0 * eye, eye, -eye, targets.mean(0), np.median(targets, 0), targets[first[counts.argmax()]]]


def _constant_hits(group: Cases, settings: EvalConfig) -> np.ndarray:
    """For each tolerance, how many the best constant gets. Each half of the set is scored with the other's."""
    even = group.samples[0::2]
    odd = group.samples[1::2]
    halves = []
    for scored, fitted in ((even, odd), (odd, even)):
        answers = [np.broadcast_to(constant, scored.targets.shape) for constant in _constants(fitted.targets)]
        if len(scored):
            measure = group.operation.errors
            halves.append([measure(scored.inputs, scored.targets, answer, settings.eval_norm) for answer in answers])
    errors = np.concatenate(halves, axis=1)  # (constants, samples)
    return (errors[..., None] < settings.tolerances).sum(1).max(0)


def _solver_errors(env: Environment, group: Cases, settings: EvalConfig) -> np.ndarray:
    inputs = group.samples.inputs
    answers = env.round_targets(group.operation.solve(inputs))
    return group.operation.errors(inputs, group.samples.targets, answers, settings.eval_norm)


@np.errstate(all="ignore")
def with_bounds(score: Score, env: Environment, cases: list[Cases], settings: EvalConfig) -> Score:
    """The floor is the score of the best constant answer for each shape.

    The ceiling is the reference solver's score when it too sees only the rounded input.
    """
    shares = 100 * np.sum([_constant_hits(group, settings) for group in cases], axis=0) / score.count
    floor = dict(zip(score.accuracy, shares.round(6).tolist(), strict=False))
    squares = sum(group.samples.targets.var(0).mean() * len(group.samples) for group in cases)
    ceiling = None
    if isinstance(env, SequenceEnvironment):
        ceiling = accuracy(np.concatenate([_solver_errors(env, group, settings) for group in cases]), settings)
    return replace(score, floor=floor, mse_floor=float(squares / score.count), ceiling=ceiling)


def with_diagnosis(score: Score, cases: list[Cases], settings: EvalConfig) -> Score:
    return replace(score, by_condition=_by_condition(cases, settings), checks=_separation(cases, settings))


def affordable(cases: list[Cases]) -> list[slice]:
    """For each group, the rows whose condition numbers are worth their cost."""
    share = min(1.0, CONDITION_ENTRIES / sum(group.samples.inputs.size for group in cases))
    return [slice(max(1, round(share * len(group.samples)))) for group in cases]


def _by_condition(cases: list[Cases], settings: EvalConfig) -> dict[str, dict[str, Any]]:
    """Accuracy within each decade of the relative condition number."""
    decades = defaultdict(list)
    for group, rows in zip(cases, affordable(cases), strict=True):
        condition = group.operation.condition(group.samples.inputs[rows])
        if condition is not None:
            bins = np.digitize(condition, CONDITION_EDGES)
            for index in np.unique(bins):
                decades[index].append(group.errors[settings.eval_norm][rows][bins == index])
    names = [*(f"below {edge:g}" for edge in CONDITION_EDGES), f"{CONDITION_EDGES[-1]:g} or more"]
    merged = {names[index]: np.concatenate(decades[index]) for index in sorted(decades)}
    return {name: {"count": len(errors), "accuracy": accuracy(errors, settings)} for name, errors in merged.items()}


def _separation(cases: list[Cases], settings: EvalConfig) -> dict[str, float]:
    """For each identity, the chance that a wrong answer has a larger residual than a right one (ROC area)."""
    pairs = defaultdict(list)
    for group in cases:
        wrong = group.errors[settings.eval_norm] >= settings.float_tolerance
        for name, residuals in group.operation.checks(group.samples.inputs, group.predictions).items():
            pairs[name].append(np.stack([residuals, wrong])[:, ~np.isnan(residuals)])
    areas = {}
    for name, parts in pairs.items():
        residuals, wrong = np.concatenate(parts, axis=1)
        of_right = np.sort(residuals[wrong == 0])
        of_wrong = residuals[wrong == 1]
        if len(of_right) and len(of_wrong):
            below = np.searchsorted(of_right, of_wrong, "left") + np.searchsorted(of_right, of_wrong, "right")
            areas[name] = round(float(below.mean() / 2 / len(of_right)), 4)
    return areas

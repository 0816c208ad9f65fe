"""What a score should be read against: its floor and ceiling, and where the failures lie."""

from collections import defaultdict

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


def bounds(env: Environment, cases: list[Cases], settings: EvalConfig) -> Score:
    """The floor is the best constant answer for each shape, fitted on one half of the set and scored on the other.

    The ceiling is the reference solver's score when it too sees only the rounded input.
    """
    norm, tolerances = settings.eval_norm, np.array(settings.tolerances)
    hits, squares, solver = np.zeros(len(tolerances)), 0.0, []
    for group in cases:
        samples, operation = group.samples, env.operations[group.samples.task]
        halves = samples[0::2], samples[1::2]
        errors = [
            [
                operation.errors(s.inputs, s.targets, np.broadcast_to(c, s.targets.shape), norm)
                for c in _constants(o.targets)
            ]
            for s, o in (halves, halves[::-1])
            if len(s)
        ]
        hits += (np.concatenate(errors, axis=1)[..., None] < tolerances).sum(1).max(0)
        squares += samples.targets.var(0).mean() * len(samples)
        if isinstance(env, SequenceEnvironment):
            exact = env.round_targets(operation.solve(samples.inputs))
            solver.append(operation.errors(samples.inputs, samples.targets, exact, norm))
    count = sum(len(group.samples) for group in cases)
    floor = {str(t): round(100 * float(h) / count, 6) for t, h in zip(settings.tolerances, hits, strict=True)}
    ceiling = {"ceiling": accuracy(np.concatenate(solver), settings)} if solver else {}
    return {"floor": floor, "mse_floor": float(squares / count)} | ceiling


def by_condition(env: Environment, cases: list[Cases], settings: EvalConfig) -> dict[str, Score]:
    """Accuracy within each decade of the relative condition number."""
    share = min(1.0, CONDITION_ENTRIES / sum(group.samples.inputs.size for group in cases))
    decades = defaultdict(list)
    for group in cases:
        kept = max(1, round(share * len(group.samples)))
        condition = env.operations[group.samples.task].condition(group.samples.inputs[:kept])
        if condition is not None:
            bins, errors = np.digitize(condition, CONDITION_EDGES), group.errors[settings.eval_norm][:kept]
            for index in np.unique(bins):
                decades[index].append(errors[bins == index])
    names = [*(f"below {edge:g}" for edge in CONDITION_EDGES), f"{CONDITION_EDGES[-1]:g} or more"]
    merged = {names[index]: np.concatenate(decades[index]) for index in sorted(decades)}
    return {name: {"count": len(errors), "accuracy": accuracy(errors, settings)} for name, errors in merged.items()}


def separation(env: Environment, cases: list[Cases], settings: EvalConfig) -> dict[str, float]:
    """For each identity, the chance that a wrong answer has a larger residual than a right one (ROC area)."""
    pairs = defaultdict(list)
    for group in cases:
        wrong = group.errors[settings.eval_norm] >= settings.float_tolerance
        for name, residuals in (
            env.operations[group.samples.task].checks(group.samples.inputs, group.predictions).items()
        ):
            pairs[name].append(np.stack([residuals, wrong])[:, ~np.isnan(residuals)])
    areas = {}
    for name, parts in pairs.items():
        residuals, wrong = np.concatenate(parts, axis=1)
        right, bad = np.sort(residuals[wrong == 0]), residuals[wrong == 1]
        if len(right) and len(bad):
            below = np.searchsorted(right, bad, "left") + np.searchsorted(right, bad, "right")
            areas[name] = round(float(below.mean() / 2 / len(right)), 4)
    return areas

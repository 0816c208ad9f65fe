"""From measured cases to a score: a JSON object of percentages and mean errors."""

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from ..config import EvalConfig

if TYPE_CHECKING:
    from .scoring import Cases

Score = dict[str, Any]
Z = 1.959964  # 95%


def percent(hits: np.ndarray) -> float:
    return round(100 * float(np.mean(hits)), 6)


def accuracy(errors: np.ndarray, settings: EvalConfig) -> dict[str, float]:
    return {str(tolerance): percent(errors < tolerance) for tolerance in settings.tolerances}


def wilson(share: float, count: int) -> list[float]:
    """The 95% Wilson interval of a percentage."""
    p, k = share / 100, Z**2 / count
    half = (k * p * (1 - p) + k**2 / 4) ** 0.5
    return [round(100 * max(0.0, p + k / 2 + sign * half) / (1 + k), 3) for sign in (-1, 1)]


def geometric_mean(errors: np.ndarray) -> float:
    """Clipped, so that neither an exact answer nor a malformed one decides it alone."""
    return float(np.exp(np.log(np.clip(errors, 1e-8, 1e4)).mean()))


def _breakdown(cases: list[Cases], key: Callable[[Cases], str], settings: EvalConfig) -> dict[str, Score]:
    parts = defaultdict(list)
    for group in cases:
        parts[key(group)].append(group)
    return {name: _headline(groups, settings) for name, groups in parts.items()}


def _headline(cases: list[Cases], settings: EvalConfig) -> Score:
    errors = np.concatenate([group.errors[settings.eval_norm] for group in cases])
    best = np.concatenate([group.best_errors[settings.eval_norm] for group in cases])
    return {"count": len(errors), "accuracy": accuracy(errors, settings), "any_in_beam": accuracy(best, settings)}


def summarise(cases: list[Cases], settings: EvalConfig) -> Score:
    def column(measure: Callable[[Cases], Any]) -> np.ndarray:
        return np.concatenate([measure(group) for group in cases])

    def gap(group: Cases) -> np.ndarray:
        """A malformed answer counts as all zeros in the mean errors."""
        return np.nan_to_num(group.predictions) - group.samples.targets

    def frobenius(group: Cases) -> np.ndarray:
        sizes = np.linalg.norm(group.samples.targets, axis=(1, 2))
        return np.linalg.norm(gap(group), axis=(1, 2)) / np.where(sizes > 0, sizes, 1)

    def close_entries(group: Cases) -> np.ndarray:
        targets = group.samples.targets
        return (np.abs(group.predictions - targets) <= settings.coeff_tolerance * np.abs(targets)).mean((1, 2))

    score, relative = _headline(cases, settings), column(frobenius)
    score |= {
        "interval": {tolerance: wilson(share, score["count"]) for tolerance, share in score["accuracy"].items()},
        "norm": settings.eval_norm,
        "beam_size": settings.beam,
        "by_norm": {n: accuracy(np.concatenate([g.errors[n] for g in cases]), settings) for n in cases[0].errors},
        "any_in_beam_by_norm": {
            n: accuracy(np.concatenate([g.best_errors[n] for g in cases]), settings) for n in cases[0].errors
        },
        "by_size": _breakdown(cases, lambda group: group.label, settings),
        "well_formed": percent(column(lambda group: np.isfinite(group.predictions).all((1, 2)))),
        "exact": percent(column(lambda group: (group.predictions == group.samples.targets).all((1, 2)))),
        "close_entries": percent(column(close_entries)),
        "error": geometric_mean(column(lambda group: group.errors[settings.eval_norm])),
        "frobenius": {
            "mean": float(relative.mean()),
            "geometric_mean": geometric_mean(relative),
            "geometric_deviation": float(np.exp(np.log(np.clip(relative, 1e-8, 1e4)).std())),
        },
        "mse": float(column(lambda group: np.square(gap(group)).mean((1, 2))).mean()),
    }
    if cases[0].log_probs is not None:
        score["xe_loss"] = -float(column(lambda group: group.log_probs).mean())
    return score

"""From measured cases to a score."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from ..config import EvalConfig
lazy from .scoring import Cases

type Shares = dict[str, float]  # a percentage for each tolerance

Z = 1.959964  # 95%
LEAST_ERROR, MOST_ERROR = 1e-8, 1e4  # so that neither an exact answer nor a malformed one decides a geometric mean


@dataclass(frozen=True)
class Score:
    """Percentages and mean errors. Users see it as the JSON object of `as_dict`, which docs/evaluation.md describes."""

    count: int
    accuracy: Shares
    any_in_beam: Shares
    interval: dict[str, list[float]]
    norm: str
    beam_size: int
    by_norm: dict[str, Shares]
    any_in_beam_by_norm: dict[str, Shares]
    by_size: dict[str, dict[str, Any]]
    well_formed: float
    exact: float
    close_entries: float
    error: float
    frobenius: dict[str, float]
    mse: float
    xe_loss: float | None = None
    redrawn: float | None = None
    floor: Shares | None = None
    mse_floor: float | None = None
    ceiling: Shares | None = None
    by_condition: dict[str, dict[str, Any]] | None = None
    checks: dict[str, float] | None = None
    other_sets: dict[str, Score] | None = None

    def as_dict(self) -> dict[str, Any]:
        """What was not measured is left out."""
        content = {name: value for name, value in vars(self).items() if value is not None}
        if self.other_sets:
            content["other_sets"] = {name: score.as_dict() for name, score in self.other_sets.items()}
        return content

    @classmethod
    def from_dict(cls, content: Mapping[str, Any]) -> Score:
        known = {spec.name: content[spec.name] for spec in fields(cls) if spec.name in content}
        if "other_sets" in known:
            known["other_sets"] = {name: cls.from_dict(other) for name, other in known["other_sets"].items()}
        return cls(**known)

    @property
    def beats_floor(self) -> bool:
        """Whether the model does better than a constant answer at any tolerance, beyond chance."""
        floor = self.floor or {}
        return not floor or any(self.interval[tolerance][0] > share for tolerance, share in floor.items())


def percent(hits: np.ndarray) -> float:
    return round(100 * float(np.mean(hits)), 6)


def accuracy(errors: np.ndarray, settings: EvalConfig) -> Shares:
    return {str(tolerance): percent(errors < tolerance) for tolerance in settings.tolerances}


def wilson(share: float, count: int) -> list[float]:
    """The 95% Wilson interval of a percentage."""
    p = share / 100
    k = Z**2 / count
    half = (k * p * (1 - p) + k**2 / 4) ** 0.5
    return [round(100 * max(0.0, p + k / 2 + sign * half) / (1 + k), 3) for sign in (-1, 1)]


def _logs(errors: np.ndarray) -> np.ndarray:
    return np.log(np.clip(errors, LEAST_ERROR, MOST_ERROR))


def _column(cases: list[Cases], measure: Callable[[Cases], Any]) -> np.ndarray:
    return np.concatenate([measure(group) for group in cases])


def _by_norm(errors: list[dict[str, np.ndarray]], settings: EvalConfig) -> dict[str, Shares]:
    return {norm: accuracy(np.concatenate([group[norm] for group in errors]), settings) for norm in errors[0]}


def _headline(cases: list[Cases], settings: EvalConfig) -> dict[str, Any]:
    top = _column(cases, lambda group: group.errors[settings.eval_norm])
    best = _column(cases, lambda group: group.best_errors[settings.eval_norm])
    return {"count": len(top), "accuracy": accuracy(top, settings), "any_in_beam": accuracy(best, settings)}


def _by_size(cases: list[Cases], settings: EvalConfig) -> dict[str, dict[str, Any]]:
    parts = defaultdict(list)
    for group in cases:
        parts[group.label].append(group)
    return {label: _headline(groups, settings) for label, groups in parts.items()}


def _gaps(group: Cases) -> np.ndarray:
    """A malformed answer counts as all zeros in the mean errors."""
    return np.nan_to_num(group.predictions) - group.samples.targets


def _frobenius_errors(group: Cases) -> np.ndarray:
    sizes = np.linalg.norm(group.samples.targets, axis=(1, 2))
    return np.linalg.norm(_gaps(group), axis=(1, 2)) / np.where(sizes > 0, sizes, 1)


@np.errstate(all="ignore")
def summarise(cases: list[Cases], settings: EvalConfig) -> Score:
    def close_entries(group: Cases) -> np.ndarray:
        targets = group.samples.targets
        return (np.abs(group.predictions - targets) <= settings.coeff_tolerance * np.abs(targets)).mean((1, 2))

    headline = _headline(cases, settings)
    frobenius = _column(cases, _frobenius_errors)
    has_likelihood = cases[0].log_probs is not None
    return Score(
        **headline,
        interval={tolerance: wilson(share, headline["count"]) for tolerance, share in headline["accuracy"].items()},
        norm=settings.eval_norm,
        beam_size=settings.beam,
        by_norm=_by_norm([group.errors for group in cases], settings),
        any_in_beam_by_norm=_by_norm([group.best_errors for group in cases], settings),
        by_size=_by_size(cases, settings),
        well_formed=percent(_column(cases, lambda group: np.isfinite(group.predictions).all((1, 2)))),
        exact=percent(_column(cases, lambda group: (group.predictions == group.samples.targets).all((1, 2)))),
        close_entries=percent(_column(cases, close_entries)),
        error=float(np.exp(_logs(_column(cases, lambda group: group.errors[settings.eval_norm])).mean())),
        frobenius={
            "mean": float(frobenius.mean()),
            "geometric_mean": float(np.exp(_logs(frobenius).mean())),
            "geometric_deviation": float(np.exp(_logs(frobenius).std())),
        },
        mse=float(_column(cases, lambda group: np.square(_gaps(group)).mean((1, 2))).mean()),
        xe_loss=-float(_column(cases, lambda group: group.log_probs).mean()) if has_likelihood else None,
    )

"""Scores under the flat names of LAWT's `__log__:` lines, which also name best checkpoints and stopping criteria."""

import re
from collections.abc import Mapping

from ..config import EvalConfig
from ..envs.setup import Setup
from ..utils import UserError
from .summary import Score


def _accuracy_name(settings: EvalConfig) -> str:
    return "beam_acc" if settings.beam_eval else "acc"


def _metrics(score: Score, settings: EvalConfig) -> dict[str, float]:
    """As in LAWT, the accuracies here count any hypothesis in the beam."""
    acc = _accuracy_name(settings)
    main, *more = map(str, settings.tolerances)
    other_norms = [shares[main] for norm, shares in score.any_in_beam_by_norm.items() if norm != settings.eval_norm]
    return {
        **({} if score.xe_loss is None else {"xe_loss": score.xe_loss}),
        acc: score.any_in_beam[main],
        "perfect": score.exact,
        "correct": score.well_formed,
        **{f"additional_{index}": score.any_in_beam[tolerance] for index, tolerance in enumerate(more, 1)},
        f"{acc}_d1": other_norms[0],
        f"{acc}_d2": other_norms[1],
        f"{acc}_nb": score.close_entries,
        **{f"{acc}_{label}": part["any_in_beam"][main] for label, part in score.by_size.items()},
        "error": score.error,
        "frobenius": score.frobenius["mean"],
        "mse": score.mse,
    }


def flat_metrics(scores: Mapping[str, Score], settings: EvalConfig) -> dict[str, float]:
    return {
        f"{name}_numeric_{key}": value
        for name, score in scores.items()
        for key, value in _metrics(score, settings).items()
    }


def check_metric_names(setup: Setup) -> None:
    """Refuse a misspelt metric now, not after the first epoch."""
    settings = setup.config.eval
    acc = _accuracy_name(settings)
    sets = ["valid", *settings.eigen_laws[1:]]
    if settings.beam_eval_train:
        sets.append("train")
    keys = [acc, "perfect", "correct", "error", "frobenius", "mse"]
    keys += [f"additional_{index}" for index in range(1, len(settings.tolerances))]
    if setup.environment.takes("beam_size"):
        keys.append("xe_loss")
    pattern = rf"_?({'|'.join(map(re.escape, sets))})_numeric_({'|'.join(keys)}|{acc}_(d1|d2|nb|[A-Z]|\d+-\d+))"
    for metric in setup.config.train.watched_metrics:
        if not re.fullmatch(pattern, metric):
            raise UserError(f"there is no metric {metric}; use valid_numeric_ and one of {', '.join(keys)}")

"""Scores under the flat names of LAWT's `__log__:` lines, which also name best checkpoints and stopping criteria."""

import re
from collections.abc import Mapping

from ..config import Config, EvalConfig, takes
from ..utils import UserError
from .summary import Score


def _accuracy_name(settings: EvalConfig) -> str:
    return "beam_acc" if settings.beam_eval else "acc"


def flat_metrics(scores: Mapping[str, Score], settings: EvalConfig) -> dict[str, float]:
    """As in LAWT, the accuracies here count any hypothesis in the beam."""
    acc, (main, *more) = _accuracy_name(settings), map(str, settings.tolerances)
    flat: dict[str, float] = {}
    for name, score in scores.items():
        others = [shares[main] for norm, shares in score["any_in_beam_by_norm"].items() if norm != settings.eval_norm]
        metrics = {"xe_loss": score["xe_loss"]} if "xe_loss" in score else {}
        metrics |= {acc: score["any_in_beam"][main], "perfect": score["exact"], "correct": score["well_formed"]}
        metrics |= {f"additional_{index}": score["any_in_beam"][t] for index, t in enumerate(more, 1)}
        metrics |= {f"{acc}_d1": others[0], f"{acc}_d2": others[1], f"{acc}_nb": score["close_entries"]}
        metrics |= {f"{acc}_{label}": part["any_in_beam"][main] for label, part in score["by_size"].items()}
        metrics |= {"error": score["error"], "frobenius": score["frobenius"]["mean"], "mse": score["mse"]}
        flat |= {f"{name}_numeric_{key}": value for key, value in metrics.items()}
    return flat


def check_metric_names(config: Config) -> None:
    """Refuse a misspelt metric now, not after the first epoch."""
    settings, acc = config.eval, _accuracy_name(config.eval)
    sets = ["valid", *settings.eigen_laws[1:], *["train"] * bool(settings.beam_eval_train)]
    keys = [
        acc,
        "perfect",
        "correct",
        "error",
        "frobenius",
        "mse",
        *["xe_loss"] * takes(config.run.env_name, "beam_size"),
    ]
    keys += [f"additional_{index}" for index in range(1, len(settings.tolerances))]
    pattern = rf"_?({'|'.join(map(re.escape, sets))})_numeric_({'|'.join(keys)}|{acc}_(d1|d2|nb|[A-Z]|\d+-\d+))"
    for metric in filter(None, [*config.train.best_metrics, config.train.stopping_criterion.partition(",")[0]]):
        if not re.fullmatch(pattern, metric):
            raise UserError(f"there is no metric {metric}; use valid_numeric_ and one of {', '.join(keys)}")

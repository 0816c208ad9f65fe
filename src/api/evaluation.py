"""Scoring a model."""

from pathlib import Path
from typing import Any

from ..config import Config, Flags, normalise, pick
from ..data.datasets import Sets, UserMatrices, dataset_of, presentable, read_tokens, thin
from ..envs.sequence import SequenceEnvironment
from ..evaluation import context
from ..evaluation.scoring import judge, write_cases
from ..evaluation.summary import Score, summarise
from ..runtime.ranks import Ranks, joined
from ..utils import UserError, log
from .model import Model, open_model
from .settings import LIMITS, checked, differences, evaluation_flags, overlay, with_absolute_paths
from .solver import as_stack


def score_sets(
    model: Model, sets: Sets, config: Config, *, diagnose: bool, likelihood: bool = False, failures: Path | None = None
) -> Score:
    """The first set's score, with the others under `other_sets`."""
    env = model.env
    scores: dict[str, Score] = {}
    for name, groups in sets.items():
        cases = judge(env, model.network, model.machine, groups, config.eval, likelihood)
        if failures and not scores and model.machine.ranks.leader:
            write_cases(failures, cases, config.eval, failures_only=config.eval.eval_verbose < 2)
        score = scores[name] = summarise(cases, config.eval) | context.bounds(env, cases, config.eval)
        if diagnose:
            score["by_condition"] = context.by_condition(env, cases, config.eval)
            score["checks"] = context.separation(env, cases, config.eval)
    first = scores.pop(next(iter(sets)))
    return first | ({"other_sets": scores} if scores else {})


def _test_config(trained: Config, given: Flags) -> Config:
    stored, free = trained.flags(), evaluation_flags(given)
    for name in differences(stored, {name: value for name, value in given.items() if name not in free}):
        raise UserError(f"the model was trained with --{name} {stored[name]}, which evaluation cannot change")
    flags: Flags = stored | {"eval_data": ""}
    # Another distribution replaces the run's own files, and is not bound by its length limits.
    if pick(free, "data").keys() - {"classic_eval", "complex_targets"} or free.keys() & {"data", "eval_data"}:
        flags |= {"data": "", "data_key": "", "data_shape": "", "reload_data": "", "train_size": 0}
        flags |= dict.fromkeys(LIMITS, -1)
    if "eigen_distribution" in free:
        flags["eigen_test_distribution"] = ""
    return checked(with_absolute_paths(overlay(flags, free)), free)


def evaluate_model(
    model: Model, given: Flags, matrices: Any = None, split: str = "test", failures: Path | None = None
) -> Score:
    config = _test_config(model.config, given if matrices is None else given | {"data": ""})
    dataset = UserMatrices(config, as_stack(matrices)[0]) if matrices is not None else dataset_of(config)
    # The test's own operations, since flags such as --classic_eval change their error measure.
    env = type(model.env)(
        model.config.replace(**pick(config.flags(), "sequence")), dataset.problem.operations, model.env.domain
    )
    if config.source.eval_data and isinstance(env, SequenceEnvironment):
        origin, sets = config.source.eval_data, {split: read_tokens(config.source.eval_data, env.tokens)}
    elif isinstance(dataset, UserMatrices) and (matrices is not None or given.get("data")):
        origin, sets = dataset.describe(), {split: presentable(dataset.labelled, env, dataset.origin)}
    else:
        origin, sets = dataset.describe(), dataset.held_out(env, split)
    sets[split] = thin(sets[split], given.get("eval_size", -1))
    if model.machine.ranks.leader:
        log.info("%s\n%s: %s", model.describe(), config.data.operation, origin)
        for note in dataset.problem.notes():
            log.info("note: %s", note)
    scored = Model(env, model.network, model.machine, model.path)
    return score_sets(scored, sets, config, diagnose=True, likelihood=split == "valid", failures=failures)


def evaluate(model: Model | str | Path, *, failures: str | Path | None = None, **flags: Any) -> Score:
    """Score a model, or anything that `load` takes, and return what `evaluate.py --json` prints.

    `flags` are those of `evaluate.py`. `data` may be a file, an array or a tensor of matrices.
    `failures` names a JSON Lines file for the wrong answers.
    """
    matrices = None if isinstance(flags.get("data", ""), str | Path) else flags.pop("data")
    given, ranks = normalise(flags), Ranks.detect()
    if failures and not Path(failures).parent.is_dir():
        raise UserError(f"cannot write {failures}: there is no folder {Path(failures).parent}")
    if isinstance(model, Model):
        return evaluate_model(model, given, matrices, failures=Path(failures) if failures else None)
    with joined(ranks, Config.of(pick(given, "machine")).machine):
        loaded = open_model(model, pick(given, "machine"), ranks)
        return evaluate_model(loaded, given, matrices, failures=Path(failures) if failures else None)

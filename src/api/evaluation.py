"""Scoring a model."""

import copy
import hashlib
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from torch import nn

from ..config import Affects, Config, Flags, MachineConfig, affecting, normalise, pick
from ..config.plugins import load_plugins
from ..data.datasets import (
    Dataset,
    HeldOut,
    Sets,
    UserMatrices,
    dataset_of,
    presentable,
    read_tokens,
    thin,
    warn_if_trained_on,
)
from ..data.seen import unseen
from ..envs.base import Environment
from ..envs.sequence import SequenceEnvironment
from ..envs.setup import Setup
from ..evaluation import context
from ..evaluation.failures import write_cases
from ..evaluation.scoring import Cases, judge
from ..evaluation.summary import Score, summarise
from ..runtime.machine import Machine
from ..runtime.ranks import Ranks, joined
from ..storage.checkpoints import find_checkpoint
from ..storage.runs import Run, file_digest, write_json
from ..utils import UserError, guard_outputs, log
from .loading import open_model
from .model import Model
from .settings import evaluation_flags, resolve_test
from .solver import as_stack
lazy from ..evaluation.plots import check_picture_name, plot_errors


def evaluate(
    model: Model | str | Path,
    *,
    failures: str | Path | None = None,
    plot: str | Path | None = None,
    save: bool = False,
    **flags: Any,
) -> dict[str, Any]:
    """Score a model on its own test set, on another distribution, or on your matrices.

    Matrices that the model was trained on are left out, unless `include_training` is true.

    Parameters
    ----------
    model : Model, str or Path
        A model, or anything that `load` takes.
    failures : str or Path, optional
        A JSON Lines file for the wrong answers, each with its index, error, condition number, spectrum and residuals.
    plot : str or Path, optional
        A picture of the errors against the condition number, and against the distance to the function's singularity.
    save : bool
        Keep the score in the run's folder, for `report`.
    **flags
        Those of `evaluate.py`. `data` may be a file, an array or a tensor of matrices.

    Returns
    -------
    dict
        What `evaluate.py --json` prints.

    Raises
    ------
    UserError
        If a flag would change the model, or would be ignored.

    Examples
    --------
    >>> import matfun
    >>> score = matfun.evaluate("exp-3x3", eval_size=200, max_input_coeff=4)
    >>> score["count"], score["accuracy"]["0.05"] > 95
    (200, True)
    """
    return score_model(model, flags, failures, plot, save).as_dict()


def score_model(
    model: Model | str | Path,
    flags: dict[str, Any],
    failures: str | Path | None = None,
    plot: str | Path | None = None,
    save: bool = False,
    split: str = "test",
) -> Score:
    """`evaluate`, with the score as a dataclass."""
    if not isinstance(model, Model | str | Path):
        hint = "; register_model makes one from a network of yours" if isinstance(model, nn.Module) else ""
        raise UserError(f"evaluate takes a matfun Model or a run's path, not a {type(model).__name__}{hint}")
    matrices = None
    if not isinstance(flags.get("data"), str | Path | None):
        matrices = as_stack(flags["data"])[0]
        flags = flags | {"data": ""}
    given = normalise(flags)
    load_plugins(given.get("plugin", ""))
    machine_flags = pick(given, "machine")
    ranks = model.machine.ranks if isinstance(model, Model) else Ranks.detect()
    with joined(ranks, MachineConfig(**machine_flags)):
        model = _moved(model, machine_flags) if isinstance(model, Model) else open_model(model, machine_flags, ranks)
        setup = resolve_test(model.config, given)
        guard_outputs([failures, plot], [*files_behind(model), setup.config.source.data, setup.config.source.eval_data])
        if plot:
            check_picture_name(plot)
        run = _run_to_save_in(model, matrices) if save else None
        tested = _under_test(model, setup)
        dataset = dataset_of(setup) if matrices is None else UserMatrices(setup, matrices)
        if ranks.leader:
            announce(tested, dataset)
        sets = _test_sets(tested, setup, dataset, given, split)
        score, cases = score_sets(tested, sets, setup.config, diagnose=True, likelihood=split == "valid")
    if ranks.leader and failures:
        write_cases(Path(failures), cases, setup.config.eval, failures_only=setup.config.eval.eval_verbose < 2)
    if ranks.leader and plot:
        plot_errors(Path(plot), cases, setup.config.eval)
    if ranks.leader and run:
        _save(run, setup.config, given, score)
    return score


def score_own_test(model: Model, test_flags: Flags) -> Score:
    """The score that goes in result.json."""
    setup = Setup.of(model.config.replace(**test_flags))
    tested = _under_test(model, setup)
    return score_sets(tested, _test_sets(tested, setup, dataset_of(setup), {}, "test"), setup.config)[0]


def score_sets(
    model: Model, sets: Sets, config: Config, *, diagnose: bool = False, likelihood: bool = False
) -> tuple[Score, list[Cases]]:
    """The first set's score, with the others in `other_sets`, and its cases."""
    settings = config.eval
    scores = {}
    judged = []
    for name, held_out in sets.items():
        cases = judge(model.env, model.network, model.machine, held_out.groups, settings, likelihood)
        score = replace(summarise(cases, settings), redrawn=held_out.redrawn)
        score = context.with_bounds(score, model.env, cases, settings)
        scores[name] = context.with_diagnosis(score, cases, settings) if diagnose else score
        judged.append(cases)
    first = scores.pop(next(iter(sets)))
    return replace(first, other_sets=scores or None), judged[0]


def honest(sets: Sets, env: Environment, seen: np.ndarray) -> Sets:
    """The sets less the matrices that were `seen` in training. A set that the model cannot represent is refused."""
    kept = {}
    for name, held_out in sets.items():
        kept[name] = replace(held_out, groups=unseen(held_out.groups, seen, f"matrices of the {name} set"))
        env.check_samples(kept[name].groups)
    return kept


def files_behind(model: Model) -> list[str | Path]:
    """What no output may replace: the model's checkpoint, its run's files, its data and its plug-ins."""
    folder = model.path if model.path.is_dir() else model.path.parent
    own = [] if model.path.is_dir() else [model.path]
    return [*own, *Run(folder).files, *model.config.source.files, *model.config.run.plugin.split(",")]


def _moved(model: Model, machine_flags: Flags) -> Model:
    """The model on the machine that the flags choose. The caller's own stays where it is."""
    if not machine_flags:
        return model
    machine = Machine.choose(MachineConfig(**machine_flags), model.env.supports_bf16, model.machine.ranks)
    network = copy.deepcopy(model.network).to(machine.device)
    return Model(model.env, network, machine, model.path, model.trained_on)


def _under_test(model: Model, setup: Setup) -> Model:
    """The model with the test's own operations and length limits. --classic_eval, for one, changes their measure."""
    limits = pick(setup.config.flags(), "sequence")
    env = replace(setup, config=model.config.replace(**limits)).build(model.env.domain)
    batch_size = env.batch_size(env.domain.shapes[-1], setup.config.eval)
    machine = model.machine.fitted_to(env.work(model.network, batch_size))
    return Model(env, model.network, machine, model.path, model.trained_on)


def announce(model: Model, dataset: Dataset) -> None:
    data = dataset.config.data
    matrices = dataset.config.source.eval_data or dataset.describe()
    log.info("%s\n%s: %s", model.describe(), data.function or data.operation, matrices)
    for note in dataset.problem.notes():
        log.info("note: %s", note)


def _test_sets(model: Model, setup: Setup, dataset: Dataset, given: Flags, split: str) -> Sets:
    env = model.env
    source = setup.config.source
    if source.eval_data and isinstance(env, SequenceEnvironment):
        sets = {split: HeldOut(read_tokens(source.eval_data, env.tokens))}
        if model.config.source.reload_data:
            warn_if_trained_on(source.eval_data, model.config.source.files[0])
    elif isinstance(dataset, UserMatrices) and "data" in given:
        sets = {split: HeldOut(presentable(dataset.labelled, env, dataset.origin))}
    else:
        sets = dataset.held_out(env, split)
        for file in _folder(model).changed_files() if source.from_files else []:
            log.warning("warning: %s has changed since training, so this is not the run's own test set", file)

    may_overlap = isinstance(dataset, UserMatrices) and not setup.config.eval.include_training
    sets = honest(sets, env, model.trained_on.digests if may_overlap and model.trained_on else np.empty(0))
    return sets | {split: replace(sets[split], groups=thin(sets[split].groups, given.get("eval_size", -1)))}


def _folder(model: Model) -> Run:
    return Run(model.path if model.path.is_dir() else model.path.parent)


def _run_to_save_in(model: Model, matrices: np.ndarray | None) -> Run:
    run = _folder(model)
    if not run.result.exists() or model.path not in (run.path, find_checkpoint(run.path)):
        raise UserError(f"--save keeps a score in a finished run's folder, and {model.path} is not one")
    if matrices is not None:
        raise UserError("a saved score must name its test set, so give the matrices as a file")
    return run


def _save(run: Run, config: Config, given: Flags, score: Score) -> None:
    """One file for each test, so the same test replaces its own earlier score."""
    flags = affecting(evaluation_flags(config.flags()), Affects.WEIGHTS, Affects.TEST)
    flags = {name: value for name, value in flags.items() if name not in pick(flags, "machine") or name in given}
    whole_file = file_digest(config.source.data) if given.get("data") else None
    name = hashlib.sha256(json.dumps([flags, whole_file], sort_keys=True).encode()).hexdigest()[:12]
    run.evaluation_folder.mkdir(exist_ok=True)
    write_json(run.evaluation_folder / f"{name}.json", {"flags": flags, "score": score.as_dict()})
    log.info("saved in %s", run.evaluation_folder / f"{name}.json")

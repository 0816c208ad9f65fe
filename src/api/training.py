"""Training a model, from flags to a finished run."""

import hashlib
import json
import platform
from contextlib import ExitStack
from dataclasses import replace
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import torch

from .. import __version__
from ..config import Config, normalise, pick
from ..data.datasets import dataset_of, thin
from ..data.sources import Lanes
from ..envs.base import Environment
from ..evaluation.summary import Score
from ..evaluation.table import format_score
from ..runtime.machine import Machine
from ..runtime.ranks import Ranks, joined
from ..runtime.signals import Interrupted, requeue, requeue_on_warning
from ..storage.checkpoints import Checkpoint, DamagedCheckpoint, find_checkpoint
from ..storage.runs import Run, read_json, write_json
from ..training.trainer import Trainer
from ..utils import UserError, atomic_write, log
from .evaluation import score_sets
from .launch import Launch, note_needless, plan
from .model import Model, build, domain_of, environment
from .modes import export, score_only
from .solver import as_stack

BYTES_PER_WEIGHT = 16  # the weight, its gradient and two moments


def _starting_point(config: Config, run: Run) -> tuple[Checkpoint | None, bool]:
    """The checkpoint to start from, and whether training continues it or only takes its weights."""
    if latest := run.latest():
        try:
            return Checkpoint.load(latest), True
        except DamagedCheckpoint as error:
            spare = (
                f"delete it to resume from {run.previous.name}"
                if run.previous.exists() and latest != run.previous
                else "delete it to start the run again"
            )
            raise UserError(f"{error}; {spare}") from None
    if name := config.run.reload_checkpoint or config.run.reload_model:
        continues = bool(config.run.reload_checkpoint)
        return Checkpoint.load(find_checkpoint(name, best=not continues)), continues
    return None, False


def _require_memory(env: Environment, machine: Machine) -> None:
    """Refuse at once a model that the system would kill."""
    with torch.device("meta"):
        weights = sum(parameter.numel() for parameter in env.build().parameters())
    if (needed := BYTES_PER_WEIGHT * weights) > machine.memory():
        raise UserError(
            f"this model has {weights:,} weights, and training them needs over {needed / 2**30:,.0f} GB, "
            f"but the device has {machine.memory() / 2**30:,.0f}; choose a smaller model or smaller matrices"
        )


def _record(config: Config, run: Run, machine: Machine) -> None:
    versions = {"python": platform.python_version(), "torch": str(torch.__version__), "numpy": np.__version__}
    versions |= {"scipy": metadata.version("scipy"), "matfun": __version__}
    write_json(run.config, {"flags": config.flags(), "versions": versions, "hardware": machine.describe()})
    log.debug("flags: %s", json.dumps(config.flags()))


def _fit(launch: Launch, ranks: Ranks, show_progress: bool) -> tuple[Model, Score]:
    config, run = launch.config, Run(launch.path)
    machine, dataset = Machine.choose(config.machine, config.run.env_name == "numeric", ranks), dataset_of(config)
    checkpoint, continues = _starting_point(config, run)
    domain = dataset.domain() if not checkpoint or checkpoint.from_lawt else domain_of(checkpoint, config)
    if checkpoint and not checkpoint.from_lawt and not run.latest():  # new data, but the weights' own scales
        domain = replace(dataset.domain(), deviation=domain.deviation, answer_scales=domain.answer_scales)
    config = launch.sized(domain.orders)
    env = environment(config, domain)
    _require_memory(env, machine)
    network = build(env, machine, checkpoint)
    model = Model(env, network, machine, run.path)
    log.info("%s\n%s: %s", model.describe(), config.data.function or config.data.operation, dataset.describe())
    for note in dataset.problem.notes():
        log.info("note: %s", note)

    accumulate = config.train.accumulate_gradients
    lanes = Lanes(range(ranks.rank * accumulate, (ranks.rank + 1) * accumulate), ranks.size * accumulate)
    source, validation, test = (
        dataset.training(env, lanes),
        dataset.held_out(env, "valid"),
        dataset.held_out(env, "test"),
    )
    if config.eval.beam_eval_train:
        validation["train"] = thin(source.first_samples(), config.eval.beam_eval_train)
    trainer = Trainer(env, network, machine, source, validation, run)
    if checkpoint and continues:
        trainer.restore(checkpoint, same_run=run.latest() is not None)
    del checkpoint
    if ranks.leader:
        _record(env.config, run, machine)
        log.info("run %s; the same command with these flags resumes it: %s", run.path, launch.resume_flags)
        if not trainer.finished:
            run.result.unlink(missing_ok=True)
    trainer.train(show_progress)

    ranks.gather(None)  # the leader has saved
    network.load_state_dict(Checkpoint.load(find_checkpoint(run.path)).model)
    if all(ranks.gather(run.result.exists())):
        return model, read_json(run.result)["score"]
    with requeue_on_warning(ranks.leader):
        score, progress = score_sets(model, test, config, diagnose=False), trainer.progress
    if ranks.leader:
        facts = {"samples": progress.samples, "seconds": progress.seconds, "hardware": machine.describe()}
        facts |= {"precision": machine.precision, "weights": sum(p.numel() for p in network.parameters())}
        write_json(run.result, facts | {"score": score})
        log.debug("%s", format_score(score))
    return model, score


def run_training(
    flags: dict[str, Any], launch: Launch | None = None, show_progress: bool = True
) -> tuple[Model, Score] | None:
    """Do what the flags ask. None is the result of --export_data, which makes no model."""
    given, ranks = normalise(flags), Ranks.detect()
    with ExitStack() as stack:
        if not ranks.leader:
            stack.callback(log.setLevel, log.level)
            log.setLevel("ERROR")
        stack.enter_context(joined(ranks, Config.of(pick(given, "machine")).machine))
        note_needless(flags)
        if given.get("eval_only") or given.get("eval_from_exp"):
            return score_only(given, ranks)
        launch = ranks.gather((launch or plan(given)) if ranks.leader else None)[0]
        assert launch
        run = Run(launch.path)
        if ranks.leader:
            stack.enter_context(run.locked())
            stack.enter_context(run.logging())
        if launch.config.source.export_data:
            if ranks.leader:
                export(launch.config, run)
            return None
        try:
            return _fit(launch, ranks, show_progress)
        except UserError as error:
            log.debug("error: %s", error)  # for train.log; the caller prints it
            raise
        except Interrupted as stop:
            log.info("stopped by %s and saved; resume with %s", stop, launch.resume_flags)
            if ranks.leader:
                requeue(stop.signum)
            ranks.gather(None)  # a launcher kills every rank as soon as one exits
            raise


def train(*, progress: bool = True, **flags: Any) -> Model:
    """Train a model, or resume a run, and return it. `flags` are those of `train.py`, as Python values.

    `data` may be a file, an array or a tensor of matrices. An array is kept as a file beside the run.
    """
    if not isinstance(flags.get("data", ""), str | Path):
        stack = np.ascontiguousarray(as_stack(flags["data"])[0])
        folder = Path(Config.of(pick(normalise(flags | {"data": ""}), "run")).run.dump_path, "data")
        folder.mkdir(parents=True, exist_ok=True)
        flags["data"] = folder / f"{hashlib.sha256(stack.data).hexdigest()[:16]}-{stack.shape[1]}x{stack.shape[2]}.npy"
        with atomic_write(flags["data"]) as partial:
            np.save(partial, stack)
    if flags.get("export_data"):
        raise UserError("export_data makes no model; use train.py --export_data true")
    outcome = run_training(flags, show_progress=progress)
    assert outcome
    outcome[0].network.eval()
    return outcome[0]

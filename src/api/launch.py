"""Which run a set of flags means, and what is left to do there. No torch unless a checkpoint must be read."""

import os
import secrets
import shlex
import time
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from ..config import FLAGS, NEEDLESS, Affects, Config, Flags, affecting, normalise, pick
from ..config.data import BOUNDS
from ..config.groups import RunConfig
from ..config.optimizer import OptimizerSpec
from ..config.plugins import load_plugins
from ..envs.setup import Setup
from ..linalg import Problem
from ..storage.runs import Run
from ..utils import UserError, log
from .settings import differences, resolve, resolve_resumed
lazy from ..storage.checkpoints import Checkpoint, find_checkpoint, is_lawt_run

ARCHITECTURE = ("env_name", "input_encoding", "output_encoding", "max_encoder_dimension")  # with the model's flags
BUDGET = ("max_epoch", "stopping_criterion")  # what a resumed run may change about when it ends


@dataclass(frozen=True)
class Launch:
    """Made on the leading rank, and shared with the others."""

    path: Path
    setup: Setup
    given: Flags  # by the user, for this launch
    chosen: frozenset[str]  # the flags that must not be fitted to the data
    trained: bool = False  # the run has reached the end of this budget before
    finished: bool = False  # and its result is for these test flags

    @property
    def config(self) -> Config:
        return self.setup.config

    @property
    def problem(self) -> Problem:
        return self.setup.problem

    @property
    def resume_flags(self) -> str:
        run = self.config.run
        return shlex.join(["--dump_path", run.dump_path, "--exp_name", run.exp_name, "--exp_id", run.exp_id])


def plan(flags: Mapping[str, Any]) -> Launch:
    """Check the flags and find the run. Nothing is written."""
    given = normalise(flags)
    load_plugins(given.get("plugin", ""))
    if given.get("eval_data"):
        raise UserError("--eval_data is for evaluate.py or --eval_only; training validates on --reload_data's files")
    place = locate(given)
    if place["exp_id"] == os.environ.get("SLURM_JOB_ID") and not given.get("exp_id"):
        place["exp_id"] = _id_within_job(place, given)
    run = run_at(place)

    if not run.config.exists() and run.path.exists() and is_lawt_run(run):
        log.info("%s is LAWT's and stays as it is; the run goes on in %s-matfun", run.path, run.path)
        start = {"reload_checkpoint": str(run.checkpoint)} if run.checkpoint.exists() else {}
        return plan(given | start | place | {"exp_id": f"{place['exp_id']}-matfun"})
    if run.has_work or (run.config.exists() and run.running):
        return _resumed(run, given, place)
    if run.config.exists():  # it stopped before its first save, so there is nothing to protect
        try:
            return _resumed(run, given, place)
        except UserError:
            pass
    return _new(run, given, place)


def locate(given: Flags) -> Flags:
    """The three flags that name the run's folder."""
    run = RunConfig(**pick(given, "run"))
    exp_id = "" if run.debug else run.exp_id or os.environ.get("SLURM_JOB_ID", "")
    return {
        "dump_path": run.dump_path or FLAGS["dump_path"].default,
        "exp_name": "debug" if run.debug else run.exp_name,
        "exp_id": exp_id or time.strftime("%Y%m%d-%H%M%S-") + secrets.token_hex(2),
    }


def run_at(place: Flags) -> Run:
    return Run(Path(place["dump_path"]).expanduser() / place["exp_name"] / place["exp_id"])


def launch_record(given: Flags) -> dict[str, Any]:
    """What tells one `train` of a SLURM job from another. It is kept in config.json."""
    return {"given": affecting(given, Affects.WEIGHTS, Affects.TEST), "restart": os.environ.get("SLURM_RESTART_COUNT")}


def note_needless(flags: Mapping[str, Any]) -> None:
    for name in flags.keys() & NEEDLESS.keys():
        log.info("note: --%s is not needed: %s", name, NEEDLESS[name])


def _id_within_job(place: Flags, given: Flags) -> str:
    """JOB for a job's first `train`, JOB-2 for its second, and so on. After a requeue, each finds its own again."""
    mine = launch_record(given)
    for number in count(1):
        exp_id = place["exp_id"] + (f"-{number}" if number > 1 else "")
        run = run_at(place | {"exp_id": exp_id})
        theirs = (run.read_config() or {}).get("launch")
        if theirs is None:
            break
        changed = {name for name, _ in theirs["given"].items() ^ mine["given"].items()}
        requeued = theirs["restart"] != mine["restart"]
        finished_before_requeue = run.result.exists() and requeued and not changed
        unfinished = not run.result.exists() and changed <= set(BUDGET if requeued else ())
        if finished_before_requeue or unfinished:
            break
    return exp_id


def _new(run: Run, given: Flags, place: Flags) -> Launch:
    inherited = _inherited(given)
    setup = resolve(given | place, inherited)
    if setup.config.run.env_base_seed < 0:
        setup = setup.replace(env_base_seed=secrets.randbelow(2**31))
    return Launch(run.path, setup, given, frozenset(given.keys() | (inherited.keys() - BOUNDS)))


def _resumed(run: Run, given: Flags, place: Flags) -> Launch:
    stored = _stored_flags(run)
    setup = resolve_resumed(given | place, stored, run.path)
    for file in run.changed_files():
        raise UserError(
            f"{file} has changed since {run.path} was started on it; restore it, or give another --exp_id "
            f"(and --reload_model {run.path} to keep the weights)"
        )
    changed = differences(stored, setup.config.flags())
    trained = run.result.exists() and not any(name in BUDGET for name in changed)
    same_test = not any(FLAGS[name].metadata["affects"] == Affects.TEST for name in changed)
    finished = trained and same_test and run.read_result() is not None
    return Launch(run.path, setup, given, frozenset(FLAGS), trained, finished)


def _stored_flags(run: Run) -> Flags:
    """From config.json. Every checkpoint holds them too, in case that file is lost."""
    if record := run.read_config():
        return record["flags"]
    if not run.checkpoints:
        raise UserError(f"{run.config} is lost, and so are the checkpoints; give another --exp_id")
    log.warning("warning: %s is missing or damaged, so the flags are read from a checkpoint", run.config)
    return Checkpoint.load(run.latest() or run.checkpoints[0]).flags


def _inherited(given: Flags) -> Flags:
    """The flags that a run takes from the checkpoint that it starts from."""
    continues = bool(given.get("reload_checkpoint"))
    name = given.get("reload_checkpoint") or given.get("reload_model")
    if not name:
        return {}
    stored = Checkpoint.load(find_checkpoint(name, best=not continues)).flags
    fixed = pick(stored, "model") | {key: stored[key] for key in ARCHITECTURE if key in stored}
    for key in differences(fixed, {key: given[key] for key in fixed if key in given and "dropout" not in key}):
        raise UserError(f"{name} was trained with --{key} {fixed[key]}, not {given[key]}")
    guidance = {key: stored.get(key, field.default) for key, field in pick(FLAGS, "guidance").items()}
    inherited = fixed | guidance | pick(stored, "sequence") | {"plugin": stored.get("plugin", "")}
    if not continues:
        same_task = given.get("operation", stored["operation"]) == stored["operation"]
        return inherited | (pick(stored, "data") if same_task else {})
    old = OptimizerSpec.parse(stored["optimizer"])
    new = OptimizerSpec.parse((stored | given)["optimizer"])
    if old.family != new.family:
        raise UserError(f"{name} holds the state of --optimizer {stored['optimizer']}; use --reload_model to change it")
    elsewhere = pick(stored, "run", "machine").keys() - {"env_base_seed"}
    return inherited | {key: value for key, value in stored.items() if key not in elsewhere}

"""Checking a sweep's runs, and telling how far each has come. No torch."""

import logging
import random
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from tabulate import tabulate
from tqdm import tqdm

from ...api.launch import plan
from ...config import Config
from ...storage.runs import read_json
from ...utils import UserError, log
from .. import words
from .grid import SEED, varying
from .jobs import Job
from .slurm import held_tasks

DRY_RUN_LIMIT = 500  # runs that a dry run checks and lists


class State(StrEnum):
    FINISHED = "finished"
    RUNNING = "running"
    QUEUED = "queued"
    TO_SCORE = "to score"
    STOPPED = "stopped"
    FAILED = "failed"
    NEW = "new"


class RunStatus(NamedTuple):
    state: State
    detail: str = ""

    @property
    def due(self) -> bool:
        """Whether a sweep should start the run."""
        return self.state not in (State.FINISHED, State.RUNNING, State.QUEUED)


@contextmanager
def notes_once() -> Iterator[None]:
    """A note that applies to many runs is shown for the first."""
    seen: set[str] = set()

    def first_time(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in seen
        seen.add(record.getMessage())
        return new

    log.addFilter(first_time)
    try:
        yield
    finally:
        log.removeFilter(first_time)


def sample(jobs: list[Job]) -> list[int]:
    """The places of the runs that a dry run shows. A random choice meets every value of a large grid's flags."""
    return sorted(random.Random(0).sample(range(len(jobs)), min(len(jobs), DRY_RUN_LIMIT)))


def check(jobs: list[Job]) -> list[Config | None]:
    """Refuse the whole sweep if one new run's flags are wrong. Returns what each run will use, but for its seed."""
    configs: list[Config | None] = []
    repeated: dict[frozenset, Config] = {}
    for index, job in enumerate(tqdm(jobs, "checking", unit="run", delay=2, leave=False)):
        started = (job.path / "config.json").exists()
        setting = frozenset(item for item in job.flags.items() if started or item[0] not in (SEED, "exp_id"))
        try:
            if setting not in repeated:
                repeated[setting] = plan(job.flags).config
        except UserError as error:
            if not started:  # one damaged folder fails alone
                values = {name: column[index] for name, column in varying(jobs).items()}
                flags = " ".join(f"--{name} {value}" for name, value in values.items() if value != "")
                raise UserError(f"in the run with {flags}: {error}" if flags else str(error)) from None
        configs.append(repeated.get(setting))
    return configs


def _status(job: Job, held: Callable[[], set[str]]) -> RunStatus:
    if not job.path.exists():
        return RunStatus(State.NEW)
    run = job.run
    trained = run.result.exists()
    if trained and plan(job.flags).finished and not job.tests_due():
        score = read_json(run.result)["score"]
        tolerance, share = next(iter(score["accuracy"].items()))
        within = words.percent(float(tolerance))
        return RunStatus(State.FINISHED, f"{share:.2f}% within {within}, error {score['error']:.3g}")
    records = run.read_metrics()
    progress = f"{records[-1]['samples']:,} samples at the last validation" if records else ""
    if run.running:
        return RunStatus(State.RUNNING, progress)
    if job.submission.exists() and (task := read_json(job.submission)["task"]) in held():
        return RunStatus(State.QUEUED, f"SLURM job {task}")
    if job.error.exists():
        return RunStatus(State.FAILED, job.error.read_text(encoding="utf-8").partition("\n")[0])
    if trained:
        return RunStatus(State.TO_SCORE)
    return RunStatus(State.STOPPED, progress) if run.config.exists() else RunStatus(State.NEW)


def statuses(jobs: list[Job]) -> list[RunStatus]:
    held = cache(held_tasks)
    found = []
    for job in jobs:
        try:
            found.append(_status(job, held))
        except KeyError as error:  # one damaged folder must not hide the rest
            found.append(RunStatus(State.FAILED, f"its records have no {error}"))
        except ValueError as error:
            found.append(RunStatus(State.FAILED, str(error)))
    return found


def format_table(jobs: list[Job], found: list[RunStatus], **more: list[str]) -> str:
    columns = {"run": [job.path.name for job in jobs], **varying(jobs), **more}
    columns["state"] = [status.state.value for status in found]
    columns[""] = [status.detail for status in found]
    return tabulate(columns, "keys", disable_numparse=True)


def _protocol(config: Config) -> dict[str, str]:
    flags = config.flags()
    laws = [law or config.data.eigen_distribution for law in config.eval.eigen_laws]
    other_laws = f"tested on {words.join(*laws)}" if laws != [config.data.eigen_distribution] else ""
    return {
        "matrices": words.join(words.size(flags), *words.distribution(flags).values(), other_laws),
        "tolerances": f"{words.join(*map(words.percent, config.eval.tolerances))} in norm {config.eval.eval_norm}",
    }


def format_plan(jobs: list[Job], found: list[RunStatus]) -> str:
    """The runs, with the matrices and tolerances that each will use. What they all share is said once."""
    protocols = [_protocol(config) if config else {} for config in check(jobs)]
    columns, shared = {}, []
    for name in ("matrices", "tolerances"):
        texts = [protocol.get(name, "") for protocol in protocols]
        if len(set(texts)) > 1:
            columns[name] = texts
        else:
            shared.append(f"{name}: {texts[0]}")
    return "\n".join([format_table(jobs, found, **columns), *shared])


def format_summary(jobs: list[Job], found: list[RunStatus]) -> str:
    counts = Counter(status.state for status in found)
    places = {(job.flags["dump_path"], job.flags["exp_name"]): job for job in jobs}
    folders = ", ".join(str(job.path.parent) for job in places.values())
    states = ", ".join(f"{counts[state]} {state}" for state in State if counts[state])
    return f"{len(jobs)} run{'s' * (len(jobs) > 1)} in {folders}: {states}"

"""Checking a sweep's runs, and telling how far each has come. No torch."""

import logging
from collections import Counter
from enum import StrEnum
from typing import NamedTuple

from tabulate import tabulate

from ...api.launch import plan
from ...storage.runs import read_json
from ...utils import UserError, log
from .grid import Job, varying
from .slurm import queued


class State(StrEnum):
    FINISHED = "finished"
    RUNNING = "running"
    QUEUED = "queued"
    STOPPED = "stopped"
    FAILED = "failed"
    NEW = "new"


class Status(NamedTuple):
    state: State
    detail: str = ""

    @property
    def due(self) -> bool:
        """Whether a sweep should start the run."""
        return self.state in (State.NEW, State.STOPPED, State.FAILED)


def check(jobs: list[Job]) -> None:
    """Refuse the whole sweep if one run's flags are wrong. A note that applies to many runs is shown once."""
    seen: set[str] = set()

    def first_time(record: logging.LogRecord) -> bool:
        new = record.getMessage() not in seen
        seen.add(record.getMessage())
        return new

    log.addFilter(first_time)
    try:
        for index, job in enumerate(jobs):
            try:
                if not job.run.config.exists():  # one that has started was checked then
                    plan(job.flags)
            except UserError as error:
                flags = " ".join(
                    f"--{name} {values[index]}" for name, values in varying(jobs).items() if values[index] != ""
                )
                raise UserError(f"in the run with {flags}: {error}" if flags else str(error)) from None
    finally:
        log.removeFilter(first_time)


def _status(job: Job, task: str | None) -> Status:
    run = job.run
    if run.result.exists():
        score = read_json(run.result)["score"]
        tolerance, share = next(iter(score["accuracy"].items()))
        return Status(State.FINISHED, f"{share:.2f}% within {100 * float(tolerance):g}%, error {score['error']:.3g}")
    records = run.read_metrics()
    progress = f"{records[-1]['samples']:,} samples at the last validation" if records else ""
    if run.running:
        return Status(State.RUNNING, progress)
    if task:
        return Status(State.QUEUED, f"SLURM job {task}")
    if job.error.exists():
        return Status(State.FAILED, job.error.read_text(encoding="utf-8").partition("\n")[0])
    return Status(State.STOPPED, progress) if run.config.exists() else Status(State.NEW)


def statuses(jobs: list[Job]) -> list[Status]:
    tasks, found = queued(jobs), []
    for job in jobs:
        try:
            found.append(_status(job, tasks.get(job.path)))
        except (ValueError, KeyError) as error:  # one damaged folder must not hide the rest
            found.append(Status(State.FAILED, f"unreadable records: {error}"))
    return found


def format_table(jobs: list[Job], found: list[Status]) -> str:
    columns = {"run": [job.path.name for job in jobs], **varying(jobs)}
    columns |= {"state": [status.state.value for status in found], "": [status.detail for status in found]}
    return tabulate(columns, "keys", disable_numparse=True)


def format_summary(jobs: list[Job], found: list[Status]) -> str:
    counts = Counter(status.state for status in found)
    folders = ", ".join(dict.fromkeys(str(job.path.parent) for job in jobs))
    states = ", ".join(f"{counts[state]} {state}" for state in State if counts[state])
    return f"{len(jobs)} run{'s' * (len(jobs) > 1)} in {folders}: {states}"

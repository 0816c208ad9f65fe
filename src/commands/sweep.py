"""`matfun sweep`: train and score a grid of runs."""

import argparse
import shlex
from pathlib import Path

from ..utils import UserError, log
from .flags import add_flags, given_flags
lazy from ..experiments.sweep.grid import expand
lazy from ..experiments.sweep.jobs import Job, write_plans
lazy from ..experiments.sweep.local import run_local
lazy from ..experiments.sweep.slurm import arrays, submit
lazy from ..experiments.sweep.status import (
    RunStatus,
    State,
    check,
    format_plan,
    format_summary,
    format_table,
    notes_once,
    sample,
    statuses,
)
lazy from ..runtime.signals import Interrupted


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s FILE [--dry_run | --status] [--slurm] [--seeds N] [--jobs J] [FLAGS]"
    parser.epilog = "Any flag of train.py replaces the file's values. Run the same command again to resume."
    parser.add_argument("file", metavar="FILE", type=Path, help="JSON: each flag's list of values, or a list of such")
    view = parser.add_mutually_exclusive_group()
    view.add_argument("--dry_run", action="store_true", help="check and list the runs, and start none")
    view.add_argument("--status", action="store_true", help="show how far each run has come")
    parser.add_argument("--seeds", type=int, metavar="N", help="repeat each run with seeds 0 to N - 1")
    parser.add_argument("--jobs", type=int, metavar="J", help="runs at a time (default one a GPU, else one a core)")
    parser.add_argument("--slurm", action="store_true", help="submit the runs as a job array")
    parser.add_argument(
        "--sbatch",
        nargs="+",
        action="extend",
        default=[],
        metavar="KEY=VALUE",
        help="sbatch's options for each run, such as partition=gpu gres=gpu:1 time=12:00:00",
    )
    add_flags(parser, {"dump_path", "exp_name", "threads"})


def _due(jobs: list[Job], found: list[RunStatus]) -> list[Job]:
    return [job for job, status in zip(jobs, found, strict=True) if status.due]


def _dry_run(args: argparse.Namespace, jobs: list[Job], found: list[RunStatus]) -> None:
    places = sample(jobs)
    print(format_plan([jobs[place] for place in places], [found[place] for place in places]))
    if len(places) < len(jobs):
        print(f"These {len(places)} were chosen at random. The sweep checks every run before it starts any.")
    print(format_summary(jobs, found))
    if args.slurm:
        for _, command, script in arrays(_due(jobs, found), args.sbatch, args.jobs):
            print(f"\n{shlex.join(command)} <<'END'\n{script}END")


def _start(args: argparse.Namespace, jobs: list[Job], found: list[RunStatus]) -> int:
    check(jobs)
    due = _due(jobs, found)
    for folder in () if "dump_path" in args else map(Path, {job.flags["dump_path"] for job in due}):
        if folder.is_absolute() and not folder.parent.is_dir():
            raise UserError(f"{args.file} puts its runs in {folder}, which is not on this machine; give --dump_path")
    write_plans(jobs)
    try:
        if due and args.slurm:
            submit(due, args.sbatch, args.jobs)
        elif due:
            log.info("%s", format_summary(jobs, found))
            run_local(due, args.jobs)
    except Interrupted as stop:
        log.info("stopped by %s and saved; the same command resumes the sweep", stop)
        return 128 + stop.signum
    found = statuses(jobs)
    if not args.slurm:
        print(format_table(jobs, found))
    print(format_summary(jobs, found))
    return int(any(status.state == State.FAILED for status in found))


def run(args: argparse.Namespace) -> int:
    for name in ("seeds", "jobs"):
        if getattr(args, name) is not None and getattr(args, name) < 1:
            raise UserError(f"--{name} must be at least 1, not {getattr(args, name)}")
    if args.sbatch and not args.slurm:
        raise UserError("--sbatch needs --slurm")
    with notes_once():
        jobs = expand(args.file, given_flags(args), args.seeds)
        found = statuses(jobs)
        if args.status:
            print(format_table(jobs, found), format_summary(jobs, found), sep="\n")
        elif args.dry_run:
            _dry_run(args, jobs, found)
        else:
            return _start(args, jobs, found)
    return 0

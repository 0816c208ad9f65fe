"""A sweep's runs, their folders, and the record of them that the sweep leaves for later sweeps and for reports."""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field
from functools import cached_property
from itertools import combinations
from pathlib import Path

from ...config import FLAGS, Affects, Flags, affecting, pick
from ...envs.tokens.encodings import long_form
from ...storage.runs import Run, read_json, write_json
from ...utils import UserError

PLAN = "sweep.json"  # beside the runs' folders: each one's name, with the flags that it was given


@dataclass(frozen=True)
class Job:
    """One run of a sweep. `flags` are those of `train.py`, and name its folder."""

    flags: Flags
    more_tests: list[Flags] = field(default_factory=list)  # further ways in which the sweep scores the same weights

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @cached_property
    def path(self) -> Path:
        return Path(self.flags["dump_path"], self.flags["exp_name"], self.flags["exp_id"]).expanduser()

    @property
    def run(self) -> Run:
        return Run(self.path)

    @property
    def error(self) -> Path:
        """Why the last attempt failed, in a line, then any traceback."""
        return self.path / "error.txt"

    @property
    def submission(self) -> Path:
        """The SLURM task that was last given this run."""
        return self.path / "slurm.json"

    def fail(self, reason: str) -> None:
        self.path.mkdir(parents=True, exist_ok=True)
        self.error.write_text(f"{reason}\n", encoding="utf-8")

    def tests_due(self) -> list[Flags]:
        """Those of `more_tests` that the run holds no score for."""
        saved = [read_json(path)["flags"] for path in self.run.evaluations] if self.more_tests else []
        return [test for test in self.more_tests if not any(test.items() <= flags.items() for flags in saved)]


def _run_id(flags: Flags) -> str:
    spelled = {name: long_form(value) if name.endswith("_encoding") else value for name, value in flags.items()}
    digest = hashlib.sha256(json.dumps(spelled, sort_keys=True).encode()).hexdigest()[:12]
    label = re.sub(r"^matrix_|\W", "", flags.get("operation", "run"))[:40]
    return f"{label}-{digest}"


def read_plan(folder: Path) -> dict[str, Flags]:
    if not (folder / PLAN).exists():
        return {}
    try:
        runs = read_json(folder / PLAN)["runs"]
        return {name: {flag: flags[flag] for flag in flags if flag in FLAGS} for name, flags in runs.items()}
    except KeyError, TypeError, AttributeError:
        raise UserError(f"{folder / PLAN} is not a sweep's record of its runs; move it away") from None


def write_plans(jobs: list[Job]) -> None:
    """Record the jobs beside their folders. A run that an earlier sweep planned but never started is forgotten."""
    planned: dict[Path, dict[str, Flags]] = defaultdict(dict)
    for job in jobs:
        planned[job.path.parent][job.path.name] = affecting(job.flags, Affects.WEIGHTS, Affects.TEST)
    for folder, runs in planned.items():
        earlier = read_plan(folder)
        runs = {name: flags for name, flags in earlier.items() if (folder / name).exists()} | runs
        if runs != earlier:
            folder.mkdir(parents=True, exist_ok=True)
            write_json(folder / PLAN, {"runs": runs})


def _former_scorings(stored: Flags, given: set[str]) -> Iterator[Flags]:
    """Release 0.1.0 put the scoring flags that a run was given into its id too, and did not record which they were.

    They are among those that the sweep gives now, and those that the run has at unusual values.
    """
    hashed = [*pick(stored, "eval"), "save_periodic"]
    likely = [name for name in hashed if name in given or stored[name] != FLAGS[name].default]
    for count in range(len(likely) + 1):
        for names in combinations(likely, count):
            yield {name: stored[name] for name in names}


def _started(folder: Path, points: list[Flags]) -> dict[str, Flags]:
    """The runs in the folder that these points may mean, with the flags that each was given."""
    started = {config.parent.name: config for config in folder.glob("*/config.json")}
    known = {name: flags for name, flags in read_plan(folder).items() if name in started}
    given = {name for point in points for name in point}
    scorings: dict[str, Flags] = {}
    for name in started.keys() - known.keys():
        try:
            stored = read_json(started[name])["flags"]
            scorings |= {json.dumps(scoring): scoring for scoring in _former_scorings(stored, given)}
        except ValueError, KeyError:
            continue  # the status of a damaged run names its fault
    for scoring in scorings.values():
        if len(known) == len(started):
            break
        for point in points:
            flags = affecting(point, Affects.WEIGHTS) | scoring
            if (name := _run_id(flags)) in started:
                known.setdefault(name, flags)
    return known


def jobs_of(points: Iterable[Flags]) -> list[Job]:
    """One job for each model. Its id comes from the flags that affect the weights, unless it has a folder already."""
    by_folder = defaultdict(list)
    for point in points:
        by_folder[point["dump_path"], point["exp_name"]].append(point)

    jobs: list[Job] = []
    for place, group in by_folder.items():
        folders: dict[str, dict[str, Flags]] = defaultdict(dict)  # id -> folder -> its scoring flags
        for name, flags in sorted(_started(Path(*place).expanduser(), group).items()):
            folders[_run_id(affecting(flags, Affects.WEIGHTS))][name] = affecting(flags, Affects.TEST)
        named: dict[str, Job] = {}
        for point in group:
            run_id = _run_id(affecting(point, Affects.WEIGHTS))
            test = affecting(point, Affects.TEST)
            found = folders.get(run_id, {})
            name = max(found, key=lambda name: found[name] == test, default=run_id)  # noqa: B023
            if name not in named:
                named[name] = Job(point | {"exp_id": name})
            elif test not in (affecting(named[name].flags, Affects.TEST), *named[name].more_tests):
                named[name].more_tests.append(test)
        jobs += named.values()
    return jobs

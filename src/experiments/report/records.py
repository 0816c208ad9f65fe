"""Finding and reading the runs under a folder. A damaged file is noted, and never stops the rest."""

import json
import math
import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar

from ...config import EvalConfig, Flags, pick
from ...storage.runs import FORMAT, Run, read_json
from ...utils import log
from ..sweep.jobs import PLAN, read_plan
from .lawt_log import read_lawt
from .settings import SEED, comparable, identity, with_defaults

type Json = dict[str, Any]

RECORDS = "records.jsonl"  # stands for the folders of many finished runs: one record a line
MEASURES = (
    *("tolerance", "accuracy", "any_in_beam", "floor", "ceiling", "count", "redrawn", "mse", "mse_floor"),
    *("frobenius", "geometric_mean", "geometric_deviation"),
)
FILE_FLAGS = ("data", "reload_data", "eval_data", "reload_model", "reload_checkpoint", "plugin")
_DAMAGE = (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError)


@dataclass
class Record:
    """What is stored of one run, but for its weights."""

    STATES: ClassVar = ("finished", "unfinished", "damaged", "missing")

    run: str  # its folder, relative to the report's
    flags: Flags
    status: str = "unfinished"
    versions: Json = field(default_factory=dict)
    result: Json = field(default_factory=dict)
    evaluations: list[Json] = field(default_factory=list)  # each has flags and a score
    validations: list[Json] = field(default_factory=list)

    def __post_init__(self) -> None:
        _check(self.flags)
        int(self.flags[SEED])

    @property
    def precision(self) -> str:
        """That which the run really had, where its flag says auto."""
        return self.result.get("precision") or self.flags.get("precision", "auto").replace("auto", "fp32")

    def finish(self, result: Json) -> None:
        cost(result)
        _check(self.flags, result["score"])
        self.result = result
        self.status = "finished"

    def add_evaluation(self, evaluation: Json) -> None:
        _check(self.flags | evaluation["flags"], evaluation["score"])
        self.evaluations.append(evaluation)

    def add_validations(self, lines: list[Json]) -> None:
        """Keep the part of each line of metrics.jsonl that curves are drawn from."""
        for line in lines:
            kept = {name: float(line.get(name, math.nan)) for name in ("epoch", "samples", "seconds", "loss")}
            valid = line["scores"]["valid"] if "scores" in line else line
            self.validations.append(kept | {"mse": float(valid["mse"]), "accuracy": _shares(valid["accuracy"])})

    def to_json(self) -> str:
        return json.dumps({"format": FORMAT} | asdict(self), separators=(",", ":"))


def _shares(stored: Json) -> dict[float, float]:
    shares = {float(tolerance): float(share) for tolerance, share in stored.items()}
    if not all(0 < tolerance < math.inf and 0 <= share <= 100 for tolerance, share in shares.items()):
        raise ValueError("an accuracy is not a percentage")
    return shares


def figures(score: Json) -> list[dict[str, float]]:
    """A score as one line for each tolerance. A figure that was not recorded is NaN."""
    if not score["accuracy"] or int(score["count"]) < 1:
        raise ValueError("nothing was scored")
    frobenius = score.get("frobenius", {})
    stored = {name: score.get(name) for name in ("count", "redrawn", "mse", "mse_floor")}
    stored |= {name: frobenius.get(name) for name in ("geometric_mean", "geometric_deviation")}
    stored["frobenius"] = frobenius.get("mean")
    overall = {name: math.nan if value is None else float(value) for name, value in stored.items()}
    shares = {name: _shares(score.get(name) or {}) for name in ("accuracy", "any_in_beam", "floor", "ceiling")}
    if score.get("beam_size", 1) == 1:
        shares["any_in_beam"] = {}
    return [
        overall | {"tolerance": tolerance} | {name: table.get(tolerance, math.nan) for name, table in shares.items()}
        for tolerance in shares["accuracy"]
    ]


def cost(result: Json) -> Json:
    amounts = {name: float(result[name]) for name in ("samples", "seconds", "weights")}
    return amounts | {"hardware": f"{result['hardware']}, {result['precision']}"}


def _check(flags: Flags, *scores: Json) -> None:
    """Fail here, where the file can be named, on whatever the tables could not use."""
    comparable(flags)
    EvalConfig(**pick(flags, "eval"))
    for score in scores:
        for part in (score, *score.get("other_sets", {}).values()):
            figures(part)


def _hide_folders(records: list[Record]) -> None:
    """A report can be published, so it calls a file by its name alone, numbered if two share a name."""
    namesakes: dict[str, list[str]] = defaultdict(list)

    def short(path: str) -> str:
        name = Path(path).name
        if path not in namesakes[name]:
            namesakes[name].append(path)
        place = namesakes[name].index(path)
        return f"{name} ({place + 1})" if place else name

    for record in records:
        for flags in (record.flags, *(evaluation["flags"] for evaluation in record.evaluations)):
            flags |= {name: ",".join(map(short, flags[name].split(","))) for name in FILE_FLAGS if flags.get(name)}


class Reader:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.faults: list[str] = []  # the files that could not be read, relative to the root

    def records(self) -> list[Record]:
        """Of the runs' folders, the tables of records, and the runs that a sweep has yet to start."""
        found: dict[str, Record] = {}
        plans = []
        for folder, files in self._folders():
            if RECORDS in files:
                found |= {record.run: record for record in self.table(folder / RECORDS)}
            if PLAN in files:
                plans.append(folder)
            if {"config.json", "result.json", "train.log"} & files and (record := self._run(Run(folder))):
                found[record.run] = record
        for folder in plans:
            with self._reading(folder / PLAN):
                found |= {record.run: record for record in self._missing(folder, found)}
        _hide_folders(list(found.values()))
        return list(found.values())

    def table(self, path: Path) -> Iterator[Record]:
        for number, line in enumerate(path.read_bytes().splitlines(), 1):
            with self._reading(path.with_name(f"{path.name}:{number}")):
                stored = json.loads(line)
                if stored["format"] > FORMAT:
                    raise ValueError("it was written by a newer matfun")
                record = Record(self._name(path.parent / stored["run"]), stored["flags"])
                record.versions = stored["versions"]
                record.finish(stored["result"])
                record.add_validations(stored["validations"])
                for evaluation in stored["evaluations"]:
                    record.add_evaluation(evaluation)
                yield record

    def _folders(self) -> Iterator[tuple[Path, set[str]]]:
        visited = set()
        for folder, children, files in self.root.walk(follow_symlinks=True):
            if (real := folder.resolve()) in visited:
                children.clear()
                continue
            visited.add(real)
            children[:] = sorted(child for child in children if not child.startswith("."))
            yield folder, set(files)

    def _name(self, path: Path) -> str:
        return os.fsencode(path.relative_to(self.root).as_posix()).decode(errors="replace")

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except _DAMAGE as error:
            self.faults.append(self._name(path))
            log.warning("warning: left out %s: %s", path, f"it has no {error}" if type(error) is KeyError else error)

    def _run(self, run: Run) -> Record | None:
        record = None
        if not (run.config.exists() or run.result.exists()):
            with self._reading(run.log):
                if logged := read_lawt(run.log.read_text(encoding="utf-8", errors="replace")):
                    record = Record(self._name(run.path), logged.flags)
                    record.add_validations(logged.validations)
                    if logged.result:
                        record.finish(logged.result)
            return record

        with self._reading(run.config):
            config = read_json(run.config)
            record = Record(self._name(run.path), config["flags"], versions=config.get("versions", {}))
        if not record:
            return None
        with self._reading(run.metrics):
            record.add_validations(run.read_metrics())
        if run.result.exists():
            record.status = "damaged"
            with self._reading(run.result):
                record.finish(read_json(run.result))
        for path in run.evaluations:
            with self._reading(path):
                record.add_evaluation(read_json(path))
        return record

    def _missing(self, folder: Path, found: dict[str, Record]) -> Iterator[Record]:
        """The planned runs that have not started. One that has shows what becomes of the flags that they share."""
        plan = {self._name(folder / name): given for name, given in read_plan(folder).items()}
        started = {identity(given | {SEED: 0}): run for run, given in plan.items() if run in found}
        for run, given in plan.items():
            if run not in found:
                flags = with_defaults(given)
                if twin := started.get(identity(given | {SEED: 0})) or next(iter(started.values()), None):
                    planned = with_defaults(plan[twin])
                    flags |= {
                        name: value for name, value in found[twin].flags.items() if flags.get(name) == planned.get(name)
                    }
                yield Record(run, flags | {SEED: given[SEED]}, "missing")

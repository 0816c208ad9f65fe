"""Finding and reading the runs under a folder. A damaged run is noted, and never stops the rest."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path, PurePath
from typing import Any

from ...storage.runs import Run, read_json
from ...utils import log
from .lawt_log import read_lawt
from .records import Record, Result, Validation, shares
from .settings import FILES, comparable


def _result(stored: dict[str, Any]) -> Result:
    score = stored["score"]
    return Result(
        shares(score["accuracy"]),
        int(score["count"]),
        float(stored["samples"]),
        float(stored["seconds"]),
        float(stored["weights"]),
        f"{stored['hardware']}, {stored['precision']}",
        any_in_beam=shares(score["any_in_beam"]) if score["beam_size"] > 1 else {},
        floor=shares(score.get("floor", {})),
        ceiling=shares(score.get("ceiling", {})),
        other_laws={law: shares(other["accuracy"]) for law, other in score.get("other_sets", {}).items()},
        frobenius=float(score["frobenius"]["mean"]),
        frobenius_geometric=float(score["frobenius"]["geometric_mean"]),
        frobenius_deviation=float(score["frobenius"]["geometric_deviation"]),
        mse=float(score["mse"]),
        mse_floor=float(score.get("mse_floor", math.nan)),
    )


def _validation(line: dict[str, Any]) -> Validation:
    valid = line["scores"]["valid"]
    return Validation(int(line["epoch"]) + 1, float(line["samples"]), shares(valid["accuracy"]), float(valid["mse"]))


def _hide_folders(records: list[Record]) -> None:
    """Cut each file flag down to its file names, and number different files of the same name."""
    seen: dict[str, list[str]] = defaultdict(list)
    for record in records:
        for flag, value in record.flags.items():
            if isinstance(value, str) and value and (flag in FILES or value.startswith("/")):
                name = ",".join(re.split(r"[/\\]", path.rstrip("/\\"))[-1] for path in value.split(","))
                if value not in seen[name]:
                    seen[name].append(value)
                record.flags[flag] = f"{name} ({index + 1})" if (index := seen[name].index(value)) else name


class Reader:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.faults: list[str] = []  # the files that could not be read, relative to the root

    def records(self) -> list[Record]:
        found = [record for run in self._runs() if (record := self._read(run))]
        _hide_folders(found)
        return found

    def _runs(self) -> Iterator[Run]:
        visited = set()
        for folder, children, files in os.walk(self.root, followlinks=True):
            if (real := Path(folder).resolve()) in visited:
                children.clear()
                continue
            visited.add(real)
            children[:] = sorted(child for child in children if not child.startswith("."))
            if {"config.json", "result.json", "train.log"}.intersection(files):
                yield Run(folder)

    def _name(self, path: PurePath) -> str:
        return os.fsencode(path.relative_to(self.root).as_posix()).decode(errors="replace")

    @contextmanager
    def _reading(self, path: Path) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
            self.faults.append(self._name(path))
            log.warning("warning: left out %s: %s", path, f"it has no {error}" if type(error) is KeyError else error)

    def _read(self, run: Run) -> Record | None:
        if not (run.config.exists() or run.result.exists()):
            with self._reading(run.log):
                return read_lawt(self._name(run.path), run.log.read_text(encoding="utf-8", errors="replace"))
            return None

        @cache
        def history() -> list[Validation]:
            with self._reading(run.metrics):
                return [_validation(line) for line in run.read_metrics()]
            return []

        record = None
        with self._reading(run.config):
            flags = read_json(run.config)["flags"]
            record = Record(self._name(run.path), comparable(flags), int(flags["env_base_seed"]), None, history)
        if record and run.result.exists():
            with self._reading(run.result):
                record.result = _result(read_json(run.result))
            record.damaged = record.result is None
        return record

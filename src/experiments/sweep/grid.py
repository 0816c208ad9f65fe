"""From a sweep file to its runs. No torch.

A grid maps each flag to a list of values, and stands for their product. A file holds one grid or a list of them.
"""

import hashlib
import json
import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from ...config import ALIASES, FLAGS, Config, Flags, normalise, pick
from ...envs.tokens.encodings import long_form
from ...storage.runs import Run
from ...utils import UserError

MAX_RUNS = 100_000
Grid = dict[str, list[Any]]

# Where and how fast a run goes. The rest decide its id.
_INCIDENTAL = {"dump_path", "exp_name", "device", "cpu", "metals", "threads", "num_workers", "master_port"}
_INCIDENTAL |= {"save_minutes", "compile"}
_REFUSED = {
    **dict.fromkeys(("exp_id", "debug"), "each run's id comes from its flags"),
    **dict.fromkeys(("eval_only", "eval_from_exp", "export_data"), "every run trains a model"),
}


@dataclass(frozen=True)
class Job:
    """One run of a sweep. `flags` are those of `train.py`, and name its folder."""

    flags: Flags

    @classmethod
    def of(cls, flags: Flags) -> Job:
        for name in filter(flags.get, _REFUSED):
            raise UserError(f"a sweep cannot set --{name}: {_REFUSED[name]}")
        deciding = {
            name: long_form(value) if name.endswith("_encoding") else value
            for name, value in flags.items()
            if name not in _INCIDENTAL and name not in _REFUSED
        }
        digest = hashlib.sha256(json.dumps(deciding, sort_keys=True).encode()).hexdigest()[:12]
        label = re.sub(r"^matrix_|\W", "", flags.get("operation", "run"))[:40]
        job = cls(flags | {"exp_id": f"{label}-{digest}"})
        Config.of(pick(job.flags, "run"))
        return job

    @property
    def path(self) -> Path:
        return Path(self.flags["dump_path"]).expanduser() / self.flags["exp_name"] / self.flags["exp_id"]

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


def _values(name: str, given: Any) -> list[Any]:
    values = given if isinstance(given, list) else [given]
    if not values or any(value is None or isinstance(value, dict) for value in values):
        raise UserError(f"{name} needs a list of one or more numbers or strings, not {json.dumps(given)}")
    if name in ("seed", "env_base_seed"):  # LAWT's -1 draws a seed, which could not be found again
        return [index if str(value) == "-1" else value for index, value in enumerate(values)]
    return values


def read_grids(path: Path) -> list[Grid]:
    try:
        content = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not JSON ({error})") from None
    grids = content if isinstance(content, list) else [content]
    if not grids or not all(isinstance(grid, dict) and grid for grid in grids):
        raise UserError(f'{path} must hold a grid, such as {{"dimension": [3, 5]}}, or a list of grids')
    return [{name: _values(name, values) for name, values in grid.items()} for grid in grids]


def _points(grid: Grid) -> Iterator[Flags]:
    for values in product(*grid.values()):
        yield normalise(dict(zip(grid, values, strict=True)))


def expand(path: Path, overrides: Mapping[str, Any] | None = None, seeds: int | None = None) -> list[Job]:
    """The distinct runs of a sweep file, in its order. `seeds` replaces the file's seeds by 0, 1, …"""
    fixed = normalise(overrides or {})
    if seeds is not None and "env_base_seed" in fixed:
        raise UserError("--seeds and --seed both choose the seeds; give one")
    if fixed.get("env_base_seed") == -1:
        fixed["env_base_seed"] = 0
    replaced = fixed.keys() | ({"env_base_seed"} if seeds else set())
    grids = [
        {name: values for name, values in grid.items() if not set(ALIASES.get(name, [name])) <= replaced}
        for grid in read_grids(path)
    ]
    count = (seeds or 1) * sum(math.prod(map(len, grid.values())) for grid in grids)
    if count > MAX_RUNS:
        raise UserError(f"{path} makes {count:,} runs, and the limit is {MAX_RUNS:,}")

    defaults = {"dump_path": FLAGS["dump_path"].default, "exp_name": path.stem, "env_base_seed": 0}
    repeats = [{"env_base_seed": seed} for seed in range(seeds)] if seeds else [{}]
    jobs: dict[Path, Job] = {}
    for grid in grids:
        for point, repeat in product(_points(grid), repeats):
            flags = point | fixed | repeat
            job = Job.of(flags | {name: flags.get(name) or value for name, value in defaults.items()})
            jobs.setdefault(job.path, job)
    return list(jobs.values())


def varying(jobs: list[Job]) -> dict[str, list[Any]]:
    """Each flag that differs between the jobs, with its value in each. Shorthands stand in where they can."""
    names = dict.fromkeys(name for job in jobs for name in job.flags if name != "exp_id")
    columns = {name: [job.flags.get(name, "") for job in jobs] for name in names}
    for alias, parts in ALIASES.items():
        if all(part in columns and columns[part] == columns[parts[0]] for part in parts):
            columns = {alias if name in parts else name: values for name, values in columns.items()}
    return {name: values for name, values in columns.items() if len(set(values)) > 1}

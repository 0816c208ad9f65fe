"""From a sweep file to its runs. No torch.

A grid maps each flag to a list of values, and stands for their product. A file holds one grid or a list of them.
"""

import json
import math
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Any

from ...config import ALIASES, FLAGS, EvalConfig, Flags, normalise, pick
from ...config.groups import RunConfig
from ...config.plugins import absolute_plugins
from ...utils import UserError
from .jobs import Job, jobs_of

MAX_RUNS = 100_000
SEED = "env_base_seed"

type Grid = dict[str, list[Any]]

_REFUSED = {
    **dict.fromkeys(("exp_id", "debug"), "each run's id comes from its flags"),
    **dict.fromkeys(("eval_only", "eval_from_exp", "export_data"), "every run trains a model"),
}


def _values(name: str, given: Any) -> list[Any]:
    values = given if isinstance(given, list) else [given]
    if not values or any(value is None or isinstance(value, dict) for value in values):
        raise UserError(f"{name} needs a list of one or more numbers or strings, not {json.dumps(given)}")
    if name == "plugin":
        raise UserError("opening a sweep file never runs code, so give --plugin on the command line")
    if name in ("seed", SEED):  # LAWT's -1 draws a seed, which could not be found again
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


def _checked(flags: Mapping[str, Any]) -> Flags:
    """Convert the flags, and refuse those that would be wrong in any run, started or not."""
    flags = normalise(flags)
    for name in filter(flags.get, _REFUSED):
        raise UserError(f"a sweep cannot set --{name}: {_REFUSED[name]}")
    RunConfig(**pick(flags, "run"))
    EvalConfig(**pick(flags, "eval"))
    return {name: value for name, value in flags.items() if name not in _REFUSED}


def _points(grid: Grid) -> Iterator[Flags]:
    """Each value is checked once, however many points have it."""
    axes = [[_checked({name: value}) for value in values] for name, values in grid.items()]
    for parts in product(*axes):
        point: Flags = {}
        for part in parts:
            for name, value in part.items():
                if point.setdefault(name, value) != value:
                    raise UserError(f"--{name} is set twice, to {point[name]} and {value}")
        yield point


def expand(path: Path, overrides: Mapping[str, Any] | None = None, seeds: int | None = None) -> list[Job]:
    """The distinct runs of a sweep file, in its order. `seeds` replaces the file's seeds by 0, 1, …"""
    fixed = _checked(overrides or {})
    if seeds is not None and SEED in fixed:
        raise UserError("--seeds and --seed both choose the seeds; give one")
    if fixed.get(SEED) == -1:
        fixed[SEED] = 0
    if "plugin" in fixed:
        fixed["plugin"] = absolute_plugins(fixed["plugin"])
    replaced = fixed.keys() | ({SEED} if seeds else set())
    grids = [
        {name: values for name, values in grid.items() if not set(ALIASES.get(name, [name])) <= replaced}
        for grid in read_grids(path)
    ]
    count = (seeds or 1) * sum(math.prod(map(len, grid.values())) for grid in grids)
    if count > MAX_RUNS:
        raise UserError(f"{path} makes {count:,} runs, and the limit is {MAX_RUNS:,}")

    defaults = _checked({"dump_path": FLAGS["dump_path"].default, "exp_name": path.stem, SEED: 0})
    repeats = [{SEED: seed} for seed in range(seeds)] if seeds else [{}]
    points = (point | fixed | repeat for grid in grids for point in _points(grid) for repeat in repeats)
    return jobs_of(point | {name: point.get(name) or value for name, value in defaults.items()} for point in points)


def varying(jobs: list[Job]) -> dict[str, list[Any]]:
    """Each flag that differs between the jobs, with its value in each. Shorthands stand in where they can."""
    names = dict.fromkeys(name for job in jobs for name in job.flags if name != "exp_id")
    columns = {name: [job.flags.get(name, "") for job in jobs] for name in names}
    for alias, parts in ALIASES.items():
        if all(part in columns and columns[part] == columns[parts[0]] for part in parts):
            columns = {alias if name in parts else name: values for name, values in columns.items()}
    return {name: values for name, values in columns.items() if len(set(values)) > 1}

"""Reading the train.log of a run that LAWT made."""

import json
import math
import re
from typing import Any

from ...config import EvalConfig, pick
from ...config.lawt import FAMILY_OPERATIONS, flags_of_checkpoint
from ...linalg import FAMILIES
from .records import Record, Result, Shares, Validation, shares
from .settings import LAWT, comparable

# "INFO - 03/01/25 10:00:00 - 1 day, 2:03:04 - ", where the last part is the time since the process started.
_PREFIX = r"^[A-Z]+ - .*? - (?:(\d+) days?, )?(\d+):(\d\d):(\d\d) - "
_PARAMETERS = re.compile(_PREFIX + r"(\w+:.*\n(?:[ \t]+\w+:.*\n)+)", re.MULTILINE)
_SCORES = re.compile(_PREFIX + r"__log__:(\{.*\})\s*$", re.MULTILINE)
_WEIGHTS = re.compile(r"Number of parameters \((\w+)\): (\d+)")


def _accuracy(logged: dict[str, Any], name: str, settings: EvalConfig) -> Shares:
    keys = ["beam_acc" if f"{name}_numeric_beam_acc" in logged else "acc"]
    keys += [f"additional_{index}" for index in range(1, len(settings.tolerances))]
    found = zip(settings.tolerances, (logged.get(f"{name}_numeric_{key}") for key in keys), strict=True)
    return shares({str(tolerance): share for tolerance, share in found if share is not None})


def _seconds(line: re.Match[str]) -> int:
    return sum(int(part or 0) * unit for part, unit in zip(line.groups()[:4], (86400, 3600, 60, 1), strict=True))


def read_lawt(name: str, text: str) -> Record | None:
    """The run as of its last validation. None if the log is not LAWT's."""
    starts = [block for block in _PARAMETERS.finditer(text) if re.search(r"^\s+operation:", block[5], re.MULTILINE)]
    if not starts:
        if "__log__:" in text:
            raise ValueError("scores without parameters")
        return None
    pairs = (line.strip().partition(":") for line in starts[-1][5].splitlines())
    params = {key: value.strip() for key, _, value in pairs if value.strip() != "None"}
    stored = flags_of_checkpoint(params)
    if stored["operation"] not in FAMILY_OPERATIONS or stored["matrix_type"] not in FAMILIES:
        stored["matrix_type"] = "general"
    settings, ranks = EvalConfig(**pick(stored, "eval")), int(params.get("world_size", 1))
    flags = comparable(stored) | {"env_name": LAWT}

    # A resumed run appends to the log, restarts its clock, and may repeat an epoch.
    epochs: dict[int, dict[str, Any]] = {}
    seconds = 0
    for start, end in zip(starts, [*(block.start() for block in starts[1:]), len(text)], strict=True):
        lines = list(_SCORES.finditer(text, start.end(), end))
        epochs |= {int(logged["epoch"]) + 1: logged for logged in (json.loads(line[5]) for line in lines)}
        seconds += _seconds(lines[-1]) if lines else 0
    per_epoch = math.nan if stored.get("eval_only") else stored["epoch_size"] * ranks
    history = [Validation(n, n * per_epoch, _accuracy(epochs[n], "valid", settings)) for n in sorted(epochs)]
    if not history:
        return Record(name, flags, stored["env_base_seed"], None, list)
    last = history[-1]
    result = Result(
        last.accuracy,
        settings.eval_size,
        last.samples,
        seconds,
        sum(map(int, dict(_WEIGHTS.findall(text)).values())) or math.nan,
        f"{ranks} × " * (ranks > 1) + ("cpu" if stored.get("cpu") else "GPU"),
        other_laws={law: _accuracy(epochs[last.epoch], law, settings) for law in settings.eigen_laws[1:]},
    )
    # LAWT's runs are mostly stopped by hand, so only those stopped at the same epoch are repeats.
    return Record(name, flags | {"epochs": last.epoch}, stored["env_base_seed"], result, lambda: history)

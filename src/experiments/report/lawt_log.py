"""Reading the train.log of a run that LAWT made."""

import json
import math
import re
from typing import Any, NamedTuple

from ...config import EvalConfig, Flags, pick
from ...config.lawt import FAMILY_OPERATIONS, flags_of_checkpoint
from ...linalg import FAMILIES
from .settings import LAWT

# "INFO - 03/01/25 10:00:00 - 1 day, 2:03:04 - ", where the last part is the time since the process started.
_PREFIX = r"^[A-Z]+ - .*? - (?:(\d+) days?, )?(\d+):(\d\d):(\d\d) - "
_PARAMETERS = re.compile(_PREFIX + r"(\w+:.*\n(?:[ \t]+\w+:.*\n)+)", re.MULTILINE)
_SCORES = re.compile(_PREFIX + r"__log__:(\{.*\})\s*$", re.MULTILINE)
_WEIGHTS = re.compile(r"Number of parameters \((\w+)\): (\d+)")


class LoggedRun(NamedTuple):
    flags: Flags
    validations: list[dict[str, Any]]
    result: dict[str, Any]  # as in result.json; empty before the first validation


def _score(logged: dict[str, Any], name: str, settings: EvalConfig) -> dict[str, Any]:
    keys = ["beam_acc" if f"{name}_numeric_beam_acc" in logged else "acc"]
    keys += [f"additional_{index}" for index in range(1, len(settings.tolerances))]
    found = zip(settings.tolerances, (logged.get(f"{name}_numeric_{key}") for key in keys), strict=True)
    accuracy = {tolerance: share for tolerance, share in found if share is not None}
    return {"accuracy": accuracy, "count": settings.eval_size, "mse": math.nan}


def _seconds(line: re.Match[str]) -> int:
    return sum(int(part or 0) * unit for part, unit in zip(line.groups()[:4], (86400, 3600, 60, 1), strict=True))


def read_lawt(text: str) -> LoggedRun | None:
    """The run as of its last validation. None if the log is not LAWT's."""
    starts = [block for block in _PARAMETERS.finditer(text) if re.search(r"^\s+operation:", block[5], re.MULTILINE)]
    if not starts:
        if "__log__:" in text:
            raise ValueError("scores without parameters")
        return None
    pairs = (line.strip().partition(":") for line in starts[-1][5].splitlines())
    params = {key: value.strip() for key, _, value in pairs if value.strip() != "None"}
    flags = flags_of_checkpoint(params) | {"env_name": LAWT}
    if flags["operation"] not in FAMILY_OPERATIONS or flags["matrix_type"] not in FAMILIES:
        flags["matrix_type"] = "general"
    settings = EvalConfig(**pick(flags, "eval"))

    # A resumed run appends to the log, restarts its clock, and may repeat an epoch.
    epochs: dict[int, dict[str, Any]] = {}
    seconds = 0
    for start, end in zip(starts, [*(block.start() for block in starts[1:]), len(text)], strict=True):
        earlier = seconds
        for line in _SCORES.finditer(text, start.end(), end):
            logged = json.loads(line[5])
            seconds = earlier + _seconds(line)
            epochs[int(logged["epoch"])] = logged | {"seconds": seconds}
    if not epochs:
        return LoggedRun(flags, [], {})

    # Its ranks never share gradients, so a model sees one rank's samples.
    per_epoch = math.nan if flags.get("eval_only") else flags["epoch_size"]
    validations = [
        _score(logged, "valid", settings) | logged | {"samples": (epoch + 1) * per_epoch}
        for epoch, logged in sorted(epochs.items())
    ]
    last = validations[-1]
    other_sets = {law: _score(last, law, settings) for law in settings.eigen_laws[1:]}
    ranks = int(params.get("world_size", 1))
    device = "cpu" if flags.get("cpu") else "GPU"
    result: dict[str, Any] = {
        "score": _score(last, "valid", settings),
        "samples": last["samples"],
        "seconds": seconds,
        "weights": sum(map(int, dict(_WEIGHTS.findall(text)).values())) or math.nan,
        "hardware": f"{ranks} × {device}" if ranks > 1 else device,
        "precision": "fp16" if flags.get("fp16") else "fp32",
    }
    result["score"]["other_sets"] = {law: score for law, score in other_sets.items() if score["accuracy"]}
    # LAWT's runs are mostly stopped by hand, so only those stopped at the same epoch are repeats.
    return LoggedRun(flags | {"max_epoch": int(last["epoch"]) + 1}, validations, result)

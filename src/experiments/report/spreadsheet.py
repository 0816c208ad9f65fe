"""Every figure of the report as CSV: one line for each row and tolerance."""

import csv
import io
import math
from collections.abc import Iterator, Sequence
from typing import Any

from . import labels, tables, thesis
from .grid import Row
from .settings import LAWT

FORMAT = 1
_MEANS = ("frobenius", "mse", "mse_floor", "weights", "samples", "seconds")
_COLUMNS = (
    *("experiment", "row", "status", "operation", "size", "encoding", "tolerance", "accuracy", "low", "high", "spread"),
    *("any_in_beam", "floor", "ceiling", "thesis_same_encoding", "thesis_best_encoding", "thesis_comparison"),
    *("thesis_model", "environment", "distribution", "conditions", "flags", "norm", "scored_on", "count", "finished"),
    *("seeds", *_MEANS, "compute_vs_thesis", "hardware", "runs", "format"),
)


def _inert(value: Any) -> Any:
    """A spreadsheet would run text that starts like a formula."""
    if isinstance(value, float):
        return "" if math.isnan(value) else f"{value:.12g}"
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def lines_of(experiment: str, rows: Sequence[Row], names: labels.Labels) -> Iterator[dict[str, Any]]:
    for row in rows:
        flags, best = row.flags, thesis.best_encoding(row.flags)
        line = {name: row.mean(name) for name in _MEANS} | {
            "experiment": experiment,
            "row": row.number,
            "status": row.status,
            "operation": flags["function"] or flags["operation"],
            "size": labels.size(flags).replace("×", "x"),
            "encoding": labels.encoding(flags),
            "thesis_comparison": ("rough" if thesis.is_rough(flags) else "direct") if best else "",
            "thesis_model": thesis.kinship(flags),
            "environment": flags["env_name"],
            "distribution": labels.distribution(flags),
            "conditions": labels.join(flags.get("complex_targets", ""), names.conditions(flags)),
            "flags": " ".join(names.settings(flags, in_full=True)),
            "norm": flags["eval_norm"],
            "scored_on": "validation, any in beam" if flags["env_name"] == LAWT else "test",
            "count": row.mean("count"),
            "finished": len(row.results),
            "seeds": " ".join(str(record.seed) for record in row.records if record.result),
            "compute_vs_thesis": tables.compute_share(row),
            "hardware": tables.hardware(row),
            "runs": "; ".join(record.name for record in row.records),
            "format": FORMAT,
        }
        beside = {name: row.shares(name) for name in ("accuracy", "any_in_beam", "floor", "ceiling")}
        beside |= {"thesis_same_encoding": thesis.same_encoding(flags), "thesis_best_encoding": best}
        for tolerance in row.accuracy:
            low, high = row.spread(tolerance)
            spread = {"low": low, "high": high, "spread": "range" if len(row.results) > 1 else "95% interval"}
            yield line | spread | {"tolerance": tolerance} | {name: s.get(tolerance) for name, s in beside.items()}
        if not row.accuracy:
            yield line


def to_csv(lines: Sequence[dict[str, Any]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _COLUMNS)
    writer.writeheader()
    writer.writerows({name: _inert(value) for name, value in line.items()} for line in lines)
    return text.getvalue()

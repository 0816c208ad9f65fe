"""Put finished runs' records in results/records.jsonl, and the weights of the shipped models in the package.

usage: python scripts/collect.py runs

An experiment under that folder replaces the one of the same name in the table.
"""

import sys
from dataclasses import replace
from pathlib import Path, PurePosixPath

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from src.experiments.report.records import RECORDS, Reader, Record  # noqa: E402
from src.experiments.words import SHORT_OPERATIONS  # noqa: E402
from src.storage.checkpoints import Checkpoint, find_checkpoint  # noqa: E402
from src.storage.runs import SHIPPED  # noqa: E402
from src.utils import atomic_write  # noqa: E402

TABLE = ROOT / "results" / RECORDS


def experiment(record: Record) -> str:
    return str(PurePosixPath(record.run).parent)


def shipped_name(record: Record) -> str | None:
    flags = record.flags
    size = flags["max_dimension"]
    name = f"{SHORT_OPERATIONS.get(flags['operation'])}-{size}x{size}"
    if experiment(record) == "equivariant" and size in (3, 5):
        return name
    if experiment(record) == "tokens-3x3" and (name, flags["output_encoding"]) == ("exp-3x3", "FP15"):
        return f"tokens-{name}"
    return None


def collect(folder: Path) -> None:
    new = [record for record in Reader(folder).records() if record.status == "finished"]
    for record in new:
        record.flags["dump_path"] = "runs"
        if name := shipped_name(record):
            checkpoint = Checkpoint.load(find_checkpoint(folder / record.run))
            replace(checkpoint, flags=record.flags, optimizer=None).save(SHIPPED / f"{name}.pth")
    replaced = set(map(experiment, new))
    kept = [record for record in Reader(TABLE.parent).records() if experiment(record) not in replaced]
    with atomic_write(TABLE) as partial:
        partial.write_text("".join(f"{record.to_json()}\n" for record in sorted(kept + new, key=lambda r: r.run)))


if __name__ == "__main__":
    collect(Path(sys.argv[1]))

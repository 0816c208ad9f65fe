"""Copy finished runs' records into results/, and the 3×3 and 5×5 equivariant weights into the package.

usage: python scripts/collect.py runs
"""

import shutil
import sys
from dataclasses import replace
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(ROOT))

from src.storage.checkpoints import Checkpoint, find_checkpoint  # noqa: E402
from src.storage.runs import SHIPPED, Run, read_json, write_json  # noqa: E402

SHORT = {"exponential": "exp", "logarithm": "log", "sign": "sign", "sine": "sin", "cosine": "cos"}


def collect(run: Run) -> None:
    config = read_json(run.config)
    flags = config["flags"] = config["flags"] | {"dump_path": "runs"}
    copy = Run(ROOT / "results" / flags["exp_name"] / flags["exp_id"])
    copy.path.mkdir(parents=True, exist_ok=True)
    write_json(copy.config, config)
    for file in (run.result, run.metrics):
        shutil.copy(file, copy.path)
    if flags["exp_name"] == "equivariant" and (n := flags["max_dimension"]) in (3, 5):
        SHIPPED.mkdir(exist_ok=True)
        name = f"{SHORT[flags['operation'].removeprefix('matrix_')]}-{n}x{n}.pth"
        replace(Checkpoint.load(find_checkpoint(run.path)), flags=flags, optimizer=None).save(SHIPPED / name)


if __name__ == "__main__":
    for result in sorted(Path(sys.argv[1]).glob("*/*/result.json")):
        collect(Run(result.parent))

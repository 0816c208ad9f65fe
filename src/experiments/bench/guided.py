"""Time to a fixed accuracy, with guidance and without, for the same layers and kind of optimiser."""

import tempfile
from collections.abc import Iterator
from typing import Any

from ...api.training import train
from ...storage.runs import Run
from . import Row
from .setup import silenced

TARGET, TOLERANCE = 90, "0.05"
PROBLEM = {"operation": "matrix_exponential", "encoding": "FP15", "eval_size": 500, "threads": 1, "num_workers": 0}
BUDGET = {"epoch_size": 30_000, "max_epoch": 20}
QUICK = {"epoch_size": 48, "max_epoch": 1, "eval_size": 8}
UNGUIDED = {
    "env_name": "numeric",
    "dimension": 3,
    "max_input_coeff": 5,
    "matrix_type": "general",
    "n_enc_layers": 5,
    "n_dec_layers": 1,
    "n_dec_heads": 4,
    "enc_emb_dim": 64,
    "dec_emb_dim": 64,
    "batch_size": 48,
    "optimizer": "matrix,lr=0.002,warmup_updates=100",
    "anneal": True,
    "max_minutes": 20,
    "float_tolerance": float(TOLERANCE),
}


def _race(flags: dict[str, Any]) -> tuple[float, float]:
    """The seconds and the validation accuracy when the target is first met, or else at the end of the budget."""
    with tempfile.TemporaryDirectory() as folder, silenced():
        history = Run(train(progress=False, dump_path=folder, **flags).path).read_metrics()
    points = [(record["seconds"], record["scores"]["valid"]["accuracy"][TOLERANCE]) for record in history]
    return next((point for point in points if point[1] >= TARGET), points[-1])


def measure(quick: bool) -> Iterator[Row]:
    """Where unguided training stops short of the target, the ratio is a lower bound."""
    flags = PROBLEM | (QUICK if quick else BUDGET)
    ours, guided = _race(flags | {"env_name": "tokens"})
    baseline, unguided = _race(flags | UNGUIDED)
    yield f"guided to {guided:.0f}%, unguided to {unguided:.0f}%", ours, baseline

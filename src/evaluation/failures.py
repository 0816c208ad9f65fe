"""The test cases one by one, each with what may explain its error."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from ..config import EvalConfig
from ..utils import atomic_write
from .scoring import Cases


def write_cases(path: Path, cases: list[Cases], settings: EvalConfig, failures_only: bool) -> None:
    """One JSON object a line. What is malformed or unknown is null."""
    before = 0
    with atomic_write(path) as partial, partial.open("w") as file:
        for group in cases:
            errors = group.errors[settings.eval_norm]
            rows = np.flatnonzero(errors >= (settings.float_tolerance if failures_only else 0))
            indices = before + rows if group.samples.rows is None else group.samples.rows[rows]
            for index, record in zip(indices.tolist(), _records(group, rows, errors[rows]), strict=True):
                file.write(json.dumps({"index": index} | record, default=str) + "\n")
            before += len(errors)


def _records(group: Cases, rows: np.ndarray, errors: np.ndarray) -> Iterator[dict[str, Any]]:
    if not len(rows):
        return
    operation = group.operation
    samples = group.samples[rows]
    predictions = group.predictions[rows]
    conditions = operation.condition(samples.inputs)
    distances = operation.singularity_distance(samples.inputs)
    spectra = _spectra(samples.inputs, operation.square)
    residuals = operation.checks(samples.inputs, predictions)
    for row in range(len(rows)):
        yield {
            "task": samples.task,
            "error": _finite(errors[row]),
            "condition": None if conditions is None else _finite(conditions[row]),
            "singularity_distance": None if distances is None else _finite(distances[row]),
            "spectrum": spectra[row].tolist(),
            "residuals": {name: _finite(values[row]) for name, values in residuals.items()},
            "input": samples.inputs[row].tolist(),
            "target": samples.targets[row].tolist(),
            "prediction": _finite(predictions[row]),
        }


def _spectra(inputs: np.ndarray, square: bool) -> np.ndarray:
    """(B, n, 2): real and imaginary parts of the eigenvalues, or of the singular values where any shape is taken."""
    values = np.sort(np.linalg.eigvals(inputs)) if square else np.linalg.svdvals(inputs)
    return np.stack([values.real, values.imag], axis=-1)


def _finite(values: np.ndarray) -> Any:
    return values.tolist() if np.isfinite(values).all() else None

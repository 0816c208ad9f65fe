"""Each environment's first losses, so that no change to data, weights, loss or optimiser goes unnoticed.

After a change that is meant, write them again with:  pytest tests/stored --rewrite-loss-curves
"""

import json
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from src.data.sources import Lanes, Position
from src.experiments.bench.setup import fresh
from src.training.updater import Updater

STORED = Path(__file__).with_name("loss-curves.json")
STEPS = 12
CASES = {
    "matrix_function": {},
    "matrix_function product": {"operation": "matrix_product"},
    "numeric": {"dimension": 2, "precision": "fp32"},
    "tokens": {},
    "equivariant": {},
    "equivariant eigenvectors": {"operation": "eigenvectors"},
    "equivariant singularvalues": {"operation": "singularvalues"},
    "mlp": {},
    "fourier": {},
    "cnn": {},
}


def losses(flags):
    # Adam, since SOAP's first bases depend on how a processor rounds.
    model, dataset = fresh(**flags, optimizer="adam,lr=0.003", device="cpu")
    updater = Updater(model.env, model.network.train(), model.machine)
    with closing(dataset.training(model.env, Lanes(range(1), 1)).updates(Position(), workers=0)) as updates:
        return [round(float(updater(next(updates)[0].batches, step, step / STEPS)), 5) for step in range(STEPS)]


@pytest.mark.parametrize("case", CASES)
def test_training_starts_as_it_did(tiny, case, request):
    curve = losses(tiny(case.split()[0], **CASES[case]))
    stored = json.loads(STORED.read_text())
    if request.config.getoption("--rewrite-loss-curves"):
        STORED.write_text(json.dumps(stored | {case: curve}, indent=1) + "\n")
        pytest.skip("written")
    np.testing.assert_allclose(curve, stored[case], rtol=3e-3, atol=3e-3)

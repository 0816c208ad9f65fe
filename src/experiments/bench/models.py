"""Each environment by size, with one operation for each path through its model."""

from collections.abc import Iterator
from itertools import product

import numpy as np

from ...api.model import Model
from ...config import Flags
from ...data.datasets import Synthetic
from ...training.updater import Updater
from . import SIZES, Row, seconds
from .setup import fresh, writing_to_the_limit

CASES = {
    "matrix_function": ("matrix_sign", "eigenvalues", "eigenvectors", "matrix_product"),
    "equivariant": ("matrix_sign", "singularvalues", "eigenvectors"),
    "numeric": ("matrix_sign",),
    "mlp": ("matrix_sign",),
    "fourier": ("matrix_sign",),
    "cnn": ("singularvalues",),
}
NUMERIC: Flags = {"n_enc_layers": 2, "n_dec_layers": 1, "enc_emb_dim": 128, "dec_emb_dim": 128, "batch_size": 8}
NUMERIC |= {"max_len": -1, "max_output_len": -1, "batch_size_eval": 0, "matrix_type": "general"}
LARGEST_FOURIER = 10  # its weights grow with n⁴


def _prediction(model: Model, dataset: Synthetic, count: int, beam: int, quick: bool) -> tuple[float, float]:
    samples = dataset.problem.draw(np.random.default_rng(1), count)[0]
    with writing_to_the_limit(model.network):
        ours = seconds(lambda: model.predict(samples.inputs, beam_size=beam, raw=True), quick, count)
    return ours, seconds(lambda: model.env.operations[samples.task].solve(samples.inputs), quick, count)


def _cases(env_name: str, task: str, n: int, quick: bool) -> Iterator[Row]:
    model, dataset = fresh(env_name=env_name, operation=task, dimension=n, **NUMERIC if env_name == "numeric" else {})
    env, rng, name = model.env, np.random.default_rng(0), f"{env_name} {task} {n}×{n}"
    updater, size = Updater(env, model.network, model.machine), model.config.train.batch_size
    # These pass the optimiser's costly start, and make the decoder depend on what it has written.
    for step in range(0 if quick else 20):
        updater([env.encode(dataset.problem.draw(rng, 2)[0])], 1000 + step, 0.0)
    batches = [env.encode(dataset.problem.draw(rng, size)[0])]
    ours = seconds(lambda: float(updater(batches, 0, 0.0)), quick, size)
    yield f"{name}: train", ours, seconds(lambda: dataset.problem.draw(rng, size), quick, size)

    model.network.eval()
    for beam in (1, 10) if env.takes("beam_size") else (1,):
        many = 2 if quick else env.batch_size(env.domain.shapes[0], model.config.replace(beam_size=beam).eval)
        for label, count in ("one", 1), ("many", many):
            yield f"{name}: predict {label}, beam {beam}", *_prediction(model, dataset, count, beam, quick)


def measure(quick: bool) -> Iterator[Row]:
    for env_name, tasks in CASES.items():
        for task, n in product(tasks[:1], SIZES[:1]) if quick else product(tasks, SIZES):
            if env_name != "fourier" or n <= LARGEST_FOURIER:
                yield from _cases(env_name, task, n, quick)

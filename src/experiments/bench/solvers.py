from collections.abc import Callable, Iterator
from itertools import product

import numpy as np
import torch

from ...api.loading import load
from . import Row, plain, seconds

FUNCTIONS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "exp": np.exp,
    "log": np.log,
    "sign": lambda values: np.sign(values.real),
    "sin": np.sin,
}


def _cases(name: str, n: int, count: int, quick: bool) -> Iterator[Row]:
    model = load(f"{name}-{n}x{n}", device="cpu")
    ((task, operation),) = model.env.operations.items()
    x = np.random.default_rng(0).uniform(-5, 5, (count, n, n))

    def diagonalise() -> np.ndarray:
        values, vectors = np.linalg.eig(x)
        return ((vectors * FUNCTIONS[name](values + 0j)[:, None]) @ np.linalg.inv(vectors)).real

    routes = {
        "SciPy": seconds(lambda: [plain.solve(task, matrix) for matrix in x[:50]], quick, len(x[:50])),
        "batched eig": seconds(diagonalise, quick, count),
        "matfun compute": seconds(lambda: operation.solve(x), quick, count),
    }
    if name == "exp":
        routes["torch matrix_exp"] = seconds(lambda: torch.linalg.matrix_exp(torch.from_numpy(x).float()), quick, count)
    ours = seconds(lambda: model.predict(x, raw=True), quick, count)
    return ((f"{name} {n}×{n}, {count} at once: {route}", ours, time) for route, time in routes.items())


def measure(quick: bool) -> Iterator[Row]:
    for count, n, name in product((100,) if quick else (1, 20_000), (3,) if quick else (3, 5), FUNCTIONS):
        yield from _cases(name, n, count, quick)

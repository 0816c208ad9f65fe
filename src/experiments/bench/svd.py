"""Figure 3 of the singular-value paper. Time does not depend on the weights, so the network is untrained."""

from collections.abc import Iterator

import numpy as np

from . import Row, seconds
from .setup import fresh


def _cases(n: int, quick: bool) -> Iterator[Row]:
    model, _ = fresh(env_name="cnn", dimension=n, device="cpu")
    x = np.random.default_rng(0).normal(size=(max(50, (2**12 if quick else 2**18) // n**2), n, n))
    yield (
        f"{n}×{n}, batched",
        seconds(lambda: model.predict(x, raw=True), quick, len(x)),
        seconds(lambda: np.linalg.svd(x, compute_uv=False), quick, len(x)),
    )
    yield (
        f"{n}×{n}, one at a time",
        seconds(lambda: model.predict(x[0], raw=True), quick),
        seconds(lambda: np.linalg.svd(x[0], compute_uv=False), quick),
    )


def measure(quick: bool) -> Iterator[Row]:
    for n in (5,) if quick else (5, 10, 20, 50, 100):
        yield from _cases(n, quick)

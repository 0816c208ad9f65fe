"""Benchmarks. Each suite is a module whose `measure(quick)` yields (case, our seconds, the baseline's seconds)."""

import importlib
import time
from collections.abc import Callable, Iterator

Row = tuple[str, float, float]

SUITES = {
    "data": "labelling and encoding a sample, against one SciPy call and one string conversion each",
    "numeric": "training and scoring a sample with the token transformer, against eager float32",
    "mlp": "training the shallow perceptron on a sample, against a DataLoader loop",
    "solvers": "a trained equivariant network's answer for a matrix, against exact routes",
    "svd": "the convolutional network's singular values for a matrix, against LAPACK",
    "bilinear": "time to a proved scheme, and recursion against BLAS",
}


def seconds(work: Callable[[], object], quick: bool, count: int = 1) -> float:
    """The best time of several calls, after one to warm up, for each of the `count` items that a call handles."""
    work()
    times: list[float] = []
    while len(times) < (1 if quick else 3) or sum(times) < (0.0 if quick else 0.3):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times) / count


def measure(suite: str, quick: bool) -> Iterator[Row]:
    return importlib.import_module(f".{suite}", __name__).measure(quick)

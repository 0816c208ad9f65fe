"""Benchmarks. Each suite is a module whose `measure(quick)` yields (case, our seconds, the baseline's seconds)."""

import importlib
import time
from collections.abc import Callable, Iterator

Row = tuple[str, float, float]
SIZES = (2, 5, 10, 30)

SUITES = {
    "data": "labelling and encoding a sample, against one SciPy call and one string conversion each",
    "operations": "the reference solver on a matrix of a batch, against one SciPy or NumPy call each",
    "hard": "the reference solver on one large singular, defective or non-normal matrix, against SciPy",
    "numeric": "training and scoring a sample with the token transformer, against eager float32",
    "guided": "training the token transformer to 90% within 5% on the 3×3 exponential, against unguided training",
    "mlp": "training the shallow perceptron on a sample, against a DataLoader loop",
    "models": "each environment's training against labelling, and its answers against the reference solver",
    "commands": "each command from start to exit, against importing torch and the same call in a warm process",
    "solvers": "a trained equivariant network's answer for a matrix, against exact routes",
    "surrogate": "each shipped surrogate on a matrix, checks included, against the fastest of torch, NumPy and SciPy",
    "svd": "the convolutional network's singular values for a matrix, against LAPACK",
    "bilinear": "time to a proved scheme, and recursion against BLAS",
}


def seconds(work: Callable[[], object], quick: bool, count: int = 1) -> float:
    """The best time of several calls, after one to warm up, for each of the `count` items that a call handles."""
    times: list[float] = []
    while len(times) < 2 or (not quick and sum(times[1:]) < (1 if len(times) < 4 else 0.2)):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times[1:]) / count


def measure(suite: str, quick: bool) -> Iterator[Row]:
    return importlib.import_module(f".{suite}", __name__).measure(quick)

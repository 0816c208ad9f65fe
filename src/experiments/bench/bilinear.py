"""Time to a proved scheme against plain alternating least squares, and recursion against BLAS."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from statistics import median

import numpy as np
from threadpoolctl import threadpool_limits

from ...bilinear import Options, Scheme, Tensor, multiply, search
from ...utils import stream

SEARCHES = [((2, 2, 2), 7), ((2, 2, 3), 11), ((2, 3, 3), 15), ((3, 3, 3), 23), ((2, 3, 4), 20)]


def _seconds(work: Callable[[], object]) -> float:
    with threadpool_limits(1):
        began = time.process_time()
        work()
        return time.process_time() - began


def _plain_als(tensor: np.ndarray, rank: int, seed: int) -> list[np.ndarray]:
    """One start at a time, with a decaying ridge, until one solves the equations. It neither rounds nor proves."""
    rng = stream(seed, "plain als")
    unfoldings = [np.moveaxis(tensor, mode, 0).reshape(size, -1) for mode, size in enumerate(tensor.shape)]
    identity = np.eye(rank)
    while True:
        factors = [0.3 * rng.standard_normal((size, rank)) for size in tensor.shape]
        for ridge in np.geomspace(0.05, 5e-6, 3000):
            for mode, unfolding in enumerate(unfoldings):
                y, z = factors[:mode] + factors[mode + 1 :]
                design = (y[:, None] * z).reshape(-1, rank)
                factors[mode] = np.linalg.solve(design.T @ design + ridge * identity, (unfolding @ design).T).T
        if np.sum((np.einsum("ir,jr,kr->ijk", *factors) - tensor) ** 2) < 1e-6:
            return factors


def _proved(tensor: Tensor, rank: int, seed: int) -> Scheme:
    scheme = search(tensor, Options(rank=rank, seed=seed)).scheme
    if scheme is None:
        raise RuntimeError(f"no scheme of rank {rank} was proved for {tensor} with seed {seed}")
    return scheme


def measure(quick: bool) -> Iterator[tuple[str, float, float]]:
    """(case, our seconds, the baseline's), in CPU time on one thread: searches by the median, products by the best."""
    for shape, rank in SEARCHES[: 2 if quick else None]:
        tensor, seeds = Tensor.of_product(*shape), range(1 if quick else 10)
        yield (
            "proved scheme {},{},{} rank {}".format(*shape, rank),
            median(_seconds(partial(_proved, tensor, rank, seed)) for seed in seeds),
            median(_seconds(partial(_plain_als, tensor.array, rank, seed)) for seed in seeds),
        )
    scheme = _proved(Tensor.of_product(2, 2, 2), 7, seed=0)
    for size in (512,) if quick else (512, 2048, 4096, 8192):
        a, b = stream(0, "operands").standard_normal((2, size, size))
        repeats = range(3 if size < 8192 else 1)
        yield (
            f"rank-7 recursion, {size}×{size}",
            min(_seconds(partial(multiply, scheme, a, b)) for _ in repeats),
            min(_seconds(partial(np.matmul, a, b)) for _ in repeats),
        )

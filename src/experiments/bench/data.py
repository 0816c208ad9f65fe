from collections.abc import Iterator
from itertools import product

import numpy as np

from . import Row, plain, seconds
from .setup import fresh


def _case(operation: str, n: int, quick: bool) -> Row:
    model, dataset = fresh(
        env_name="numeric",
        operation=operation,
        dimension=n,
        max_input_coeff=5,
        matrix_type="general",
        complex_targets="real_part",
        n_enc_layers=1,
        n_dec_layers=1,
    )
    env, rng, (many, few) = model.env, np.random.default_rng(0), (512, 8) if quick else (4096, 64)
    ids = env.tokens.vocabulary.ids  # type: ignore[attr-defined]
    return (
        f"{operation} {n}×{n}",
        seconds(lambda: [env.encode(group) for group in dataset.problem.draw(rng, many, 1, env.accept)], quick, many),
        seconds(lambda: plain.batch(rng, operation, n, few, "P1000", ids), quick, few),
    )


def measure(quick: bool) -> Iterator[Row]:
    return (_case(operation, n, quick) for n, operation in product((3,) if quick else (3, 5), plain.SCIPY))

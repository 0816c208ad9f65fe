"""Transition probabilities of three-state Markov chains: P(t) = exp(tQ).

A model is trained on the chains' own rate matrices, then asked about one that it has not seen.
"""

import tempfile

import matfun
import numpy as np


def rate_matrices(rng, count):
    """Jump rates in [0, 2] off the diagonal, and rows that sum to zero."""
    rates = rng.uniform(0, 2, (count, 3, 3)) * (1 - np.eye(3))
    return rates - np.eye(3) * rates.sum(2, keepdims=True)


rng = np.random.default_rng(0)
with tempfile.TemporaryDirectory() as folder:
    model = matfun.train(
        env_name="equivariant",
        operation="matrix_exponential",
        data=rate_matrices(rng, 5000) * rng.uniform(0, 1, (5000, 1, 1)),
        epoch_size=40_000,
        max_epoch=1,
        batch_size=128,
        dump_path=folder,
        progress=False,
    )

q = np.array([[-1.0, 0.7, 0.3], [0.2, -0.5, 0.3], [1.1, 0.4, -1.5]])
learned, exact = model.predict(0.8 * q), matfun.compute(0.8 * q, "matrix_exponential")
print("P(0.8), learned:", learned.round(3), "exact:", exact.round(3), sep="\n")
assert np.abs(learned - exact).max() < 0.02

"""Transition probabilities of Markov chains, P(t) = exp(tQ), from a surrogate that is fitted to their rate matrices."""

import matfun
import numpy as np

rng = np.random.default_rng(0)


def rate_matrices(count, states):
    """Jump rates off the diagonal, and rows that sum to zero. Each chain is followed for a time t in [0, 1]."""
    rates = rng.uniform(0, 4 / states, (count, states, states)) * (1 - np.eye(states))
    generators = rates - np.eye(states) * rates.sum(2, keepdims=True)
    return generators * rng.uniform(0, 1, (count, 1, 1))


exp = matfun.fit_surrogate("matrix_exponential", data=rate_matrices(2000, 4), tolerance=1e-4, progress=False)
print(exp)

chains = rate_matrices(1000, 20)  # the same weights serve more states
error = np.abs(exp(chains) - matfun.compute(chains, "matrix_exponential")).max()
print(f"largest difference from the exact probabilities: {error:.1e}")
assert error < 1e-4

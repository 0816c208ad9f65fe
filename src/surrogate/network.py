"""A network whose only nonlinearity is the matrix product.

    X₀ = I,   X₁ = the centred and scaled input,   Xₖ₊₂ = (Σ leftₖⱼ Xⱼ)(Σ rightₖⱼ Xⱼ),   answer = Σ outputⱼ Xⱼ

The Xⱼ are its channels. With m products it is a polynomial of degree up to 2ᵐ, so it acts on each eigenvalue alone.
"""

from dataclasses import dataclass
from functools import cache

import numpy as np


def evaluate(x, factors, output):  # type: ignore[no-untyped-def]  # `export` writes this out as it stands
    channels = [np.broadcast_to(np.eye(x.shape[-1], dtype=x.dtype), x.shape), x]

    def mix(weights):  # type: ignore[no-untyped-def]
        return sum(float(weight) * channel for weight, channel in zip(weights, channels, strict=False))

    for left, right in factors:
        channels.append(mix(left) @ mix(right))
    return mix(output)


@cache
def _trainable(products: int) -> np.ndarray:
    """A mask of the factors' weights that training may change."""
    product, _, channel = np.indices((products, 2, products + 2))
    return (product > 0) & (channel < product + 2)


@dataclass(frozen=True, eq=False)
class ProductNetwork:
    """The weights of m products. The first is always X₂ = X₁², which loses nothing and serves the domain check."""

    factors: np.ndarray  # (m, 2, m + 2): each product's left and right weights, zero on channels that come later
    output: np.ndarray  # (m + 2,)

    @classmethod
    def square(cls) -> ProductNetwork:
        """The network of one product, with a zero answer."""
        return cls(np.array([[[0.0, 1, 0], [0, 1, 0]]]), np.zeros(3))

    @property
    def products(self) -> int:
        return len(self.factors)

    @property
    def weights(self) -> np.ndarray:
        """The P trainable weights, as a vector."""
        return np.concatenate([self.factors[_trainable(self.products)], self.output])

    def with_weights(self, weights: np.ndarray) -> ProductNetwork:
        factors = self.factors.copy()
        factors[_trainable(self.products)] = weights[: -len(self.output)]
        return ProductNetwork(factors, weights[-len(self.output) :])

    def sensitivities(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For each weight, the channel that it multiplies and the answer's derivative by their product: (P, N) each."""
        channels = self.channels(x)
        by_channel = np.outer(self.output, np.ones_like(x))
        by_factor = np.empty((self.products, 2, len(x)), dtype=x.dtype)
        for k in reversed(range(self.products)):
            weights = self.factors[k, :, : k + 2]
            by_factor[k] = by_channel[k + 2] * (weights[::-1] @ channels[: k + 2])
            by_channel[: k + 2] += weights.T @ by_factor[k]
        product, side, channel = np.nonzero(_trainable(self.products))
        inputs = np.vstack([channels[channel], channels])
        gains = np.vstack([by_factor[product, side], np.ones_like(channels)])
        return inputs, gains

    def channels(self, x: np.ndarray) -> np.ndarray:
        """(m + 2, N) values of the channels at N scalars."""
        channels = np.empty((self.products + 2, len(x)), dtype=x.dtype)
        channels[0] = 1
        channels[1] = x
        for k, weights in enumerate(self.factors):
            left, right = weights[:, : k + 2] @ channels[: k + 2]
            channels[k + 2] = left * right
        return channels

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """The polynomial at N scalars."""
        return self.output @ self.channels(x)

    def of_matrices(self, x: np.ndarray) -> np.ndarray:
        """The polynomial at matrices (..., n, n), in their own precision."""
        return evaluate(x, self.factors, self.output)

    def with_product(self, left: np.ndarray, right: np.ndarray) -> ProductNetwork:
        """The same polynomial, with one more channel that the answer does not use yet."""
        factors = np.pad(self.factors, ((0, 1), (0, 0), (0, 1)))
        factors[-1, :, :-1] = left, right
        return ProductNetwork(factors, np.append(self.output, 0.0))

    def times_network(self, weights: np.ndarray) -> ProductNetwork:
        """The answer times a mix of the channels, for one more product. Its own `output` gives its square."""
        longer = self.with_product(self.output, weights)
        return ProductNetwork(longer.factors, np.eye(len(longer.output))[-1])

    def of_square(self, center: float, radius: float) -> ProductNetwork:
        """The network at (x² − center) / radius, for one more product."""
        mixes = np.eye(self.products + 2, self.products + 3, 1)  # each channel, in those of the result
        mixes[0] = np.eye(self.products + 3)[0]
        mixes[1] = (mixes[1] - center * mixes[0]) / radius
        first = np.pad(self.square().factors, ((0, 0), (0, 0), (0, self.products)))
        return ProductNetwork(np.concatenate([first, self.factors @ mixes]), self.output @ mixes)

    def times(self, scale: float) -> ProductNetwork:
        return ProductNetwork(self.factors, scale * self.output)

    def rounded(self, precision: str) -> ProductNetwork:
        return ProductNetwork(self.factors.astype(precision).astype(float), self.output.astype(precision).astype(float))

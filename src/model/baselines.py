"""The papers' regression baselines. Each maps a batch of matrices to a flat vector of results."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

from ..runtime.onednn import Linear
from .token_transformer import TransformerLayer


def perceptron(sizes: Sequence[int], dropout: float = 0.0) -> nn.Sequential:
    """Dense ReLU layers of the given sizes, input and linear output included."""
    layers: list[nn.Module] = [nn.Flatten()]
    for inputs, outputs in pairwise(sizes[:-1]):
        layers += [Linear(inputs, outputs), nn.ReLU(inplace=True), nn.Dropout(dropout)]
    return nn.Sequential(*layers, Linear(sizes[-2], sizes[-1]))


class FourierEncoder(nn.Module):
    """A transformer encoder on [cos 2πBx, sin 2πBx] for a fixed normal B (thesis 5.3.4).

    For d² entries there are 3d² frequencies, so the features fill the width of 6d² as one token.
    With `sigma` None, a learned linear map of the raw entries takes their place.
    """

    def __init__(self, inputs: int, outputs: int, layers: int, sigma: float | None, dropout: float) -> None:
        super().__init__()
        self.raw = Linear(inputs, 6 * inputs) if sigma is None else None
        self.register_buffer("frequencies", None if sigma is None else sigma * torch.randn(inputs, 3 * inputs))
        self.layers = nn.Sequential(*(TransformerLayer(6 * inputs, inputs, dropout, 0.0) for _ in range(layers)))
        self.out = Linear(6 * inputs, outputs)

    def forward(self, x: Tensor) -> Tensor:
        x = x.flatten(1)
        if self.raw is None:
            angles = 2 * math.pi * x @ self.get_buffer("frequencies")
            x = torch.cat([angles.cos(), angles.sin()], 1)
        else:
            x = self.raw(x)
        return self.out(self.layers(x[:, None])[:, 0])


class ConvolutionalNet(nn.Module):
    """Two convolutions of 32 and 16 filters, each with 2×2 max pooling, then dense layers of 32 and 16 (Hassan, 2025).

    With `homogeneous`, each matrix is divided by its root mean square and the result multiplied by it,
    as in the paper's Algorithm 1. That is sound only where f(tA) = t f(A).
    """

    def __init__(self, shape: tuple[int, int], outputs: int, complex_input: bool, homogeneous: bool) -> None:
        super().__init__()
        self.complex_input = complex_input
        self.homogeneous = homogeneous
        layers: list[nn.Module] = []
        for inputs, filters in pairwise((1 + complex_input, 32, 16)):
            layers += [nn.Conv2d(inputs, filters, 3, padding=1), nn.MaxPool2d(2, ceil_mode=True), nn.ReLU()]
        self.features = nn.Sequential(*layers)
        self.dense = perceptron([16 * math.ceil(shape[0] / 4) * math.ceil(shape[1] / 4), 32, 16, outputs])

    def forward(self, x: Tensor) -> Tensor:
        planes = torch.view_as_real(x + 0j) if self.complex_input else x[..., None]  # (B, r, c, channels)
        scale = planes.square().mean((1, 2, 3)).sqrt()[:, None] if self.homogeneous else planes.new_ones(1, 1)
        image = (planes / scale.clamp_min(1e-30)[..., None, None]).permute(0, 3, 1, 2)
        return self.dense(self.features(image)) * scale

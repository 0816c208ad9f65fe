"""The equivariant network, applied to a matrix function, to eigenvalues or to singular values."""

import torch
from torch import Tensor, nn

from .equivariant import EquivariantNet, Features


class SpectralNet(nn.Module):
    def __init__(self, kind: str, width: int, layers: int, scale: float) -> None:
        super().__init__()
        self.kind, self.width = kind, width
        output = {"function": "matrix", "eigenvalues": "values", "singularvalues": "roots"}[kind]
        self.net = EquivariantNet(output, width, layers, scale)  # type: ignore[arg-type]

    def forward(self, a: Tensor) -> Features:
        """(B, r, c) -> features whose answer is a matrix, or a descending column of values."""
        with torch.autocast(a.device.type, enabled=False):
            if self.kind == "singularvalues":
                a = a.mT @ a if a.shape[1] >= a.shape[2] else a @ a.mT
            features = self.net(a)
        return features if self.kind == "function" else features._replace(answer=features.answer.flip(1)[..., None])

"""The equivariant network, applied to a matrix function, to eigenvalues and eigenvectors, or to singular values."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..runtime.onednn import Linear
from .equivariant import Block, EquivariantNet, Features, characteristic_terms

SUMMARY_GAIN = 0.1  # at first, a filter depends mostly on its own eigenvalue


class VectorHead(nn.Module):
    """Learns a polynomial p for each eigenvalue, and answers p(A)² times the all-ones vector, normalised.

    The square makes the column's sum positive, which is the labels' sign convention.
    """

    def __init__(self, width: int, degree: int) -> None:
        super().__init__()
        self.degree = degree
        self.summary = Linear(width, width // 2)
        self.value = Linear(3, width // 2)
        self.blocks = nn.Sequential(Block(width // 2), Block(width // 2))
        self.mix = Linear(width // 2, degree)

    def forward(self, features: Features) -> Tensor:
        """Unit columns (B, n, n), in the order of the values."""
        a = features.channels[:, 0]
        n = a.shape[-1]
        values = F.layer_norm(features.answer.detach(), (n,), eps=1e-30)
        ranks = torch.linspace(-1, 1, n, device=a.device).expand_as(values)
        summary = self.summary(F.layer_norm(features.summary, features.summary.shape[1:]))
        hidden = self.value(torch.stack([values, values * values, ranks], 2)) + SUMMARY_GAIN * summary[:, None]

        _, basis = characteristic_terms(2 * a, self.degree)
        weights = self.mix(self.blocks(hidden))[..., : basis.shape[1]]
        filters = (weights @ basis.flatten(2)).unflatten(2, (n, n))  # (B, n, n, n): p(A) for each eigenvalue
        vectors = (filters @ filters.sum(3, keepdim=True))[..., 0]
        return F.normalize(vectors, dim=2, eps=1e-20).mT


class SpectralNet(nn.Module):
    def __init__(self, kind: str, width: int, layers: int, degree: int, scale: float, size: int) -> None:
        """`scale` is the deviation of the training matrices' entries, and `size` the largest of their sizes."""
        super().__init__()
        self.kind = kind
        self.width = width
        self.size = size
        output = {"function": "matrix", "singularvalues": "roots"}.get(kind, "values")
        self.net = EquivariantNet(output, width, layers, scale, degree)  # type: ignore[arg-type]
        self.vectors = VectorHead(width, degree) if kind == "eigenvectors" else None

    def forward(self, a: Tensor) -> Features:
        """(B, r, c) -> features whose answer has the operation's layout."""
        with torch.autocast(a.device.type, enabled=False):
            if self.kind == "function":
                # f(A ⊕ 0) holds f(A), so padding makes every size the same task, with the same coefficients.
                n = a.shape[1]
                pad = max(0, self.size - n)
                answer, channels, summary = self.net(F.pad(a, (0, pad, 0, pad)) if pad else a)
                return Features(answer[:, :n, :n], channels[..., :n, :n], summary)
            if self.kind == "singularvalues":
                a = a.mT @ a if a.shape[1] >= a.shape[2] else a @ a.mT
            features = self.net(a)
            if self.vectors is not None:
                return features._replace(answer=torch.cat([features.answer[:, None], self.vectors(features)], 1))
        return features._replace(answer=features.answer.flip(1)[..., None])

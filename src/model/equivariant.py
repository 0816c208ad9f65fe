"""A network of matrix products and traces, which commutes with similarity and transposition."""

import math
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

DEGREE = 8
MODES = 16


class Features(NamedTuple):
    answer: Tensor  # (B, n, n), or (B, n) ascending
    channels: Tensor  # (B, C, n, n), equivariant
    summary: Tensor  # (B, width), invariant


def squash(x: Tensor) -> Tensor:
    return x.sign() * x.abs().log1p()


class Block(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.up = nn.Linear(width, width)
        self.down = nn.Linear(width, width, bias=False)
        nn.init.zeros_(self.down.weight)

    def forward(self, h: Tensor) -> Tensor:
        return h + self.down(F.silu(self.up(F.rms_norm(h, h.shape[-1:]))))


class EquivariantNet(nn.Module):
    """Predicts the coefficients of a polynomial in A from the invariants of A."""

    n_channels = 4

    def __init__(self, output: Literal["matrix", "values", "roots"], width: int, layers: int, scale: float) -> None:
        super().__init__()
        self.output, self.scale = output, scale
        self.embed = nn.Linear(2 * DEGREE, width)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(layers)))
        self.head = nn.Linear(width, self.n_channels * DEGREE + MODES)

    def forward(self, a: Tensor) -> Features:
        n = a.shape[-1]
        unit = self.scale * math.sqrt(n)
        a = a / (unit**2 if self.output == "roots" else unit)
        eye = torch.eye(n, dtype=a.dtype, device=a.device)
        basis, coefficients = [eye.expand_as(a)], []
        for k in range(1, min(n, DEGREE) + 1):
            product = a @ basis[-1]
            coefficients.append(-product.diagonal(dim1=1, dim2=2).sum(1) / k)
            basis.append(product + coefficients[-1][:, None, None] * eye)
        c = F.pad(torch.stack(coefficients, 1), (0, DEGREE - len(coefficients)))
        h = self.blocks(self.embed(squash(torch.cat([3 * c, 50 * c], 1))))
        modes, mix = (0.1 * self.head(h)).tensor_split([MODES], 1)
        stack = torch.stack(basis[:-1], 1).flatten(2)
        channels = (mix.unflatten(1, (-1, DEGREE))[..., : stack.shape[1]] @ stack).unflatten(2, (n, n))
        if self.output == "matrix":
            return Features(channels[:, 0], channels, h)
        index = torch.arange(max(n, MODES), dtype=a.dtype, device=a.device)
        values = modes @ torch.cos(index[:MODES, None] * (index[:n] + 0.5) * math.pi / n)
        return Features(unit * values.sort().values, channels, h)

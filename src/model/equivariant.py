"""A network of matrix products and traces, which commutes with similarity and transposition.

A function of a matrix A is a polynomial in A whose coefficients depend on the spectrum alone. A perceptron reads the
characteristic polynomial and chooses those coefficients; product layers then mix the result with its own square and
cube. Every coefficient is learned, and nothing here depends on the target function or on the size of A.
"""

import math
from typing import Literal, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..runtime.onednn import Linear

# Spectral radii and matrix entries stop at these limits, far above any trained range, so that no product overflows.
RADIUS_LIMIT, ENTRY_LIMIT = 1e4, 1e9
USUAL_RADIUS = 4.0  # Spectra whose coefficients imply a larger radius are shrunk.
GATE_GAIN = 0.02  # The product layers' gates must move slowly, or they derail the training of smooth functions.


class Features(NamedTuple):
    answer: Tensor  # (B, n, n), or (B, n) ascending
    channels: Tensor  # (B, n_channels, n, n), equivariant and of order one
    summary: Tensor  # (B, width), invariant


def _trace(x: Tensor) -> Tensor:
    """(B, n, n) -> (B, 1, 1)."""
    return x.diagonal(dim1=1, dim2=2).sum(1)[:, None, None]


def _linear(inputs: int, outputs: int, gain: float, bias: bool = True) -> Linear:
    layer = Linear(inputs, outputs, bias=bias)
    for parameter in layer.parameters():
        parameter.detach().mul_(gain)
    return layer


def characteristic_terms(a: Tensor, degree: int = 8) -> tuple[Tensor, Tensor]:
    """The first terms of det(zI - A) and the partial sums of Horner's rule for it at A (Faddeev-LeVerrier).

    (B, n, n) -> c (B, d + 1) and H (B, d, n, n), where d = min(n, degree), det(zI - A) = sum of c[k] z^(n - k),
    H[0] = I and H[k] = A H[k - 1] + c[k] I. The H span the same space as the powers of A, and a function's
    coefficients in them are much easier to learn.
    """
    eye = torch.eye(a.shape[-1], dtype=a.dtype, device=a.device)
    basis, product = [eye.expand_as(a)], a
    coefficients = [a.new_ones(len(a), 1, 1), -_trace(a)]
    for k in range(2, min(len(eye), degree) + 1):
        basis.append(torch.addcmul(product, coefficients[-1], eye))
        product = a.bmm(basis[-1])
        coefficients.append(_trace(product) / -k)
    return torch.cat(coefficients, 1).flatten(1), torch.stack(basis, 1)


class SpectrumEmbedding(nn.Module):
    """Embeds a characteristic polynomial by its coefficients, and its modulus and phase at learned complex points.

    The modulus dips and the phase turns when an eigenvalue passes near a point, which tells the perceptron where the
    spectrum lies far more directly than the coefficients do.
    """

    def __init__(self, width: int, points: int, degree: int) -> None:
        super().__init__()
        self.degree = degree
        # A spiral over the upper half of the unit disc, densest along the real axis, where conjugates meet.
        index = torch.arange(points)
        self.log_radius = nn.Parameter((1.05 * (index + 0.5) / points).log())
        self.angle = nn.Parameter(math.pi * (1 - ((0.618034 * index + 0.3) % 1) ** 3))
        self.project = _linear(3 * points + 3 * degree + 1, width, 0.6)

    def forward(self, c: Tensor, log_unit: Tensor) -> Tensor:
        """Coefficients (B, d + 1), and the logarithm of the unit in which they are given (B, 1) -> (B, width)."""
        k = torch.arange(c.shape[1], dtype=c.dtype, device=c.device)[:, None]
        modulus, phase = (k.flip(0) * self.log_radius).exp(), k.flip(0) * self.angle
        modulus = F.normalize(modulus * 0.8**k, dim=0) / 0.8**k  # values of order one, as c[k] is about 0.8^k
        real, imaginary = c @ (modulus * phase.cos()), c @ (modulus * phase.sin())
        square = real * real + imaginary * imaginary + 1e-8
        reciprocal = square.rsqrt()
        polar = [0.5 * square.log() + 0.5, real * reciprocal, imaginary * reciprocal]

        c = F.pad((c * 1.4 ** (k.T - 1))[:, 1:], (0, self.degree + 1 - len(k)))
        coarse, fine = (c * (1 + (gain * c).square()).log1p() * (c * c + gain**-2).rsqrt() for gain in (2, 300))
        return self.project(torch.cat([*polar, c.clamp(-10, 10), coarse / 2, fine / 4, log_unit], 1))


class Block(nn.Module):
    """A residual SwiGLU layer. Without the normalisation it is a little faster, but long runs diverge."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate, self.value, self.out = (_linear(width, width, gain, bias=False) for gain in (1, 1, 0))

    def forward(self, h: Tensor) -> Tensor:
        x = F.layer_norm(h, h.shape[-1:])
        return h + self.out(F.silu(self.gate(x)) * self.value(x))


def _product_layer(x: Tensor, gates: Tensor) -> Tensor:
    """x (B, n, n) plus a mix of its first three powers, by gates (B, 3). The higher powers fade where x is large."""
    n = x.shape[-1]
    square = x.bmm(x)
    cube = square.bmm(x)
    fade = 2 * n / x.new_full((), 2 * n).hypot(_trace(square)).hypot(_trace(cube))
    first, second, third = gates[..., None, None].unbind(1)
    return (x * (1 + first)).addcmul(square, second * fade).addcmul(cube, third * fade)


class EquivariantNet(nn.Module):
    """Learns a function of a square matrix, or a spectrum, with weights that do not depend on the size.

    `output` is "matrix" for f(A), "values" for the eigenvalues of a symmetric A, and "roots" for the singular values
    of a matrix whose Gram matrix is the input. `scale` is the deviation of the training matrices' entries; the two
    spectral modes do not need it, as they scale with their input exactly. `layers` counts the perceptron's blocks.
    The network reads `degree` terms of the characteristic polynomial, which is all of it up to that size.
    """

    n_channels = 3

    def __init__(
        self,
        output: Literal["matrix", "values", "roots"],
        width: int,
        layers: int,
        scale: float,
        degree: int = 8,
        points: int = 48,
        products: int = 2,
    ) -> None:
        super().__init__()
        self.output, self.scale, self.degree, self.products = output, scale, degree, products
        self.embed = SpectrumEmbedding(width, points, degree)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(layers)))
        if output == "matrix":
            self.head = _linear(width, 1 + degree, 0.1)
            self.gates = _linear(width, products * (3 + degree), 0)
        else:
            self.head = _linear(width, degree, 0.1)

    def forward(self, a: Tensor) -> Features:
        """(B, n, n) -> features."""
        return self._function(a) if self.output == "matrix" else self._spectrum(a)

    def _read(self, a: Tensor, log_unit: float) -> tuple[Tensor, Tensor]:
        """A (B, n, n), with a spectrum of order one -> its summary (B, width) and polynomial basis (B, d, n, n)."""
        bound = RADIUS_LIMIT / a.shape[-1]
        c, basis = characteristic_terms(a.clamp(-bound, bound), self.degree)
        k = torch.arange(c.shape[1], dtype=c.dtype, device=c.device)
        log_radius = (c[:, 1:].abs().clamp_min(1).log() / k[1:]).amax(1, keepdim=True)
        excess = (log_radius - math.log(USUAL_RADIUS)).relu()
        shrink = (-k * excess).exp()
        summary = self.blocks(self.embed(c * shrink, excess + log_unit))
        return summary, basis * (shrink * 1.3**k)[:, :-1, None, None]

    def _function(self, a: Tensor) -> Features:
        n = a.shape[-1]
        spread = math.sqrt(n)  # By the circular law, this brings the spectrum to the unit disc.
        a = a / (self.scale * spread)
        summary, basis = self._read(a, 2 * math.log(spread / 2))
        log_size, mix = self.head(summary).split([1, self.degree], 1)
        gates, shifts = (GATE_GAIN * self.gates(summary)).unflatten(1, (self.products, -1)).split([3, self.degree], 2)
        mixes = torch.cat([mix[:, None], shifts], 1)[..., : basis.shape[1]]
        first, *terms = mixes.bmm(basis.flatten(2)).unflatten(2, (n, n)).unbind(1)
        x = first = F.hardtanh(first, -ENTRY_LIMIT, ENTRY_LIMIT)
        for gate, term in zip(gates.unbind(1), terms, strict=True):
            x = F.hardtanh(_product_layer(x, gate) + term, -ENTRY_LIMIT, ENTRY_LIMIT)
        # The floor keeps training from settling on the zero answer.
        size = (1 + log_size.clamp(max=50).exp()) / 2
        return Features(x * size[..., None], torch.stack([a, first, x], 1), summary)

    def _spectrum(self, a: Tensor) -> Features:
        n = a.shape[-1]
        tiny = torch.finfo(a.dtype).tiny ** 0.5
        mean = _trace(a) / n
        if self.output == "values":
            a = a - mean * torch.eye(n, dtype=a.dtype, device=a.device)
            unit = 2 * ((a * a.mT).mean((1, 2), keepdim=True) * n).clamp_min(tiny).sqrt()
            a = a / unit
        else:
            # The small singular values decide the error, and the embedding's points are densest left of zero.
            a, unit = a / (-2 * mean.clamp_min(tiny)), mean.clamp_min(tiny).sqrt()
        summary, _ = self._read(a, math.log(n / 4))
        index = torch.arange(max(n, self.degree), dtype=a.dtype, device=a.device)
        terms = min(n, self.degree)
        cosines = torch.cos(index[:terms, None] * (index[:n] + 0.5) * (math.pi / n))
        values = (self.head(summary)[:, :terms] @ cosines + (index[:n] + 0.5) / n) * unit[:, 0]
        values = values + (mean - unit / 2)[:, 0] if self.output == "values" else values.abs()
        square = a.bmm(a)
        return Features(values.sort().values, torch.stack([a, square, square.bmm(a)], 1), summary)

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
RADIUS_LIMIT = 1e4
ENTRY_LIMIT = 1e9
LOG_SIZE_LIMIT = 50
USUAL_RADIUS = 4.0  # Spectra whose coefficients imply a larger radius are shrunk.
GATE_GAIN = 0.02  # The product layers' gates must move slowly, or they derail the training of smooth functions.
POWERS = 3  # that a product layer mixes

# With a spectrum in the unit disc, the kth coefficient is about DECAY^k. The gains undo that for the layers' inputs.
DECAY = 0.8
COEFFICIENT_GAIN = 1.4
BASIS_GAIN = 1.3
COEFFICIENT_LIMIT = 10
COARSE = 2  # the resolution of a logarithm that tells large coefficients apart,
FINE = 300  # and of one that tells those near zero apart
GOLDEN = 0.618034  # steps of this size spread points evenly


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
    basis = [eye.expand_as(a)]
    product = a
    coefficients = [a.new_ones(a.shape[0], 1, 1), -_trace(a)]
    for k in range(2, min(len(eye), degree) + 1):
        basis.append(torch.addcmul(product, coefficients[-1], eye))
        product = a.bmm(basis[-1])
        coefficients.append(_trace(product) / -k)
    return torch.cat(coefficients, 1).flatten(1), torch.stack(basis, 1)


def _signed_log(x: Tensor, resolution: float) -> Tensor:
    """Odd and smooth: linear within 1 / resolution of zero, and logarithmic beyond."""
    smooth_sign = x * (x * x + resolution**-2).rsqrt()
    return smooth_sign * (1 + (resolution * x).square()).log1p()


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
        self.angle = nn.Parameter(math.pi * (1 - ((GOLDEN * index + 0.3) % 1) ** 3))
        self.project = _linear(3 * points + 3 * degree + 1, width, 0.6)

    def _at_points(self, coefficients: Tensor, k: Tensor) -> list[Tensor]:
        """The polynomial's log-modulus, and the cosine and sine of its phase, each (B, points)."""
        exponents = k.flip(0)[:, None]
        phase = exponents * self.angle
        typical = DECAY ** k[:, None]
        modulus = (exponents * self.log_radius).exp()
        modulus = F.normalize(modulus * typical, dim=0) / typical  # so that the values are of order one
        real = coefficients @ (modulus * phase.cos())
        imaginary = coefficients @ (modulus * phase.sin())
        square = real * real + imaginary * imaginary + 1e-8
        reciprocal = square.rsqrt()
        return [0.5 * square.log() + 0.5, real * reciprocal, imaginary * reciprocal]

    def forward(self, coefficients: Tensor, log_unit: Tensor) -> Tensor:
        """Coefficients (B, d + 1), and the logarithm of the unit in which they are given (B, 1) -> (B, width)."""
        k = torch.arange(coefficients.shape[1], dtype=coefficients.dtype, device=coefficients.device)
        scaled = coefficients[:, 1:] * COEFFICIENT_GAIN ** k[:-1]  # the first is always 1
        scaled = F.pad(scaled, (0, self.degree - scaled.shape[1]))
        features = [
            *self._at_points(coefficients, k),
            scaled.clamp(-COEFFICIENT_LIMIT, COEFFICIENT_LIMIT),
            _signed_log(scaled, COARSE) / 2,
            _signed_log(scaled, FINE) / 4,
            log_unit,
        ]
        return self.project(torch.cat(features, 1))


class Block(nn.Module):
    """A residual SwiGLU layer. Without the normalisation it is a little faster, but long runs diverge."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = Linear(width, width, bias=False)
        self.value = Linear(width, width, bias=False)
        self.out = _linear(width, width, gain=0, bias=False)

    def forward(self, h: Tensor) -> Tensor:
        x = F.layer_norm(h, h.shape[-1:])
        return h + self.out(F.silu(self.gate(x)) * self.value(x))


def _product_layer(x: Tensor, gates: Tensor) -> Tensor:
    """x (B, n, n) plus a mix of its first three powers, by gates (B, 3). The higher powers fade where x is large."""
    n = x.shape[-1]
    square = x.bmm(x)
    cube = square.bmm(x)
    # A sum of squares would overflow, and ONNX has no hypot.
    sizes = torch.stack([_trace(square), _trace(cube), torch.full_like(gates[:, :1, None], 2 * n)])
    largest = sizes.detach().abs().amax(0)
    fade = 2 * n / largest * (sizes / largest).square().sum(0).rsqrt()
    first, second, third = gates[..., None, None].unbind(1)
    x = x * (1 + first)
    x = x.addcmul(square, second * fade)
    return x.addcmul(cube, third * fade)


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
        self.output = output
        self.scale = scale
        self.degree = degree
        self.products = products
        self.embed = SpectrumEmbedding(width, points, degree)
        self.blocks = nn.Sequential(*(Block(width) for _ in range(layers)))
        if output == "matrix":
            self.head = _linear(width, 1 + degree, 0.1)
            self.gates = _linear(width, products * (POWERS + degree), 0)
        else:
            self.head = _linear(width, degree, 0.1)

    def forward(self, a: Tensor) -> Features:
        """(B, n, n) -> features."""
        return self._function(a) if self.output == "matrix" else self._spectrum(a)

    def _read(self, a: Tensor, log_unit: float) -> tuple[Tensor, Tensor]:
        """A (B, n, n), with a spectrum of order one -> its summary (B, width) and polynomial basis (B, d, n, n)."""
        bound = RADIUS_LIMIT / a.shape[-1]
        coefficients, basis = characteristic_terms(a.clamp(-bound, bound), self.degree)
        k = torch.arange(coefficients.shape[1], dtype=a.dtype, device=a.device)
        # The kth root of the kth coefficient estimates the spectral radius.
        log_roots = coefficients[:, 1:].abs().clamp_min(1).log() / k[1:]
        excess = (log_roots.amax(1, keepdim=True) - math.log(USUAL_RADIUS)).relu()
        shrink = (-k * excess).exp()
        summary = self.blocks(self.embed(coefficients * shrink, excess + log_unit))
        gains = shrink * BASIS_GAIN**k
        return summary, basis * gains[:, :-1, None, None]

    def _function(self, a: Tensor) -> Features:
        n = a.shape[-1]
        spread = math.sqrt(n)  # By the circular law, this brings the spectrum to the unit disc.
        a = a / (self.scale * spread)
        summary, basis = self._read(a, 2 * math.log(spread / 2))

        # The perceptron chooses a first polynomial, and for each product layer its gates and a polynomial to add.
        log_size, first_weights = self.head(summary).split([1, self.degree], 1)
        by_layer = GATE_GAIN * self.gates(summary).unflatten(1, (self.products, -1))
        gates, added_weights = by_layer.split([POWERS, self.degree], 2)
        weights = torch.cat([first_weights[:, None], added_weights], 1)[..., : basis.shape[1]]
        polynomials = weights.bmm(basis.flatten(2)).unflatten(2, (n, n))
        first, *added = polynomials.unbind(1)

        first = F.hardtanh(first, -ENTRY_LIMIT, ENTRY_LIMIT)
        x = first
        for layer_gates, polynomial in zip(gates.unbind(1), added, strict=True):
            x = _product_layer(x, layer_gates) + polynomial
            x = F.hardtanh(x, -ENTRY_LIMIT, ENTRY_LIMIT)
        # The floor of a half keeps training from settling on the zero answer.
        size = (1 + log_size.clamp(max=LOG_SIZE_LIMIT).exp()) / 2
        return Features(x * size[..., None], torch.stack([a, first, x], 1), summary)

    def _spectrum(self, a: Tensor) -> Features:
        n = a.shape[-1]
        tiny = torch.finfo(a.dtype).tiny ** 0.5
        mean = _trace(a) / n
        if self.output == "values":
            a = a - mean * torch.eye(n, dtype=a.dtype, device=a.device)
            variance = (a * a.mT).mean((1, 2), keepdim=True) * n  # of the eigenvalues
            unit = 2 * variance.clamp_min(tiny).sqrt()
            a = a / unit
        else:
            # The small singular values decide the error, and the embedding's points are densest left of zero.
            a = a / (-2 * mean.clamp_min(tiny))
            unit = mean.clamp_min(tiny).sqrt()
        summary, _ = self._read(a, math.log(n / 4))

        # The values are evenly spaced in [0, 1], plus a learned cosine series.
        terms = min(n, self.degree)
        index = torch.arange(n, dtype=a.dtype, device=a.device)
        even = (index + 0.5) / n
        cosines = torch.cos(math.pi * index[:terms, None] * even)
        values = (even + self.head(summary)[:, :terms] @ cosines) * unit[:, 0]
        values = values + (mean - unit / 2)[:, 0] if self.output == "values" else values.abs()
        square = a.bmm(a)
        return Features(values.sort().values, torch.stack([a, square, square.bmm(a)], 1), summary)

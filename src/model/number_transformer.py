"""The number-aware transformer: one position for each number, read as a value and predicted as a distribution.

The encoder makes a point estimate of the answer. The decoder then writes the answer one number at a time,
each from a mixture placed around that estimate.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..runtime.onednn import Linear
from .attention import Attention, Cache, KeysValues
from .equivariant import Features
from .mixture import COMPONENTS, Mixture
from .spectral import SpectralNet

MAX_SIZE = 100
MAX_OPERANDS = 2
MAX_BLOCKS = 3
POSITION_DEVIATION = 0.2
LOG_MAGNITUDE_LIMIT = 30
FIRST_LOG_SPREADS = (-5, -1)  # of the narrowest and the widest component, in units of the answer's scale
LOG_SPREAD_LIMITS = (-16, 8)
# The decoder reads these on a logarithmic scale, which turns linear below 1 / resolution of the answer's scale.
ESTIMATE_RESOLUTION = 10
ERROR_RESOLUTION = 300
NUMBER_FEATURES = 5


class TaskLayout(NamedTuple):
    """Where a task's operands lie in its input, and its results in its output."""

    task: str
    widths: tuple[int, ...]  # operands, side by side
    heights: tuple[int, ...]  # results, stacked
    columns: int


class Encoded(NamedTuple):
    """For the T output numbers of each of B matrices."""

    sources: list[KeysValues]  # the encoder's cells, for each decoder layer
    queries: Tensor  # (B, T, width)
    estimate: Tensor  # (B, T)
    scale: Tensor  # (B, T), the mean magnitude of the estimated result that each number is part of


@dataclass(frozen=True)
class StackSize:
    width: int
    layers: int
    heads: int


def _zeroed(layer: Linear) -> Linear:
    """Start a residual branch at zero."""
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return layer


def _norm(x: Tensor) -> Tensor:
    return F.rms_norm(x, x.shape[-1:], eps=1e-6)


class SwiGLU(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.gate = Linear(width, 2 * width)
        self.up = Linear(width, 2 * width)
        self.down = _zeroed(Linear(2 * width, width))

    def forward(self, x: Tensor) -> Tensor:
        return self.down(F.silu(self.gate(x)) * self.up(x))


class MatrixProduct(nn.Module):
    """Treats each channel of the grid as a matrix, and multiplies pairs of them: L R, or for half of them Lᵀ R."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.left = Linear(width, width // 2)
        self.right = Linear(width, width // 2)
        self.out = _zeroed(Linear(width // 2, width))
        self.trace = _zeroed(Linear(width // 2, width))

    def forward(self, x: Tensor, n: int) -> Tensor:
        left = self.left(x).mT.unflatten(2, (n, n))  # (B, channels, n, n)
        right = self.right(x).mT.unflatten(2, (n, n))
        half = left.shape[1] // 2
        left = torch.cat([left[:, :half], left[:, half:].mT], 1)
        product = left @ right * n**-0.5
        traces = product.diagonal(0, 2, 3).mean(2)
        return self.out(product.flatten(2).mT) + self.trace(traces)[:, None]


class EncoderLayer(nn.Module):
    def __init__(self, size: StackSize, product: bool, dropout: float, attention_dropout: float) -> None:
        super().__init__()
        self.product = MatrixProduct(size.width) if product else None
        self.self_attention = Attention(size.width, size.heads, attention_dropout)
        _zeroed(self.self_attention.out_lin)
        self.ffn = SwiGLU(size.width)
        self.drop = nn.Dropout(dropout)

    def forward(self, x: Tensor, n: int) -> Tensor:
        h = _norm(x)
        x = x + self.drop(self.self_attention(h))
        if self.product is not None:
            x = x + self.drop(self.product(h, n))
        return x + self.drop(self.ffn(_norm(x)))


class DecoderLayer(nn.Module):
    def __init__(self, size: StackSize, source_width: int, dropout: float, attention_dropout: float) -> None:
        super().__init__()
        self.self_attention = Attention(size.width, size.heads, attention_dropout)
        self.cross_attention = Attention(size.width, size.heads, attention_dropout, source_width)
        _zeroed(self.self_attention.out_lin)
        _zeroed(self.cross_attention.out_lin)
        self.ffn = SwiGLU(size.width)
        self.drop = nn.Dropout(dropout)

    def forward(self, x: Tensor, source: KeysValues, cache: Cache | None) -> Tensor:
        h = _norm(x)
        x = x + self.drop(self.self_attention(h, causal=True, cache=cache) + self.cross_attention.cross(h, source))
        return x + self.drop(self.ffn(_norm(x)))


class Stem(nn.Module):
    """One task's way in and out of the shared layers."""

    def __init__(self, width: int, spectral: SpectralNet | None, scale: float) -> None:
        super().__init__()
        self.spectral = spectral
        self.scale = scale  # the typical magnitude of an answer's entries
        self.operands = Linear(2 * MAX_OPERANDS + 1, width)
        if spectral is None:
            self.readout = Linear(width, MAX_BLOCKS)
            self.magnitude = _zeroed(Linear(width, 1))
        else:
            self.channels = Linear(spectral.net.n_channels, width)
            self.summary = Linear(spectral.width, width)

    def read_out(self, cells: Tensor, results: list[Tensor]) -> Tensor:
        """The estimates (B, T), from the encoder's cells (B, n * n, width) and those of each result."""
        with torch.autocast(cells.device.type, enabled=False):
            entries = [self.readout(result)[..., block] for block, result in enumerate(results)]
            log_magnitude = self.magnitude(_norm(cells.mean(1))).clamp(-LOG_MAGNITUDE_LIMIT, LOG_MAGNITUDE_LIMIT)
            return torch.cat(entries, 1) * log_magnitude.exp() * self.scale

    def embed(self, features: Features, n: int, count: int | None) -> Tensor:
        """The equivariant layers' features of the first `count` matrices, as cells (count, n * n, width).

        Those layers learn from the estimate's error alone: the token likelihood would only add noise.
        """
        channels = features.channels[:count].detach().asinh()
        pad = n - channels.shape[-1]
        channels = F.pad(channels, (0, pad, 0, pad)).flatten(2).mT
        summary = _norm(features.summary[:count].detach())
        return self.channels(channels) + self.summary(summary)[:, None]


def _scales(estimate: Tensor, layout: TaskLayout) -> Tensor:
    """For each number (B, T), the mean magnitude of the result that it is part of."""
    results = estimate.abs().split([height * layout.columns for height in layout.heights], 1)
    means = [result.mean(1, keepdim=True).expand_as(result) for result in results]
    return torch.cat(means, 1).clamp_min(1e-20)


class NumberTransformer(nn.Module):
    def __init__(
        self,
        stems: Mapping[str, Stem],
        encoder: StackSize,
        decoder: StackSize,
        scale: float,
        product: bool,
        dropout: float,
        attention_dropout: float,
    ) -> None:
        """`scale` is the deviation of the input's entries."""
        super().__init__()
        self.scale = scale
        self.tasks = list(stems)
        self.stems = nn.ModuleList(stems.values())
        self.rows = nn.Embedding(MAX_SIZE, encoder.width)
        self.columns = nn.Embedding(MAX_SIZE, encoder.width)
        self.blocks = nn.Embedding(MAX_BLOCKS, decoder.width)
        for table in (self.rows, self.columns, self.blocks):
            nn.init.normal_(table.weight, std=POSITION_DEVIATION)
        self.encoder = nn.ModuleList(
            EncoderLayer(encoder, product, dropout, attention_dropout) for _ in range(encoder.layers)
        )
        self.query = Linear(encoder.width, decoder.width)
        self.numbers = Linear(NUMBER_FEATURES, decoder.width)
        self.decoder = nn.ModuleList(
            DecoderLayer(decoder, encoder.width, dropout, attention_dropout) for _ in range(decoder.layers)
        )
        self.head = _zeroed(Linear(decoder.width, 3 * COMPONENTS + 1))  # shifts, spreads, weights and zero's weight
        self.register_buffer("log_spreads", torch.linspace(*FIRST_LOG_SPREADS, COMPONENTS), persistent=False)

    def _grid(self, x: Tensor, layout: TaskLayout, n: int) -> Tensor:
        """(B, r, c) -> (B, n * n, features): each operand and its transpose, padded with zeros, and the diagonal."""
        grid = x.new_zeros(len(x), n, n, MAX_OPERANDS)
        for index, operand in enumerate((x / self.scale).split(layout.widths, 2)):
            grid[:, : operand.shape[1], : operand.shape[2], index] = operand
        diagonal = torch.eye(n, device=x.device).expand(len(x), n, n)[..., None]
        return torch.cat([grid, grid.transpose(1, 2), diagonal], 3).flatten(1, 2)

    def encode(self, x: Tensor, layout: TaskLayout, decoded: int | None = None) -> tuple[Tensor, Encoded]:
        """The estimates (B, T) for x (B, r, c), and what the decoder needs for the first `decoded` matrices."""
        stem = self.stems[self.tasks.index(layout.task)]
        assert isinstance(stem, Stem)
        n = max(x.shape[1], *layout.widths, *layout.heights, layout.columns)
        cells = x.new_zeros(())
        if stem.spectral is not None:  # it makes the estimate, so the encoder serves only the decoder
            features = stem.spectral(x)
            cells = stem.embed(features, n, decoded)
            x = x[:decoded]
        positions = (self.rows.weight[:n, None] + self.columns.weight[:n]).flatten(0, 1)
        with torch.autocast(x.device.type, enabled=False):  # values need all their digits
            cells = cells + stem.operands(self._grid(x, layout, n)) + positions
        for layer in self.encoder:
            cells = layer(cells, n)

        # Entry (i, j) of each result reads cell (i, j).
        grid = cells.unflatten(1, (n, n))
        results = [grid[:, :height, : layout.columns].flatten(1, 2) for height in layout.heights]
        estimate = stem.read_out(cells, results) if stem.spectral is None else features.answer.flatten(1)
        queries = [self.query(_norm(result[:decoded])) + self.blocks.weight[b] for b, result in enumerate(results)]
        memory = _norm(cells[:decoded])
        sources = [layer.get_submodule("cross_attention").project(memory) for layer in self.decoder]  # type: ignore[operator]
        anchor = estimate[:decoded].detach()
        return estimate, Encoded(sources, torch.cat(queries, 1), anchor, _scales(anchor, layout))

    def decode(self, encoded: Encoded, previous: Tensor, caches: list[Cache] | None = None) -> Mixture:
        """The distributions of the next L numbers of each hypothesis.

        `previous` (B * beams, L) holds the number before each, with 0 before the first.
        """
        start = caches[0].length if caches else 0
        steps = slice(start, start + previous.shape[1])
        beams = len(previous) // len(encoded.scale)

        def by_hypothesis(by_matrix: Tensor) -> Tensor:
            return by_matrix[:, steps].repeat_interleave(beams, 0) if beams > 1 else by_matrix[:, steps]

        queries = by_hypothesis(encoded.queries)
        estimate = by_hypothesis(encoded.estimate)
        scale = by_hypothesis(encoded.scale)
        previous_error = previous - by_hypothesis(F.pad(encoded.estimate, (1, 0)))
        numbers = [
            (ESTIMATE_RESOLUTION * estimate / scale).asinh(),
            scale.log() / 4,
            (previous / scale).asinh(),
            (ERROR_RESOLUTION * previous_error / scale).asinh(),  # the estimate's errors are correlated
            (previous == 0).to(previous.dtype),
        ]
        x = queries + self.numbers(torch.stack(numbers, 2))
        for index, layer in enumerate(self.decoder):
            x = layer(x, encoded.sources[index], caches and caches[index])
        with torch.autocast(x.device.type, enabled=False):
            outputs = self.head(_norm(x.float())).permute(2, 0, 1).contiguous()
        shifts, widths, logits = outputs.split([COMPONENTS, COMPONENTS, COMPONENTS + 1])
        log_spreads = widths + self.get_buffer("log_spreads")[:, None, None]
        spreads = scale * log_spreads.clamp(*LOG_SPREAD_LIMITS).exp()
        weights = logits.log_softmax(0)
        # A component moves in units of its own spread, so a sure one cannot blur a good estimate.
        return Mixture(weights[1:], estimate + spreads * shifts, spreads, weights[:1])

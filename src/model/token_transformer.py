"""The published token transformer (Charton, 2022). Parameters have LAWT's names and order, so its checkpoints load."""

import torch
from torch import Tensor, nn

from ..runtime.onednn import Linear
from .attention import Attention, Cache, KeysValues

POSITIONS = 4096


def _norm(width: int) -> nn.LayerNorm:
    return nn.LayerNorm(width, eps=1e-12)


def _sinusoids(width: int) -> Tensor:
    """The fixed position vectors of Vaswani et al. (2017)."""
    column = torch.arange(width)
    angles = torch.arange(POSITIONS)[:, None] / 10_000 ** (column // 2 * 2 / width)
    return torch.where(column % 2 == 0, angles.sin(), angles.cos())


class FeedForward(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.lin1 = Linear(width, 4 * width)
        self.lin2 = Linear(4 * width, width)

    def forward(self, x: Tensor) -> Tensor:
        hidden = self.lin1(x.flatten(0, 1)).relu_()  # flat, as changing a view in place costs a copy of its gradient
        return self.lin2(hidden).view(x.shape)


class TransformerLayer(nn.Module):
    """A post-norm layer. With `source_width` it is causal and attends to the encoder."""

    def __init__(
        self, width: int, heads: int, dropout: float, attention_dropout: float, source_width: int | None = None
    ) -> None:
        super().__init__()
        self.self_attention = Attention(width, heads, attention_dropout)
        self.layer_norm1 = _norm(width)
        if source_width:
            self.layer_norm15 = _norm(width)
            self.cross_attention = Attention(width, heads, attention_dropout, source_width)
        self.ffn = FeedForward(width)
        self.layer_norm2 = _norm(width)
        self.drop = nn.Dropout(dropout)

    def forward(
        self, x: Tensor, mask: Tensor | None = None, source: KeysValues | None = None, cache: Cache | None = None
    ) -> Tensor:
        if source is None:
            h = self.layer_norm1(x + self.drop(self.self_attention(x, mask)))
        else:
            h = self.layer_norm1(x + self.drop(self.self_attention(x, causal=True, cache=cache)))
            # As published, the query is the layer's input x, not h.
            h = self.layer_norm15(h + self.drop(self.cross_attention.cross(x, source, mask)))
        return self.layer_norm2(h + self.drop(self.ffn(h)))


class Stack(nn.Module):
    """Embeddings and layers: an encoder, or with `source_width` a decoder."""

    def __init__(
        self,
        words: int,
        width: int,
        layers: int,
        heads: int,
        dropout: float,
        attention_dropout: float,
        sinusoidal: bool,
        source_width: int | None = None,
    ) -> None:
        super().__init__()
        self.position_embeddings = nn.Embedding(POSITIONS, width)
        self.embeddings = nn.Embedding(words, width)
        for table in (self.position_embeddings, self.embeddings):
            nn.init.normal_(table.weight, std=width**-0.5)
        if sinusoidal:
            self.position_embeddings = nn.Embedding.from_pretrained(_sinusoids(width), freeze=True)
        self.layer_norm_emb = _norm(width)
        self.layers = nn.ModuleList(
            TransformerLayer(width, heads, dropout, attention_dropout, source_width) for _ in range(layers)
        )
        self.drop = nn.Dropout(dropout)
        if source_width:
            self.proj = Linear(width, words)

    def forward(
        self,
        ids: Tensor,
        mask: Tensor | None,
        sources: list[KeysValues] | None = None,
        caches: list[Cache] | None = None,
    ) -> Tensor:
        """(B, L) ids -> (B, L, width). `mask` (B, 1, 1, S) marks the input's real tokens."""
        start = caches[0].length if caches else 0
        x = self.embeddings(ids) + self.position_embeddings.weight[start : start + ids.shape[1]]
        x = self.drop(self.layer_norm_emb(x))
        for index, layer in enumerate(self.layers):
            x = layer(x, mask, sources and sources[index], caches and caches[index])
        return x


class TokenTransformer(nn.Module):
    def __init__(self, encoder: Stack, decoder: Stack, tied: bool) -> None:
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        if tied:
            decoder.proj.weight = decoder.embeddings.weight

    def encode(self, ids: Tensor, mask: Tensor | None) -> list[KeysValues]:
        """The input's keys and values for each decoder layer."""
        memory = self.encoder(ids, mask)
        return [layer.cross_attention.project(memory) for layer in self.decoder.layers]  # type: ignore[union-attr, operator]

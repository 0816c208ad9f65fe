"""The token transformer as guided training holds it: the published layers, between tables that are in factors."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .attention import Attention
from .smooth_tables import PhaseSoftmax, SmoothTable
from .token_transformer import Stack, TokenTransformer

MARK = 0.5  # the length of a position's feature in its own channel, where a word's vector has length 1 or so
NORMALISED_MARK = 2.5  # roughly what the layer norm makes of that
BRANCH_GAIN = 0.3  # post-norm layers that start close to the identity keep what the earlier ones have found
FETCH_GAIN = 6.0  # of a firm route's two maps: what it fetches then outweighs the token's own number
QUIET_WORDS = 0.25  # a longer vector changes a token's norm with its value, and so its key, which misleads a firm route
FLAG_CHANNELS = 2  # the last ones, where a pooled encoder marks its tokens


class Reading(NamedTuple):
    """What an encoder makes of B inputs of N numbers."""

    numbers: Tensor  # (layers, B, N, width): each layer's output at each number's first token
    memory: Tensor  # (B, S, width), to which the decoder attends
    mask: Tensor | None  # (B, 1, 1, S)


class GuidedStack(nn.Module):
    """The layers of a plain stack, over smooth tables in place of its own."""

    def __init__(self, stack: Stack, words: SmoothTable, positions: SmoothTable) -> None:
        super().__init__()
        self.words = words
        self.positions = positions
        self.layer_norm_emb = stack.layer_norm_emb
        self.drop = stack.drop
        self.layers = stack.layers
        for name, parameter in self.layers.named_parameters():
            if name.endswith(("out_lin.weight", "lin2.weight")):
                parameter.detach().mul_(BRANCH_GAIN)

    def _embed(self, ids: Tensor) -> Tensor:
        with torch.autocast(ids.device.type, enabled=False):  # neighbouring words differ in the third digit
            return self.words(ids) + self.positions(slice(ids.shape[1]))

    def read(self, ids: Tensor, mask: Tensor | None, anchors: Tensor) -> Reading:
        """As an encoder of (B, L) ids, whose numbers start at the positions `anchors` (B, N)."""
        x = self.drop(self.layer_norm_emb(self._embed(ids)))
        numbers = []
        for layer in self.layers:
            x = layer(x, mask)
            numbers.append(x.take_along_dim(anchors[..., None], 1))
        return Reading(torch.stack(numbers), x, mask)

    def write(self, ids: Tensor, memory: Tensor, mask: Tensor | None) -> Tensor:
        """As a decoder: (B, L) ids -> (B, L, width)."""
        x = self.drop(self.layer_norm_emb(self._embed(ids)))
        for layer in self.layers:
            x = layer(x, mask, layer.get_submodule("cross_attention").project(memory))  # type: ignore[operator]
        return x

    @torch.no_grad()
    def reserve_position_channels(self) -> None:
        """Start with each feature of a position in a channel to which nothing else writes, so that heads can aim."""
        count = self.positions.features.shape[1]
        self.positions.matrix.copy_(MARK * torch.eye(*self.positions.matrix.shape))
        for table in (self.words.matrix, self.words.free.weight, self.positions.free.weight):
            table[:, :count] = 0
        for name, parameter in self.layers.named_parameters():
            if name.endswith(("out_lin.weight", "out_lin.bias", "lin2.weight", "lin2.bias")):
                parameter[:count] = 0

    @torch.no_grad()
    def aim(self, attention: Attention, side: str, head: int, positions: slice, codes: np.ndarray) -> None:
        """Make the queries (side "q") or the keys ("k") of one head start as `codes` at these positions of mine."""
        features = NORMALISED_MARK * self.positions.features[positions].numpy()
        centred = np.column_stack([features - features.mean(0), np.ones(len(codes))])
        solution = torch.from_numpy(np.linalg.lstsq(centred, codes)[0].T)
        layer = attention.q_lin if side == "q" else attention.k_lin
        first = head * layer.out_features // attention.heads
        rows = slice(first, first + codes.shape[1])
        layer.weight[rows] = F.pad(solution[:, :-1], (0, layer.in_features - features.shape[1]))
        layer.bias[rows] = solution[:, -1]

    @torch.no_grad()
    def amplify_fetching(self, attentions: list[Attention]) -> None:
        """Start these layers bringing in numbers at full size. A product of two faint ones has almost no gradient."""
        self.words.matrix.mul_(QUIET_WORDS)
        self.words.free.weight.mul_(QUIET_WORDS)
        for attention in attentions:
            attention.v_lin.weight[:, : self.positions.features.shape[1]] = 0
            attention.v_lin.weight[:, -FLAG_CHANNELS:] = 0
            attention.v_lin.bias.zero_()
            attention.v_lin.weight.mul_(FETCH_GAIN)
            attention.out_lin.weight.mul_(FETCH_GAIN)

    def write_into(self, stack: Stack) -> None:
        """Give a plain stack these layers, and these tables multiplied out."""
        unseen = stack.position_embeddings.num_embeddings - len(self.positions.rows)
        stack.position_embeddings = nn.Embedding.from_pretrained(
            F.pad(self.positions(), (0, 0, 0, unseen)), freeze=False
        )
        stack.embeddings = nn.Embedding.from_pretrained(self.words(), freeze=False)
        stack.layer_norm_emb = self.layer_norm_emb
        stack.layers = self.layers


class GuidedTransformer(nn.Module):
    def __init__(
        self, encoder: GuidedStack, decoder: GuidedStack, output: PhaseSoftmax, heads: dict[str, nn.Linear]
    ) -> None:
        """`heads` read values from hidden states. The plain model has no part of them."""
        super().__init__()
        self.encoder = encoder
        self.decoder = decoder
        self.output = output
        self.heads = nn.ModuleDict(heads)

    @torch.no_grad()
    def write_into(self, plain: TokenTransformer) -> None:
        """Make a plain model of the same size compute what this one does."""
        with torch.autocast(self.output.phase.device.type, enabled=False):
            self.encoder.write_into(plain.encoder)
            self.decoder.write_into(plain.decoder)
            table = self.output.multiplied_out()
        plain.decoder.proj.weight = nn.Parameter(table)
        plain.decoder.proj.bias = nn.Parameter(table.new_zeros(len(table)))
        plain.train(self.training)

"""An encoder whose cost in training does not grow with the tokens that a number takes."""

import copy

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .guided import FLAG_CHANNELS, GuidedStack, Reading
from .smooth_tables import SmoothTable
from .token_transformer import Stack, TransformerLayer

FLAG = 0.25  # in each of its two channels, where a word's vector has length 1 or so
OVERRIDE = 4000.0  # leaves about a thousandth of an idle token's own state, and stays within float16's range


class PooledEncoder(GuidedStack):
    """An encoder that carries only the first token of each number through its layers, and one for all the others.

    Its plain form computes the same. There, one unit of the first feed-forward block fires on every other token, so
    strongly that the layer norm leaves them all in one state, `idle`. Equal states stay equal in later layers, and
    attending to m of them is attending to one whose score is raised by log m.

    That unit reads a flag in the last two channels, which nothing may change on the way to it.
    """

    flags: Tensor
    open_channels: Tensor
    open_units: Tensor

    def __init__(self, stack: Stack, words: SmoothTable, positions: SmoothTable, starts_number: np.ndarray) -> None:
        """`starts_number` says of each word whether it is the first token of a number."""
        super().__init__(stack, words, positions)
        width = stack.embeddings.embedding_dim
        self.idle = nn.Parameter(torch.randn(width))
        # With no gain or offset, these two keep the sign of the difference between the flag's channels.
        self.layer_norm_emb.requires_grad_(False)
        self._first.layer_norm1.requires_grad_(False)
        flags = torch.from_numpy(np.outer(np.where(starts_number, -FLAG, FLAG), [1, -1])).float()
        self.register_buffer("flags", flags, persistent=False)
        self.register_buffer(
            "open_channels", F.pad(torch.ones(width - FLAG_CHANNELS), (0, FLAG_CHANNELS)), persistent=False
        )
        self.register_buffer("open_units", F.pad(torch.ones(4 * width - 1), (0, 1)), persistent=False)

    @property
    def _first(self) -> TransformerLayer:
        return self.layers[0]  # type: ignore[return-value]

    def read(self, ids: Tensor, mask: Tensor | None, anchors: Tensor) -> Reading:
        first = self._first
        flagged = torch.cat([self._embed(ids)[..., :-FLAG_CHANNELS], self.flags[ids]], 2)
        tokens = self.drop(self.layer_norm_emb(flagged))
        x = tokens.take_along_dim(anchors[..., None], 1)
        attended = first.self_attention.cross(x, first.self_attention.project(tokens), mask)
        x = first.layer_norm1(x + first.drop(attended * self.open_channels))
        units = first.ffn.lin1(x).relu() * self.open_units
        x = x + first.drop(first.ffn.lin2(units))
        states = [first.layer_norm2(torch.cat([x, self.idle.expand(len(x), 1, -1)], 1))]

        count = anchors.shape[1]
        lengths = torch.full((len(ids), 1, 1), ids.shape[1], device=ids.device) if mask is None else mask.sum(3)
        log_copies = F.pad((lengths - count).log()[..., None], (count, 0))
        for layer in self.layers[1:]:
            states.append(layer(states[-1], log_copies))
        return Reading(torch.stack(states)[:, :, :count], states[-1], log_copies)

    def write_into(self, stack: Stack) -> None:
        super().write_into(stack)
        stack.position_embeddings.weight[:, -FLAG_CHANNELS:] = 0
        stack.embeddings.weight[:, -FLAG_CHANNELS:] = self.flags
        first = copy.deepcopy(self._first)
        first.self_attention.out_lin.weight[-FLAG_CHANNELS:] = 0
        first.self_attention.out_lin.bias[-FLAG_CHANNELS:] = 0
        first.ffn.lin1.weight[-1] = 0
        first.ffn.lin1.weight[-1, -FLAG_CHANNELS:] = torch.tensor([OVERRIDE, -OVERRIDE])
        first.ffn.lin1.bias[-1] = 0
        first.ffn.lin2.weight[:, -1] = self.idle / self.idle.std()
        stack.layers = nn.ModuleList([first, *self.layers[1:]])

"""Multi-head attention, with a preallocated key-value cache for decoding."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..runtime.onednn import Linear

SHORT, SHORT_IN_HALF = 160, 512  # tokens
FEW_QUERIES, FEW_KEYS = 16, 2048  # of one head in decoding, and over all heads
KeysValues = tuple[Tensor, Tensor]  # each (B, heads, length, head width)


def _plain_is_quicker(queries: Tensor, keys: Tensor) -> bool:
    """Than the CPU's fused kernel, which has a high cost for each head, most of all for half-precision gradients."""
    if queries.shape[2] <= FEW_QUERIES and not queries.requires_grad:
        # In half precision, each new length of a cache would compile a kernel.
        steady = keys.is_contiguous() or keys.element_size() > 2
        return steady and queries.shape[0] * queries.shape[1] * keys.shape[2] > FEW_KEYS
    short = SHORT_IN_HALF if queries.requires_grad and queries.element_size() == 2 else SHORT
    return queries.shape[2] > 1 and max(queries.shape[2], keys.shape[2]) <= short


class Cache:
    """One layer's own keys and values for the positions decoded so far."""

    def __init__(self, capacity: int) -> None:
        self.capacity, self.length = capacity, 0
        self.store: Tensor | None = None  # (2, B, heads, capacity, head width)

    def extend(self, keys: Tensor, values: Tensor) -> KeysValues:
        if self.store is None:
            self.store = keys.new_empty(2, *keys.shape[:2], self.capacity, keys.shape[3])
        start, self.length = self.length, self.length + keys.shape[2]
        self.store[0, :, :, start : self.length] = keys
        self.store[1, :, :, start : self.length] = values
        return self.store[0, :, :, : self.length], self.store[1, :, :, : self.length]

    def reorder(self, rows: Tensor) -> None:
        assert self.store is not None
        (moved,) = (rows != torch.arange(len(rows), device=rows.device)).nonzero(as_tuple=True)
        used = self.store[:, :, :, : self.length]
        used.index_copy_(1, moved, used.index_select(1, rows[moved]))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float, source_width: int | None = None) -> None:
        super().__init__()
        self.heads, self.dropout = heads, dropout
        self.maps: list[Tensor] | None = None  # set to a list to collect the weights, (B, heads, L, S) a call
        self.q_lin = Linear(width, width)
        self.k_lin = Linear(source_width or width, width)
        self.v_lin = Linear(source_width or width, width)
        self.out_lin = Linear(width, width)

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def _attend(self, x: Tensor, source: KeysValues, mask: Tensor | None, causal: bool = False) -> Tensor:
        dropout = self.dropout if self.training else 0.0
        queries, (keys, values) = self._split(self.q_lin(x)), source
        if self.maps is not None or (x.is_cpu and _plain_is_quicker(queries, keys)):
            scores = (queries * queries.shape[3] ** -0.5) @ keys.mT
            if causal:
                mask = torch.ones(scores.shape[2:], dtype=torch.bool, device=x.device).tril()
            if mask is not None:
                scores += torch.where(mask, 0.0, -torch.inf).to(scores.dtype)
            # Softmax handles what is left over from whole vector registers one number at a time.
            length, lanes = scores.shape[3], 64 // scores.element_size()
            weights = F.pad(scores, (0, -length % lanes), value=torch.finfo(scores.dtype).min).softmax(3)[..., :length]
            if self.maps is not None:
                self.maps.append(weights)
            mixed = F.dropout(weights, dropout) @ values
        else:
            mixed = F.scaled_dot_product_attention(queries, keys, values, mask, dropout, causal)
        return self.out_lin(mixed.transpose(1, 2).flatten(2))

    def project(self, source: Tensor) -> KeysValues:
        keys, values = self._split(self.k_lin(source)), self._split(self.v_lin(source))
        # Plain products would copy strided heads at each step of decoding.
        return (keys.contiguous(), values.contiguous()) if source.is_cpu else (keys, values)

    def forward(
        self, x: Tensor, mask: Tensor | None = None, causal: bool = False, cache: Cache | None = None
    ) -> Tensor:
        """Self-attention over x (B, L, width). With a cache, x is the one next position."""
        if torch.is_autocast_enabled(x.device.type):  # once, not in each of three projections
            x = x.to(torch.get_autocast_dtype(x.device.type))
        source = self.project(x)
        if cache is not None:
            return self._attend(x, cache.extend(*source), None)
        return self._attend(x, source, mask, causal)

    def cross(self, x: Tensor, source: KeysValues, mask: Tensor | None = None) -> Tensor:
        """Attend from x (B * beams, L, width) to B sources. Beams share their source without copies."""
        return self._attend(x.reshape(len(source[0]), -1, x.shape[-1]), source, mask).reshape(x.shape)

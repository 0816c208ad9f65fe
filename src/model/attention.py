"""Multi-head attention, with a preallocated key-value cache for decoding."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..runtime.onednn import Linear

# The CPU's fused kernel has a high cost for each head, so plain products beat it up to these lengths.
SHORT = 160
SHORT_IN_HALF = 512  # with half-precision gradients
# In decoding, which has few queries, they beat it once the batch holds this many keys over all its heads.
FEW_QUERIES = 16
MANY_KEYS = 2048
VECTOR_BYTES = 64

type KeysValues = tuple[Tensor, Tensor]  # each (B, heads, length, head width)


def _plain_is_quicker(queries: Tensor, keys: Tensor) -> bool:
    batch, heads, length, _ = keys.shape
    half = keys.element_size() == 2
    if queries.shape[2] <= FEW_QUERIES and not queries.requires_grad:
        growing = not keys.is_contiguous()  # in half precision, each new length of a cache would compile a kernel
        return not (half and growing) and batch * heads * length > MANY_KEYS
    return max(queries.shape[2], length) <= (SHORT_IN_HALF if half and queries.requires_grad else SHORT)


def _weights(queries: Tensor, keys: Tensor, mask: Tensor | None, causal: bool) -> Tensor:
    """softmax(Q Kᵀ / √d), (B, heads, L, S), over the keys that the mask or causality allows. A float mask is added."""
    scores = (queries * queries.shape[3] ** -0.5) @ keys.mT
    if causal:
        mask = torch.ones(scores.shape[2:], dtype=torch.bool, device=scores.device).tril()
    if mask is not None:
        scores += (mask if mask.is_floating_point() else torch.where(mask, 0.0, -torch.inf)).to(scores.dtype)
    length = scores.shape[3]
    missing = VECTOR_BYTES // scores.element_size() - length
    if missing <= 0:
        return scores.softmax(3)
    # Softmax is several times slower on rows that do not fill one vector register.
    return F.pad(scores, (0, missing), value=torch.finfo(scores.dtype).min).softmax(3)[..., :length]


class Cache:
    """One layer's own keys and values for the positions decoded so far."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.length = 0
        self.store: Tensor | None = None  # (2, B, heads, capacity, head width)

    def extend(self, keys: Tensor, values: Tensor) -> KeysValues:
        batch, heads, added, width = keys.shape
        if self.store is None:
            self.store = keys.new_empty(2, batch, heads, self.capacity, width)
        self.length += added
        used = self.store[:, :, :, : self.length]
        used[0, :, :, -added:] = keys
        used[1, :, :, -added:] = values
        return used[0], used[1]

    def reorder(self, rows: Tensor) -> None:
        """Make row i a copy of row rows[i]."""
        assert self.store is not None
        moved = (rows != torch.arange(len(rows), device=rows.device)).nonzero()[:, 0]
        used = self.store[:, :, :, : self.length]
        used.index_copy_(1, moved, used.index_select(1, rows[moved]))


class Attention(nn.Module):
    def __init__(self, width: int, heads: int, dropout: float, source_width: int | None = None) -> None:
        super().__init__()
        self.heads = heads
        self.dropout = dropout
        self.maps: list[Tensor] | None = None  # set to a list to collect the weights, (B, heads, L, S) a call
        self.q_lin = Linear(width, width)
        self.k_lin = Linear(source_width or width, width)
        self.v_lin = Linear(source_width or width, width)
        self.out_lin = Linear(width, width)

    def _split_heads(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def _attend(self, x: Tensor, source: KeysValues, mask: Tensor | None, causal: bool = False) -> Tensor:
        dropout = self.dropout if self.training else 0.0
        queries = self._split_heads(self.q_lin(x))
        keys, values = source
        # One token attends to itself in the Fourier encoder, which must work under torch.func. No fused kernel does.
        if self.maps is not None or keys.shape[2] == 1 or (x.is_cpu and _plain_is_quicker(queries, keys)):
            weights = _weights(queries, keys, mask, causal)
            if self.maps is not None:
                self.maps.append(weights)
            mixed = F.dropout(weights, dropout) @ values
        else:
            mixed = F.scaled_dot_product_attention(queries, keys, values, mask, dropout, causal)
        return self.out_lin(mixed.transpose(1, 2).flatten(2))

    def project(self, source: Tensor) -> KeysValues:
        keys = self._split_heads(self.k_lin(source))
        values = self._split_heads(self.v_lin(source))
        # Plain products would copy strided heads at each step of decoding.
        return (keys.contiguous(), values.contiguous()) if source.is_cpu else (keys, values)

    def forward(
        self, x: Tensor, mask: Tensor | None = None, causal: bool = False, cache: Cache | None = None
    ) -> Tensor:
        """Self-attention over x (B, L, width). With a cache, x is the one next position."""
        if torch.is_autocast_enabled(x.device.type):  # cast once, not in each of three projections
            x = x.to(torch.get_autocast_dtype(x.device.type))
        source = self.project(x)
        if cache is not None:
            return self._attend(x, cache.extend(*source), None)
        return self._attend(x, source, mask, causal)

    def cross(self, x: Tensor, source: KeysValues, mask: Tensor | None = None) -> Tensor:
        """Attend from x (B * beams, L, width) to B sources. Beams share their source without copies."""
        grouped = x.reshape(source[0].shape[0], -1, x.shape[-1])
        return self._attend(grouped, source, mask).reshape(x.shape)

"""Float32 matrix products through oneDNN. torch gives them to MKL, which leaves half of an AMD CPU's AVX-512 idle.

The oneDNN operator has no rules for `torch.func` or for export. So it is used only inside `enabled()`, which training
and scoring enter. Anywhere else, everything here is torch's own product.
"""

from contextlib import AbstractContextManager
from contextvars import ContextVar
from functools import cache
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

# A call of oneDNN has a fixed cost, which it wins back only on products of at least this size.
FEWEST_MULTIPLICATIONS = 4_000_000
FEWEST_FEATURES = 32

_enabled = ContextVar("onednn", default=False)


@cache
def suits_this_cpu() -> bool:
    cpu = torch.cpu.get_capabilities()
    wide = torch.backends.cpu.get_cpu_capability() == "AVX512"
    return torch.backends.mkldnn.is_available() and wide and "AMD" in cpu.get("cpu_name", "")


def enabled() -> AbstractContextManager[object]:
    """Within the block, and in this thread only, large float32 products on a suitable CPU go to oneDNN."""
    return _enabled.set(suits_this_cpu())


def pays(x: Tensor, weight: Tensor) -> bool:
    """Whether oneDNN is enabled, and is the quicker way to x weightᵀ."""
    if torch.compiler.is_compiling() or not _enabled.get():
        return False
    large = x.numel() * len(weight) >= FEWEST_MULTIPLICATIONS and min(weight.shape) >= FEWEST_FEATURES
    return large and x.is_cpu and x.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")


def product(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """x weightᵀ + bias, by the operator that torch's compiler emits for it. No public call reaches it."""
    return torch.ops.mkldnn._linear_pointwise.default(x, weight, bias, "none", [], "")


def _transpose(x: Tensor) -> Tensor:
    """`x.T.contiguous()`, four times as fast: shuffling one pixel's channels is a vectorised transposition."""
    pixel = x.reshape(1, 1, 1, -1).permute(0, 3, 1, 2)  # channels last
    return F.channel_shuffle(pixel, groups=len(x)).view(x.T.shape)


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight, bias)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, Tensor | None]:
        x, weight = ctx.saved_tensors
        wants_x, wants_weight, wants_bias = ctx.needs_input_grad
        grad = grad.contiguous()
        return (
            product(grad, weight.T) if wants_x else None,
            _weight_gradient(grad, x) if wants_weight else None,
            grad.sum(0) if wants_bias else None,
        )


def _weight_gradient(grad: Tensor, x: Tensor) -> Tensor:
    """gradᵀ x. oneDNN needs its first operand in rows, so the narrower of the two is transposed."""
    if grad.shape[1] <= x.shape[1]:
        return product(_transpose(grad), x.T)
    return _transpose(product(_transpose(x), grad.T))


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`F.linear`, through oneDNN where that is enabled and pays."""
    if not pays(x, weight):
        return F.linear(x, weight, bias)
    if x.ndim == 2:  # not a view of the result, so that changing it in place stays cheap
        return _Affine.apply(x.contiguous(), weight, bias)
    return linear(x.flatten(0, -2), weight, bias).unflatten(0, x.shape[:-1])


class Linear(nn.Linear):
    """`nn.Linear`, with the same weights and names, whose product is `linear`."""

    def forward(self, input: Tensor) -> Tensor:
        return linear(input, self.weight, self.bias)

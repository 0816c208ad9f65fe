"""An output layer and its log-softmax in one, for vocabularies as large as FP15's 29,000 words."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..runtime import onednn

ALIGNMENT = 8  # tensor cores need rows of a multiple of this
LARGEST_SUM = 2**15  # float16 must hold a row's sum
LN_2 = math.log(2)


def log_prob(layer: nn.Linear, hidden: Tensor, targets: Tensor) -> Tensor:
    """Each target's log-probability (T,) under softmax(layer(hidden)), from states (T, width) and ids (T,)."""
    device = hidden.device.type
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else hidden.dtype
    # The logits are made in bits, because on a CPU exp2 is up to four times as fast as exp.
    hidden = (hidden / LN_2).to(dtype)
    with torch.autocast(device, enabled=False):
        return _LogProb.apply(hidden, layer.weight, layer.bias / LN_2, targets)


class _LogProb(torch.autograd.Function):
    """A pass over the (T, words) array costs about as much as a product, so there are few: the bias is a column of
    the weights, and the odds are never normalised."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
        words, width = weight.shape
        hidden = F.pad(hidden, (0, ALIGNMENT), value=1)
        table = hidden.new_empty(words, width + ALIGNMENT)
        table[:, :width] = weight
        table[:, width] = bias
        table[:, width + 1 :] = 0

        ctx.onednn = onednn.pays(hidden, table)
        linear = onednn.product if ctx.onednn else F.linear
        logits = linear(hidden, table)
        headroom = max(0.0, math.log2(words / LARGEST_SUM))
        logits -= logits.amax(1, keepdim=True) + headroom

        # Indexed, not scattered: on a CPU, scatter copies a half-precision array to float32 and back.
        at_target = torch.arange(len(targets), device=targets.device), targets
        own_logit = logits[at_target].float()
        odds = logits.exp2_()
        # Summing the other words alone keeps 1 - p accurate in half precision when the target is nearly certain.
        odds[at_target] = 0
        others = odds.sum(1)
        odds[at_target] = -others  # now odds / total = softmax - one-hot, the loss's slope in each logit
        total = others + own_logit.exp2()
        ctx.save_for_backward(hidden, table, odds, total)
        return F.logsigmoid(own_logit * LN_2 - others.float().log())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        hidden, table, odds, total = ctx.saved_tensors
        linear = onednn.product if ctx.onednn else F.linear
        width = table.shape[1] - ALIGNMENT
        scale = (-LN_2 * grad / total)[:, None]
        hidden_grad = linear(odds, table[:, :width].contiguous().T) * scale
        table_grad = linear((hidden * scale).to(odds.dtype).T, odds.T).T
        return hidden_grad, table_grad[:, :width], table_grad[:, width], None

"""A distribution over an encoding's numbers: a mixture of logistics, and a point mass at zero."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

COMPONENTS = 3


class Mixture(NamedTuple):
    """Each field is (..., COMPONENTS), but `log_zero`, the point mass's log-weight, which is (..., 1)."""

    log_weights: Tensor
    centres: Tensor
    spreads: Tensor
    log_zero: Tensor

    def log_mass(self, values: Tensor, below: Tensor, above: Tensor) -> Tensor:
        """Log-probability of the code words `values` (..., C), which round from [value - below, value + above]."""
        weights, centres, spreads = (field.unsqueeze(-2) for field in self[:3])
        offset = values[..., None] - centres
        low, high = (offset - below[..., None]) / spreads, (offset + above[..., None]) / spreads
        # sigmoid(high) - sigmoid(low) as a product, which loses nothing for narrow intervals or far tails.
        width = ((below + above)[..., None] / spreads).clamp_min(1e-30)
        mass = F.logsigmoid(high) + F.logsigmoid(-low) + torch.log(-torch.expm1(-width))
        continuous = torch.logsumexp(weights + mass, -1)
        return torch.where(values == 0, torch.logaddexp(continuous, self.log_zero), continuous)

    def modes(self, steps: int = 4) -> Tensor:
        """Local maxima of the density (..., COMPONENTS), by mean shift from each centre."""
        weights, centres, spreads = (field.unsqueeze(-2) for field in self[:3])
        points = self.centres
        for _ in range(steps):
            z = ((points[..., None] - centres) / spreads).abs().clamp_min(1e-6)
            pull = (weights - z + 2 * F.logsigmoid(z) + (torch.tanh(z / 2) / z).log() - 3 * spreads.log()).softmax(-1)
            points = (pull * centres).sum(-1)
        return points

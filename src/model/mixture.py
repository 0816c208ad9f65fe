"""A distribution over an encoding's numbers: a mixture of logistics, and a point mass at zero."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

COMPONENTS = 3
MEAN_SHIFT_STEPS = 4


class Mixture(NamedTuple):
    """Each field is (COMPONENTS, ...), but `log_zero`, the point mass's log-weight, which is (1, ...).

    The components come first because kernels are slow on a short last axis.
    """

    log_weights: Tensor
    centres: Tensor
    spreads: Tensor
    log_zero: Tensor

    def log_mass(self, values: Tensor, below: Tensor, above: Tensor) -> Tensor:
        """Log-probability of the code words `values` (C, ...), which round from [value - below, value + above].

        Double-precision words keep their digits until the centres are subtracted, whatever the mixture's precision.
        """
        spreads = self.spreads[:, None]
        offset = (values - self.centres[:, None]).to(spreads.dtype)
        below = below.to(spreads.dtype)
        above = above.to(spreads.dtype)
        low = (below - offset) / spreads
        high = (above + offset) / spreads
        # A difference of two sigmoids as a product, which loses nothing for narrow intervals or far tails.
        # Its last factor, 1 - exp(-width), avoids expm1, which torch compiles to exp(x) - 1 on a CPU.
        half = ((below + above) / (2 * spreads)).clamp_min(1e-30).tanh()
        mass = F.logsigmoid(high) + F.logsigmoid(low) + (2 * half / (1 + half)).log()
        continuous = torch.logsumexp(self.log_weights[:, None] + mass, 0)
        return torch.where(values == 0, torch.logaddexp(continuous, self.log_zero), continuous)

    def modes(self) -> Tensor:
        """Local maxima of the density (COMPONENTS, ...) in double precision, by mean shift from each centre."""
        centres = self.centres[:, None].double()
        spreads = self.spreads[:, None].double()
        heights = self.log_weights[:, None].double().exp() / spreads**3
        points = centres[:, 0]
        for _ in range(MEAN_SHIFT_STEPS):
            distances = ((points - centres) / spreads).abs_().clamp_(1e-6, 300)
            tails = distances.neg().exp_()
            slopes = heights * tails * (1 - tails) / (1 + tails) ** 3  # of each logistic density
            pulls = slopes / distances
            points = (pulls * centres).sum(0) / pulls.sum(0)
        return points

"""`--env_name fourier`: the thesis's encoder on random Fourier features (5.3.3 and 5.3.4)."""

from torch import nn

from ..model.baselines import FourierEncoder
from .regression import FixedShapeEnvironment


class FourierEnvironment(FixedShapeEnvironment):
    description = "transformer encoder"

    def build(self) -> nn.Module:
        m = self.config.model
        return FourierEncoder(*self.sizes, m.n_enc_layers, m.fourier_sigma if m.fourier_features else None, m.dropout)

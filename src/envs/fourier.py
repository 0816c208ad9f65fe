"""`--env_name fourier`: the thesis's encoder on random Fourier features (5.3.3 and 5.3.4)."""

lazy from torch import nn

from .regression import THESIS_BASELINE, FixedShapeEnvironment
lazy from ..model.baselines import FourierEncoder


class FourierEnvironment(FixedShapeEnvironment):
    name = "fourier"
    description = "transformer encoder"
    flags = FixedShapeEnvironment.flags | {"n_enc_layers", "dropout", "fourier_features", "fourier_sigma"}
    defaults = THESIS_BASELINE | {"n_enc_layers": 2, "batch_size": 64, "max_epoch": 600}

    def build(self) -> nn.Module:
        model = self.config.model
        sigma = model.fourier_sigma if model.fourier_features else None
        return FourierEncoder(*self.sizes, model.n_enc_layers, sigma, model.dropout)

"""`--env_name mlp`: the thesis's shallow and deep perceptrons (5.3.1 and 5.3.2)."""

from torch import nn

from ..model.baselines import perceptron
from .regression import FixedShapeEnvironment

HIDDEN = {"shallow": (128, 256, 128), "deep": (128, 256, 512, 1024, 512, 256, 128)}


class MlpEnvironment(FixedShapeEnvironment):
    description = "multilayer perceptron"

    def build(self) -> nn.Module:
        inputs, outputs = self.sizes
        return perceptron([inputs, *HIDDEN[self.config.model.mlp], outputs], self.config.model.dropout)

"""`--env_name mlp`: the thesis's shallow and deep perceptrons (5.3.1 and 5.3.2)."""

lazy from torch import nn

from ..config import Flags
from .regression import THESIS_BASELINE, FixedShapeEnvironment
lazy from ..model.baselines import perceptron

HIDDEN = {"shallow": (128, 256, 128), "deep": (128, 256, 512, 1024, 512, 256, 128)}


class MlpEnvironment(FixedShapeEnvironment):
    name = "mlp"
    description = "multilayer perceptron"
    flags = FixedShapeEnvironment.flags | {"mlp", "dropout"}
    defaults = THESIS_BASELINE | {"max_epoch": 100}

    @classmethod
    def recipe(cls, given: Flags) -> Flags:
        return super().recipe(given) | ({"dropout": 0.2} if given.get("mlp") == "deep" else {})

    def build(self) -> nn.Module:
        inputs, outputs = self.sizes
        return perceptron([inputs, *HIDDEN[self.config.model.mlp], outputs], self.config.model.dropout)

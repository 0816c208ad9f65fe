"""Environments: how matrices become a model's batches, and come back. Each is one class in one file.

Nothing here imports torch until a model is built, so that a wrong flag is refused at once.
"""

from .base import Batch, Environment, Hypotheses
from .cnn import CnnEnvironment
from .equivariant import EquivariantEnvironment
from .fourier import FourierEnvironment
from .guided import GuidedEnvironment
from .matrix_function import NumberEnvironment
from .mlp import MlpEnvironment
from .numeric import NumericEnvironment
from .registry import ENVIRONMENTS, register_environment, register_model
from .regression import FixedShapeEnvironment, RegressionEnvironment

__all__ = [
    "ENVIRONMENTS",
    "Batch",
    "Environment",
    "FixedShapeEnvironment",
    "Hypotheses",
    "RegressionEnvironment",
    "register_environment",
    "register_model",
]

register_environment(NumberEnvironment)
register_environment(GuidedEnvironment)
register_environment(NumericEnvironment)
register_environment(EquivariantEnvironment)
register_environment(MlpEnvironment)
register_environment(FourierEnvironment)
register_environment(CnnEnvironment)

"""`--env_name cnn`: the convolutional network of the singular-value paper."""

lazy from torch import nn

from .regression import BASELINE, FixedShapeEnvironment
lazy from ..model.baselines import ConvolutionalNet


class CnnEnvironment(FixedShapeEnvironment):
    name = "cnn"
    description = "convolutional network"
    flags = FixedShapeEnvironment.flags | {"complex_input"}
    defaults = BASELINE | {
        "operation": "singularvalues",
        "generator": "gaussian",
        "max_input_coeff": 3**0.5,  # standard normal entries
        "min_dimension": 5,
        "max_dimension": 5,
        "train_size": 10_000,
        "optimizer": "adagrad,lr=0.01",
        "max_epoch": 50,
    }

    def build(self) -> nn.Module:
        task, rows, columns = self.shape
        homogeneous = self.operations[task].spectral in ("eigenvalues", "singularvalues")
        return ConvolutionalNet((rows, columns), self.sizes[1], self.config.data.complex_input, homogeneous)

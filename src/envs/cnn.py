"""`--env_name cnn`: the convolutional network of the singular-value paper."""

from torch import nn

from ..model.baselines import ConvolutionalNet
from .regression import FixedShapeEnvironment


class CnnEnvironment(FixedShapeEnvironment):
    description = "convolutional network"

    def build(self) -> nn.Module:
        task, rows, columns = self.domain.shapes[0]
        homogeneous = self.operations[task].spectral in ("eigenvalues", "singularvalues")
        return ConvolutionalNet((rows, columns), self.sizes[1], self.config.data.complex_input, homogeneous)

"""What the environments whose models output real numbers share."""

import math

import numpy as np
import torch.nn.functional as F
from torch import Tensor, nn

from ..config import EvalConfig
from ..linalg import Samples
from ..utils import UserError
from .base import Batch, Environment, Hypotheses, Shape, as_tensor, device_of, shape_of


class RegressionEnvironment(Environment):
    def apply(self, model: nn.Module, task: str, inputs: Tensor) -> Tensor:
        """(B, r, c) -> (B, p, q), differentiably."""
        return model(inputs).view(len(inputs), *self.output_shape(shape_of(task, inputs)))

    def encode(self, samples: Samples) -> Batch:
        return Batch(shape_of(samples.task, samples.inputs), (as_tensor(samples.inputs), as_tensor(samples.targets)))

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        return F.mse_loss(self.apply(model, batch.shape[0], batch.tensors[0]), batch.tensors[1])

    def decode(
        self, model: nn.Module, task: str, inputs: np.ndarray, search: EvalConfig, targets: np.ndarray | None = None
    ) -> Hypotheses:
        values = self.apply(model, task, as_tensor(inputs).to(device_of(model))).cpu().double().numpy()
        return Hypotheses(np.where(np.isfinite(values).all((1, 2), keepdims=True), values, np.nan)[:, None])


class FixedShapeEnvironment(RegressionEnvironment):
    """A baseline whose layers are sized for one task and one shape."""

    cells_per_batch = 2**14

    def check_shape(self, shape: Shape) -> None:
        super().check_shape(shape)
        task, rows, columns = only = self.domain.shapes[0]
        if shape != only:
            raise UserError(
                f"--env_name {self.config.run.env_name} takes one operation and one shape: "
                f"{task} on {rows}×{columns}, so not {shape[0]} on {shape[1]}×{shape[2]}"
            )

    @property
    def sizes(self) -> tuple[int, int]:
        """Entries in an input and in an output."""
        shape = self.domain.shapes[0]
        return shape[1] * shape[2], math.prod(self.output_shape(shape))

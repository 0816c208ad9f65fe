"""What the environments whose models output real numbers share."""

import math
from collections.abc import Callable, Mapping
from typing import ClassVar

import numpy as np
lazy import torch.nn.functional as F
lazy from torch import Tensor, nn

from ..config import Config, EvalConfig, Flags
from ..linalg import Operation, Samples
from ..utils import UserError
from .base import Batch, Domain, Environment, Hypotheses, Shape, as_tensor, device_of, shape_of

# The papers' baselines make plain passes over a fixed set, and are tested with their last weights.
BASELINE: Flags = {
    "optimizer": "adam,lr=0.001",
    "anneal": False,
    "clip_grad_norm": 0,
    "batch_size": 128,
    "epoch_size": 0,
}
THESIS_BASELINE: Flags = BASELINE | {"max_input_coeff": 1, "train_size": 2**14, "eval_size": 2**15, "eval_every": 100}


class RegressionEnvironment(Environment):
    """Its network maps (B, r, c) to (B, p, q). A subclass needs only a `name` and `build`."""

    def __init__(self, config: Config, operations: Mapping[str, Operation], domain: Domain) -> None:
        super().__init__(config, operations, domain)
        self._head = self.head()

    def head(self) -> nn.Module:
        """The weightless step from the network's output to the answers (B, p, q)."""
        return nn.Identity()

    def apply(self, model: nn.Module, task: str, inputs: Tensor) -> Tensor:
        """(B, r, c) -> (B, p, q), differentiably."""
        answers = self._head(model(inputs))
        wanted = (len(inputs), *self.output_shape(shape_of(task, inputs)))
        if answers.shape != wanted:
            raise UserError(f"the network of --env_name {self.name} gave shape {tuple(answers.shape)}, not {wanted}")
        return answers

    def encode(self, samples: Samples) -> Batch:
        return Batch(shape_of(samples.task, samples.inputs), (as_tensor(samples.inputs), as_tensor(samples.targets)))

    def loss(self, model: nn.Module, batch: Batch, spent: Tensor) -> Tensor:
        inputs, targets = batch.tensors
        answers = self.apply(model, batch.shape[0], inputs)
        if self.logarithmic_loss:
            return self.log_error(answers, targets, batch.shape)
        return F.mse_loss(answers, targets)

    def decode(
        self, model: nn.Module, task: str, inputs: np.ndarray, search: EvalConfig, targets: np.ndarray | None = None
    ) -> Hypotheses:
        answers = self.apply(model, task, as_tensor(inputs).to(device_of(model)))
        values = answers.cpu().double().numpy()
        finite = np.isfinite(values).all((1, 2), keepdims=True)
        return Hypotheses(np.where(finite, values, np.nan)[:, None])


class FixedShapeEnvironment(RegressionEnvironment):
    """Its layers are sized for one task and one shape, and give the answer's entries as a vector."""

    cells_per_batch = 2**14

    @property
    def shape(self) -> Shape:
        return self.domain.shapes[0]

    @property
    def sizes(self) -> tuple[int, int]:
        """Entries in an input and in an output."""
        return math.prod(self.shape[1:]), math.prod(self.output_shape(self.shape))

    def head(self) -> nn.Module:
        return nn.Unflatten(1, self.output_shape(self.shape))

    def check_shape(self, shape: Shape) -> None:
        super().check_shape(shape)
        if shape != self.shape:
            task, rows, columns = self.shape
            raise UserError(
                f"--env_name {self.name} takes one operation and one shape: "
                f"{task} on {rows}×{columns}, so not {shape[0]} on {shape[1]}×{shape[2]}"
            )


class UserModelEnvironment(FixedShapeEnvironment):
    """What `register_model` fills in."""

    build_network: ClassVar[Callable[[tuple[int, int], tuple[int, int]], nn.Module]]
    defaults = {"optimizer": "matrix,lr=0.003,warmup_updates=200", "batch_size": 256, "epoch_size": 200_000}
    logarithmic_loss = True

    def build(self) -> nn.Module:
        network = type(self).build_network(self.shape[1:], self.output_shape(self.shape))
        if not isinstance(network, nn.Module) or not list(network.parameters()):
            raise UserError(f"the function registered as {self.name} must return an nn.Module that has weights")
        return network

    def head(self) -> nn.Module:
        return nn.Identity()

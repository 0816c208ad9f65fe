"""What the trainer and the evaluator know about an environment."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from ..config import Config, EvalConfig
from ..linalg import Operation, Samples
from ..linalg.batch import largest
from ..utils import UserError

LARGEST = 1e30  # float32, with room for sums
ERROR_FLOOR = 0.1
Shape = tuple[str, int, int]  # task, rows, columns of an input


@dataclass(frozen=True)
class Domain:
    """What a model is trained on. It scales the model, and tells later which inputs are unfamiliar."""

    shapes: list[Shape]
    deviation: float  # of an input's entries
    smallest: float  # the least and the greatest magnitude of an input
    largest: float
    answer_scales: dict[str, float]  # by task, the typical mean magnitude of an answer's entries

    @classmethod
    def measure(cls, groups: Sequence[Samples], shapes: Iterable[Shape] = ()) -> Domain:
        found = {shape_of(group.task, group.inputs) for group in groups}
        sizes = np.concatenate([largest(group.inputs) for group in groups])
        power = np.concatenate([np.mean(np.abs(group.inputs) ** 2, (1, 2)) for group in groups]).mean()
        scales = {}
        for task in {group.task for group in groups}:
            means = np.concatenate([np.abs(group.targets).mean((1, 2)) for group in groups if group.task == task])
            scales[task] = float(np.median(means)) or 1.0
        return cls(
            sorted(found | set(shapes)), float(power**0.5) or 1.0, float(sizes.min()), float(sizes.max()), scales
        )

    @property
    def orders(self) -> list[int]:
        """Of each shape; for a rectangle, its shorter side."""
        return [min(shape[1:]) for shape in self.shapes]

    @property
    def size(self) -> int:
        return max(self.orders)

    def outside(self, inputs: np.ndarray) -> np.ndarray:
        """Which inputs are clearly larger or smaller than any that were measured."""
        sizes = largest(inputs)
        return (sizes > 1.05 * self.largest) | (sizes < 0.5 * self.smallest)


class Batch(NamedTuple):
    """Samples of one task and input shape, as the model takes them."""

    shape: Shape
    tensors: tuple[Tensor, ...]

    @property
    def size(self) -> int:
        return len(self.tensors[0])

    def take(self, rows: slice) -> Batch:
        return Batch(self.shape, tuple(tensor[rows] for tensor in self.tensors))

    def shuffled(self, rng: np.random.Generator) -> Batch:
        # In NumPy, like all work on a data thread: a torch kernel there would start a second team of
        # OpenMP threads, which makes training three times slower.
        order = rng.permutation(self.size)
        return Batch(self.shape, tuple(torch.from_numpy(tensor.numpy()[order]) for tensor in self.tensors))

    def to(self, device: torch.device) -> Batch:
        if device.type == "cuda":  # only a copy from pinned memory never waits for the device
            return Batch(
                self.shape, tuple(t.contiguous().pin_memory().to(device, non_blocking=True) for t in self.tensors)
            )
        return Batch(self.shape, tuple(tensor.to(device) for tensor in self.tensors))


class Hypotheses(NamedTuple):
    """K answers for each of B inputs, best first."""

    values: np.ndarray  # (B, K, p, q); NaN where the output was not a matrix of that shape
    target_log_probs: np.ndarray | None = None  # (B,), if targets were given and the model has a distribution
    ids: np.ndarray | None = None  # (B, K, L), if the model chose tokens one by one


def device_of(model: nn.Module) -> torch.device:
    return next(model.parameters()).device


class Environment(ABC):
    """Fixes how matrices are presented, and the model that reads them."""

    description: str
    any_shape = False  # whether a model is meant for shapes that it was not trained on
    logarithmic_loss = False
    cells_per_batch, largest_batch = 2**16, 2**12  # bound the default evaluation batch, counting each hypothesis

    def __init__(self, config: Config, operations: Mapping[str, Operation], domain: Domain) -> None:
        self.config, self.operations, self.domain = config, operations, domain
        for shape in domain.shapes:
            self.check_shape(shape)

    def output_shape(self, shape: Shape) -> tuple[int, int]:
        return self.operations[shape[0]].output_shape(*shape[1:])

    def check_shape(self, shape: Shape) -> None:
        """Refuse an input shape that the model cannot run on at all."""
        if shape[0] not in self.operations:
            raise UserError(f"this model computes {', '.join(self.operations)}, not {shape[0]}")
        self.output_shape(shape)

    def accept(self, samples: Samples) -> np.ndarray:
        """Which samples the environment can present. The others are redrawn."""
        return (largest(samples.inputs) < LARGEST) & (largest(samples.targets) < LARGEST)

    def batch_size(self, shape: Shape, search: EvalConfig) -> int:
        hypotheses = min(self.largest_batch, self.cells_per_batch // (shape[1] * shape[2]))
        return search.batch_size_eval or max(1, hypotheses // search.beam)

    def round_inputs(self, inputs: np.ndarray) -> np.ndarray:
        return inputs

    def round_targets(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def log_error(self, estimate: Tensor, targets: Tensor, shape: Shape) -> Tensor:
        """The mean of log(relative L1 error + a floor): it rewards every further digit, and forgives hopeless cases.

        Stacked results, such as values above vectors, differ in scale, so each is measured against itself.
        """
        columns = self.output_shape(shape)[1]
        sizes = [height * columns for height in self.operations[shape[0]].output_blocks(*shape[1:])]
        gaps, wanted = ((estimate.flatten(1) - targets.flatten(1)).abs(), targets.flatten(1).abs())
        pairs = zip(gaps.split(sizes, 1), wanted.split(sizes, 1), strict=True)
        errors = torch.stack([gap.sum(1) / block.sum(1).clamp_min(1e-20) for gap, block in pairs])
        return (errors + ERROR_FLOOR).log().mean()

    @abstractmethod
    def build(self) -> nn.Module:
        """A model with fresh weights."""

    @abstractmethod
    def encode(self, samples: Samples) -> Batch: ...

    @abstractmethod
    def loss(self, model: nn.Module, batch: Batch) -> Tensor: ...

    @abstractmethod
    def decode(
        self, model: nn.Module, task: str, inputs: np.ndarray, search: EvalConfig, targets: np.ndarray | None = None
    ) -> Hypotheses:
        """Answer `inputs` (B, r, c). `targets` are only scored for their likelihood, never used to choose."""


def shape_of(task: str, inputs: np.ndarray | Tensor) -> Shape:
    return task, inputs.shape[1], inputs.shape[2]


def as_tensor(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array.astype(np.complex64 if np.iscomplexobj(array) else np.float32))

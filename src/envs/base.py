"""What the trainer and the evaluator know about an environment."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Set
from typing import ClassVar, NamedTuple

import numpy as np
lazy import torch
lazy from torch import Tensor, nn

from ..config import FLAGS, Config, DataConfig, EvalConfig, Flags
from ..linalg import Operation, Problem, Samples, build_operations
from ..linalg.batch import largest
from ..utils import UserError
from .domain import Domain, Shape, shape_of

__all__ = ["Batch", "Domain", "Environment", "Hypotheses", "Shape", "as_tensor", "device_of", "shape_of"]

LARGEST = 1e30  # float32, with room for sums
ERROR_FLOOR = 0.1  # below this relative error the loss turns from logarithmic to linear


def is_spectral(given: Flags) -> bool:
    """Whether the operation that these flags name is a function of a matrix, or gives its spectrum."""
    named = DataConfig(**{name: given[name] for name in ("operation", "function") if name in given})
    return all(operation.spectral for operation in build_operations(named).values())


class Batch(NamedTuple):
    """Samples of one task and input shape, as the model takes them. Each tensor has one row for each sample."""

    shape: Shape
    tensors: "tuple[Tensor, ...]"  # noqa: UP037  # NamedTuple reads its annotations, which would import torch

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
        tensors = self.tensors
        pinned = device.type == "cuda"  # only a copy from pinned memory never waits for the device
        if pinned:
            tensors = tuple(tensor.contiguous().pin_memory() for tensor in tensors)
        return Batch(self.shape, tuple(tensor.to(device, non_blocking=pinned) for tensor in tensors))


class Hypotheses(NamedTuple):
    """K answers for each of B inputs, best first."""

    values: np.ndarray  # (B, K, p, q); NaN where the output was not a matrix of that shape
    target_log_probs: np.ndarray | None = None  # (B,), if targets were given and the model has a distribution
    ids: np.ndarray | None = None  # (B, K, L), if the model chose tokens one by one


class Environment(ABC):
    """One record of everything that `--env_name` chooses: flags, defaults, precision, batches, model and loss.

    The class methods act before there is data. An instance belongs to one run.
    """

    name: ClassVar[str] = ""
    description: ClassVar[str] = "your model"
    flags: ClassVar[frozenset[str]] = frozenset({"precision", "fp16", "amp"})  # the optional ones that it reads
    defaults: ClassVar[Flags] = {}  # where they differ from the flags' own
    supports_bf16 = False  # whether the model loses no accuracy in bf16 and TF32: it must not carry values
    any_shape = False  # whether a model is meant for shapes that it was not trained on
    logarithmic_loss = False  # such a loss stays small when it diverges
    cells_per_batch = 2**16  # these two bound the default evaluation batch, counting each hypothesis
    largest_batch = 2**12

    @classmethod
    def takes(cls, flag: str) -> bool:
        return flag in cls.flags or not FLAGS[flag].metadata["optional"]

    @classmethod
    def recipe(cls, given: Flags) -> Flags:
        """The defaults, adapted to the flags that the user gave."""
        return dict(cls.defaults)

    @classmethod
    def interpret(cls, flags: Flags, given: Flags) -> Flags:
        """The last word on a run's flags, of which the user has just set `given`."""
        return flags

    @classmethod
    def problem(cls, config: Config) -> Problem:
        """What the run learns. This refuses flags that no model of the environment could meet."""
        return Problem(config.data)

    @classmethod
    def fit(cls, config: Config, domain: Domain, chosen: Set[str]) -> Config:
        """Set the defaults that depend on the measured data. The `chosen` flags must stay as they are."""
        return config

    def __init__(self, config: Config, operations: Mapping[str, Operation], domain: Domain) -> None:
        self.config = config
        self.operations = operations
        self.domain = domain
        for shape in domain.shapes:
            self.check_shape(shape)

    @abstractmethod
    def build(self) -> nn.Module:
        """A model with fresh weights."""

    @abstractmethod
    def encode(self, samples: Samples) -> Batch:
        """The tensors that `loss` needs. This runs on a data thread, so it should work in NumPy."""

    @abstractmethod
    def loss(self, model: nn.Module, batch: Batch, spent: Tensor) -> Tensor:
        """The batch's mean loss. `spent`, a scalar, is the share of the training budget that is used."""

    @abstractmethod
    def decode(
        self, model: nn.Module, task: str, inputs: np.ndarray, search: EvalConfig, targets: np.ndarray | None = None
    ) -> Hypotheses:
        """Answer `inputs` (B, r, c). `targets` are only scored for their likelihood, never used to choose."""

    def for_inference(self, model: nn.Module) -> nn.Module:
        """The model that `decode` takes, where training holds it in another form."""
        return model

    def output_shape(self, shape: Shape) -> tuple[int, int]:
        task, rows, columns = shape
        return self.operations[task].output_shape(rows, columns)

    def check_shape(self, shape: Shape) -> None:
        """Refuse an input shape that the model cannot run on at all."""
        if shape[0] not in self.operations:
            raise UserError(f"this model computes {', '.join(self.operations)}, not {shape[0]}")
        self.output_shape(shape)

    def check_samples(self, groups: list[Samples]) -> None:  # noqa: B027
        """Refuse a set on which a score would mean nothing."""

    def accept(self, samples: Samples) -> np.ndarray:
        """Which samples the environment can present. The others are redrawn."""
        return (largest(samples.inputs) < LARGEST) & (largest(samples.targets) < LARGEST)

    def round_inputs(self, inputs: np.ndarray) -> np.ndarray:
        return inputs

    def round_targets(self, targets: np.ndarray) -> np.ndarray:
        return targets

    def batch_size(self, shape: Shape, search: EvalConfig) -> int:
        """The matrices to decode at once."""
        _, rows, columns = shape
        hypotheses = min(self.largest_batch, self.cells_per_batch // (rows * columns))
        return search.batch_size_eval or max(1, hypotheses // search.beam)

    def weight_count(self, model: nn.Module) -> int:
        """The weights that take part in an answer."""
        return sum(parameter.numel() for parameter in model.parameters())

    def positions(self, shape: Shape) -> int:
        """How often the model uses each weight on one matrix, roughly."""
        return 1

    def work(self, model: nn.Module, count: int) -> int:
        """The multiplications in answering `count` matrices, roughly."""
        layers = (module for module in model.modules() if not isinstance(module, nn.Embedding))
        weights = sum(parameter.numel() for layer in layers for parameter in layer.parameters(recurse=False))
        return count * weights * max(map(self.positions, self.domain.shapes))

    def log_error(self, estimate: Tensor, targets: Tensor, shape: Shape) -> Tensor:
        """The mean of log(relative L1 error + a floor): it rewards every further digit, and forgives hopeless cases.

        Stacked results, such as values above vectors, differ in scale, so each is measured against itself.
        """
        task, rows, columns = shape
        width = self.output_shape(shape)[1]
        sizes = [height * width for height in self.operations[task].output_blocks(rows, columns)]
        gaps = (estimate.flatten(1) - targets.flatten(1)).abs().split(sizes, 1)
        magnitudes = targets.flatten(1).abs().split(sizes, 1)
        errors = [gap.sum(1) / block.sum(1).clamp_min(1e-20) for gap, block in zip(gaps, magnitudes, strict=True)]
        return (torch.stack(errors) + ERROR_FLOOR).log().mean()


def device_of(model: nn.Module) -> torch.device:
    return next(model.parameters()).device


def as_tensor(array: np.ndarray) -> Tensor:
    """In single precision, which every device has."""
    return torch.from_numpy(array.astype(np.complex64 if np.iscomplexobj(array) else np.float32))

"""What a model is trained on."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
lazy from torch import Tensor

from ..linalg import Samples
from ..linalg.batch import largest

type Shape = tuple[str, int, int]  # task, rows, columns of an input


def shape_of(task: str, inputs: np.ndarray | Tensor) -> Shape:
    return task, inputs.shape[1], inputs.shape[2]


def describe_sizes(shapes: Iterable[Shape]) -> str:
    """Such as "3×3", or "2×2 to 5×5"."""
    sizes = [f"{rows}×{columns}" for rows, columns in sorted({shape[1:] for shape in shapes})]
    return sizes[0] if len(sizes) == 1 else f"{sizes[0]} to {sizes[-1]}"


@dataclass(frozen=True)
class Domain:
    """The shapes and scales of the training data, from which a model takes its own."""

    shapes: list[Shape]
    deviation: float  # of an input's entries
    smallest: float  # the least and the greatest magnitude of an input
    largest: float
    answer_scales: dict[str, float]  # by task, the typical mean magnitude of an answer's entries

    @classmethod
    def measure(cls, groups: Sequence[Samples], shapes: Iterable[Shape] = ()) -> Domain:
        """`shapes` are those that training will see besides the groups' own."""
        found = {shape_of(group.task, group.inputs) for group in groups}
        magnitudes = np.concatenate([largest(group.inputs) for group in groups])
        mean_squares = np.concatenate([np.mean(np.abs(group.inputs) ** 2, (1, 2)) for group in groups])
        answer_scales = {}
        for task in {group.task for group in groups}:
            means = np.concatenate([np.abs(group.targets).mean((1, 2)) for group in groups if group.task == task])
            answer_scales[task] = float(np.median(means)) or 1.0
        return cls(
            shapes=sorted(found | set(shapes)),
            deviation=float(mean_squares.mean() ** 0.5) or 1.0,
            smallest=float(magnitudes.min()),
            largest=float(magnitudes.max()),
            answer_scales=answer_scales,
        )

    @property
    def orders(self) -> list[int]:
        """Of each shape; for a rectangle, its shorter side."""
        return [min(shape[1:]) for shape in self.shapes]

    @property
    def size(self) -> int:
        return max(self.orders)

    def outside(self, inputs: np.ndarray) -> np.ndarray:
        """Which inputs are over 5% larger than, or under half of, any that were measured."""
        magnitudes = largest(inputs)
        return (magnitudes > 1.05 * self.largest) | (magnitudes < 0.5 * self.smallest)

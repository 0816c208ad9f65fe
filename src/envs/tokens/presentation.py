"""The token form of a run's samples: its two encodings and length limits. No torch."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from ...config import Config
from ...linalg import Operation, Samples
from ...utils import UserError
from .encodings import Encoding, parse_encoding
from .vocabulary import Vocabulary


class Presentation:
    def __init__(self, config: Config, operations: Mapping[str, Operation]) -> None:
        self.limits = config.sequence
        self.operations = operations
        self.source = parse_encoding(self.limits.input_encoding)
        self.target = parse_encoding(self.limits.output_encoding)
        self._lettered = config.data.operation == "cotraining"

    @cached_property
    def vocabulary(self) -> Vocabulary:
        return Vocabulary(self.source, self.target, self.limits.max_encoder_dimension)

    def letter(self, task: str) -> str:
        return self.operations[task].letter if self._lettered else ""

    def longest(self, encoding: Encoding, shape: tuple[int, ...]) -> int:
        """Tokens in a matrix with no zeros, less the opening and closing ones."""
        return self._lettered + 2 + shape[0] * shape[1] * encoding.width

    def length(self, task: str, rows: int, columns: int) -> int:
        """Tokens in the longer side of a sample."""
        answer = self.operations[task].output_shape(rows, columns)
        return max(self.longest(self.source, (rows, columns)), self.longest(self.target, answer))

    def check_lengths(self, task: str, rows: int, columns: int) -> None:
        """Refuse limits that an ordinary sample of this shape would break."""
        answer = self.operations[task].output_shape(rows, columns)
        if max(rows, columns, *answer) > self.limits.max_encoder_dimension:
            raise UserError(f"a {rows}×{columns} input needs --max_encoder_dimension {max(rows, columns, *answer)}")
        needs = {
            "max_len": self.length(task, rows, columns) + 1,
            "max_output_len": self.longest(self.target, answer) + 2,
        }
        for name, needed in needs.items():
            if 0 <= getattr(self.limits, name) < needed:
                raise UserError(
                    f"--{name} {getattr(self.limits, name)} is too short for {task} on {rows}×{columns} "
                    f"in these encodings; give at least {needed}"
                )

    def accept(self, samples: Samples) -> np.ndarray:
        """Which samples both encodings can write."""
        return self.source.fits(samples.inputs) & self.target.fits(samples.targets)

    def input_ids(self, task: str, inputs: np.ndarray) -> np.ndarray:
        return self.vocabulary.source.write(inputs, self.letter(task))

    def target_ids(self, task: str, targets: np.ndarray) -> np.ndarray:
        return self.vocabulary.target.write(targets, self.letter(task))

"""What the two transformer environments share."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ..config import Config, EvalConfig
from ..linalg import Operation, Samples
from ..model.attention import Attention
from .base import Domain, Environment, Shape
from .tokens.presentation import Presentation


class Generated(NamedTuple):
    """One hypothesis, as the model wrote it."""

    tokens: str
    log_prob: float
    matrix: np.ndarray


class SequenceEnvironment(Environment):
    def __init__(self, config: Config, operations: Mapping[str, Operation], domain: Domain) -> None:
        self.tokens = Presentation(config, operations)
        super().__init__(config, operations, domain)

    def check_shape(self, shape: Shape) -> None:
        super().check_shape(shape)
        self.tokens.check_lengths(*shape)

    def accept(self, samples: Samples) -> np.ndarray:
        return super().accept(samples) & self.tokens.accept(samples)

    def round_inputs(self, inputs: np.ndarray) -> np.ndarray:
        return self.tokens.source.round(inputs)

    def round_targets(self, targets: np.ndarray) -> np.ndarray:
        return self.tokens.target.round(targets)

    @abstractmethod
    def log_probs(self, model: nn.Module, samples: Samples) -> np.ndarray:
        """The log-probability of each target's whole token sequence."""

    def generate(self, model: nn.Module, task: str, inputs: np.ndarray, search: EvalConfig) -> list[list[Generated]]:
        """For each input, its well-formed hypotheses, best first."""
        generated: list[list[Generated]] = [[] for _ in inputs]
        for values in self.decode(model, task, inputs, search).values.swapaxes(0, 1):
            rows = np.flatnonzero(np.isfinite(values).all((1, 2)))
            if len(rows):
                texts = self.tokens.vocabulary.text(self.tokens.target_ids(task, values[rows]))
                scores = self.log_probs(model, Samples(task, inputs[rows], values[rows]))
                for row, text, score in zip(rows, texts, scores, strict=True):
                    generated[row].append(Generated(text, float(score), values[row]))
        return generated

    def attention(self, model: nn.Module, samples: Samples) -> dict[str, np.ndarray]:
        """Each attention layer's weights (B, heads, queries, keys) while the model reads these inputs and targets."""
        layers = {name: module for name, module in model.named_modules() if isinstance(module, Attention)}
        try:
            for layer in layers.values():
                layer.maps = []
            self.log_probs(model, samples)
            return {name: torch.cat(layer.maps or []).float().cpu().numpy() for name, layer in layers.items()}
        finally:
            for layer in layers.values():
                layer.maps = None

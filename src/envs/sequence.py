"""What the environments that write tokens share."""

from abc import abstractmethod
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
lazy import torch
lazy from torch import nn

from ..config import FLAGS, Config, EvalConfig, pick
from ..linalg import Operation, Problem, Samples, relative_error
from ..linalg.batch import largest
from ..utils import UserError
from .base import Domain, Environment, Shape
from .tokens.presentation import Presentation
lazy from ..model.attention import Attention

MOST_UNDERFLOW = 0.01  # the share of a set that may be too small for its encoding


class Generated(NamedTuple):
    """One hypothesis, as the model wrote it."""

    tokens: str
    log_prob: float
    matrix: np.ndarray


def _underflows(rounded: Callable[[np.ndarray], np.ndarray], matrices: np.ndarray, tolerance: float) -> np.ndarray:
    """Which matrices rounding moves past the tolerance, and much further than if they were of order one."""
    scales = largest(matrices)[:, None, None]
    scaled = matrices / np.where(scales > 0, scales, 1)
    usual = relative_error(rounded(scaled), scaled).max()
    return relative_error(rounded(matrices), matrices) > max(tolerance, 3 * usual)


class SequenceEnvironment(Environment):
    flags = Environment.flags | {
        *pick(FLAGS, "sequence"),
        *("enc_emb_dim", "dec_emb_dim", "n_enc_layers", "n_dec_layers", "n_enc_heads", "n_dec_heads"),
        *("dropout", "attention_dropout", "beam_eval", "beam_size"),
        *("export_data", "reload_data", "reload_size", "eval_data"),
    }

    @classmethod
    def problem(cls, config: Config) -> Problem:
        """Less the shapes that --max_len rules out. Limits that leave none, or cut an answer, are refused."""
        problem = super().problem(config)
        tokens = Presentation(config, problem.operations)
        if fitting := [shape for shape in problem.shapes() if tokens.length(*shape) < config.sequence.max_len]:
            problem.restrict(fitting)
        if not config.source.from_files:
            for shape in problem.shapes():
                tokens.check_lengths(*shape)
        return problem

    def __init__(self, config: Config, operations: Mapping[str, Operation], domain: Domain) -> None:
        self.tokens = Presentation(config, operations)
        super().__init__(config, operations, domain)

    def check_shape(self, shape: Shape) -> None:
        super().check_shape(shape)
        self.tokens.check_lengths(*shape)

    def check_samples(self, groups: list[Samples]) -> None:
        """Scores compare rounded numbers, so a set that rounds to zero would give any model 100%."""
        tolerance = self.config.eval.float_tolerance
        lost = {
            "input": [_underflows(self.round_inputs, group.inputs, tolerance) for group in groups],
            "output": [_underflows(self.round_targets, group.targets, tolerance) for group in groups],
        }
        for side, masks in lost.items():
            if (share := np.concatenate(masks).mean()) > MOST_UNDERFLOW:
                encoding = getattr(self.config.sequence, f"{side}_encoding")
                raise UserError(
                    f"{share:.0%} of the {side}s are too small for --{side}_encoding {encoding}, which rounds their "
                    "digits away; choose an encoding with a wider range, such as P1000, or larger matrix entries"
                )

    def accept(self, samples: Samples) -> np.ndarray:
        return super().accept(samples) & self.tokens.accept(samples)

    def round_inputs(self, inputs: np.ndarray) -> np.ndarray:
        return self.tokens.source.round(inputs)

    def round_targets(self, targets: np.ndarray) -> np.ndarray:
        return self.tokens.target.round(targets)

    def positions(self, shape: Shape) -> int:
        _, rows, columns = shape
        return rows * columns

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

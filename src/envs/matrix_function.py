"""`--env_name matrix_function`: the number-aware transformer."""

import math
from collections.abc import Set

import numpy as np
lazy import torch.nn.functional as F
lazy from torch import Tensor, nn

from ..config import Config, EvalConfig, Flags
from ..linalg import Samples
from ..utils import UserError
from .base import Batch, Domain, Hypotheses, Shape, as_tensor, device_of, is_spectral, shape_of
from .equivariant import POLYNOMIAL_FLAGS, fit_polynomials
from .sequence import SequenceEnvironment
lazy from ..model.number_transformer import MAX_SIZE, Encoded, NumberTransformer, StackSize, Stem, TaskLayout
lazy from ..model.spectral import SpectralNet
lazy from .tokens.code_words import intervals, search_words

# Where no equivariant layers lead the encoder, its attention and product layers do all the work.
DEEP_ENCODER: Flags = {
    "enc_emb_dim": 48,
    "n_enc_layers": 3,
    "optimizer": "matrix,lr=0.008,warmup_updates=200",
    "batch_size": 128,
    "decoder_share": 0.25,
    "epoch_size": 200_000,
}
LIKELIHOOD_WEIGHT = 0.25
LIKELIHOOD_KNEE = 20  # nats, above which the loss turns logarithmic, so that no wild estimate swamps a batch


class NumberEnvironment(SequenceEnvironment):
    name = "matrix_function"
    description = "number-aware transformer"
    flags = SequenceEnvironment.flags | POLYNOMIAL_FLAGS | {"product_layers", "decoder_share"}
    defaults = {"validation_metrics": "_valid_numeric_error"}
    logarithmic_loss = True
    cells_per_batch = 2**17
    largest_batch = 2**11

    @classmethod
    def recipe(cls, given: Flags) -> Flags:
        if is_spectral(given) and given.get("n_poly_layers") != 0:
            return super().recipe(given)
        return DEEP_ENCODER | super().recipe(given)

    @classmethod
    def fit(cls, config: Config, domain: Domain, chosen: Set[str]) -> Config:
        return fit_polynomials(config, domain, chosen)

    def check_shape(self, shape: Shape) -> None:
        super().check_shape(shape)
        layout = self._layout(shape)
        if max(shape[1], *layout.widths, *layout.heights, layout.columns) > MAX_SIZE:
            raise UserError(f"this model takes matrices up to {MAX_SIZE}×{MAX_SIZE}, not {shape[1]}×{shape[2]}")

    def _layout(self, shape: Shape) -> TaskLayout:
        task, rows, columns = shape
        operation = self.operations[task]
        widths = operation.operand_widths(rows, columns)
        heights = operation.output_blocks(rows, columns)
        return TaskLayout(task, widths, heights, self.output_shape(shape)[1])

    def _stem(self, task: str) -> Stem:
        model = self.config.model
        domain = self.domain
        spectral = None
        if (kind := self.operations[task].spectral) and model.n_poly_layers:
            sizes = model.poly_width, model.n_poly_layers, model.poly_degree
            spectral = SpectralNet(kind, *sizes, domain.deviation, domain.size)
        return Stem(model.enc_emb_dim, spectral, domain.answer_scales.get(task, 1.0))

    def build(self) -> nn.Module:
        model = self.config.model
        return NumberTransformer(
            stems={task: self._stem(task) for task in self.operations},
            encoder=StackSize(model.enc_emb_dim, model.n_enc_layers, model.n_enc_heads),
            decoder=StackSize(model.dec_emb_dim, model.n_dec_layers, model.n_dec_heads),
            scale=self.domain.deviation,
            product=model.product_layers,
            dropout=model.dropout,
            attention_dropout=model.attention_dropout,
        )

    def encode(self, samples: Samples) -> Batch:
        codes = self.tokens.target.codes(samples.targets).reshape(len(samples), -1)
        arrays = self.round_inputs(samples.inputs), *intervals(self.tokens.target, codes)
        return Batch(shape_of(samples.task, samples.inputs), tuple(map(as_tensor, arrays)))

    def _log_probs(self, model: NumberTransformer, encoded: Encoded, targets: tuple[Tensor, ...]) -> Tensor:
        """(B, T), for the numbers that `intervals` describes. The header is certain, given the input's shape."""
        mixture = model.decode(encoded, F.pad(targets[0][:, :-1], (1, 0)))
        return mixture.log_mass(*(part[None] for part in targets))[0]

    def loss(self, model: nn.Module, batch: Batch, spent: Tensor) -> Tensor:
        assert isinstance(model, NumberTransformer)
        decoded = math.ceil(self.config.train.decoder_share * batch.size)
        inputs, targets, *_ = batch.tensors
        estimate, encoded = model.encode(inputs, self._layout(batch.shape), decoded)
        log_probs = self._log_probs(model, encoded, batch.take(slice(decoded)).tensors[1:])
        likelihood_loss = LIKELIHOOD_KNEE * (-log_probs / LIKELIHOOD_KNEE).log1p().mean()
        return self.log_error(estimate, targets, batch.shape) + LIKELIHOOD_WEIGHT * likelihood_loss

    def log_probs(self, model: nn.Module, samples: Samples) -> np.ndarray:
        assert isinstance(model, NumberTransformer)
        batch = self.encode(samples).to(device_of(model))
        _, encoded = model.encode(batch.tensors[0], self._layout(batch.shape))
        return self._log_probs(model, encoded, batch.tensors[1:]).sum(1).cpu().numpy()

    def decode(
        self, model: nn.Module, task: str, inputs: np.ndarray, search: EvalConfig, targets: np.ndarray | None = None
    ) -> Hypotheses:
        assert isinstance(model, NumberTransformer)
        device = device_of(model)
        shape = shape_of(task, inputs)
        encoding = self.tokens.target
        rounded = as_tensor(self.round_inputs(inputs)).to(device)
        estimate, encoded = model.encode(rounded, self._layout(shape))
        codes, exists = search_words(model, encoded, encoding, search.beam)
        exists = exists & estimate.isfinite().all(1, keepdim=True).cpu()
        values = np.where(exists.numpy()[..., None], encoding.values(codes.numpy()), np.nan)
        log_probs = None
        if targets is not None:
            wanted = self.encode(Samples(task, inputs, targets)).to(device).tensors[1:]
            log_probs = self._log_probs(model, encoded, wanted).sum(1).cpu().numpy()
        return Hypotheses(values.reshape(*values.shape[:2], *self.output_shape(shape)), log_probs)

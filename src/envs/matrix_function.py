"""`--env_name matrix_function`: the number-aware transformer."""

import math

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..config import EvalConfig
from ..linalg import Samples
from ..model.attention import Cache
from ..model.mixture import Mixture
from ..model.number_transformer import MAX_SIZE, Encoded, Layout, NumberTransformer, Size, Stem
from ..model.spectral import SpectralNet
from ..utils import UserError
from .base import LARGEST, Batch, Hypotheses, Shape, as_tensor, device_of, shape_of
from .encodings import Encoding
from .search import beam_search
from .sequence import SequenceEnvironment

LIKELIHOOD_WEIGHT = 0.25
SURPRISE_KNEE = 20  # nats


def intervals(encoding: Encoding, codes: np.ndarray) -> list[np.ndarray]:
    """Each code's value, and how far below and above it numbers still round to it. The end codes take the tails."""
    before, values, after = (encoding.values(codes + step) for step in (-1, 0, 1))
    below = np.where(codes <= -encoding.top, LARGEST, (values - before) / 2)
    above = np.where(codes >= encoding.top, LARGEST, (after - values) / 2)
    return [values, below, above]


def rank(mixture: Mixture, encoding: Encoding, codes: np.ndarray) -> Tensor:
    """The score that decoding maximises: the log of each code word's mean density.

    Probability alone would favour 1.00 over 0.999, whose interval is ten times narrower. Zero's point mass has no
    width, so it is spread like the densest component, and wins if it is the more probable of the two.
    """
    values, below, above = (torch.from_numpy(part) for part in intervals(encoding, codes))
    densest = (mixture.log_weights - mixture.spreads.log()).argmax(-1, keepdim=True)
    widths = torch.where(values == 0, (below + above).maximum(4 * mixture.spreads.gather(-1, densest)), below + above)
    return mixture.log_mass(values, below, above) - widths.log()


class _Stepper:
    def __init__(self, model: NumberTransformer, encoded: Encoded, encoding: Encoding) -> None:
        self.model, self.encoded, self.encoding = model, encoded, encoding
        self.caches = [Cache(encoded.estimate.shape[1]) for _ in encoded.sources]

    def step(self, previous: Tensor, width: int) -> tuple[Tensor, Tensor]:
        values = as_tensor(self.encoding.values(previous.numpy()).clip(-LARGEST, LARGEST))
        decoded = self.model.decode(self.encoded, values[:, None].to(self.encoded.scale.device), self.caches)
        mixture = Mixture(*(field[:, 0].cpu().double() for field in decoded))
        # The best words lie next to a mode of the density, or at zero.
        near = self.encoding.codes(mixture.modes().numpy())[..., None] + np.arange(1 - width, width)
        codes = np.pad(near.reshape(len(near), -1), ((0, 0), (0, 1)))
        codes = np.sort(codes.clip(-self.encoding.top, self.encoding.top))
        scores = rank(mixture, self.encoding, codes).float().nan_to_num(-math.inf, neginf=-math.inf)
        scores[:, 1:].masked_fill_(torch.from_numpy(codes[:, 1:] == codes[:, :-1]), -math.inf)
        scores, index = scores.topk(width)
        return torch.from_numpy(codes).gather(1, index), scores

    def reorder(self, rows: Tensor) -> None:
        for cache in self.caches:
            cache.reorder(rows.to(self.encoded.scale.device))


class NumberEnvironment(SequenceEnvironment):
    description = "number-aware transformer"
    logarithmic_loss = True
    cells_per_batch = 2**15

    def check_shape(self, shape: Shape) -> None:
        super().check_shape(shape)
        layout = self._layout(shape)
        if max(shape[1], *layout.widths, *layout.heights, layout.columns) > MAX_SIZE:
            raise UserError(f"this model takes matrices up to {MAX_SIZE}×{MAX_SIZE}, not {shape[1]}×{shape[2]}")

    def _layout(self, shape: Shape) -> Layout:
        operation, size = self.operations[shape[0]], shape[1:]
        return Layout(
            shape[0], operation.operand_widths(*size), operation.output_blocks(*size), self.output_shape(shape)[1]
        )

    def build(self) -> nn.Module:
        m, deviation = self.config.model, self.domain.deviation
        stems = {}
        for task, operation in self.operations.items():
            kind = operation.spectral if m.n_poly_layers else None
            spectral = (
                SpectralNet(kind, m.poly_width, m.n_poly_layers, m.poly_degree, deviation, self.domain.size)
                if kind
                else None
            )
            stems[task] = Stem(m.enc_emb_dim, spectral, self.domain.answer_scales.get(task, 1.0))
        encoder = Size(m.enc_emb_dim, m.n_enc_layers, m.n_enc_heads)
        decoder = Size(m.dec_emb_dim, m.n_dec_layers, m.n_dec_heads)
        return NumberTransformer(stems, encoder, decoder, deviation, m.product_layers, m.dropout, m.attention_dropout)

    def encode(self, samples: Samples) -> Batch:
        codes = self.tokens.target.codes(samples.targets).reshape(len(samples), -1)
        arrays = self.round_inputs(samples.inputs), *intervals(self.tokens.target, codes)
        return Batch(shape_of(samples.task, samples.inputs), tuple(map(as_tensor, arrays)))

    def _log_probs(self, model: NumberTransformer, encoded: Encoded, targets: tuple[Tensor, ...]) -> Tensor:
        """(B, T), for the numbers that `intervals` describes. The header is certain, given the input's shape."""
        mixture = model.decode(encoded, F.pad(targets[0][:, :-1], (1, 0)))
        return mixture.log_mass(*(part[..., None] for part in targets))[..., 0]

    def loss(self, model: nn.Module, batch: Batch) -> Tensor:
        assert isinstance(model, NumberTransformer)
        decoded = math.ceil(self.config.train.decoder_share * batch.size)
        estimate, encoded = model.encode(batch.tensors[0], self._layout(batch.shape), decoded)
        surprise = -self._log_probs(model, encoded, batch.take(slice(decoded)).tensors[1:])
        # The logarithm keeps one wild estimate from swamping the batch's gradient.
        tempered = SURPRISE_KNEE * (surprise / SURPRISE_KNEE).log1p().mean()
        return self.log_error(estimate, batch.tensors[1], batch.shape) + LIKELIHOOD_WEIGHT * tempered

    def log_probs(self, model: nn.Module, samples: Samples) -> np.ndarray:
        assert isinstance(model, NumberTransformer)
        batch = self.encode(samples).to(device_of(model))
        _, encoded = model.encode(batch.tensors[0], self._layout(batch.shape))
        return self._log_probs(model, encoded, batch.tensors[1:]).sum(1).cpu().numpy()

    def decode(
        self, model: nn.Module, task: str, inputs: np.ndarray, search: EvalConfig, targets: np.ndarray | None = None
    ) -> Hypotheses:
        assert isinstance(model, NumberTransformer)
        device, shape, encoding = device_of(model), shape_of(task, inputs), self.tokens.target
        estimate, encoded = model.encode(as_tensor(self.round_inputs(inputs)).to(device), self._layout(shape))
        start = torch.zeros(len(inputs), dtype=torch.int64)
        codes, exists = beam_search(_Stepper(model, encoded, encoding), start, estimate.shape[1], search.beam)
        exists = exists & estimate.isfinite().all(1, keepdim=True).cpu()
        values = np.where(exists.numpy()[..., None], encoding.values(codes.numpy()), np.nan)
        log_probs = None
        if targets is not None:
            wanted = self.encode(Samples(task, inputs, targets)).to(device).tensors[1:]
            log_probs = self._log_probs(model, encoded, wanted).sum(1).cpu().numpy()
        return Hypotheses(values.reshape(*values.shape[:2], *self.output_shape(shape)), log_probs)

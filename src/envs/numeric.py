"""`--env_name numeric`: LAWT's token transformer."""

import numpy as np
lazy import torch
lazy import torch.nn.functional as F
lazy from torch import Tensor, nn

from ..config import FLAGS, DataConfig, EvalConfig, Flags, pick
from ..config.lawt import EIGEN_OPERATIONS, FAMILY_OPERATIONS, LAWT_DEFAULTS, OWN_OPERATIONS
from ..linalg import FAMILIES, Samples, ignored_flags
from ..utils import UserError, log
from .base import Batch, Hypotheses, Shape, device_of, shape_of
from .sequence import SequenceEnvironment
from .tokens.vocabulary import END, PAD
lazy from ..model.attention import Cache, KeysValues
lazy from ..model.cross_entropy import log_prob
lazy from ..model.token_transformer import POSITIONS, Stack, TokenTransformer
lazy from .tokens.search import beam_search

EIGEN_FLAGS = ("eigen_distribution", "eigen_test_distribution", "additional_test_distributions", "eval_distrib")
SLACK = 8  # tokens past the longest right answer, for mantissas with too many digits


class _Stepper:
    def __init__(self, decoder: Stack, sources: list[KeysValues], mask: Tensor | None, steps: int) -> None:
        self.decoder = decoder
        self.sources = sources
        self.mask = mask
        self.caches = [Cache(steps) for _ in sources]

    def step(self, previous: Tensor, width: int) -> tuple[Tensor, Tensor]:
        logits = self.decoder.proj(self.decoder(previous[:, None], self.mask, self.sources, self.caches)[:, 0])
        scores, ids = logits.max(1, keepdim=True) if width == 1 else logits.float().log_softmax(1).topk(width)
        return ids, scores

    def reorder(self, rows: Tensor) -> None:
        for cache in self.caches:
            cache.reorder(rows)


class TokenEnvironment(SequenceEnvironment):
    """The published model with plain cross-entropy, and no recipe: `numeric` and `tokens` each add theirs."""

    flags = SequenceEnvironment.flags | {
        "share_inout_emb",
        "sinusoidal_embeddings",
        "beam_length_penalty",
        "beam_early_stopping",
    }
    supports_bf16 = True
    cells_per_batch = 2**13
    largest_batch = 2**9

    def positions(self, shape: Shape) -> int:
        return self.tokens.length(*shape)

    def check_shape(self, shape: Shape) -> None:
        super().check_shape(shape)
        if (length := self.tokens.length(*shape) + 2) > POSITIONS:
            raise UserError(f"{shape[1]}×{shape[2]} takes {length} tokens, but the model has {POSITIONS} positions")

    def accept(self, samples: Samples) -> np.ndarray:
        return self.tokens.accept(samples)  # no value is ever held in float32

    def build(self) -> nn.Module:
        model = self.config.model
        words = len(self.tokens.vocabulary.words)
        shared = model.dropout, model.attention_dropout, model.sinusoidal_embeddings
        encoder = Stack(words, model.enc_emb_dim, model.n_enc_layers, model.n_enc_heads, *shared)
        decoder = Stack(words, model.dec_emb_dim, model.n_dec_layers, model.n_dec_heads, *shared, model.enc_emb_dim)
        return TokenTransformer(encoder, decoder, model.share_inout_emb)

    def _inputs(self, task: str, inputs: np.ndarray) -> Tensor:
        return torch.from_numpy(np.pad(self.tokens.input_ids(task, inputs), ((0, 0), (1, 0)), constant_values=END))

    def weight_count(self, model: nn.Module) -> int:
        """Less the positions that no sequence reaches."""
        assert isinstance(model, TokenTransformer)
        reached = max(self.tokens.length(*shape) for shape in self.domain.shapes) + 2
        tables = (model.encoder.position_embeddings, model.decoder.position_embeddings)
        return super().weight_count(model) - sum(table.weight[reached:].numel() for table in tables)

    def _targets(self, task: str, targets: np.ndarray) -> Tensor:
        return torch.from_numpy(self.tokens.target_ids(task, targets))

    def encode(self, samples: Samples) -> Batch:
        tensors = self._inputs(samples.task, samples.inputs), self._targets(samples.task, samples.targets)
        return Batch(shape_of(samples.task, samples.inputs), tensors)

    def _mask(self, inputs: Tensor) -> Tensor | None:
        """Of the real tokens. Attention is faster with none, and only a ragged encoding needs one."""
        return (inputs != PAD)[:, None, None] if self.tokens.source.ragged else None

    def _read(self, model: nn.Module, inputs: Tensor) -> tuple[list[KeysValues], Tensor | None]:
        assert isinstance(model, TokenTransformer)
        mask = self._mask(inputs)
        return model.encode(inputs, mask), mask

    def _log_probs(self, model: nn.Module, sources: list[KeysValues], mask: Tensor | None, targets: Tensor) -> Tensor:
        assert isinstance(model, TokenTransformer)
        hidden = model.decoder(F.pad(targets[:, :-1], (1, 0), value=END), mask, sources)
        by_token = log_prob(model.decoder.proj, hidden.flatten(0, 1), targets.flatten()).view(targets.shape)
        return (by_token * (targets != PAD)).sum(1)

    def loss(self, model: nn.Module, batch: Batch, spent: Tensor) -> Tensor:
        inputs, targets = batch.tensors
        return -self._log_probs(model, *self._read(model, inputs), targets).sum() / (targets != PAD).sum()

    def log_probs(self, model: nn.Module, samples: Samples) -> np.ndarray:
        inputs = self._inputs(samples.task, samples.inputs).to(device_of(model))
        targets = self._targets(samples.task, samples.targets).to(inputs.device)
        return self._log_probs(model, *self._read(model, inputs), targets).cpu().numpy()

    def decode(
        self, model: nn.Module, task: str, inputs: np.ndarray, search: EvalConfig, targets: np.ndarray | None = None
    ) -> Hypotheses:
        assert isinstance(model, TokenTransformer)
        device = device_of(model)
        answer = self.output_shape(shape_of(task, inputs))
        sources, mask = self._read(model, self._inputs(task, inputs).to(device))
        limit = self.config.sequence.max_output_len
        steps = min(self.tokens.longest(self.tokens.target, answer) + SLACK, limit - 1 if limit > 0 else POSITIONS)
        found, exists = beam_search(
            _Stepper(model.decoder, sources, mask, steps),
            torch.full((len(inputs),), END, device=device),
            min(steps, POSITIONS),
            search.beam,
            END,
            search.beam_length_penalty,
            search.beam_early_stopping,
        )
        ids = found.masked_fill(~exists[..., None], END).cpu().numpy()
        values = self.tokens.vocabulary.target.read(ids.reshape(-1, ids.shape[2]), answer, self.tokens.letter(task))
        log_probs = None
        if targets is not None:
            log_probs = self._log_probs(model, sources, mask, self._targets(task, targets).to(device)).cpu().numpy()
        return Hypotheses(values.reshape(*ids.shape[:2], *answer), log_probs, ids)


class NumericEnvironment(TokenEnvironment):
    name = "numeric"
    description = "LAWT's token transformer"
    defaults = LAWT_DEFAULTS

    @classmethod
    def interpret(cls, flags: Flags, given: Flags) -> Flags:
        """LAWT ignores data flags that do not apply to its operation, and its scripts rely on that."""
        flags = dict(flags)
        operation = flags["operation"]

        def drop(name: str) -> None:
            default = FLAGS[name].default
            # The fork's scripts spell out its defaults, which deserve no note.
            if given.get(name, default) not in (default, "symmetric", "semicircle"):
                log.info("note: as in LAWT, --%s has no effect here", name)
            flags[name] = default

        if operation in FAMILY_OPERATIONS and flags.setdefault("matrix_type", "symmetric") not in FAMILIES:
            log.info("note: as in LAWT, --matrix_type %s means general", flags["matrix_type"])
            flags["matrix_type"] = "general"
        if operation in OWN_OPERATIONS:
            drop("matrix_type")
        if operation in (*OWN_OPERATIONS, *FAMILY_OPERATIONS) and operation not in EIGEN_OPERATIONS:
            for name in EIGEN_FLAGS:
                drop(name)
        for name in ignored_flags(DataConfig(**pick(flags, "data"))):
            drop(name)
        return flags

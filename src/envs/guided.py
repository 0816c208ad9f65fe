"""`--env_name tokens`: LAWT's token transformer, trained with guidance that the finished model does not keep."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
lazy import torch
lazy import torch.nn.functional as F
lazy from torch import Tensor, nn

from ..config import FLAGS, Flags, pick
from ..config.guidance import LEAST_HINT_DEGREE, MOST_HINT_DEGREE
from ..linalg import Samples
from ..utils import UserError
from .base import Batch, Shape, as_tensor, is_spectral, shape_of
from .numeric import TokenEnvironment
from .tokens.bases import Basis, Lexicon, OutputBasis, grid_basis
from .tokens.lessons import VALUE_UNIT, Lesson, hinted_powers, lesson, splits_mantissa
from .tokens.routes import Grid
lazy from ..model.guided import GuidedStack, GuidedTransformer
lazy from ..model.pooled import PooledEncoder
lazy from ..model.smooth_tables import PhaseSoftmax, SmoothTable
lazy from ..model.token_transformer import TokenTransformer
lazy from .tokens.aiming import Side, aim_heads

# Each of these two falls geometrically from its first value to its second, over the budget.
ERROR_FLOORS = (0.2, 0.01)  # below this error, a read-out's loss turns from logarithmic to linear
LABEL_SPREADS = (0.022, 0.004)  # decades

INPUT_WEIGHT = 0.3  # of the losses, where the read-outs of the answer have 1
HINT_WEIGHT = 0.3  # at the start; it falls to zero
TOKEN_WEIGHT = 0.5
TOKEN_KNEE = 5.0  # nats, above which the tokens' loss turns logarithmic, so that hopeless samples count for little
DECODER_FEEDBACK = 0.2  # of the decoder's gradient reaches the encoder, as it is noisier than the read-outs'
HEAD_WIDTH = 8  # where the heads follow the size of the matrix
FREE_POSITION = 0.1  # the initial length of a position's own vector, beside those of its row and column


class Hint(NamedTuple):
    column: int  # of a lesson's hints
    layer: int  # of the encoder, from which a head reads it
    weight: float


def _annealed(ends: tuple[float, float], spent: Tensor) -> Tensor:
    first, last = ends
    return first * (last / first) ** spent


class GuidedEnvironment(TokenEnvironment):
    name = "tokens"
    description = "LAWT's token transformer, guided in training"
    flags = (TokenEnvironment.flags - {"share_inout_emb", "sinusoidal_embeddings"}) | {
        *pick(FLAGS, "guidance"),
        "decoder_share",
    }
    defaults = {
        "input_encoding": "FP15",
        "output_encoding": "FP15",
        "enc_emb_dim": 64,
        "dec_emb_dim": 64,
        "n_enc_layers": 5,
        "n_enc_heads": 8,
        "n_dec_heads": 4,
        "optimizer": "matrix,lr=0.008,weight_decay=0.05,warmup_updates=400,exp_factor=0.4",
        "digit_readouts": True,
        "batch_size": 96,
        "decoder_share": 0.5,
        "epoch_size": 200_000,
        "max_epoch": 6,
    }
    supports_bf16 = False  # its hidden states hold values to three digits
    logarithmic_loss = True

    @classmethod
    def recipe(cls, given: Flags) -> Flags:
        """Pooling hides the input's digits from the decoder, which a transposition needs to copy them exactly."""
        spectral = is_spectral(given)
        recipe = super().recipe(given) | {"pooled_numbers": spectral}
        n = given.get("max_dimension", LEAST_HINT_DEGREE)
        multiplies = spectral or given.get("operation") == "matrix_product"
        if not (multiplies and given.get("min_dimension") == n and LEAST_HINT_DEGREE < n <= MOST_HINT_DEGREE):
            return recipe
        factors = 2 * n  # of an entry of a product, each of which needs a head
        if given.keys().isdisjoint({"n_enc_heads", "enc_emb_dim"}):
            recipe |= {"n_enc_heads": factors, "enc_emb_dim": factors * HEAD_WIDTH}
        return recipe | {"hint_degree": n, "firm_routes": (recipe | given)["n_enc_heads"] >= factors}

    @classmethod
    def interpret(cls, flags: Flags, given: Flags) -> Flags:
        return flags | {"share_inout_emb": False, "sinusoidal_embeddings": False}

    def check_shape(self, shape: Shape) -> None:
        super().check_shape(shape)
        if self.tokens.length(*shape) > self._longest:
            raise UserError(f"this model has learned no positions for the tokens of a {shape[1]}×{shape[2]} matrix")

    @cached_property
    def _longest(self) -> int:
        return max(self.tokens.length(*shape) for shape in self.domain.shapes)

    @cached_property
    def _output_scale(self) -> float:
        return float(np.median(list(self.domain.answer_scales.values())))

    @cached_property
    def _stages(self) -> int:
        """Of the hints. A function of a square matrix, or of its spectrum, is built from powers and their traces."""
        kinds = {operation.square and operation.spectral for operation in self.operations.values()}
        if not (all(kinds) and self.config.guidance.power_hints):
            return 1
        return 3 if kinds == {"function"} else 2

    def _grids(self) -> tuple[Grid, Grid] | None:
        """Of the encoder and the decoder. Among several shapes, a position has no one row and column."""
        if len(self.domain.shapes) > 1 or not self.config.guidance.grid_positions:
            return None
        (shape,) = self.domain.shapes
        task, rows, columns = shape
        header = len(self.tokens.letter(task)) + 2
        split = self.operations[task].operand_widths(rows, columns)[0] % columns
        source = Grid(rows, columns, self.tokens.source.width, header + 1, split)
        return source, Grid(*self.output_shape(shape), self.tokens.target.width, header)

    def _slots(self, shape: Shape) -> tuple[np.ndarray, np.ndarray]:
        """For each entry of the answer, the input's entry at which the encoder gives it, and by which read-out."""
        _, rows, columns = shape
        row, column = np.indices(self.output_shape(shape)).reshape(2, -1)
        return row % rows * columns + column % columns, row // rows + column // columns

    @cached_property
    def _hints(self) -> list[Hint]:
        """Each layer of products doubles the power reached. Putting together a number of several tokens takes one."""
        first = int(self.tokens.source.width > 1)
        last = self.config.model.n_enc_layers - 1
        degree = self.config.guidance.hint_degree
        steps = [(0, INPUT_WEIGHT)]  # the layer and the weight of each column
        if self._stages > 1:
            steps += [(first + (power - 1).bit_length() - 1, HINT_WEIGHT) for power in hinted_powers(degree)]
            summing = first + 1 + self.config.guidance.firm_routes  # no head on a firm route can sum the diagonal
            steps += [(summing, HINT_WEIGHT / 3)] * degree
        if self._stages > 2:
            steps += [(max(last - 1, 0), HINT_WEIGHT / 3)] * degree
        hints = [Hint(column, min(layer, last), weight) for column, (layer, weight) in enumerate(steps)]
        return hints if self.config.guidance.value_readouts else hints[1:]

    def build(self) -> nn.Module:
        plain = super().build()
        assert isinstance(plain, TokenTransformer)
        model = self.config.model
        guidance = self.config.guidance
        source = Lexicon(self.tokens.vocabulary, self.tokens.source, self.domain.deviation, guidance.smooth_tables)
        target = Lexicon(
            self.tokens.vocabulary, self.tokens.target, VALUE_UNIT * self._output_scale, guidance.smooth_tables
        )
        grids = self._grids()
        tables = self._tables(model.enc_emb_dim, source.reading(), grids and grids[0])
        if guidance.pooled_numbers and source.built_in:
            encoder: GuidedStack = PooledEncoder(plain.encoder, *tables, source.starts_number)
        else:
            encoder = GuidedStack(plain.encoder, *tables)
        decoder = GuidedStack(plain.decoder, *self._tables(model.dec_emb_dim, target.reading(), grids and grids[1]))
        if grids and guidance.attention_routes:
            # On soft routes, a second product often stalls with an error of 40%.
            products = 2 if guidance.firm_routes and self._stages > 1 else 1
            aim_heads(Side(encoder, grids[0]), Side(decoder, grids[1]), products, guidance.firm_routes)

        heads: dict[str, nn.Linear] = {}
        if guidance.value_readouts:
            readouts = 1 + max(self._slots(shape)[1].max() for shape in self.domain.shapes)
            heads |= {
                "encoder": nn.Linear(model.enc_emb_dim, int(readouts)),
                "decoder": nn.Linear(model.dec_emb_dim, 1),
            }
        if guidance.digit_readouts and target.built_in and splits_mantissa(self.tokens.target):
            heads["digits"] = nn.Linear(model.dec_emb_dim, 1)
        heads |= {f"hint{hint.column}": nn.Linear(model.enc_emb_dim, 1) for hint in self._hints}
        return GuidedTransformer(encoder, decoder, self._output(target.writing()), heads)

    def _tables(self, width: int, words: Basis, grid: Grid | None) -> tuple[SmoothTable, SmoothTable]:
        """Of the words, and of the positions."""
        length = self._longest + 2
        places = grid_basis(length, grid) if grid else Basis.free(length)
        positions = SmoothTable(places.features, places.rows, width, 1, FREE_POSITION if grid else 1)
        return SmoothTable(words.features, words.rows, width, 1, 1), positions

    def _output(self, basis: OutputBasis) -> PhaseSoftmax:
        table = SmoothTable(basis.words.features, basis.words.rows, self.config.model.dec_emb_dim, 0, 1)
        return PhaseSoftmax(table, basis.phases, basis.stand_ins, basis.stand_in_features)

    def for_inference(self, model: nn.Module) -> nn.Module:
        if not isinstance(model, GuidedTransformer):
            return model
        with torch.device("meta"):
            plain = super().build()
        assert isinstance(plain, TokenTransformer)
        model.write_into(plain)
        return plain

    def encode(self, samples: Samples) -> Batch:
        scales = self.domain.deviation, self._output_scale
        arrays = lesson(self.tokens, samples, scales, self.config.guidance, self._stages)
        shape = shape_of(samples.task, samples.inputs)
        cells, readouts = self._slots(shape)
        slots = np.tile(cells + arrays.anchors.shape[1] * readouts, (len(samples), 1))
        tensors = (torch.from_numpy(a) if a.dtype.kind == "i" else as_tensor(a) for a in (*arrays, slots))
        return Batch(shape, tuple(tensors))

    def loss(self, model: nn.Module, batch: Batch, spent: Tensor) -> Tensor:
        """The read-outs teach the encoder, so the decoder needs only a share of the batch."""
        assert isinstance(model, GuidedTransformer)
        guidance = self.config.guidance
        *parts, slots = batch.tensors
        whole = Lesson(*parts)
        reading = model.encoder.read(whole.inputs, self._mask(whole.inputs), whole.anchors)
        decoded = batch.size
        memory = reading.memory
        if guidance.value_readouts:
            decoded = math.ceil(self.config.train.decoder_share * batch.size)
            memory = memory.detach().lerp(memory, DECODER_FEEDBACK)  # the same values, with less gradient
        share = Lesson(*(part[:decoded] for part in whole))
        mask = None if reading.mask is None else reading.mask[:decoded]
        hidden = model.decoder.write(share.previous, memory[:decoded], mask)

        with torch.autocast(hidden.device.type, enabled=False):
            numbers = reading.numbers.float()
            hidden = hidden.float()
            floor = _annealed(ERROR_FLOORS, spent)
            loss = TOKEN_WEIGHT * self._token_loss(model, hidden, share, spent)
            if self._hints:
                loss = loss + self._hint_loss(model, numbers, whole, floor, spent)
            errors = []
            if guidance.value_readouts:
                errors.append(_encoder_errors(model.heads["encoder"](numbers[-1]), whole, slots))
                errors.append(_decoder_errors(model.heads["decoder"](hidden)[..., 0], share))
            if "digits" in model.heads:
                errors.append(_digit_errors(model.heads["digits"](hidden)[..., 0], share))
            return loss + sum((error + floor).log().mean() for error in errors)

    def _hint_loss(
        self, model: GuidedTransformer, numbers: Tensor, whole: Lesson, floor: Tensor, spent: Tensor
    ) -> Tensor:
        """One product applies every head to every layer, which is quicker than one for each."""
        heads = [model.heads[f"hint{hint.column}"] for hint in self._hints]
        directions = torch.cat([head.get_parameter("weight") for head in heads])
        offsets = torch.cat([head.get_parameter("bias") for head in heads])
        estimates = F.linear(numbers, directions, offsets)  # (layers, B, N, hints)
        errors = (estimates - whole.hints[..., self._hints[0].column :]).abs().mean(2)
        losses = (errors + floor).log().mean(1)
        terms = [
            weight * (1 - spent if column else 1) * losses[layer, index]  # only the input's own value does not fade
            for index, (column, layer, weight) in enumerate(self._hints)
        ]
        return torch.stack(terms).sum()

    def _token_loss(self, model: GuidedTransformer, hidden: Tensor, share: Lesson, spent: Tensor) -> Tensor:
        spread = _annealed(LABEL_SPREADS, spent) * self.config.guidance.soft_labels
        nats = model.output(hidden, share.labels, _by_token(share.signs, share), _by_token(share.logs, share), spread)
        return TOKEN_KNEE * ((nats * share.token_weights).sum(1) / TOKEN_KNEE).log1p().mean()


def _encoder_errors(readouts: Tensor, whole: Lesson, slots: Tensor) -> Tensor:
    """(B, N, read-outs) -> (B,): the weighted root mean square error of the answer's values."""
    gaps = readouts.mT.flatten(1).gather(1, slots) - whole.values
    return torch.linalg.vector_norm(gaps * whole.value_weights.sqrt(), dim=1)


def _decoder_errors(estimates: Tensor, share: Lesson) -> Tensor:
    """(B, L) -> (B,). At every token of a number, the decoder should know that number's value."""
    weights = _by_token(share.value_weights, share)
    gaps = (estimates - _by_token(share.values, share)).abs()
    return (gaps * weights).sum(1) / weights.sum(1)


def _digit_errors(estimates: Tensor, share: Lesson) -> Tensor:
    """(B, L) -> (B,). At each digit, the decoder should know what the earlier ones leave of the mantissa."""
    gaps = (estimates - share.remainders).abs()
    digits = (share.remainder_weights > 0).sum(1)
    return (gaps * share.remainder_weights).sum(1) / digits.clamp_min(1)


def _by_token(by_number: Tensor, part: Lesson) -> Tensor:
    """(B, K) -> (B, L), with zero for the tokens of no number."""
    return F.pad(by_number, (0, 1)).gather(1, part.numbers)

"""Embedding and output tables that are trained in factors, and multiplied out afterwards."""

import math

import numpy as np
import torch
from torch import Tensor, nn

PHASE_GAIN = 30.0  # a peak of 1% needs logits of about a thousand
STAND_IN_SPREAD = 0.2  # decades


def _floats(array: np.ndarray) -> Tensor:
    return torch.from_numpy(array.astype(np.float32))


class SmoothTable(nn.Module):
    """Entry i is features[i] times a learned matrix, plus the free vector rows[i]. Use it in float32."""

    features: Tensor
    rows: Tensor

    def __init__(self, features: np.ndarray, rows: np.ndarray, width: int, gain: float, free_gain: float) -> None:
        """The gains are the initial lengths of a feature's vector and of a free one."""
        super().__init__()
        self.register_buffer("features", _floats(features), persistent=False)
        self.register_buffer("rows", torch.from_numpy(rows), persistent=False)
        self.matrix = nn.Parameter(gain * width**-0.5 * torch.randn(features.shape[1], width))
        self.free = nn.Embedding(int(rows.max()) + 1, width)
        nn.init.normal_(self.free.weight, std=free_gain * width**-0.5)

    def vectors(self, features: Tensor, rows: Tensor) -> Tensor:
        return features @ self.matrix + self.free(rows)

    def forward(self, entries: Tensor | slice = slice(None)) -> Tensor:
        """The vectors of these entries; by default the whole table."""
        return self.vectors(self.features[entries], self.rows[entries])


class PhaseSoftmax(nn.Module):
    """An output table whose cross-entropy needs no logit for each mantissa. Use it in float32.

    A mantissa word's logit is the sum of two terms. One varies slowly with its sign and size, so a few stand-ins
    can take the place of all such words in the softmax. The other is κ cos(phase - μ), where κ and μ are the length
    and angle of a linear map of the hidden state. That is a von Mises distribution, whose normaliser is known.
    """

    phases: Tensor
    class_features: Tensor
    class_rows: Tensor
    stand_in_logs: Tensor
    stand_in_signs: Tensor

    def __init__(
        self, table: SmoothTable, phases: np.ndarray, stand_ins: np.ndarray, stand_in_features: np.ndarray
    ) -> None:
        super().__init__()
        self.table = table
        width = table.matrix.shape[1]
        self.phase = nn.Parameter(0.01 * width**-0.5 * torch.randn(2, width), requires_grad=len(stand_ins) > 0)
        # The softmax's classes are one word for each free vector but the mantissas', and then the stand-ins.
        self.listed = table.free.num_embeddings - (len(stand_ins) > 0)
        rows, examples = np.unique(table.rows.numpy(), return_index=True)
        features = np.zeros((table.free.num_embeddings, table.features.shape[1]))
        features[rows] = table.features.numpy()[examples]
        features = np.concatenate([features[: self.listed], stand_in_features])
        buffers = {
            "phases": _floats(phases),
            "class_features": _floats(features),
            "class_rows": torch.from_numpy(np.arange(len(features)).clip(max=self.listed)),
            "stand_in_logs": _floats(np.log10(np.abs(stand_ins))),
            "stand_in_signs": _floats(np.sign(stand_ins)),
        }
        for name, buffer in buffers.items():
            self.register_buffer(name, buffer, persistent=False)

    def multiplied_out(self) -> Tensor:
        """The plain table, (words, width)."""
        return self.table() + PHASE_GAIN * self.phases @ self.phase

    def forward(self, hidden: Tensor, words: Tensor, signs: Tensor, logs: Tensor, spread: Tensor) -> Tensor:
        """The cross-entropy (B, L) of states (B, L, width) for the target words (B, L).

        A mantissa's label is a Gaussian of `spread` decades around its number, which is signs * 10**logs.
        """
        logits = hidden @ self.table.vectors(self.class_features, self.class_rows).T
        classes = self.table.rows[words]
        if self.listed == len(self.class_rows):  # no word holds a whole mantissa
            return -logits.log_softmax(2).gather(2, classes[..., None])[..., 0]

        x, y = (hidden @ (PHASE_GAIN * self.phase).T).unbind(2)
        kappa = (x**2 + y**2 + 1e-6).sqrt()
        angles = 2 * math.pi * logs
        blur = (-2 * (math.pi * spread) ** 2).exp()  # the mean of cos(phase - angle) under the label
        phase_nats = torch.special.i0e(kappa).log() + kappa - blur * (x * angles.cos() + y * angles.sin())

        # A stand-in competes with the logit of its best word, as it will in decoding.
        is_stand_in = self.class_rows == self.listed
        log_probs = logits.addcmul(kappa[..., None], is_stand_in).log_softmax(2)
        closeness = -0.5 * ((logs[..., None] - self.stand_in_logs) / STAND_IN_SPREAD) ** 2
        labels = closeness.masked_fill(signs[..., None] != self.stand_in_signs, -1e9).softmax(2)
        mantissa_nats = phase_nats - (labels * log_probs[..., self.listed :]).sum(2)
        word_nats = -log_probs.gather(2, classes[..., None])[..., 0]
        return torch.where(classes == self.listed, mantissa_nats, word_nats)

"""A trained network as a function of matrices, with any leading batch dimensions."""

from torch import Tensor, nn

from .equivariant import Features


class Answer(nn.Module):
    """Keeps the answer, of all that the equivariant network gives."""

    def forward(self, features: Features) -> Tensor:
        return features.answer


class Batched(nn.Module):
    """(..., r, c) -> (..., p, q), around a `network` and a `head` that together map (B, r, c) to (B, p, q).

    It computes in the precision of its weights, and answers in that of its input.
    """

    def __init__(self, network: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.network = network
        self.head = head

    def forward(self, matrices: Tensor) -> Tensor:
        dtype = next(self.network.parameters()).dtype
        stack = matrices.reshape(-1, *matrices.shape[-2:])
        stack = stack.to(dtype.to_complex() if stack.is_complex() else dtype)
        answers = self.head(self.network(stack))
        answers = answers.reshape(*matrices.shape[:-2], *answers.shape[1:])
        if matrices.is_complex():
            return answers.to(matrices.real.dtype)
        return answers.to(matrices.dtype) if matrices.is_floating_point() else answers

"""A product network on tensors, with the check of its domain."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
lazy import scipy.linalg

from ..runtime import onednn

TINY = 7  # up to this size, a CPU is quicker with the batch on the last axis than with a BLAS call for each matrix
MANY_TINY = 16  # matrices for each row, from which that pays
MEDIUM = 48
LARGE = 192  # from this size, oneDNN may take the products


class BatchFirst:
    """Stacks (B, n, n), as torch has them."""

    def pack(self, stack: Tensor) -> Tensor:
        return stack

    def unpack(self, stack: Tensor) -> Tensor:
        return stack

    def identity(self, like: Tensor) -> Tensor:
        return torch.eye(like.shape[1], dtype=like.dtype, device=like.device)

    def adjoint(self, stack: Tensor) -> Tensor:
        return stack.mH

    def squared_norms(self, stack: Tensor) -> Tensor:
        return torch.linalg.vecdot(stack.flatten(1), stack.flatten(1)).real

    def product(self, left: Tensor, right: Tensor, out: Tensor | None = None) -> Tensor:
        if left.shape[1] >= LARGE and onednn.pays(left[0], right[0]):
            return torch.stack([onednn.linear(a, b.T) for a, b in zip(left, right, strict=True)], out=out)
        return torch.bmm(left, right, out=out)

    def positive_definite(self, stack: Tensor) -> Tensor:
        """By Cholesky's factorisation, which may overwrite the stack."""
        factors, failures = torch.linalg.cholesky_ex(stack.mH)  # LAPACK's own order, which saves a transposition
        return (failures == 0) & factors[:, -1, -1].isfinite()


class LargeOnCpu(BatchFirst):
    """torch's Cholesky spends more time copying and clearing than SciPy's does in all."""

    def positive_definite(self, stack: Tensor) -> Tensor:
        matrices = stack.resolve_conj().numpy()
        cholesky = scipy.linalg.get_lapack_funcs("potrf", [matrices])
        results = [cholesky(matrix.T, lower=True, clean=False, overwrite_a=True) for matrix in matrices]
        return torch.tensor([not failure and math.isfinite(factor[-1, -1].real) for factor, failure in results])


class BatchLast(BatchFirst):
    """Stacks (n, n, B), on which every operation is a few passes of whole vector registers."""

    def pack(self, stack: Tensor) -> Tensor:
        return stack.flatten(1).T.contiguous().unflatten(0, stack.shape[1:])

    def unpack(self, stack: Tensor) -> Tensor:
        return stack.permute(2, 0, 1)

    def identity(self, like: Tensor) -> Tensor:
        return super().identity(like)[..., None]

    def adjoint(self, stack: Tensor) -> Tensor:
        return stack.transpose(0, 1).conj()

    def squared_norms(self, stack: Tensor) -> Tensor:
        return (stack * stack.conj()).real.sum((0, 1))

    def product(self, left: Tensor, right: Tensor, out: Tensor | None = None) -> Tensor:
        (column, row), *others = zip(left[:, :, None].unbind(1), right.unbind(), strict=True)
        total = torch.mul(column, row, out=out)
        for column, row in others:
            total.addcmul_(column, row)
        return total

    def positive_definite(self, stack: Tensor) -> Tensor:
        """By the signs of the pivots of Gaussian elimination, which overwrites the stack."""
        for k in range(len(stack) - 1):
            multipliers = stack[k + 1 :, k, None] / stack[k, k]
            stack[k + 1 :, k + 1 :].addcmul_(multipliers, stack[k, k + 1 :], value=-1)
        return stack.diagonal().real.amin(1) > 0


def layout_for(stack: Tensor) -> BatchFirst:
    count, n, _ = stack.shape
    if stack.is_cpu and n <= TINY and count >= MANY_TINY * n:
        return BatchLast()
    return LargeOnCpu() if stack.is_cpu and n >= MEDIUM else BatchFirst()


class Bounds(NamedTuple):
    """A domain, for scaled matrices."""

    hermitian: bool
    gap: float
    slack: float


def inside(x: Tensor, square: Tensor, bounds: Bounds, layout: BatchFirst) -> Tensor:
    """Which scaled matrices lie in the domain: ‖X‖₂ ≤ 1 exactly if I − XᴴX is positive semidefinite."""
    identity = layout.identity(x)
    limit = (1 + bounds.slack) ** 2 * identity
    if not bounds.hermitian:
        return layout.positive_definite(limit - layout.product(layout.adjoint(x), x))
    asymmetry = layout.squared_norms(x - layout.adjoint(x))
    passed = layout.positive_definite(limit - square) & (asymmetry <= bounds.slack**2)
    if bounds.gap:
        passed &= layout.positive_definite(square - bounds.gap * (bounds.gap - bounds.slack) * identity)
    return passed


def _mix(weights: Tensor, channels: Tensor) -> Tensor:
    """Real weights (k, m) on channels (m, ...) give (k, ...)."""
    if channels.is_complex():
        return torch.view_as_complex(_mix(weights, torch.view_as_real(channels)))
    return (weights @ channels.flatten(1)).unflatten(1, channels.shape[1:])


class Channels:
    """I, the scaled matrices, and the products so far."""

    def __init__(self, x: Tensor, layout: BatchFirst) -> None:
        self.layout = layout
        self.list = [layout.identity(x).expand_as(x), x]

    def multiply(self, left: Tensor, right: Tensor) -> Tensor:
        self.list.append(self.layout.product(left, right))
        return self.list[-1]

    def mix(self, weights: Tensor) -> Tensor:
        return _mix(weights[:, : len(self.list)], torch.stack(self.list))


class BufferedChannels(Channels):
    """In one buffer, which saves copying them for each mix but hides them from autograd."""

    def __init__(self, x: Tensor, layout: BatchFirst, capacity: int) -> None:
        self.layout = layout
        self.buffer = x.new_empty(capacity, *x.shape)
        self.buffer[0] = layout.identity(x)
        self.buffer[1] = x
        self.count = 2

    def multiply(self, left: Tensor, right: Tensor) -> Tensor:
        self.count += 1
        return self.layout.product(left, right, out=self.buffer[self.count - 1])

    def mix(self, weights: Tensor) -> Tensor:
        return _mix(weights[:, : self.count], self.buffer[: self.count])


def norm_bound(stack: Tensor, squarings: int = 5) -> Tensor:
    """An upper bound on the spectral radius of each Hermitian matrix (B, n, n), at most n^(1/64) times too large."""
    log_bound = torch.zeros(len(stack), 1, 1, dtype=stack.real.dtype, device=stack.device)
    largest = stack.abs().amax((1, 2), keepdim=True)
    stack = stack / largest
    for step in range(squarings + 1):
        norms = torch.linalg.matrix_norm(stack, keepdim=True)
        log_bound = log_bound + norms.log() * math.ldexp(1, -step)
        stack = stack / norms
        stack = stack.bmm(stack)
    return largest * log_bound.exp()

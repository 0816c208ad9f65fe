"""The reference solver on tensors, with its gradient, for the matrices that lie outside a surrogate's domain."""

from typing import Any

import torch
from torch import Tensor

from ..linalg import Operation


def _solve(operation: Operation, stack: Tensor) -> Tensor:
    return torch.from_numpy(operation.solve(stack.numpy(force=True))).to(stack.dtype).to(stack.device)


class Exact(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, stack: Tensor, operation: Operation) -> Tensor:
        ctx.save_for_backward(stack)
        ctx.operation = operation
        return _solve(operation, stack)

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        """The upper right block of f([[Aᴴ, G], [0, Aᴴ]]) is the gradient (Higham, Functions of Matrices, 3.2)."""
        (stack,) = ctx.saved_tensors
        n = stack.shape[1]
        wide = torch.promote_types(stack.dtype, torch.float64)
        a = stack.mH.cpu().to(wide)
        direction = grad.cpu().to(wide)
        sizes = [torch.linalg.matrix_norm(part, keepdim=True).clamp_min(1e-100) for part in (a, direction)]
        scale = sizes[0] / sizes[1]  # blocks of one size keep the solver accurate
        block = torch.cat([torch.cat([a, scale * direction], 2), torch.cat([torch.zeros_like(a), a], 2)], 1)
        gradient = _solve(ctx.operation, block)[:, :n, n:] / scale
        return gradient.to(grad.dtype).to(grad.device), None

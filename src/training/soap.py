"""SOAP, batched over parameters of the same shape."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.optim.optimizer import ParamsT

MAX_SIDE = 1024  # Longer sides are not rotated: their factors would cost more than they save.
SHIFT = 1e-7  # It keeps the basis where a covariance is singular, as it is behind a zero-initialised layer.
HOST_QR_SIDE = 256  # A GPU factorises a stack one matrix at a time, which on small ones is slower than its host.


class Soap(torch.optim.Optimizer):
    """Adam in the eigenbases of each weight matrix's gradient covariances (SOAP, Vyas et al., arXiv:2409.11321).

    A parameter of two or more dimensions is a matrix with one row per leading index. Vectors, and all parameters
    of a group with `matrix=False`, get plain Adam with no weight decay. The bases move by one QR iteration every
    `refresh` steps.

    Parameters of one group, shape, dtype and device are stacked and share one state, kept under the first of them.
    A parameter without a gradient stays where it is, and its moments decay as for a zero gradient.
    """

    def __init__(
        self,
        params: ParamsT,
        lr: float,
        betas: tuple[float, float] = (0.9, 0.99),
        eps: float = 1e-12,
        weight_decay: float = 0.0,
        refresh: int = 20,
    ) -> None:
        defaults = {"lr": lr, "betas": betas, "eps": eps, "weight_decay": weight_decay, "refresh": refresh}
        super().__init__(params, defaults | {"matrix": True})

    @torch.no_grad()
    def step(self, closure: Callable[[], float] | None = None) -> float | None:  # type: ignore[override]
        with torch.enable_grad():
            loss = closure() if closure else None
        for group in self.param_groups:
            stacks = defaultdict(list)
            for p in group["params"]:
                stacks[p.shape, p.dtype, p.device].append(p)
            for params in stacks.values():
                if any(p.grad is not None for p in params):
                    self._step_stack(params, group)
        return loss

    def _step_stack(self, params: list[Tensor], group: dict[str, Any]) -> None:
        grad = torch.stack([torch.zeros_like(p) if p.grad is None else p.grad for p in params])
        shape = grad.shape
        rotated = group["matrix"] and grad.ndim > 2
        if rotated:
            grad = grad.flatten(2)
        state = self.state[params[0]]
        if not state:
            state.update(_initial_state(grad, rotated))
        state["step"] += 1
        step = state["step"]
        beta1, beta2 = group["betas"]

        if rotated:
            early = step < group["refresh"]  # The bases are poor at first, so they move at every step.
            if early or step % 2 == 0:  # Half of the gradients estimate the covariances well enough.
                _track_covariances(state, grad, max(1 - beta2**2, 1 / step))
            if early or step % group["refresh"] == 0:
                _refresh_bases(state)
            grad = _rotate(state, grad)
        state["mean"].lerp_(grad, 1 - beta1)
        state["square"].mul_(beta2).addcmul_(grad, grad, value=1 - beta2)
        update = state["mean"] / state["square"].sqrt().add_(group["eps"])
        update = _rotate_back(state, update).view(shape)

        moved = [p for p in params if p.grad is not None]
        updates = [part for p, part in zip(params, update.unbind(), strict=True) if p.grad is not None]
        if rotated and group["weight_decay"]:  # a layer norm's gain that shrinks makes every update noisier
            torch._foreach_mul_(moved, 1 - group["lr"] * group["weight_decay"])
        bias_correction = (1 - beta2**step) ** 0.5 / (1 - beta1**step)
        torch._foreach_add_(moved, updates, alpha=-group["lr"] * bias_correction)


def _initial_state(grad: Tensor, rotated: bool) -> dict[str, Any]:
    state = {"step": 0, "mean": torch.zeros_like(grad), "square": torch.zeros_like(grad)}
    if rotated:
        for side, size in zip(("left", "right"), grad.shape[1:], strict=True):
            if 1 < size <= MAX_SIDE:
                state[f"{side}_covariance"] = grad.new_zeros(len(grad), size, size)
                state[side] = torch.eye(size, dtype=grad.dtype, device=grad.device).repeat(len(grad), 1, 1)
    return state


def _track_covariances(state: dict[str, Any], grad: Tensor, weight: float) -> None:
    if "left" in state:
        state["left_covariance"].baddbmm_(grad, grad.mT, beta=1 - weight, alpha=weight)
    if "right" in state:
        state["right_covariance"].baddbmm_(grad.mT, grad, beta=1 - weight, alpha=weight)


def _rotate(state: dict[str, Any], x: Tensor) -> Tensor:
    x = state["left"].mT.bmm(x) if "left" in state else x
    return x.bmm(state["right"]) if "right" in state else x


def _rotate_back(state: dict[str, Any], x: Tensor) -> Tensor:
    x = state["left"].bmm(x) if "left" in state else x
    return x.bmm(state["right"].mT) if "right" in state else x


def _refresh_bases(state: dict[str, Any]) -> None:
    """Move each basis one orthogonal iteration towards its covariance's eigenvectors, and carry the moments over."""
    for side, dim in (("left", 1), ("right", 2)):
        if side not in state:
            continue
        old = state[side]
        covariance = state[f"{side}_covariance"]
        size = covariance.diagonal(dim1=1, dim2=2).sum(1)[:, None, None]
        image = (covariance / size.clamp_min(1e-30)).bmm(old).add_(old, alpha=SHIFT)
        order = (old * image).sum(1, keepdim=True).argsort(dim=2, descending=True, stable=True)
        image = image.take_along_dim(order, 2)
        on_host = image.is_mps or len(image[0]) <= HOST_QR_SIDE
        new = torch.linalg.qr(image.cpu() if on_host else image).Q.to(old.device).contiguous()
        change = old.mT.bmm(new)
        for name, weights in (("mean", change), ("square", change.square())):
            state[name] = weights.mT.bmm(state[name]) if dim == 1 else state[name].bmm(weights)
        state[side] = new

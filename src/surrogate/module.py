"""A fitted network as an `nn.Module` that checks its input."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from ..runtime import onednn
from ..runtime.machine import exact_products
from ..storage.stacks import floating
from ..utils import UserError
from . import files
from .domains import Interval
from .exact import Exact
from .fitting import Fit
from .kernels import BatchFirst, Bounds, BufferedChannels, Channels, inside, layout_for, norm_bound

CPU_CHUNK_BYTES = 2**18  # of one channel, so that all of them stay in cache
GPU_CHUNK_BYTES = 2**26


class Surrogate(nn.Module):
    """f(A) by a few matrix products, for square matrices of any size. `fit_surrogate` and `load_surrogate` make one.

    Call it on a tensor or an array (..., n, n), real or complex. Within its domain, the answer Y has
    ‖Y − f(A)‖₂ ≤ bound · ‖f(A)‖₂ for the exponential and for powers, and ≤ bound · max(1, ‖f(A)‖₂) otherwise.
    A matrix outside it goes to the exact solver, with a warning, unless the call has ``check=False``.

    A graph cannot branch, so such a matrix gives NaN under `torch.compile` and `torch.func`, and is not noticed
    under `torch.export` and ONNX.

    Attributes
    ----------
    products : int
    bound : float
        At most the tolerance of the fit.
    fallbacks : int
        How many matrices have gone to the exact solver.
    """

    def __init__(self, fit: Fit) -> None:
        super().__init__()
        specification = fit.specification
        domain = specification.domain
        network = fit.network
        self.fit = fit
        self.function = specification.function
        self.domain = domain
        self.products = network.products
        self.bound = fit.bound
        self.fallbacks = 0
        self._center = domain.center
        self._radius = domain.radius
        self._precision: torch.dtype = getattr(torch, specification.precision)
        self._bounds = Bounds(isinstance(domain, Interval), getattr(domain, "gap", 0.0), specification.slack)
        # Not a buffer: `half()` on a model that holds this one must not round the weights.
        self._mixes = torch.from_numpy(np.vstack([*network.factors[1:], network.output]))

    def extra_repr(self) -> str:
        return f"{self.function} on {self.domain}, {self.products} products, error ≤ {self.bound:.1e}"

    def save(self, path: str | Path) -> None:
        """Write versioned JSON, which `load_surrogate` reads."""
        files.save(self.fit, Path(path).expanduser())

    def forward(self, matrices: Any, check: bool = True) -> Any:
        if not isinstance(matrices, Tensor):
            array = np.require(floating(np.asarray(matrices), keep_precision=True), requirements=["C", "W"])
            return self.forward(torch.from_numpy(array), check).numpy()
        if matrices.ndim < 2 or matrices.shape[-1] != matrices.shape[-2] or not matrices.shape[-1]:
            raise UserError(f"a surrogate takes square matrices (..., n, n), not shape {tuple(matrices.shape)}")
        n = matrices.shape[-1]
        stack = matrices.reshape(-1, n, n).to(torch.promote_types(matrices.dtype, self._precision))
        mixes = self._mixes.to(stack.real.dtype).to(stack.device)
        with torch.autocast(stack.device.type, enabled=False):
            if torch.compiler.is_compiling() or torch.func.debug_unwrap(stack) is not stack:
                answers = self._in_graph(stack, mixes, check and not torch.compiler.is_exporting())
            else:
                answers = self._eagerly(stack, mixes, check)
        answers = answers.reshape(matrices.shape)
        return answers.to(matrices.dtype) if matrices.is_floating_point() or matrices.is_complex() else answers

    def _network(
        self, stack: Tensor, mixes: Tensor, check: bool, layout: BatchFirst, in_place: bool
    ) -> tuple[Tensor, Tensor]:
        """The answers, and which matrices lie in the domain."""
        x = layout.pack(stack)
        x = (x - self._center * layout.identity(x)).mul_(1 / self._radius) if self._center else x * (1 / self._radius)
        channels = BufferedChannels(x, layout, self.products + 2) if in_place else Channels(x, layout)
        square = channels.multiply(x, x)
        passed = inside(x.detach(), square.detach(), self._bounds, layout) if check else stack.new_ones(1).bool()
        *factors, output = mixes.split(2)
        for weights in factors:
            channels.multiply(*channels.mix(weights).unbind())
        return layout.unpack(channels.mix(output)[0]), passed

    def _in_graph(self, stack: Tensor, mixes: Tensor, check: bool) -> Tensor:
        answers, passed = self._network(stack, mixes, check, BatchFirst(), in_place=False)
        return answers * torch.where(passed, 1, torch.nan)[:, None, None] if check else answers

    def _in_chunks(self, stack: Tensor, mixes: Tensor, check: bool) -> tuple[Tensor, Tensor]:
        budget = CPU_CHUNK_BYTES if stack.is_cpu else GPU_CHUNK_BYTES
        size = max(1, budget // (stack.shape[1] ** 2 * stack.element_size()))
        in_place = not (stack.requires_grad and torch.is_grad_enabled())
        parts = [self._network(chunk, mixes, check, layout_for(chunk), in_place) for chunk in stack.split(size)]
        answers, passed = zip(*parts, strict=True)
        return (answers[0].contiguous(), passed[0]) if len(parts) == 1 else (torch.cat(answers), torch.cat(passed))

    def _eagerly(self, stack: Tensor, mixes: Tensor, check: bool) -> Tensor:
        if not len(stack):
            return stack.clone()
        with exact_products(stack.device), onednn.enabled():
            answers, passed = self._in_chunks(stack, mixes, check)
            if not check or passed.all():
                return answers
            if stack.requires_grad:  # an overflow outside the domain would spoil the gradient of an answer not used
                stand_in = (self._center + self._radius / 2) * torch.eye(stack.shape[1], device=stack.device)
                answers, _ = self._in_chunks(stack.where(passed[:, None, None], stand_in), mixes, check=False)
            others = stack[~passed]
            mended = self._rescaled(others, mixes) if self.function.scales else self._exactly(others)
            return answers.index_put((~passed,), mended)

    def _rescaled(self, stack: Tensor, mixes: Tensor) -> Tensor:
        """log(A) = log(A / s) + log(s) I, Aᵖ = sᵖ (A / s)ᵖ and sign(A) = sign(A / s), for any s > 0."""
        with torch.no_grad():
            if self._bounds.hermitian:
                scales = norm_bound(stack) / (abs(self._center) + self._radius)
            else:
                scales = stack.diagonal(dim1=1, dim2=2).real.mean(1).abs()[:, None, None] / abs(self._center)
            _, passed = self._in_chunks(stack / scales, mixes, check=True)
        answers = torch.empty_like(stack)
        if passed.any():
            scales = scales[passed]
            scaled, _ = self._in_chunks(stack[passed] / scales, mixes, check=False)
            if self.function.is_power:
                scaled = scaled * scales**self.function.p
            elif self.function.operation == "matrix_logarithm":
                scaled = scaled + scales.log() * torch.eye(stack.shape[1], device=stack.device)
            answers[passed] = scaled
        if not passed.all():
            answers[~passed] = self._exactly(stack[~passed])
        return answers

    def _exactly(self, stack: Tensor) -> Tensor:
        self.fallbacks += len(stack)
        warnings.warn(
            f"input outside the surrogate's domain ({self.domain}) went to the exact solver, which is slower and "
            "gives NaN where there is no result; `fallbacks` counts these matrices",
            RuntimeWarning,
            stacklevel=2,
        )
        return Exact.apply(stack, self.function.solver)

"""One update of the weights: precision, accumulation, ranks, clipping."""

from contextlib import nullcontext

import torch
import torch.distributed as dist
from torch import Tensor, nn

from ..config.optimizer import OptimizerSpec
from ..envs.base import Batch, Environment
from ..runtime.machine import Machine
from ..utils import UserError, stream
from .optimizers import build_optimizer, learning_rate


class _Objective(nn.Module):
    """Makes the environment's loss a forward pass, which is what DDP wraps."""

    def __init__(self, env: Environment, model: nn.Module, graphs: bool) -> None:
        """With `graphs`, a compiled step is replayed as a CUDA graph."""
        super().__init__()
        self.env = env
        self.model = model
        self.graphs = graphs
        self.compiled = None
        if env.config.train.compile:
            self.compiled = torch.compile(env.loss, dynamic=False, mode="reduce-overhead" if graphs else None)

    def forward(self, batch: Batch, spent: Tensor) -> Tensor:
        # The short last batch of a pass is not worth compiling for.
        if self.compiled is None or batch.size != self.env.config.train.batch_size:
            return self.env.loss(self.model, batch, spent)
        if self.graphs:
            torch.compiler.cudagraph_mark_step_begin()
        try:
            return self.compiled(self.model, batch, spent).clone()  # the next replay overwrites a graph's outputs
        except torch._dynamo.exc.TorchDynamoException as error:
            raise UserError(f"compiling failed ({str(error).splitlines()[0]}); give --compile false") from error


class Updater:
    def __init__(self, env: Environment, model: nn.Module, machine: Machine) -> None:
        self.config = env.config
        self.machine = machine
        self.parameters = list(model.parameters())
        self.spec = OptimizerSpec.parse(self.config.train.optimizer)
        self.optimizer = build_optimizer(self.spec, model)
        self.scaler = torch.amp.GradScaler(machine.device.type, enabled=machine.precision == "fp16")
        self.rate = 0.0
        # A replay also overwrites the gradients, so they cannot be accumulated over batches or ranks.
        graphs = machine.device.type == "cuda" and machine.ranks.size == self.config.train.accumulate_gradients == 1
        self.objective: nn.Module = _Objective(env, model, graphs)
        if machine.ranks.size > 1:
            group = dist.new_group(backend="nccl") if machine.device.type == "cuda" else None
            # A co-training batch uses one task's layers only. Looking for the others slows every step.
            self.objective = nn.parallel.DistributedDataParallel(
                self.objective, process_group=group, find_unused_parameters=len(env.domain.shapes) > 1
            )

    def __call__(self, batches: list[Batch], step: int, spent: float) -> Tensor:
        """Update on this rank's batches, `spent` of the way through the budget. Returns the loss, on the device."""
        self.rate = learning_rate(self.spec, step) * (1 - spent if self.config.train.anneal else 1)
        for group in self.optimizer.param_groups:
            group["lr"] = self.rate
        loss = self._backward(batches, step, torch.full((), spent, device=self.machine.device))
        return self._step(loss)

    def _backward(self, batches: list[Batch], step: int, spent: Tensor) -> Tensor:
        for parameter in self.parameters:
            parameter.grad = None
        ranks = self.machine.ranks
        losses = []
        for index, batch in enumerate(batches):
            self._seed(step, lane=ranks.rank * len(batches) + index)
            more_to_come = ranks.size > 1 and index < len(batches) - 1
            with self.objective.no_sync() if more_to_come else nullcontext():  # type: ignore[operator]
                with self.machine.autocast():
                    loss = self.objective(batch.to(self.machine.device), spent)
                self.scaler.scale(loss / len(batches) if len(batches) > 1 else loss).backward()
            losses.append(loss.detach())
        return losses[0] if len(losses) == 1 else torch.stack(losses).mean()

    def _seed(self, step: int, lane: int) -> None:
        """Dropout depends on the step and the lane alone, so resuming needs no generator state."""
        seed = int(stream(self.config.run.env_base_seed, "dropout", step, lane).integers(2**62))
        torch.default_generator.manual_seed(seed)
        if self.machine.device.type != "cpu":
            torch.get_device_module(self.machine.device).manual_seed(seed)

    def _step(self, loss: Tensor) -> Tensor:
        """One overflowing matrix must not end a run: its update is skipped, and its loss is not finite."""
        if limit := self.config.train.clip_grad_norm:
            self.scaler.unscale_(self.optimizer)
            norm = nn.utils.clip_grad_norm_(self.parameters, limit, foreach=self.machine.device.type != "mps")
            if not self.scaler.is_enabled():  # loss scaling skips such an update by itself
                overflow = ~norm.isfinite()
                if self.optimizer.defaults.get("fused"):  # it reads the flag on the device, as from a GradScaler
                    self.optimizer.found_inf = overflow.float()  # type: ignore[attr-defined]
                    loss = norm.where(overflow, loss)
                elif overflow:
                    return norm
        self.scaler.step(self.optimizer)
        self.scaler.update()
        return loss

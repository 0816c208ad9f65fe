"""Optimisers and learning-rate schedules, from the `--optimizer` string."""

import math
from typing import Any

import torch
from torch import nn

from ..config.optimizer import OptimizerSpec
from .soap import Soap

_NAMES = ("SGD", "Adagrad", "Adadelta", "Adamax", "ASGD", "RMSprop", "Rprop")
_OTHERS = {name.lower(): getattr(torch.optim, name) for name in _NAMES}


def build_optimizer(spec: OptimizerSpec, model: nn.Module) -> torch.optim.Optimizer:
    values: dict[str, Any] = dict(spec.values)
    if spec.name == "matrix":
        tables = {module.weight for module in model.modules() if isinstance(module, nn.Embedding)}
        groups = [
            {"params": [p for p in model.parameters() if (p not in tables) == matrix], "matrix": matrix}
            for matrix in (True, False)
        ]
        return Soap(groups, values["lr"], weight_decay=values["weight_decay"])
    parameters = [p for p in model.parameters() if p.requires_grad]
    if "beta1" in values:
        values["betas"] = values.pop("beta1"), values.pop("beta2")
    if spec.name in _OTHERS:
        return _OTHERS[spec.name](parameters, **values)
    fused = not parameters[0].is_mps  # there, the fused kernel cannot skip an update that overflowed
    return torch.optim.AdamW(
        parameters, values["lr"], values["betas"], values["eps"], values["weight_decay"], fused=fused
    )


def restore_optimizer(optimizer: torch.optim.Optimizer, saved: dict[str, Any]) -> None:
    """Load the moments, ours or LAWT's. The settings stay those that the flags give."""
    optimizer.load_state_dict({"state": saved["state"], "param_groups": optimizer.state_dict()["param_groups"]})


def learning_rate(spec: OptimizerSpec, step: int) -> float:
    """The rate for the update that follows `step` earlier ones, before any annealing."""
    values = spec.values
    peak = values["lr"]
    warmup = values.get("warmup_updates", 0)
    if step < warmup:
        first = values["warmup_init_lr"]
        return first + (peak - first) * step / warmup
    if "exp_factor" in values:
        return peak * (max(warmup, 1) / max(step, 1)) ** values["exp_factor"]
    return _cosine_rate(spec, step - warmup) if spec.name.endswith("cosine") else peak


def _cosine_rate(spec: OptimizerSpec, elapsed: float) -> float:
    """Cosine cycles, each `period_mult` times as long as the last, between bounds that shrink each cycle."""
    values = spec.values
    period = values["init_period"]
    growth = values["period_mult"]
    if growth == 1:
        cycle = math.floor(elapsed / period)
        elapsed -= cycle * period
    else:
        cycle = math.floor(math.log(max(1 - elapsed / period * (1 - growth), 1e-300), growth))
        elapsed -= (1 - growth**cycle) / (1 - growth) * period
        period *= growth**cycle
    angle = math.pi * elapsed / period
    if spec.name == "adam_smooth_cosine":  # the rate comes back up, so the bounds change at the trough
        angle *= 2
        cycle += math.floor(elapsed / period - 0.5)
    low = values["min_lr"] * values["lr_shrink_min"] ** cycle
    high = values["lr"] * values["lr_shrink"] ** cycle
    return low + (high - low) * (1 + math.cos(angle)) / 2

"""The `--optimizer name,key=value,...` string."""

import math
from dataclasses import dataclass

from ..utils import UserError
from .flag import convert

_ADAM = {"lr": 1e-3, "beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "weight_decay": 0.0}
_WARMUP = {**_ADAM, "warmup_updates": 4000, "warmup_init_lr": 1e-7}
_COSINE = {**_WARMUP, "min_lr": 1e-9, "init_period": 1e6, "period_mult": 1, "lr_shrink": 0.75, "lr_shrink_min": 0.75}

OPTIMIZERS: dict[str, dict[str, float]] = {
    "matrix": {"lr": 0.012, "weight_decay": 0.0, "exp_factor": 0.0, "warmup_updates": 200, "warmup_init_lr": 1e-7},
    "adam": _ADAM,
    "adam_warmup": _WARMUP,
    "adam_inverse_sqrt": {**_WARMUP, "exp_factor": 0.5},
    "adam_cosine": _COSINE,
    "adam_smooth_cosine": _COSINE,
    "sgd": {"lr": 1e-3, "momentum": 0.0, "dampening": 0.0, "weight_decay": 0.0, "nesterov": 0},
    "adagrad": {"lr": 1e-2, "lr_decay": 0.0, "weight_decay": 0.0, "initial_accumulator_value": 0.0, "eps": 1e-10},
    "adadelta": {"lr": 1.0, "rho": 0.9, "eps": 1e-6, "weight_decay": 0.0},
    "adamax": {**_ADAM, "lr": 2e-3},
    "asgd": {"lr": 1e-2, "lambd": 1e-4, "alpha": 0.75, "t0": 1e6, "weight_decay": 0.0},
    "rmsprop": {"lr": 1e-2, "alpha": 0.99, "eps": 1e-8, "weight_decay": 0.0, "momentum": 0.0, "centered": 0},
    "rprop": {"lr": 1e-2},
}


@dataclass(frozen=True)
class OptimizerSpec:
    name: str
    values: dict[str, float]

    @property
    def family(self) -> str:
        """Optimisers of one family differ in their schedule only, so they can continue each other's state."""
        return self.name.partition("_")[0]

    @classmethod
    def parse(cls, text: str) -> OptimizerSpec:
        name, *pairs = (part.strip() for part in text.split(","))
        if name not in OPTIMIZERS:
            raise UserError(f"--optimizer must be one of {', '.join(OPTIMIZERS)}, not {name!r}")
        values = dict(OPTIMIZERS[name])
        for key, _, value in (pair.partition("=") for pair in pairs):
            if key not in values:
                raise UserError(f"--optimizer {name} takes {', '.join(values)}, not {key!r}")
            values[key] = number = convert(f"optimizer {key}", float, value)
            positive = key in ("init_period", "period_mult")
            if not 0 <= number < (1 if key.startswith("beta") else math.inf) or (positive and not number):
                raise UserError(f"--optimizer {key}={value} is out of range")
        return cls(name, values)

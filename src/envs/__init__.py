"""Environments: how matrices become a model's batches, and come back."""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .base import Environment

# By module, so that checking flags and reading encodings never import torch.
_CLASSES = {
    "matrix_function": "NumberEnvironment",
    "numeric": "TokenEnvironment",
    "equivariant": "EquivariantEnvironment",
    "mlp": "MlpEnvironment",
    "fourier": "FourierEnvironment",
    "cnn": "CnnEnvironment",
}


def environment_class(name: str) -> type[Environment]:
    return getattr(importlib.import_module(f".{name}", __name__), _CLASSES[name])

"""Neural networks that compute functions of matrices.

>>> import matfun
>>> model = matfun.train(operation="matrix_exponential", max_minutes=1)
>>> model.predict([[1, 2, 0], [0, -1, 3], [2, 0, 1]])
>>> matfun.evaluate(model, matrix_type="symmetric")["accuracy"]
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .api.evaluation import evaluate
    from .api.model import Model, load
    from .api.solver import compute
    from .api.training import train
    from .linalg import register_operation
    from .utils import UserError

__version__ = "0.1.0"
__all__ = ["Model", "UserError", "compute", "evaluate", "load", "register_operation", "train"]

# Imported on first use, so that the command line starts without torch.
_MODULES = {
    "Model": "api.model",
    "load": "api.model",
    "train": "api.training",
    "evaluate": "api.evaluation",
    "compute": "api.solver",
    "register_operation": "linalg",
    "UserError": "utils",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_MODULES[name]}", __name__), name)

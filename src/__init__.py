"""Neural networks that compute functions of matrices.

>>> import matfun
>>> model = matfun.load("exp-3x3")
>>> model.predict([[1, 2, 0], [0, -1, 3], [2, 0, 1]]).shape
(3, 3)
"""

# Lazy, so that the command line starts without torch.
lazy from .api.evaluation import evaluate
lazy from .api.loading import load
lazy from .api.model import Model
lazy from .api.solver import compute
lazy from .api.surrogates import fit_surrogate, load_surrogate
lazy from .api.training import train
lazy from .envs import register_environment, register_model
lazy from .envs.tokens.encodings import register_encoding
lazy from .envs.tokens.places import PlaceEncoding
lazy from .linalg import register_family, register_operation
lazy from .surrogate.module import Surrogate
lazy from .utils import UserError

__version__ = "0.1.0"
__all__ = [
    "Model",
    "PlaceEncoding",
    "Surrogate",
    "UserError",
    "compute",
    "evaluate",
    "fit_surrogate",
    "load",
    "load_surrogate",
    "register_encoding",
    "register_environment",
    "register_family",
    "register_model",
    "register_operation",
    "train",
]

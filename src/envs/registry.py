"""The environments that `--env_name` can choose: ours and the user's."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

lazy from torch import nn

from ..config import normalise
from ..config.plugins import PACKAGE
from ..linalg.names import require_known
from ..utils import UserError
from .base import Environment
from .regression import UserModelEnvironment

ENVIRONMENTS: dict[str, type[Environment]] = {}


def register_environment[E: type[Environment]](environment: E) -> E:
    """Make an environment available as `--env_name`, for full control of batches, loss and decoding.

    Parameters
    ----------
    environment : subclass of `matfun.envs.Environment`
        It needs a `name`, and the methods `build`, `encode`, `loss` and `decode`. `RegressionEnvironment` supplies the
        last three for a network that outputs real numbers. A name of yours can be registered again.

    Returns
    -------
    The class itself, so this also serves as a decorator.

    Raises
    ------
    UserError
        If the class is incomplete, has a default for an unknown flag, or takes the name of a built-in one.

    Examples
    --------
    >>> import matfun
    >>> from matfun.envs import MlpEnvironment
    >>> @matfun.register_environment
    ... class Robust(MlpEnvironment):
    ...     name = "robust"
    ...     def loss(self, model, batch, spent):
    ...         inputs, targets = batch.tensors
    ...         return (self.apply(model, batch.shape[0], inputs) - targets).abs().mean()
    """
    if not (isinstance(environment, type) and issubclass(environment, Environment)):
        raise UserError(f"register_environment takes a subclass of matfun.envs.Environment, not {environment!r}")
    if inspect.isabstract(environment):
        raise UserError(f"{environment.__name__} must define {', '.join(sorted(environment.__abstractmethods__))}")
    name = environment.name
    if not name.isidentifier() or (name in ENVIRONMENTS and _is_built_in(ENVIRONMENTS[name])):
        raise UserError(f"cannot register {name!r}: choose a name of letters, digits and _ that is not built in")
    normalise(environment.defaults)
    ENVIRONMENTS[name] = environment
    return environment


def _is_built_in(environment: type[Environment]) -> bool:
    return environment.__module__.startswith(f"{PACKAGE}.") and not issubclass(environment, UserModelEnvironment)


def register_model(name: str, build: Callable[[tuple[int, int], tuple[int, int]], nn.Module], **flags: Any) -> None:
    """Make a network of yours available as `--env_name NAME`, for any one operation and shape.

    It is trained on fresh matrices with SOAP, to lower the logarithm of the relative error.

    Parameters
    ----------
    name : str
        Letters, digits and _.
    build : callable
        `build(input_shape, output_shape)` gives a new `nn.Module` from (B, r, c) to (B, p, q).
    **flags
        Its defaults for any flags of `train.py`.

    Examples
    --------
    >>> import matfun
    >>> from torch import nn
    >>> def build(input_shape, output_shape):
    ...     (r, c), (p, q) = input_shape, output_shape
    ...     return nn.Sequential(nn.Flatten(), nn.Linear(r * c, p * q), nn.Unflatten(1, (p, q)))
    >>> matfun.register_model("linear", build, operation="transpose")
    """
    record = {
        "name": name,
        "defaults": UserModelEnvironment.defaults | normalise(flags),
        "build_network": staticmethod(build),
    }
    register_environment(type(name, (UserModelEnvironment,), record))


def environment_class(name: str) -> type[Environment]:
    require_known("env_name", name, ENVIRONMENTS)
    return ENVIRONMENTS[name]


def takers(flag: str) -> list[str]:
    """The names of the environments that read a flag."""
    return [name for name, environment in ENVIRONMENTS.items() if environment.takes(flag)]


def refuse_ignored(environment: type[Environment], given: Iterable[str]) -> None:
    for flag in given:
        if not environment.takes(flag):
            others = " or ".join(takers(flag))
            raise UserError(f"--env_name {environment.name} would ignore --{flag}, which is for --env_name {others}")

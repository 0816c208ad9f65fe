"""Operations and families of matrices by name. The built-in ones and a user's register through the same calls."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from ..config.data import DataConfig
from ..utils import UserError
from . import condition
from .batch import Array, RealPart
from .checks import Check, commutes, nothing
from .names import require_known
from .operation import Operation, Shape

COTRAINING = {
    "T": "transpose",
    "A": "matrix_sum",
    "D": "matrix_vector",
    "M": "matrix_product",
    "E": "eigenvalues",
    "F": "eigenvectors",
    "I": "invert_matrix",
}
SPECTRAL = (None, "function", "eigenvalues", "eigenvectors", "singularvalues")


@dataclass(frozen=True)
class Family:
    """A law of square matrices. See `register_family`."""

    name: str
    draw: Callable[..., Array]
    symmetric: bool
    scaled: bool
    flags: tuple[str, ...]

    def sample(self, rng: np.random.Generator, count: int, n: int, config: DataConfig) -> Array:
        """(count, n, n) float64 matrices, before any scaling."""
        call = f"draw(rng, {count}, {n}) of --matrix_type {self.name}"
        with _blaming(call):
            x = np.asarray(self.draw(rng, count, n, **_values(config, self.flags)))
        if x.shape != (count, n, n) or x.dtype.kind not in "biuf":
            raise UserError(f"{call} gave {x.dtype} of shape {x.shape}, not real numbers of shape {(count, n, n)}")
        return x.astype(float, copy=False)


FAMILIES: dict[str, Family] = {}
OPERATIONS: dict[str, Callable[[DataConfig], Operation]] = {}
BUILT_IN_FAMILIES: set[str] = set()
BUILT_IN = {"cotraining"}


def register_family(
    name: str, draw: Callable[..., Array], *, symmetric: bool = False, scaled: bool = False, flags: Sequence[str] = ()
) -> None:
    """Make a law of square matrices available as ``--matrix_type name``. Registering a name again replaces it.

    Parameters
    ----------
    name : str
        Letters, digits and underscores.
    draw : callable
        ``draw(rng, count, n)`` returns real matrices of shape (count, n, n). Take all randomness from `rng`, a
        `numpy.random.Generator`, so that a seed fixes the data.
    symmetric : bool
        The matrices are symmetric, so operations such as ``eigenvalues`` take them, and noise is symmetric too.
    scaled : bool
        Multiply the matrices by ``--max_input_coeff``. By default they are used as they are drawn.
    flags : sequence of str
        Problem flags to pass to `draw` as keywords, such as ``("condition_number",)``.

    Raises
    ------
    UserError
        If the name is built in or a flag is unknown. Drawing raises it if `draw` fails or returns another shape.

    Examples
    --------
    >>> import matfun
    >>> import numpy as np
    >>> matfun.register_family("upper", lambda rng, count, n: np.triu(rng.normal(size=(count, n, n))))
    >>> problem = matfun.linalg.Problem(DataConfig("matrix_exponential", matrix_type="upper"))
    >>> (samples,) = problem.draw(np.random.default_rng(0), 10)
    >>> np.array_equal(samples.targets, np.triu(samples.targets))
    True
    """
    _check_registration(name, draw, flags, BUILT_IN_FAMILIES)
    FAMILIES[name] = Family(name, draw, symmetric, scaled, tuple(flags))


def register_operation(
    name: str,
    solve: Callable[..., Any],
    *,
    output_shape: Callable[[int, int], Shape] | None = None,
    square: bool = True,
    symmetric: bool = False,
    spectral: str | None = None,
    checks: Check | None = None,
    flags: Sequence[str] = (),
    **details: Any,
) -> None:
    """Make a function of matrices available as ``--operation name``. Registering a name again replaces it.

    Parameters
    ----------
    name : str
        Letters, digits and underscores.
    solve : callable
        Maps a float64 stack (count, r, c) to its results (count, p, q), with NaN where a matrix has none.
    output_shape : callable, optional
        Maps (r, c) to (p, q). By default a result has its input's shape.
    square, symmetric : bool
        What the input must be.
    spectral : {"function", "eigenvalues", "eigenvectors", "singularvalues"}, optional
        "function" promises a primary matrix function, f(PAP⁻¹) = P f(A) P⁻¹. The equivariant network needs this,
        and it brings a commutation check and condition numbers.
    checks : callable, optional
        Maps inputs and predictions to a dict of (count,) residuals of identities that a right answer satisfies.
    flags : sequence of str
        Problem flags that the operation depends on, such as ``("p",)``. `solve` is then a factory: it takes those
        flags as keywords and returns a dict of this call's arguments, which holds the function as "solve".
    **details
        Other fields of `matfun.linalg.Operation`, such as `measure` or `complex_input`.

    Raises
    ------
    UserError
        If the name is built in or the options conflict. Solving raises it if `solve` fails or returns another shape.

    Examples
    --------
    >>> import matfun
    >>> matfun.register_operation("gram", lambda a: a.mT @ a)
    >>> matfun.compute([[1, 2], [3, 4]], "gram")
    array([[10., 14.],
           [14., 20.]])
    """
    _check_registration(name, solve, flags, BUILT_IN)
    if spectral not in SPECTRAL:
        raise UserError(f"spectral must be one of {', '.join(map(str, SPECTRAL))}, not {spectral!r}")
    if not square and (symmetric or spectral == "function"):
        raise UserError(f"cannot register {name}: symmetric input and matrix functions need square=True")
    if unknown := details.keys() - {field.name for field in fields(Operation)}:
        raise UserError(f"cannot register {name}: there is no option {', '.join(sorted(unknown))}")
    details |= {"output_shape": output_shape, "checks": checks}
    details |= {"square": square, "symmetric": symmetric, "spectral": spectral}

    def build(config: DataConfig) -> Operation:
        arguments = solve(**_values(config, flags)) if flags else {"solve": solve}
        return _operation(name, flags=tuple(flags), **details | arguments)

    OPERATIONS[name] = build


def build_operations(config: DataConfig) -> dict[str, Operation]:
    """The configured operation, or the members of co-training, by name."""
    require_known("operation", config.operation, [*OPERATIONS, "cotraining"])
    letters = {config.operation: ""}
    if config.operation == "cotraining":
        tasks = config.cotraining_tasks
        if not tasks or not set(tasks) <= set(COTRAINING) or len(set(tasks)) < len(tasks):
            known = ", ".join(f"{letter} {name}" for letter, name in COTRAINING.items())
            raise UserError(f"--cotraining_tasks takes distinct letters ({known}), not {tasks!r}")
        letters = {COTRAINING[letter]: letter for letter in tasks}
    return {
        name: replace(OPERATIONS[name](config), letter=letter, complex_targets=config.complex_targets)
        for name, letter in letters.items()
    }


def _operation(
    name: str,
    solve: Callable[..., Array | RealPart],
    output_shape: Callable[[int, int], Shape] | None,
    checks: Check | None,
    **details: Any,
) -> Operation:
    shape = output_shape or (lambda r, c: (r, c))

    def solver(x: Array, **eps: float) -> Array | RealPart:
        with _blaming(f"--operation {name}, given shape {x.shape},"):
            y = solve(x if name in BUILT_IN else x.copy(), **eps)  # a user's function may work in place
            y = y if isinstance(y, RealPart) else np.asarray(y)
        expected = (len(x), *shape(*x.shape[1:]))
        if y.real.shape != expected:
            raise UserError(f"{name} gave shape {y.real.shape} for input {x.shape}, not {expected}: see output_shape")
        return y

    function = details["spectral"] == "function"
    if function and not details["symmetric"]:
        details.setdefault("conditioning", condition.of_function(solver))
    return Operation(name, solver, shape=shape, identities=checks or (commutes if function else nothing), **details)


def _check_registration(name: str, function: object, flags: Sequence[str], built_in: Collection[str]) -> None:
    if not isinstance(name, str) or not name.isidentifier() or name in built_in:
        raise UserError(f"cannot register {name!r}: choose a name of letters, digits and _ that is not built in")
    if not callable(function):
        raise UserError(f"cannot register {name}: expected a function, not {type(function).__name__}")
    known = [field.name for field in fields(DataConfig)]
    if not set(flags) <= set(known):
        raise UserError(f"cannot register {name}: flags takes a list of some of {', '.join(known)}; not {flags!r}")


def _values(config: DataConfig, flags: Sequence[str]) -> dict[str, Any]:
    return {flag: getattr(config, flag) for flag in flags}


@contextmanager
def _blaming(call: str) -> Iterator[None]:
    """Name the registered function that raised, which a worker's traceback would bury."""
    try:
        yield
    except UserError, MemoryError:
        raise
    except Exception as error:
        raise UserError(f"{call} raised {type(error).__name__}: {error}") from error

"""The built-in operations."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..utils import UserError
from . import checks, condition, decompositions, functions, measures, series
from .batch import Array, RealPart
from .formula import Formula
from .registry import BUILT_IN, OPERATIONS, register_operation
from .screens import has_negative_eigenvalue
from .spectral import SpectralFunction

Arguments = dict[str, Any]  # of register_operation

OVERFLOWS = "its result overflows"
SINGULAR = "it is singular to working precision, or the result overflows"


def _function(solve: Callable[[Array], Array | RealPart], scalar: condition.Scalar, **more: Any) -> Arguments:
    """A matrix function, whose `scalar` form gives f and f' at complex points."""
    return {
        "solve": solve,
        "spectral": "function",
        "complex_input": True,
        "takes_eps": isinstance(solve, SpectralFunction),
        "conditioning": condition.of_function(solve, scalar),
        "undefined": OVERFLOWS,
    } | more


def _with_cut(f: functions.Log | functions.Power, identities: checks.Check) -> Arguments:
    """A function that is not real on the negative axis."""
    return _function(
        f,
        f.evaluate,
        checks=identities,
        undefined=SINGULAR,
        surely_not_real=has_negative_eigenvalue,
        singularity=partial(functions.cut_clearance, stays_real=np.False_),
    )


def _sign() -> Arguments:
    f = functions.Sign()
    undefined = "it has an eigenvalue on the imaginary axis, where the sign is undefined"
    return _function(f, f.evaluate, checks=checks.sign, undefined=undefined, singularity=lambda z: np.abs(z.real))


def _power(p: float) -> Arguments:
    if p != int(p):
        return _with_cut(functions.Power(p), checks.power(p))
    pole = {"undefined": SINGULAR, "singularity": np.abs, "takes_eps": True} if p < 0 else {}
    solve = partial(functions.whole_power, p=int(p))
    return _function(solve, lambda z: (z**p, p * z ** (p - 1)), checks=checks.power(p), **pole)


def _formula(function: str) -> Arguments:
    if not function.strip():
        raise UserError("--operation matrix_function needs a formula in x, such as --function 'exp(-x**2)'")
    f = Formula(function)
    undefined = "--function overflows, or is undefined or not smooth enough at one of its eigenvalues"
    return _function(f, f.evaluate, undefined=undefined)


def _inverse(classic_eval: bool) -> Arguments:
    measure = measures.relative if classic_eval else measures.inverse_residual
    return _power(-1) | {"solve": functions.inverse, "measure": measure, "conditioning": condition.of_inverse}


def _symmetric_inverse(classic_eval: bool) -> Arguments:
    return _inverse(classic_eval) | {"complex_input": False}


def _halves(x: Array) -> list[Array]:
    return np.split(x, 2, axis=2)


register_operation("matrix_exponential", **_function(series.exp, lambda z: (np.exp(z), np.exp(z))))
register_operation("matrix_logarithm", **_with_cut(functions.Log(), checks.log))
register_operation("matrix_sign", **_sign())
register_operation("matrix_sine", **_function(series.sin, lambda z: (np.sin(z), np.cos(z))))
register_operation("matrix_cosine", **_function(series.cos, lambda z: (np.cos(z), -np.sin(z))))
register_operation("matrix_sqrt", **_power(0.5))
register_operation("matrix_cube", **_power(3))
register_operation("matrix_fractional_power", _power, flags=["p"])
register_operation("matrix_function", _formula, flags=["function"])
register_operation("invert_matrix", _inverse, flags=["classic_eval"])
register_operation("syminverse", _symmetric_inverse, flags=["classic_eval"], symmetric=True)
register_operation(
    "transpose", lambda x: x.mT, square=False, output_shape=lambda r, c: (c, r), conditioning=condition.perfect
)
register_operation(
    "matrix_sum",
    lambda x: np.add(*_halves(x)),
    square=False,
    operands="AB",
    output_shape=lambda r, c: (r, c // 2),
    conditioning=condition.of_sum,
)
register_operation(
    "matrix_vector",
    lambda x: x[:, :, :-1].mT @ x[:, :, -1:],
    square=False,
    operands="Av",
    output_shape=lambda r, c: (c - 1, 1),
    conditioning=lambda x: condition.of_product(x[:, :, :-1], x[:, :, -1:]),
)
register_operation(
    "matrix_product",
    lambda x: _halves(x)[0].mT @ _halves(x)[1],
    square=False,
    operands="AB",
    output_shape=lambda r, c: (c // 2, c // 2),
    conditioning=lambda x: condition.of_product(*_halves(x)),
)
register_operation(
    "eigenvalues",
    decompositions.eigenvalues,
    symmetric=True,
    spectral="eigenvalues",
    output_shape=lambda r, c: (r, 1),
    checks=checks.eigenvalues,
    conditioning=condition.perfect,
)
register_operation(
    "eigenvectors",
    decompositions.eigenvectors,
    symmetric=True,
    spectral="eigenvectors",
    output_shape=lambda r, c: (1 + r, c),
    blocks=lambda r, c: (1, r),
    measure=measures.diagonalisation(decompositions.split_eigenvectors),
    checks=checks.vectors(decompositions.split_eigenvectors),
    conditioning=condition.of_eigenvectors,
)
register_operation(
    "singularvalues",
    decompositions.singular_values,
    square=False,
    spectral="singularvalues",
    output_shape=lambda r, c: (min(r, c), 1),
    checks=checks.singular_values,
    conditioning=condition.perfect,
    complex_input=True,
)
register_operation(
    "singularvectors",
    decompositions.singular_vectors,
    square=False,
    output_shape=lambda r, c: (1 + r + c, min(r, c)),
    blocks=lambda r, c: (1, r, c),
    measure=measures.diagonalisation(decompositions.split_singular_vectors),
    checks=checks.vectors(decompositions.split_singular_vectors),
    conditioning=condition.of_singular_vectors,
)
BUILT_IN.update(OPERATIONS)

"""Taylor coefficients of a formula at many points, by arithmetic on truncated series.

SymPy differentiates the elementary functions, and the chain rule is applied to numbers. Differentiating a whole
formula symbolically would swell exponentially with the order.
"""

from collections.abc import Callable
from functools import cache
from math import frexp
from typing import Any, NamedTuple

import numpy as np
lazy import sympy

from .batch import EPS, Array
from .formula_syntax import Node
from .functions import cut_clearance, principal_log, principal_power


class TaylorSeries(NamedTuple):
    """Coefficients (order + 1, *points), a bound on their round-off, and the distance to a jump or pole (*points)."""

    terms: Array
    error: Array
    clearance: Array


# How far the argument is from each function's poles and jumps.
_CLEARANCE: dict[str, Callable[[Array], Array]] = {
    "tan": lambda u: np.abs(np.cos(u)),
    "tanh": lambda u: np.abs(np.cosh(u)),
    "atan": lambda u: np.hypot(u.real, (1 - np.abs(u.imag)).clip(0)),
    "sign": lambda u: np.abs(u.real),
    "abs": lambda u: np.abs(u.real),
}


def expand(node: Node, z: Array, order: int, drift: float = 0.0) -> TaylorSeries:
    """The series about the complex points z, to order 1 or more. A point within `drift` of a singularity is on it."""
    if not node.operands:
        terms = np.zeros((order + 1, *z.shape), dtype=complex)
        terms[0], terms[1] = (z, 1) if node.kind == "x" else (node.number, 0)
        return TaylorSeries(terms, np.zeros(terms.shape), np.full(z.shape, np.inf))
    a, *others = (expand(operand, z, order, drift) for operand in node.operands)
    if not others:
        return _apply(node, a, z, drift)
    b = others[0]
    if node.kind == "+":
        terms = a.terms + b.terms
        error = a.error + b.error + EPS * np.abs(terms)
    else:
        terms, left, right = _multiply(a.terms, b.terms), np.abs(a.terms), np.abs(b.terms)
        exact = any(operand.kind == "number" and abs(frexp(operand.number)[0]) == 0.5 for operand in node.operands)
        error = _multiply(left, b.error + (0 if exact else EPS) * right) + _multiply(a.error, right)
    return TaylorSeries(terms, error, np.minimum(a.clearance, b.clearance))


def _apply(node: Node, inner: TaylorSeries, z: Array, drift: float) -> TaylorSeries:
    """g(u(z)) for an elementary g."""
    u, speed, order = inner.terms[0], np.abs(inner.terms[1]), len(inner.terms) - 1
    doubt = inner.error[0] + (drift * speed if drift else 0)
    whole = node.kind == "power" and node.number.is_integer()
    distance = np.full(z.shape, np.inf)
    if whole and node.number < 0:
        distance = np.abs(u)
        u = np.where(distance <= doubt, 0, u)
    elif node.kind in ("log", "power") and not whole:
        distance = cut_clearance(u, stays_real=(z.imag == 0) & (u.imag == 0))
        u = np.where(np.abs(u) <= doubt, 0, np.where((np.abs(u.imag) <= doubt) & (u.real < 0), u.real, u))
    elif node.kind in _CLEARANCE:
        distance = _CLEARANCE[node.kind](u)
        u = np.where(distance <= doubt + EPS * np.abs(u), np.nan, u)
    outer = np.stack([_coefficient(node, k, u) for k in range(order + 2)])
    size, slopes = np.abs(inner.terms), np.abs(outer[1:]) * np.arange(1, order + 2).reshape(-1, *[1] * z.ndim)
    rounding = 0 if node.kind in ("sign", "abs") else EPS
    error = rounding * _compose(np.abs(outer[:-1]), size) + _multiply(_compose(slopes, size), inner.error)
    clearance = np.minimum(inner.clearance, np.nan_to_num(distance / speed))
    return TaylorSeries(_compose(outer[:-1], inner.terms), error, clearance)


def _coefficient(node: Node, k: int, u: Array) -> Array:
    """The kth derivative of the node's function at u, over k!."""
    if node.kind == "power":
        p = node.number
        binomial = np.prod((p - np.arange(k)) / np.arange(1, k + 1))
        if binomial == 0:
            return np.zeros_like(u)
        return binomial * (u ** (p - k) if p.is_integer() else principal_power(u, p - k))
    if node.kind in ("sign", "abs"):
        derivatives = (1, 0) if node.kind == "sign" else (u, 1)
        return np.sign(u.real) * (derivatives[k] if k < 2 else 0) + 0j
    if node.kind == "log" and k == 0:
        return principal_log(u)
    return _compiled(node.kind, k)(u)


@cache
def _compiled(name: str, k: int) -> Callable[[Array], Array]:
    """Only the fixed names of elementary functions reach SymPy, never a user's text."""
    return sympy.lambdify(sympy.Symbol("u"), _symbolic(name, k), "numpy")


@cache
def _symbolic(name: str, k: int) -> Any:
    u = sympy.Symbol("u")
    if k == 0:
        return getattr(sympy, name)(u)
    # Multiplying out each term collects like ones, so the derivatives of tan and atan stay short.
    terms = sympy.Add.make_args(_symbolic(name, k - 1))
    return sympy.Add(*(sympy.expand_mul(term.diff(u) / k, deep=False) for term in terms))


def _multiply(a: Array, b: Array) -> Array:
    result = a[0] * b
    for k in range(1, len(a)):
        result[k:] += a[k] * b[:-k]
    return result


def _compose(outer: Array, inner: Array) -> Array:
    """Σ outer[k] (inner - inner[0])^k. An infinite outer[k] leaves the orders below k intact."""
    result = np.zeros_like(outer)
    result[0], power = outer[0], inner[1:]
    for k in range(1, len(outer)):
        result[k:] += outer[k] * power
        if len(power) > 1:
            power = _multiply(power[:-1], inner[1:-k])
    return result

"""Reads a formula in x into a small tree. The text is parsed and checked, and never evaluated as Python."""

import ast
import math
from typing import NamedTuple

from ..utils import UserError

MAX_LENGTH = 500
MAX_DEPTH = 100

CONSTANTS = {"pi": math.pi, "e": math.e}
FUNCTIONS = ("exp", "log", "sqrt", "sin", "cos", "tan", "sinh", "cosh", "tanh", "atan", "sign", "abs")
_ALLOWED = f"use x, numbers, pi, e, + - * / ** ( ) and {', '.join(FUNCTIONS)}"


class Node(NamedTuple):
    """`kind` is x, number, +, *, power (to the exponent `number`), or a function of one operand."""

    kind: str
    operands: tuple[Node, ...] = ()
    number: float = 0.0


def parse(text: str) -> Node:
    """The tree of a formula such as "(1+x)/(1+2*x+2*x**2)". ^ also means a power."""
    if len(text) > MAX_LENGTH:
        raise UserError(f"--function is longer than {MAX_LENGTH} characters")
    try:
        tree = ast.parse(text.strip().replace("^", "**"), mode="eval")
    except SyntaxError, ValueError, RecursionError, MemoryError:
        raise UserError(f"cannot read --function {text!r}: {_ALLOWED}, and write products as 2*x") from None
    try:
        return _read(tree.body, 0)
    except OverflowError, ZeroDivisionError:
        raise UserError(f"--function {text!r} holds a number that is too large, or divides by zero") from None


def _read(node: ast.expr, depth: int) -> Node:
    if depth > MAX_DEPTH:
        raise UserError(f"--function is nested more than {MAX_DEPTH} deep")
    match node:
        case ast.Name(id="x"):
            return Node("x")
        case ast.Name(id=name) if name in CONSTANTS:
            return _number(CONSTANTS[name])
        case ast.Constant(value=int() | float() as value) if not isinstance(value, bool):
            return _number(value)
        case ast.UnaryOp(op=ast.UAdd()):
            return _read(node.operand, depth + 1)
        case ast.UnaryOp(op=ast.USub()):
            return _times(_number(-1), _read(node.operand, depth + 1))
        case ast.BinOp(op=ast.Add() | ast.Sub() | ast.Mult() | ast.Div() | ast.Pow()):
            return _combine(node.op, _read(node.left, depth + 1), _read(node.right, depth + 1))
        case ast.Call(func=ast.Name(id=name), args=[argument], keywords=[]) if name in FUNCTIONS:
            operand = _read(argument, depth + 1)
            return _power(operand, _number(0.5)) if name == "sqrt" else Node(name, (operand,))
    raise UserError(f"--function cannot contain {ast.unparse(node)!r}: {_ALLOWED}")


def _combine(operator: ast.operator, left: Node, right: Node) -> Node:
    match operator:
        case ast.Add():
            return _plus(left, right)
        case ast.Sub():
            return _plus(left, _times(_number(-1), right))
        case ast.Mult():
            return _times(left, right)
        case ast.Div() if left.kind == right.kind == "number":
            return _number(left.number / right.number)
        case ast.Div():
            return _times(left, _power(right, _number(-1)))
    return _power(left, right)


def _number(value: float) -> Node:
    """Numbers are floats, so 9**9**9 overflows at once instead of filling memory."""
    if not math.isfinite(value):
        raise OverflowError
    return Node("number", number=float(value))


def _plus(left: Node, right: Node) -> Node:
    return _number(left.number + right.number) if left.kind == right.kind == "number" else Node("+", (left, right))


def _times(left: Node, right: Node) -> Node:
    return _number(left.number * right.number) if left.kind == right.kind == "number" else Node("*", (left, right))


def _power(base: Node, exponent: Node) -> Node:
    if exponent.kind != "number":
        return Node("exp", (_times(exponent, Node("log", (base,))),))
    if base.kind == "number" and (base.number >= 0 or exponent.number.is_integer()):
        return _number(base.number**exponent.number)
    return Node("power", (base,), exponent.number)

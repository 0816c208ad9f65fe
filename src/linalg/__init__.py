"""Problems in NumPy: distributions of matrices, the operations on them, and their error measures."""

from . import catalogue, families  # noqa: F401  (they register the built-in operations and families)
from .measures import relative_error
from .operation import Operation
from .problem import Problem, Samples, ignored_flags
from .registry import FAMILIES, OPERATIONS, build_operations, register_family, register_operation

__all__ = [
    "FAMILIES",
    "OPERATIONS",
    "Operation",
    "Problem",
    "Samples",
    "build_operations",
    "ignored_flags",
    "register_family",
    "register_operation",
    "relative_error",
]

"""Problems in NumPy: distributions of matrices, the operations on them, and their error measures."""

from .families import FAMILIES
from .measures import relative_error
from .operation import Operation
from .problem import IgnoredFlag, Problem, Samples
from .registry import OPERATIONS, register_operation

__all__ = [
    "FAMILIES",
    "OPERATIONS",
    "IgnoredFlag",
    "Operation",
    "Problem",
    "Samples",
    "register_operation",
    "relative_error",
]

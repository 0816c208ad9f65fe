"""Search for fast matrix multiplication schemes, prove them exactly, and use them. See docs/bilinear.md."""

from .export import to_formulas, to_numpy
from .learner import Options, Outcome, search
from .proof import Verdict, verify
from .recursion import Product, error_against_numpy, multiply
from .scheme import Scheme, read_scheme, write_scheme
from .tensors import Tensor, read_tensor

__all__ = [
    "Options",
    "Outcome",
    "Product",
    "Scheme",
    "Tensor",
    "Verdict",
    "error_against_numpy",
    "multiply",
    "read_scheme",
    "read_tensor",
    "search",
    "to_formulas",
    "to_numpy",
    "verify",
    "write_scheme",
]

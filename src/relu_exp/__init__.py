"""ReLU networks for the matrix exponential, sine and cosine, written down with no training and a proved error.

`plan` gives a network's exact size and guaranteed error, and `build` turns a plan into a callable `Approximation`.
"""

from .approximation import Approximation, build, plan
from .network import Layer, ReluNetwork, Size
from .problem import Plan, ReluProblem
from .report import plot_sizes, summary

__all__ = [
    "Approximation",
    "Layer",
    "Plan",
    "ReluNetwork",
    "ReluProblem",
    "Size",
    "build",
    "plan",
    "plot_sizes",
    "summary",
]

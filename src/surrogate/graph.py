"""A surrogate as a graph that runs without Python."""

import warnings
from importlib.util import find_spec
from pathlib import Path

import torch

from ..utils import UserError
from .module import Surrogate


def export_graph(surrogate: Surrogate, n: int, path: Path) -> None:
    """For real stacks (any count, n, n) in the precision of the fit. The suffix is .pt2 or .onnx."""
    if path.suffix == ".onnx" and not find_spec("onnxscript"):
        raise UserError("writing ONNX needs `pip install onnx onnxscript`")
    example = torch.zeros(2, n, n, dtype=getattr(torch, surrogate.fit.specification.precision))
    with warnings.catch_warnings(action="ignore"):  # of torch's own deprecations
        program = torch.export.export(surrogate.eval(), (example,), dynamic_shapes=({0: torch.export.Dim.DYNAMIC},))
        if path.suffix == ".pt2":
            torch.export.save(program, path)
        else:
            torch.onnx.export(program, f=path, external_data=False, verbose=False)

"""Reading the settings of a LAWT run."""

from collections.abc import Mapping
from typing import Any

from . import FLAGS, Flags, normalise
from .defaults import RECIPES

# The fork draws from --matrix_type for the first of these lists only, and from the eigenvalue laws for the second.
FAMILY_OPERATIONS = tuple(
    f"matrix_{name}" for name in ("exponential", "logarithm", "sign", "sine", "cosine", "fractional_power")
)
EIGEN_OPERATIONS = ("eigenvalues", "eigenvectors", "syminverse", "cotraining")
OWN_OPERATIONS = (
    *EIGEN_OPERATIONS,
    *("transpose", "matrix_sum", "matrix_vector", "matrix_product", "matrix_cube"),
    *("invert_matrix", "singularvalues", "singularvectors"),
)


def flags_of_checkpoint(params: Mapping[str, Any]) -> Flags:
    """Our flags for the model and the data that a LAWT checkpoint really had."""
    flags = RECIPES["numeric"] | normalise({name: value for name, value in params.items() if name in FLAGS})
    # Its `gaussian` draws uniform entries, and its logarithms were never redrawn.
    flags["generator"] = "gaussian" if flags.get("generator") == "normal" else "uniform"
    flags["complex_targets"] = "real_part" if flags["operation"] == "matrix_logarithm" else "ask"
    flags.setdefault("matrix_type", "general")
    # An input floatsymbol takes its precision from the output encoding.
    if flags.get("input_encoding", "").startswith("floatsymbol"):
        flags["input_encoding"] = f"floatsymbol,{flags['output_encoding'].split(',')[1]}"
    return flags | {"env_name": "numeric", "export_data": False, "eval_data": ""}

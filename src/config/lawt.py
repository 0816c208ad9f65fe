"""LAWT's defaults, and reading the settings of a LAWT run."""

from collections.abc import Mapping
from typing import Any

from ..utils import UserError
from . import FLAGS, Flags, normalise, pick

LAWT_DEFAULTS: Flags = {
    "operation": "invert_matrix",
    "complex_targets": "ask",
    "max_input_coeff": 10,
    "min_dimension": 5,
    "max_dimension": 5,
    "env_base_seed": -1,
    "max_len": 512,
    "max_output_len": 512,
    "enc_emb_dim": 256,
    "dec_emb_dim": 256,
    "n_enc_layers": 4,
    "n_dec_layers": 4,
    "n_enc_heads": 8,
    "n_dec_heads": 8,
    "optimizer": "adam,lr=0.0001",
    "anneal": False,
    "batch_size": 32,
    "clip_grad_norm": 5,
    "epoch_size": 300_000,
    "max_epoch": 100_000,
    "save_minutes": 10,
    "batch_size_eval": 128,
    "float_tolerance": 0.1,
    "more_tolerance": "",
    "eigen_test_distribution": "semicircle",
}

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


# What a LAWT checkpoint must say for its model to be built and tested again. It has the other groups' flags too.
_OWN_FLAGS = (
    *("enc_emb_dim", "dec_emb_dim", "n_enc_layers", "n_dec_layers", "n_enc_heads", "n_dec_heads"),
    *("dropout", "attention_dropout", "share_inout_emb", "sinusoidal_embeddings"),
    *("exp_name", "exp_id", "env_base_seed", "batch_size", "epoch_size", "max_epoch", "clip_grad_norm"),
)


def params_for_checkpoint(flags: Flags) -> dict[str, Any]:
    """The reverse of `flags_of_checkpoint`. Flags that LAWT lacks are kept, and it passes over them."""
    if flags["generator"] == "truncated_gaussian":
        raise UserError("LAWT has no --generator truncated_gaussian, so its checkpoint could not describe this model")
    params = {name: flags[name] for name in _OWN_FLAGS} | pick(flags, "data", "sequence", "eval")
    return params | {
        "env_name": "numeric",
        "tasks": ["numeric"],
        "generator": "uniform" if flags["generator"] == "uniform" else "normal",
        "optimizer": LAWT_DEFAULTS["optimizer"] if flags["optimizer"].startswith("matrix") else flags["optimizer"],
        "batch_size_eval": flags["batch_size_eval"] or LAWT_DEFAULTS["batch_size_eval"],
        "eigen_test_distribution": flags["eigen_test_distribution"] or flags["eigen_distribution"].split(",")[0],
    }


def flags_of_checkpoint(params: Mapping[str, Any]) -> Flags:
    """Our flags for the model and the data that a LAWT checkpoint really had."""
    flags = LAWT_DEFAULTS | normalise({name: value for name, value in params.items() if name in FLAGS})
    # Its `gaussian` draws uniform entries, and its logarithms were never redrawn.
    flags["generator"] = "gaussian" if flags.get("generator") == "normal" else "uniform"
    if "complex_targets" not in params:
        flags["complex_targets"] = "real_part" if flags["operation"] == "matrix_logarithm" else "ask"
    flags.setdefault("matrix_type", "general")
    # An input floatsymbol takes its precision from the output encoding.
    if flags.get("input_encoding", "").startswith("floatsymbol"):
        flags["input_encoding"] = f"floatsymbol,{flags['output_encoding'].split(',')[1]}"
    return flags | {"env_name": "numeric", "export_data": False, "eval_data": "", "plugin": ""}

"""A run's problem in a few words, for the tables of sweeps and reports."""

from typing import Any

from ..config import Flags

SHORT_OPERATIONS = {
    "matrix_exponential": "exp",
    "matrix_logarithm": "log",
    "matrix_sign": "sign",
    "matrix_sine": "sin",
    "matrix_cosine": "cos",
    "matrix_sqrt": "sqrt",
}
SPELLED_OUT = {  # the flags that `operation`, `size` and `distribution` put into words
    *("operation", "function", "p", "complex_targets"),
    *("min_dimension", "max_dimension", "force_dim", "first_dimension", "second_dimension"),
    *("data", "reload_data", "matrix_type", "generator", "max_input_coeff", "eigen_distribution"),
    *("noisy_input", "sigma"),
}
_SYMMETRIC = ("eigenvalues", "eigenvectors", "syminverse")
_TARGETS = {"real_part": " (real part)", "reject": " (where real)"}
_MAY_BE_COMPLEX = ("matrix_logarithm", "matrix_sqrt", "matrix_fractional_power", "matrix_function")


def join(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def percent(tolerance: float) -> str:
    return f"{100 * tolerance:.10g}%"


def text(value: Any) -> str:
    """A flag's value, as a user would type it."""
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.12g}" if isinstance(value, float) else str(value) or "none"


def may_be_complex(flags: Flags) -> bool:
    return flags["operation"] in _MAY_BE_COMPLEX


def operation(flags: Flags) -> str:
    name = flags["function"] or SHORT_OPERATIONS.get(flags["operation"], flags["operation"])
    if name == "matrix_fractional_power":
        name = f"power {text(flags['p'])}"
    targets = _TARGETS.get(flags["complex_targets"], "") if may_be_complex(flags) else ""
    return f"{name}{targets}"


def data_file(flags: Flags) -> str:
    return flags["data"] or flags.get("reload_data", "")


def size(flags: Flags) -> str:
    if data_file(flags):
        return ""
    if flags["force_dim"]:
        return f"{flags['first_dimension']}×{flags['second_dimension']}"
    return " to ".join(f"{n}×{n}" for n in dict.fromkeys([flags["min_dimension"], flags["max_dimension"]]))


def distribution(flags: Flags) -> dict[str, str]:
    """The matrices, in parts that a label can show or leave out. A part with nothing to say is empty."""
    if data_file(flags):
        return {"family": f"from {data_file(flags)}", "entries": "", "law": "", "noise": ""}
    bound = flags["max_input_coeff"]
    extent = f"of deviation {bound / 3**0.5:.4g}" if flags["generator"] == "gaussian" else f"in [-{bound:g}, {bound:g}]"
    symmetric = flags["operation"] in _SYMMETRIC and flags["matrix_type"] == "general"
    law = flags["eigen_distribution"]
    return {
        "family": "symmetric" if symmetric else flags["matrix_type"],
        "entries": f"{flags['generator']} {extent}",
        "law": f"{law} eigenvalues" if symmetric or law != "semicircle" else "",
        "noise": f"noise {flags['sigma']:g}" if flags["noisy_input"] else "",
    }

"""A run's flags in the form that a report compares: two runs are repeats when these are equal."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ...config import FLAGS, DataConfig, EvalConfig, Flags, pick
from ...config.flag import convert
from ...config.lawt import OWN_OPERATIONS
from ...envs import ENVIRONMENTS
from ...envs.tokens.encodings import SHORT_NAMES, long_form

LAWT = "LAWT"  # stands for the environment of a run that LAWT itself made
ENCODINGS = ("input_encoding", "output_encoding")
DATA_FILES = ("data", "reload_data", "eval_data")
FILES = (*DATA_FILES, "reload_model", "reload_checkpoint", "eval_from_exp")
TEST = ("eval_size", "eval_seed", "eval_norm")
# These fix the test matrices and how an answer is judged. The other flags describe the model and its training.
PROBLEM = (
    *(spec.name for spec in fields(DataConfig)),
    *("data_key", "data_shape", "eigen_test_distribution", *DATA_FILES, *TEST),
)

_IGNORED = {
    "dump_path",
    "exp_name",
    "exp_id",
    "debug",
    "env_base_seed",
    "eval_distrib",
    "compile",
    *pick(FLAGS, "machine"),
}
_ALWAYS_REAL = {*OWN_OPERATIONS, "matrix_exponential", "matrix_sign", "matrix_sine", "matrix_cosine"}
_SHORT = {long: short for short, long in SHORT_NAMES.items()}
_DEFAULTS = {
    env: {name: spec.default for name, spec in FLAGS.items() if ENVIRONMENTS[env].takes(name) and name not in _IGNORED}
    for env in ENVIRONMENTS
}


def comparable(stored: Mapping[str, Any]) -> Flags:
    """Drop the seed, ids, machine flags and flags that the run never read, and spell each value one way."""
    if stored["env_name"] not in ENVIRONMENTS:
        raise ValueError("unknown environment")
    defaults = _DEFAULTS[stored["env_name"]]
    flags = {name: convert(name, FLAGS[name].type, stored.get(name, default)) for name, default in defaults.items()}
    flags |= {name: str(value) for name, value in stored.items() if name not in FLAGS}
    for name in flags.keys() & ENCODINGS:
        flags[name] = _SHORT.get(long_form(flags[name]), long_form(flags[name]))
    if flags["generator"] == "normal":
        flags["generator"] = "gaussian"
    if flags["operation"] in _ALWAYS_REAL:
        del flags["complex_targets"]
    law, *more = EvalConfig(**pick(stored, "eval")).eigen_laws
    return flags | {
        "eigen_test_distribution": law or flags["eigen_distribution"],
        "additional_test_distributions": ";".join(more),
    }


def defaults_for(flags: Flags, given: Flags | None = None) -> Flags:
    """The defaults of the run's environment, adapted to the `given` flags."""
    env = "numeric" if flags["env_name"] == LAWT else flags["env_name"]
    return _DEFAULTS[env] | ENVIRONMENTS[env].defaults


def identity(flags: Flags, without: tuple[str, ...] = ()) -> frozenset[tuple[str, Any]]:
    return frozenset(item for item in flags.items() if item[0] not in without)


def protocol(flags: Flags) -> tuple[Any, ...]:
    """Scores can be ranked when this is equal: the same test, rounded to tokens or not, by the same program."""
    return (*map(flags.get, PROBLEM), "output_encoding" in flags, flags["env_name"] == LAWT)

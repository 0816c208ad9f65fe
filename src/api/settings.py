"""From the flags that a user gave to a complete, checked configuration. No torch, so errors come at once."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..config import FLAGS, Config, DataConfig, Flags, normalise, pick, refuse_ignored
from ..config.data import BOUNDS
from ..config.defaults import RECIPES, recipe
from ..config.lawt import EIGEN_OPERATIONS, FAMILY_OPERATIONS, OWN_OPERATIONS
from ..envs.tokens.encodings import long_form
from ..envs.tokens.presentation import problem_of
from ..evaluation.metrics import check_metric_names
from ..linalg import FAMILIES, IgnoredFlag, Problem
from ..utils import UserError, log

MAX_SET_ENTRIES = 2**28  # 2 GB of inputs

# Flags that a resumed run may change, besides the machine's: none affects the weights beyond rounding.
_FREE = {
    *("dump_path", "exp_name", "exp_id", "debug", "eval_only", "reload_checkpoint", "reload_model", "eval_data"),
    *("save_periodic", "save_minutes", "stopping_criterion", "batch_size_eval", "eval_verbose", "eval_verbose_print"),
    "compile",
}
_FILES = ("data", "data_key", "data_shape", "eval_data")
LIMITS = ("max_len", "max_output_len")
_DEFINITION = ("operation", "function", "p", "complex_input")


def evaluation_flags(flags: Flags) -> Flags:
    """Those that can change when a trained model is scored."""
    free = pick(flags, "data", "eval", "machine") | {name: flags[name] for name in (*_FILES, *LIMITS) if name in flags}
    return {name: value for name, value in free.items() if name not in _DEFINITION}


def _as_in_lawt(flags: Flags, given: Mapping[str, Any]) -> Flags:
    """LAWT ignores data flags that do not apply to its operation, and its scripts rely on that."""
    flags, operation = dict(flags), flags["operation"]

    def drop(name: str, default: object) -> None:
        if flags.get(name, default) != default and given.get(name, "symmetric") not in ("symmetric", "semicircle"):
            log.info("note: as in LAWT, --%s has no effect here", name)
        flags[name] = default

    if operation in FAMILY_OPERATIONS:
        if flags.setdefault("matrix_type", "symmetric") not in FAMILIES:
            log.info("note: as in LAWT, --matrix_type %s means general", flags["matrix_type"])
            flags["matrix_type"] = "general"
    elif operation in OWN_OPERATIONS:
        drop("matrix_type", "general")
    if operation in (*OWN_OPERATIONS, *FAMILY_OPERATIONS) and operation not in EIGEN_OPERATIONS:
        for name in ("eigen_distribution", "eigen_test_distribution", "additional_test_distributions", "eval_distrib"):
            drop(name, FLAGS[name].default)
    while True:
        try:
            Problem(DataConfig(**pick(flags, "data")))
            return flags
        except IgnoredFlag as error:
            drop(error.flag, FLAGS[error.flag].default)


def checked(flags: Flags, given: Mapping[str, Any]) -> Config:
    """A configuration from complete flags, of which the user has just set `given`."""
    env_name = flags.get("env_name", FLAGS["env_name"].default)
    refuse_ignored(env_name, given)
    config = Config.of(_as_in_lawt(flags, given) if env_name == "numeric" else flags)
    entries = max(rows * columns for _, rows, columns in problem_of(config).shapes())
    for name, size in (("train_size", config.source.train_size), ("eval_size", config.eval.eval_size)):
        if size * entries > MAX_SET_ENTRIES and not config.source.from_files:
            raise UserError(
                f"--{name} {size} is held in memory, so at this size its limit is {MAX_SET_ENTRIES // entries}"
            )
    for law in filter(None, config.eval.eigen_laws):
        Problem(replace(config.data, eigen_distribution=law))
    return config


def resolve(given: Mapping[str, Any], inherited: Mapping[str, Any] | None = None) -> Config:
    """The configuration of a new run: the environment's recipe, then `inherited`, then the `given` flags."""
    given = normalise(given)
    flags = {**(inherited or {}), **given}
    env_name = Config.of(pick(flags, "run")).run.env_name
    refuse_ignored(env_name, given)
    data = overlay(RECIPES[env_name], flags)
    sized = flags | {name: data[name] for name in BOUNDS}
    naming = {name: data[name] for name in ("operation", "function") if name in data}
    spectral = env_name != "matrix_function" or all(
        op.spectral for op in Problem(DataConfig(**naming)).operations.values()
    )
    config = checked(with_absolute_paths(recipe(env_name, sized, spectral) | sized), given)
    check_metric_names(config)
    return config


def overlay(base: Flags, flags: Flags) -> Flags:
    """`flags` over `base`. One bound on the size moves the other out of its way."""
    low, high = (base.get(name, FLAGS[name].default) for name in BOUNDS)
    low, high = min(low, flags.get("max_dimension", low)), max(high, flags.get("min_dimension", high))
    return base | {"min_dimension": low, "max_dimension": high} | flags


def with_absolute_paths(flags: Flags) -> Flags:
    """A run must find its data again from any folder."""
    flags = dict(flags)
    if flags.get("data"):
        flags["data"] = str(Path(flags["data"]).expanduser().resolve())
    if flags.get("reload_data"):
        task, *paths = flags["reload_data"].split(",")
        flags["reload_data"] = ",".join([task, *(path and str(Path(path).expanduser().resolve()) for path in paths)])
    return flags


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """The flags of `new` that mean something else in `old`."""

    def meaning(name: str, value: Any) -> Any:
        return long_form(value) if name.endswith("_encoding") else value

    return [name for name in new if meaning(name, old.get(name, FLAGS[name].default)) != meaning(name, new[name])]


def resolve_resumed(given: Mapping[str, Any], stored: Flags, path: Path) -> Config:
    """The configuration of a run that exists. Flags that are left out keep their stored values."""
    given = with_absolute_paths(normalise(given))
    if given.get("env_base_seed") == -1:
        del given["env_base_seed"]
    free = _FREE | set(pick(FLAGS, "machine")) | (set() if stored["anneal"] else {"max_epoch"})
    if given.get("env_name", stored["env_name"]) == stored["env_name"]:
        refuse_ignored(stored["env_name"], given)
    # LAWT's scripts pass flags that it ignores. Those were not stored, and are no conflict.
    flags = stored | given
    if stored["env_name"] == "numeric" == flags["env_name"] and flags["operation"] == stored["operation"]:
        flags = _as_in_lawt(flags, {})
    for name in differences(stored, flags):
        if name not in free:
            raise UserError(
                f"{path} was started with --{name} {stored.get(name, FLAGS[name].default)}, not {flags[name]}; "
                "leave the flag out to resume it, or give another --exp_id"
            )
    config = checked(flags, given)
    check_metric_names(config)
    return config

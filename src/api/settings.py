"""From the flags that a user gave to one checked `Setup`. No torch, so errors come at once.

There is a function for each origin of a run's flags: a new run, a resumed one, a stored model, and a new test.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..config import FLAGS, Affects, Config, DataConfig, Flags, affecting, normalise, overlay, pick
from ..config.data import BOUNDS
from ..config.plugins import absolute_plugins, naming_plugins
from ..envs.registry import environment_class, refuse_ignored
from ..envs.setup import Setup
from ..envs.tokens.encodings import long_form
from ..evaluation.metrics import check_metric_names
from ..linalg import ignored_flags
from ..utils import UserError

# The problem's flags are of three kinds. The rest describe the distribution of the inputs.
DEFINITION = ("operation", "function", "p", "complex_input")  # fixed by training
LABELLING = ("cotraining_tasks", "complex_targets", "classic_eval")
DISTRIBUTION = [name for name in pick(FLAGS, "data") if name not in (*DEFINITION, *LABELLING)]

TEST_FILES = ("data", "data_key", "data_shape", "eval_data")
LENGTH_LIMITS = ("max_len", "max_output_len")
TEST_LAWS = ("eigen_test_distribution", "additional_test_distributions", "eval_distrib")


def evaluation_flags(flags: Mapping[str, Any]) -> Flags:
    """Those that can change when a trained model is scored."""
    free = {*pick(flags, "data", "eval", "machine"), *TEST_FILES, *LENGTH_LIMITS, "plugin"}
    return {name: value for name, value in flags.items() if name in free and name not in DEFINITION}


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """The flags of `new` that mean something else in `old`."""

    def meaning(name: str, value: Any) -> Any:
        return long_form(value) if name.endswith("_encoding") else value

    return [name for name in new if meaning(name, old.get(name, FLAGS[name].default)) != meaning(name, new[name])]


def resolve(given: Mapping[str, Any], inherited: Flags | None = None) -> Setup:
    """A new run: the environment's recipe, then the flags `inherited` from a checkpoint, then those `given`."""
    given = with_absolute_paths(normalise(given))
    inherited = inherited or {}
    chosen = inherited | given
    with naming_plugins(inherited.get("plugin", "")):
        environment = environment_class(chosen.get("env_name", FLAGS["env_name"].default))
        recipe = environment.recipe(chosen)
        setup = _set_up(overlay(recipe | _budget(recipe, chosen), chosen), given)
    _refuse_ignored_by_source(setup.config, given, recipe)
    check_metric_names(setup)
    return setup


def resolve_resumed(given: Flags, stored: Flags, path: Path) -> Setup:
    """A run that exists. Flags that are left out keep their stored values, apart from those of the machine."""
    given = with_absolute_paths(given)
    if given.get("env_base_seed") == -1:
        del given["env_base_seed"]
    stored = _without_machine(stored) | {"precision": stored["precision"]}
    flags = stored | given
    with naming_plugins(stored.get("plugin", "")):
        environment = environment_class(stored["env_name"])
    if flags["env_name"] == stored["env_name"] and flags["operation"] == stored["operation"]:
        refuse_ignored(environment, given)
        with naming_plugins(stored.get("plugin", "")):
            flags = environment.interpret(flags, {})  # a flag that it drops was never stored, and is no conflict
    for name in differences(stored, flags):
        extends = name == "max_epoch" and not stored["anneal"]
        if not (FLAGS[name].metadata["resumable"] or extends):
            raise UserError(
                f"{path} was started with --{name} {stored.get(name, FLAGS[name].default)}, not {flags[name]}; "
                "leave the flag out to resume it, or give another --exp_id"
            )
    with naming_plugins(stored.get("plugin", "")):
        setup = Setup.of(Config.of(flags))
    check_metric_names(setup.replace(**affecting(stored, Affects.TEST)))  # validation goes on as it began
    return setup


def resolve_stored(stored: Flags, machine: Flags) -> Setup:
    """A stored model, on this machine."""
    # A LAWT run may have had no seed, and a length limit that cut its answers short.
    mended = {"env_base_seed": max(stored["env_base_seed"], 0), "max_output_len": -1}
    with naming_plugins(stored.get("plugin", "")):
        return _set_up(_without_machine(stored) | mended | machine, machine)


def resolve_test(trained: Config, given: Flags) -> Setup:
    """A test of a trained model. Flags that are left out keep the values that it was trained with."""
    free = with_absolute_paths(evaluation_flags(given))
    stored = trained.flags()
    for name in differences(stored, {name: value for name, value in given.items() if name not in free}):
        raise UserError(f"the model was trained with --{name} {stored[name]}, which evaluation cannot change")
    stored["eval_data"] = ""
    if free.keys() & {*DISTRIBUTION, "data", "eval_data"}:
        # Other matrices replace the run's own files, and are not bound by its length limits.
        stored |= {"data": "", "data_key": "", "data_shape": "", "reload_data": "", "train_size": 0}
        stored |= dict.fromkeys(LENGTH_LIMITS, -1)
    if "eigen_distribution" in free:
        stored["eigen_test_distribution"] = ""
    flags = overlay(stored, free)
    for name in ignored_flags(DataConfig(**pick(flags, "data"))).keys() - free.keys():
        flags[name] = FLAGS[name].default  # such as a bandwidth, now that the family is another
    if "data" in free:
        _refuse_distribution(free, trained.flags())
    return _set_up(flags, free)


def with_absolute_paths(flags: Flags) -> Flags:
    """A run must find its data and plug-ins again from any folder."""

    def absolute(path: str) -> str:
        return path and str(Path(path).expanduser().resolve())

    flags = dict(flags)
    if flags.get("data"):
        flags["data"] = absolute(flags["data"])
    if flags.get("reload_data"):
        task, *paths = flags["reload_data"].split(",")
        flags["reload_data"] = ",".join([task, *map(absolute, paths)])
    if plugins := flags.pop("plugin", ""):
        flags["plugin"] = absolute_plugins(plugins)
    return flags


def _set_up(flags: Flags, given: Flags) -> Setup:
    environment = environment_class(flags.get("env_name", FLAGS["env_name"].default))
    refuse_ignored(environment, given)
    return Setup.of(Config.of(environment.interpret(flags, given)))


def _without_machine(stored: Flags) -> Flags:
    """The machine that trained a model says nothing about this one."""
    machine = pick(stored, "machine")
    return {name: value for name, value in stored.items() if name not in machine}


def _budget(recipe: Flags, chosen: Flags) -> Flags:
    """What the chosen training set and time limit imply for the recipe's budget."""
    implied: Flags = {}
    if chosen.get("data"):
        implied["train_size"] = 0
    if chosen.get("max_minutes"):
        implied |= {"max_epoch": 0, "anneal": True}
    if chosen.get("train_size"):
        implied["epoch_size"] = 0  # one pass
    elif chosen.get("train_size") == 0 and recipe.get("epoch_size") == 0 and not chosen.get("data"):
        implied["epoch_size"] = recipe["train_size"]  # a stream has no passes
    return implied


def _refuse_ignored_by_source(config: Config, given: Flags, recipe: Flags) -> None:
    source = config.source
    if given.get("echo", 1) > 1 and (source.train_size or source.from_files):
        raise UserError("--echo repeats the matrices of an endless stream, so it has no effect on a fixed set")
    if source.data:
        _refuse_distribution({name: given[name] for name in given.keys() - BOUNDS}, recipe)


def _refuse_distribution(given: Flags, defaults: Flags) -> None:
    for name in differences(defaults, given):
        if name in (*DISTRIBUTION, *TEST_LAWS):
            raise UserError(f"--{name} describes random matrices, so it has no effect with --data; leave it out")

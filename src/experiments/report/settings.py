"""A run's flags in the form that a report compares: two runs are repeats when these are equal."""

from collections.abc import Collection

from ...config import ALIASES, FLAGS, Affects, Flags, affecting, overlay, pick
from ...config.flag import convert
from ...envs import ENVIRONMENTS, Environment
from ...envs.tokens.encodings import SHORT_NAMES, long_form
from .. import words

LAWT = "LAWT"  # stands for the environment of a run that LAWT itself made
SEED = "env_base_seed"
ENCODINGS = ALIASES["encoding"]
DATA = (*pick(FLAGS, "data"), "data", "data_key", "data_shape", "reload_data")  # these choose the matrices
SCORING = tuple(affecting(FLAGS, Affects.TEST))
TESTED = "test_"  # goes before the name of a DATA flag, for its value in the test

# A report has these as its tolerances, its test laws and the precision that a run really used.
_RESTATED = (
    *("float_tolerance", "more_tolerance"),
    *("eigen_test_distribution", "additional_test_distributions", "eval_distrib"),
    *("fp16", "amp"),
)
_SHORT = {long: short for short, long in SHORT_NAMES.items()}


def environment_of(flags: Flags) -> type[Environment] | None:
    """None if it belongs to a plug-in that is not loaded."""
    return ENVIRONMENTS.get("numeric" if flags["env_name"] == LAWT else flags["env_name"])


def with_defaults(given: Flags) -> Flags:
    """The flags that a run would have, before any are fitted to its data."""
    flags = {name: spec.default for name, spec in FLAGS.items()}
    environment = environment_of(flags | given)
    return overlay(flags | (environment.defaults if environment else {}), given)


def comparable(stored: Flags, kept: Collection[str] = ()) -> Flags:
    """The flags that affect the weights or the test, each spelled one way. The seed and others stay only if `kept`."""
    environment = environment_of(stored)
    flags: Flags = {name: str(value) for name, value in stored.items() if name not in FLAGS}
    for name, spec in FLAGS.items():
        value = convert(name, spec.type, stored.get(name, spec.default))
        matters = spec.metadata["affects"] != Affects.NOTHING and name not in (SEED, *_RESTATED)
        read = environment.takes(name) if environment else not spec.metadata["optional"] or value != spec.default
        if (matters and read) or name in kept:
            flags[name] = value
    for name in flags.keys() & ENCODINGS:
        flags[name] = _SHORT.get(long_form(flags[name]), long_form(flags[name]))
    if flags["generator"] == "normal":
        flags["generator"] = "gaussian"
    if not flags["noisy_input"]:
        flags["sigma"] = 0.0
    if not words.may_be_complex(flags):
        flags["complex_targets"] = FLAGS["complex_targets"].default
    return flags


def with_test(trained: Flags, test: Flags) -> Flags:
    """One setting for a model and a test of it: the scoring is the test's, and so are the `TESTED` flags."""
    scoring = {name: test[name] for name in SCORING if name in test}
    return trained | scoring | {TESTED + name: test[name] for name in DATA if name in test}


def as_tested(setting: Flags) -> Flags:
    return setting | {name: setting[TESTED + name] for name in DATA if TESTED + name in setting}


def identity(setting: Flags) -> frozenset:
    return frozenset(setting.items())

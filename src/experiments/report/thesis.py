"""The figures of Padmanabhan (2025), and when they can stand beside a run's."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

import pandas as pd

from ...config import Flags
from ...envs.numeric import TokenEnvironment
from ...envs.tokens.encodings import SHORT_NAMES
from .settings import ENCODINGS, LAWT, as_tested, environment_of

WEIGHTS, SAMPLES = 29e6, 30e6
MARKS = {"different": "†", "resized": "‡", "same": ""}

_MODEL = {"enc_emb_dim": 512, "dec_emb_dim": 512, "n_enc_layers": 8, "n_dec_layers": 1}
_MODEL |= {"n_enc_heads": 8, "n_dec_heads": 8}
_PROTOCOL = {"matrix_type": "general", "generator": "uniform", "max_input_coeff": 5, "noisy_input": False}
_PROTOCOL |= {"eval_norm": "d1", "data": "", "reload_data": "", "eval_data": ""}


@cache
def _tables() -> dict[tuple[str, int], pd.DataFrame]:
    """By operation and size: a line for each tolerance, and a column for each encoding."""
    lines = pd.read_csv(Path(__file__).with_suffix(".csv"), comment="#", index_col="tolerance")
    return {key: table[list(SHORT_NAMES)] for key, table in lines.groupby(["operation", "size"])}


def figures(setting: Flags) -> dict[str, dict[float, float]]:
    """Empty unless the test has the thesis's matrices, three-digit rounding, error measure and single answer."""
    flags = as_tested(setting)
    table = _tables().get((flags["operation"], flags["max_dimension"]))
    fits = (
        _PROTOCOL.items() <= flags.items()
        and all(flags.get(name) in SHORT_NAMES for name in ENCODINGS)
        and flags["min_dimension"] == flags["max_dimension"]
        and flags["min_input_coeff"] <= 0
        and (flags["complex_targets"] == "real_part" or not is_rough(flags))
        and (flags["env_name"] != LAWT or flags["beam_size"] == 1)
    )
    if table is None or not fits:
        return {}
    found = {"thesis_best_encoding": dict(zip(table.index, table.to_numpy().max(1), strict=True))}
    if flags["input_encoding"] == flags["output_encoding"]:
        found["thesis_same_encoding"] = table[flags["input_encoding"]].to_dict()
    return found


def is_rough(flags: Flags) -> bool:
    """The thesis wrote complex logarithms as real numbers, in ways that differ by encoding."""
    return bool(flags["operation"] == "matrix_logarithm")


def kinship(flags: Flags) -> str:
    """How the run's model relates to the one behind the tables: same, resized or different."""
    if not issubclass(environment_of(flags) or object, TokenEnvironment):
        return "different"
    return "same" if _MODEL.items() <= flags.items() else "resized"


def notes(compared: list[Flags]) -> Iterator[str]:
    """What a reader needs to know of the rows that stand beside the thesis's figures."""
    if not compared:
        return
    yield (
        "The thesis is Rahul Padmanabhan, Deep Learning Approximation of Matrix Functions: From Feedforward Neural "
        "Networks to Transformers, Concordia University, 2025, Tables 5.2 and 5.3. Its figures stand only beside runs "
        "with its protocol: general matrices, uniform in [-5, 5] as its code drew them, rounded to three digits, and "
        "scored in norm d1. Its best encoding is chosen for each cell. Compute is a run's parameters × samples as a "
        f"share of the thesis's {WEIGHTS / 1e6:g}M × {SAMPLES / 1e6:g}M, which ignores sequence length."
    )
    if any(map(is_rough, compared)):
        yield "Its logarithms compare only roughly: it wrote complex values as real ones, differently in each encoding."
    kinships = set(map(kinship, compared))
    if "different" in kinships:
        yield "† A different model from the token transformer of those tables, so not a reproduction of them."
    if "resized" in kinships:
        yield "‡ The thesis's token transformer, but with another width, depth or number of heads."

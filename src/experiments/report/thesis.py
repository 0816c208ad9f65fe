"""The figures of Padmanabhan (2025), and when they can stand beside a run's."""

import csv
from functools import cache
from pathlib import Path

from ...config import Flags
from ...envs.tokens.encodings import SHORT_NAMES
from .records import Shares
from .settings import DATA_FILES, ENCODINGS, LAWT

CITATION = (
    "Rahul Padmanabhan, Deep Learning Approximation of Matrix Functions: From Feedforward Neural Networks to "
    "Transformers, Concordia University, 2025, Tables 5.2 and 5.3"
)
WEIGHTS, SAMPLES = 29e6, 30e6
_MODEL = {"enc_emb_dim": 512, "dec_emb_dim": 512, "n_enc_layers": 8, "n_dec_layers": 1}
_MODEL |= {"n_enc_heads": 8, "n_dec_heads": 8}
_PROTOCOL = {
    "matrix_type": "general",
    "generator": "uniform",
    "max_input_coeff": 5,
    "noisy_input": False,
    "eval_norm": "d1",
    **dict.fromkeys(DATA_FILES, ""),
}


@cache
def _tables() -> dict[tuple[str, int], dict[str, Shares]]:
    lines = Path(__file__).with_suffix(".csv").read_text().splitlines()
    tables: dict[tuple[str, int], dict[str, Shares]] = {}
    for line in csv.DictReader(line for line in lines if not line.startswith("#")):
        table = tables.setdefault((line["operation"], int(line["size"])), {name: {} for name in SHORT_NAMES})
        for encoding, cells in table.items():
            cells[float(line["tolerance"])] = float(line[encoding])
    return tables


def _by_encoding(flags: Flags) -> dict[str, Shares]:
    """Empty unless the run has the thesis's matrices, three-digit rounding, error measure and single answer."""
    fits = (
        all(flags.get(name) == value for name, value in _PROTOCOL.items())
        and all(flags.get(name) in SHORT_NAMES for name in ENCODINGS)
        and flags["min_dimension"] == flags["max_dimension"]
        and flags["min_input_coeff"] <= 0
        and flags.get("complex_targets", "real_part") == "real_part"
        and (flags["env_name"] != LAWT or flags["beam_size"] == 1)
    )
    return _tables().get((flags["operation"], flags["max_dimension"]), {}) if fits else {}


def same_encoding(flags: Flags) -> Shares:
    table = _by_encoding(flags)
    return table[flags["input_encoding"]] if table and flags["input_encoding"] == flags["output_encoding"] else {}


def best_encoding(flags: Flags) -> Shares:
    """The best of the four at each tolerance."""
    columns = list(_by_encoding(flags).values())
    return {tolerance: max(column[tolerance] for column in columns) for tolerance in columns[0]} if columns else {}


def is_rough(flags: Flags) -> bool:
    """The thesis wrote complex logarithms as real numbers, in ways that differ by encoding."""
    return bool(flags["operation"] == "matrix_logarithm")


def kinship(flags: Flags) -> str:
    """How the run's model relates to the one behind the tables: same, resized or different."""
    if flags["env_name"] not in ("numeric", LAWT):
        return "different"
    return "same" if _MODEL.items() <= flags.items() else "resized"

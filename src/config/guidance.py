"""The flags of guided training. Each switches off one part, so that it can be studied."""

from dataclasses import dataclass

from .flag import Group, flag

LEAST_HINT_DEGREE, MOST_HINT_DEGREE = 3, 8


@dataclass(frozen=True)
class GuidanceConfig(Group):
    """Guidance"""

    value_readouts: bool = flag(True, "train heads that read the numbers' values from hidden states", optional=True)
    smooth_tables: bool = flag(True, "make a number word's vectors a smooth function of its value", optional=True)
    soft_labels: bool = flag(True, "give credit to the neighbours of the right number", optional=True)
    share_weights: bool = flag(True, "weight each number's loss by its share of the answer's L1 norm", optional=True)
    grid_positions: bool = flag(True, "build positions from row, column and place in the number", optional=True)
    power_hints: bool = flag(True, "train heads that read powers of A, and their traces, in the encoder", optional=True)
    attention_routes: bool = flag(True, "start each head looking along a row or a column", optional=True)
    # The recipe of `tokens` sets the rest. These defaults are for the stored runs that do not name them.
    pooled_numbers: bool = flag(False, "carry one token of each number through the encoder", optional=True)
    digit_readouts: bool = flag(False, "train a head on what earlier digits leave of a mantissa", optional=True)
    firm_routes: bool = flag(False, "start the routes sharp and strong, and in a second product too", optional=True)
    hint_degree: int = flag(
        LEAST_HINT_DEGREE,
        "the highest power whose trace is hinted",
        low=LEAST_HINT_DEGREE,
        high=MOST_HINT_DEGREE,
        optional=True,
    )

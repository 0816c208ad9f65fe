"""`matfun train`."""

import argparse

from ..api.launch import plan
from ..config import normalise
from ..evaluation.table import format_score
from ..runtime.signals import Interrupted
from .flags import add_flags, given_flags
lazy from ..api.training import run_training


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [FLAGS]"
    parser.epilog = (
        "Defaults are those of --env_name matrix_function. [Brackets] name the environments that take a flag."
    )
    add_flags(parser)


def run(args: argparse.Namespace) -> int:
    flags = given_flags(args)
    given = normalise(flags)
    # Before torch is imported, so that a wrong flag is refused at once.
    launch = None if given.get("eval_only") or given.get("eval_from_exp") else plan(given)
    try:
        outcome = run_training(flags, launch)
    except Interrupted as stop:
        return 128 + stop.signum
    if outcome and outcome.model.machine.ranks.leader:
        print(format_score(outcome.score, "test" if launch else "valid"))
    return 0

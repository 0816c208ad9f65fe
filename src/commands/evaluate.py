"""`matfun evaluate`: score a model, or each run of a folder."""

import argparse
import json
from pathlib import Path

from ..api.settings import evaluation_flags
from ..config import FLAGS, Config, normalise, pick
from ..evaluation.table import format_score
from ..runtime.ranks import Ranks
from ..storage.runs import Run, check_model_name, finished_runs
from ..utils import UserError, log
from .flags import add_flags, given_flags
lazy from ..api.evaluation import score_model
lazy from ..runtime.machine import keep_freed_memory


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN [--json] [--save] [--failures FILE] [--plot FILE] [FLAGS]"
    parser.epilog = "A flag that is left out keeps the value that the model was trained with."
    add = parser.add_argument
    add("model", metavar="RUN", help="a run's folder, a folder of runs, a .pth file or a shipped model's name")
    add("--json", action="store_true", help="print one JSON object for each model")
    add("--save", action="store_true", help="keep the score in the run, for `report`")
    add("--failures", metavar="FILE", help="write the wrong answers here, as JSON Lines")
    add("--plot", metavar="FILE", help="draw the errors against what may explain them (.png, .pdf or .svg)")
    add_flags(parser, evaluation_flags(FLAGS))


def run(args: argparse.Namespace) -> int:
    flags = normalise(given_flags(args))
    Config.of(pick(flags, "eval", "machine"))  # a wrong value is refused before torch is imported
    path = check_model_name(args.model)
    runs = finished_runs(path) if path.is_dir() and not Run(path).has_work else []
    if runs and (args.failures or args.plot):
        raise UserError(f"--failures and --plot are for one run, and {path} is a folder of runs")
    keep_freed_memory()
    if not runs:
        _evaluate(path, flags, args)
        return 0
    failed = 0
    for each in runs:
        try:
            _evaluate(each.path, flags, args, named=True)
        except UserError as error:
            log.error("error: %s: %s", each.path, error)
            failed += 1
    return 2 if failed else 0


def _evaluate(path: Path, flags: dict, args: argparse.Namespace, named: bool = False) -> None:
    score = score_model(path, flags, args.failures, args.plot, args.save)
    if not Ranks.detect().leader:
        return
    if args.json:
        print(json.dumps(({"run": str(path)} if named else {}) | score.as_dict()))
    else:
        print(f"{path}\n{format_score(score)}\n" if named else format_score(score))

import argparse
import json

from ..api.settings import evaluation_flags
from ..config import FLAGS, Config, normalise, pick
from ..storage.runs import check_model_name
from .flags import add_flags, given_flags


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s RUN [--json] [--failures FILE] [FLAGS]"
    parser.epilog = "A flag that is left out keeps the value that the model was trained with."
    parser.add_argument("model", metavar="RUN", help="a run's folder, a .pth file or a shipped model's name")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    parser.add_argument("--failures", metavar="FILE", help="write the wrong answers here, as JSON Lines")
    add_flags(parser, evaluation_flags(FLAGS))


def run(args: argparse.Namespace) -> None:
    flags = normalise(given_flags(args))
    Config.of(pick(flags, "eval", "machine"))
    check_model_name(args.model)

    from ..api.evaluation import evaluate
    from ..evaluation.table import format_score
    from ..runtime.ranks import Ranks

    score = evaluate(args.model, failures=args.failures, **flags)
    if Ranks.detect().leader:
        print(json.dumps(score) if args.json else format_score(score))

import argparse
import json

from tabulate import tabulate

from ..experiments.bench import SUITES, measure
from ..utils import UserError, log
lazy from ..runtime.machine import keep_freed_memory

COLUMNS = ("case", "ours_per_second", "baseline_per_second", "ratio")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"any of {', '.join(SUITES)}; by default all")
    parser.add_argument("--quick", action="store_true", help="tiny cases, only to see that each suite runs")
    parser.add_argument("--json", action="store_true", help="print one JSON object a case")


def run(args: argparse.Namespace) -> None:
    if unknown := [suite for suite in args.suites if suite not in SUITES]:
        raise UserError(f"there is no suite {unknown[0]}; choose from {', '.join(SUITES)}")
    keep_freed_memory()  # as training and the commands do; it serves the baselines too
    for suite in args.suites or SUITES:
        log.info("%s: %s", suite, SUITES[suite])
        rows = ((case, 1 / ours, 1 / baseline, baseline / ours) for case, ours, baseline in measure(suite, args.quick))
        if args.json:
            for row in rows:
                print(json.dumps({"suite": suite} | dict(zip(COLUMNS, row, strict=True))), flush=True)
        else:
            headers = [column.replace("_", " ") for column in COLUMNS]
            print(tabulate(rows, headers, floatfmt=("", ",.6g", ",.6g", ".2f")), end="\n\n", flush=True)

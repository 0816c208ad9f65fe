"""`matfun report`: tables and plots from the runs under a folder."""

import argparse

from ..utils import log
lazy from ..experiments.report import write_report

OPTIONS = ("rows", "columns", "tolerance", "spread", "digits", "reach", "together", "max_plots")


def _renaming(text: str) -> tuple[str, str]:
    old, separator, new = text.partition(":")
    if not separator:
        raise argparse.ArgumentTypeError(f"expected OLD:NEW, such as matrix_function:ours, not {text!r}")
    return old, new


def _names(text: str) -> list[str]:
    return text.split(",")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Writes report.md, .tex and .csv, report-tables/ and report-figures/ into DIR, and prints their paths."
    )
    parser.argument_default = argparse.SUPPRESS
    add = parser.add_argument
    add("folder", metavar="DIR", help="searched at any depth for runs, LAWT's included")
    add("--rows", type=_names, metavar="A,B", help="lay out a table by these flags, tolerance, or test_FLAG")
    add("--columns", type=_names, metavar="A,B", help="as --rows")
    add("--tolerance", type=float, nargs="+", metavar="T", help="show only these; the first is the main one")
    add("--spread", choices=("range", "deviation", "none"), help="what follows a mean over seeds (default: range)")
    add("--digits", type=int, metavar="N", help="decimals of a percentage (default: 2)")
    add("--reach", type=float, metavar="PERCENT", help="add a column: the samples needed to validate at this accuracy")
    add("--rename", type=_renaming, action="append", default=[], metavar="OLD:NEW", help="replace words in labels")
    add("--together", action="store_true", help="one set of tables for all runs, not one for each folder of runs")
    add("--max_plots", type=int, metavar="N", help="most plots to draw (default: 20)")


def run(args: argparse.Namespace) -> None:
    options = {name: value for name, value in vars(args).items() if name in OPTIONS}
    report = write_report(args.folder, rename=dict(args.rename), **options)
    counts = report.finished, report.unfinished, report.missing, len(report.faults)
    log.info("runs: %d finished, %d unfinished, %d missing; damaged files: %d", *counts)
    print(*report.files, sep="\n")

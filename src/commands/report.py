"""`matfun report`: tables and plots from the runs under a folder."""

import argparse

from ..utils import log


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Writes report.md, report.tex, report.csv and report-figures/ into DIR, and prints their paths."
    add = parser.add_argument
    add("folder", metavar="DIR", help="searched at any depth for runs, LAWT's included")
    add("--together", action="store_true", help="one set of tables for all runs, not one for each folder of runs")
    add("--max_plots", type=int, default=20, metavar="N", help="most plots to draw (default: %(default)s)")


def run(args: argparse.Namespace) -> None:
    from ..experiments.report import write_report

    report = write_report(args.folder, together=args.together, max_plots=args.max_plots)
    counts = report.finished, report.unfinished, report.missing, len(report.faults)
    log.info("runs: %d finished, %d unfinished, %d missing; damaged files: %d", *counts)
    print(*report.files, sep="\n")

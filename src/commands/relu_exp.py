"""`relu-exp`: plan a ReLU network for a matrix function, build it, report on it and apply it."""

import argparse
import json
import sys
from pathlib import Path

from ..storage.matrices import write_results
from ..utils import UserError, guard_outputs
from .files import READ_FLAGS, add_file_arguments, open_input


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--n", type=int, required=True, help="the matrices are N×N")
    add("--bound", type=float, required=True, metavar="M", help="their entries lie in [-M, M]")
    add("--eps", type=float, required=True, metavar="E", help="the Frobenius error to guarantee")
    add("--function", default="exp", help="exp (default), sin or cos")
    add("--recursive", action="store_true", help="Horner's rule with scaling and squaring: a far smaller network")
    add("--size_only", action="store_true", help="report the size and the guarantee, and build nothing")
    add("--max_gigabytes", type=float, default=4.0, metavar="GB", help="refuse a network that needs more (default 4)")
    add("--samples", type=int, help="random and corner matrices to measure on (default: up to 1,000 of each)")
    add("--seed", type=int, default=0, help="for those matrices (default 0)")
    add("--json", action="store_true", help="print the report as one JSON object")
    add("--plot", type=Path, metavar="FILE", help="plot size against n and eps to a .png, .pdf or .svg")
    add_file_arguments(parser, "--input")


def _check_flags(args: argparse.Namespace) -> None:
    for flag in ("output", *READ_FLAGS):
        if getattr(args, flag) is not None and args.input is None:
            raise UserError(f"--{flag} needs --input")
    for flag in ("input", "samples"):
        if getattr(args, flag) is not None and args.size_only:
            raise UserError(f"--{flag} needs a network, and --size_only builds none")
    if args.json and args.input and not args.output:
        raise UserError("--json with --input needs --output, as both would print")


def run(args: argparse.Namespace) -> None:
    from .. import relu_exp
    from ..relu_exp.approximation import check_sampling
    from ..relu_exp.report import table

    _check_flags(args)
    guard_outputs([args.output, args.plot], [args.input])
    plan = relu_exp.plan(args.n, args.bound, args.eps, function=args.function, recursive=args.recursive)
    check_sampling(args.n, args.samples, args.seed)
    if args.input:
        source = open_input(args)
        chunks = plan.problem.check_all(source.batches)  # before the build, so that a bad matrix costs no time
    network = None if args.size_only else relu_exp.build(plan, max_gigabytes=args.max_gigabytes)
    if args.plot:
        relu_exp.plot_sizes(plan.problem, args.plot)
    if network and args.input:
        write_results(args.output, map(network, chunks), single=source.single)
    facts = relu_exp.summary(plan, network.measure(args.samples, args.seed) if network else None)
    results_printed = args.input and not args.output
    print(json.dumps(facts) if args.json else table(facts), file=sys.stderr if results_printed else sys.stdout)

"""`matfun compute`: the reference solver on the matrices in a file."""

import argparse

from ..config.data import DataConfig
from ..utils import log
from .files import add_file_arguments, map_file
lazy from ..linalg.reference import Solver, find_operation


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A matrix that has no result, such as the inverse of a singular one, gives NaN; the other results are kept "
        "and the exit status is 1."
    )
    add = parser.add_argument
    add("--operation", required=True, metavar="OP", help="what to compute, such as matrix_exponential or eigenvalues")
    add("--function", default=DataConfig.function, metavar="F", help="formula in x for --operation matrix_function")
    add("--p", type=float, default=DataConfig.p, help="exponent of matrix_fractional_power (default: %(default)s)")
    add(
        "--complex_targets",
        default="reject",
        metavar="HOW",
        help="where a real matrix has a complex result: reject it (the default), give its real_part, or keep it",
    )
    add_file_arguments(parser)


def run(args: argparse.Namespace) -> int:
    operation = find_operation(args.operation, args.complex_targets, function=args.function, p=args.p)
    solver = Solver(operation)
    count = map_file(args, solver, allow_complex=operation.complex_input, keep_precision=True)
    if solver.failures:
        share = f"{solver.failures:,} of {count:,} matrices, left as NaN; the first is " if count > 1 else ""
        log.error("error: no result for %s%s", share, solver.first_failure)
    return int(solver.failures > 0)

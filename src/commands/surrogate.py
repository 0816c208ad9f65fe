"""`matfun surrogate`: fit, apply and export a network of matrix products."""

import argparse
import warnings
from pathlib import Path

import numpy as np

from ..utils import UserError, atomic_write, guard_outputs, log
from .files import add_file_arguments, map_file
lazy from ..api.surrogates import fit_network, load_surrogate
lazy from ..linalg.reference import check_inputs
lazy from ..runtime.machine import keep_freed_memory
lazy from ..surrogate import files
lazy from ..surrogate.graph import export_graph

FIT_FLAGS = ("p", "function", "spectrum", "radius", "center", "data", "tolerance", "precision", "seed")
SURROGATE_HELP = "a .json file that `fit` wrote, or a shipped name such as log-100"


def _pair(text: str) -> tuple[float, float]:
    try:
        low, high = map(float, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected LOW,HIGH such as 0.01,1, not {text!r}") from None
    return low, high


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    fit = actions.add_parser("fit", help="learn a surrogate", argument_default=argparse.SUPPRESS)
    fit.set_defaults(action=_fit)
    add = fit.add_argument
    add("--operation", required=True, metavar="OP", help="such as matrix_logarithm or matrix_fractional_power")
    add("--p", type=float, help="exponent of matrix_fractional_power")
    add("--function", metavar="F", help="formula in x for --operation matrix_function")
    add("--spectrum", type=_pair, metavar="LOW,HIGH", help="for Hermitian matrices with eigenvalues in this interval")
    add("--radius", type=float, help="for any matrix with a 2-norm of A - center I up to this")
    add("--center", type=float, help="see --radius (default: 0)")
    add("--data", type=Path, metavar="FILE", help="for matrices like these")
    add("--tolerance", type=float, help="largest error, in the 2-norm (default: 1e-4)")
    add("--precision", choices=("float32", "float64"), help="that it will compute in (default: float32)")
    add("--seed", type=int, help="of the search (default: 0)")
    add("--output", type=Path, required=True, metavar="FILE.json")

    apply = actions.add_parser("apply", help="apply it to the matrices in a file")
    apply.set_defaults(action=_apply)
    apply.add_argument("surrogate", metavar="SURROGATE", help=SURROGATE_HELP)
    add_file_arguments(apply)

    export = actions.add_parser("export", help="write it for use without matfun")
    export.set_defaults(action=_export)
    export.add_argument("surrogate", metavar="SURROGATE", help=SURROGATE_HELP)
    export.add_argument("--output", type=Path, required=True, metavar="FILE", help="NumPy (.py), .pt2 or .onnx")
    export.add_argument("--dimension", type=int, metavar="N", help="size of the matrices, for .pt2 and .onnx")


def run(args: argparse.Namespace) -> int:
    return args.action(args) or 0


def _fit(args: argparse.Namespace) -> None:
    options = {name: value for name, value in vars(args).items() if name in FIT_FLAGS}
    guard_outputs([args.output], [options.get("data")])
    fit = fit_network(args.operation, **options)
    files.save(fit, args.output)
    specification = fit.specification
    print(f"{specification.function} on {specification.domain}: {fit.network.products} products")
    print(f"error at most {fit.bound:.1e} ({fit.approximation:.1e} on scalars, {fit.rounding:.1e} for rounding)")


def _apply(args: argparse.Namespace) -> int:
    guard_outputs([args.output], [files.find(args.surrogate)])
    surrogate = load_surrogate(args.surrogate)
    keep_freed_memory()
    failures = 0

    def apply(chunk: np.ndarray, first: int) -> np.ndarray:
        nonlocal failures
        check_inputs(surrogate.function.solver, chunk, first)
        answers = surrogate(chunk)
        failures += int((~np.isfinite(answers).all((1, 2))).sum())
        return answers

    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
        count = map_file(args, apply, allow_complex=True, keep_precision=True)
    if surrogate.fallbacks:
        share = f"{surrogate.fallbacks:,} of {count:,}"
        log.warning("%s lay outside the domain (%s), and went to the exact solver", share, surrogate.domain)
    if failures:
        log.error("error: no result for %d of them, left as NaN; `matfun compute` says why", failures)
    return int(failures > 0)


def _export(args: argparse.Namespace) -> None:
    guard_outputs([args.output], [files.find(args.surrogate)])
    if args.output.suffix not in (".py", ".pt2", ".onnx"):
        raise UserError(f"cannot write {args.output}: its name must end in .py, .pt2 or .onnx")
    if (args.output.suffix == ".py") != (args.dimension is None) or (args.dimension is not None and args.dimension < 1):
        raise UserError("a .pt2 or .onnx graph needs a positive --dimension, and a .py function takes every size")
    with atomic_write(args.output) as partial:
        if args.dimension:
            export_graph(load_surrogate(args.surrogate), args.dimension, partial)
        else:
            partial.write_text(files.numpy_source(files.load(args.surrogate)), encoding="utf-8")
    log.info("wrote %s, which does not check its input against the domain", args.output)

"""matfun bilinear: search, verify, multiply and export."""

import argparse
import math
import time
from contextlib import suppress
from pathlib import Path

from ..utils import UserError, atomic_write, guard_outputs, log
lazy from ..bilinear import (
    Options,
    Scheme,
    Tensor,
    Verdict,
    error_against_numpy,
    multiply,
    read_scheme,
    read_tensor,
    search,
    to_formulas,
    to_numpy,
    verify,
    write_scheme,
)
lazy from ..storage.matrices import read_matrix, write_matrix

NOTHING = (math.inf, math.inf)  # the rank and the pole of no scheme
TENSOR_HELP = "an (I, J, K) array in an .npy file: the map c[k] = sum of T[i, j, k] a[i] b[j]"


def _shape(text: str) -> tuple[int, int, int]:
    try:
        m, k, n = map(int, text.split(","))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected three sizes such as 2,2,3, not {text!r}") from None
    return m, k, n


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(required=True, metavar="ACTION")

    search = actions.add_parser("search", help="find and prove a scheme; exits 1 without one")
    search.set_defaults(action=_search)
    target = search.add_mutually_exclusive_group(required=True)
    target.add_argument("shape", nargs="?", type=_shape, metavar="M,K,N", help="multiply M×K by K×N matrices")
    target.add_argument("--tensor", type=Path, metavar="FILE", help=TENSOR_HELP)
    search.add_argument("--rank", type=int, help="most products allowed (default: remove one at a time while it works)")
    search.add_argument("--border", action="store_true", help="allow an approximate scheme, with powers of λ")
    search.add_argument(
        "--output", type=Path, metavar="FILE", help="where to write the scheme (default: print formulas)"
    )
    search.add_argument("--seconds", type=float, help="wall-clock budget (default: 300)")
    search.add_argument("--seed", type=int, help="of the random starts (default: 0)")
    search.add_argument("--start", help="distribution of the starts: normal (default), lognormal or cauchy")
    search.add_argument("--method", help="als (default), or rescale, the paper's random rule, for comparison")
    search.add_argument(
        "--max_coefficient", type=int, help="largest numerator or denominator (default: 4; no limit with --tensor)"
    )
    search.add_argument("--max_pole", type=int, help="highest power of 1/λ with --border; lower is more accurate")

    verify = actions.add_parser("verify", help="check a scheme in exact arithmetic; exits 1 if it is wrong")
    verify.set_defaults(action=_verify)
    multiply = actions.add_parser("multiply", help="multiply two matrices by a scheme, recursively")
    multiply.set_defaults(action=_multiply)
    export = actions.add_parser("export", help="write a scheme as formulas or as a NumPy function")
    export.set_defaults(action=_export)
    for action in (verify, multiply, export):
        action.add_argument("scheme", type=Path, metavar="SCHEME", help="a file in the format of fast-matmul")
    for action in (verify, export):
        action.add_argument("--tensor", type=Path, metavar="FILE", help=TENSOR_HELP)

    multiply.add_argument("a", type=Path, metavar="A", help="file of the left matrix")
    multiply.add_argument("b", type=Path, metavar="B", help="file of the right matrix")
    multiply.add_argument("--output", type=Path, metavar="FILE", help="where to write the product")
    multiply.add_argument("--levels", type=int, help="depth of recursion (default: from the sizes, at least 1)")
    multiply.add_argument("--lam", type=float, help="λ of an approximate scheme (default: the most accurate)")
    multiply.add_argument(
        "--tolerance", type=float, default=1e-3, help="refuse a larger relative error (default: 0.001)"
    )
    multiply.add_argument("--boolean", action="store_true", help="take non-zero for true, and give the Boolean product")

    export.add_argument("--format", choices=("formulas", "numpy"), default="formulas")
    export.add_argument("--output", type=Path, metavar="FILE", help="where to write it (default: print it)")


def run(args: argparse.Namespace) -> int:
    inputs = [getattr(args, name, None) for name in ("scheme", "tensor", "a", "b")]
    guard_outputs([getattr(args, "output", None)], inputs)
    return args.action(args)


def _held(output: Path, tensor: Tensor) -> tuple[float, float]:
    """The rank and pole of the scheme that the output holds already. Any other content is not ours to replace."""
    if not output.exists() or not output.stat().st_size:
        return NOTHING
    with suppress(UserError):
        if (verdict := verify(read_scheme(output), tensor)).proved:
            return verdict.rank, verdict.pole
    raise UserError(f"cannot write {output}: it exists, and is no scheme for {tensor}; choose another name")


def _improves(scheme: Scheme, held: tuple[float, float]) -> bool:
    """An exact scheme is never given up for an approximate one, whatever the rank."""
    return (scheme.rank, scheme.pole) < held and (held[1] > 0 or not scheme.pole)


def _search(args: argparse.Namespace) -> int:
    options = Options(**{name: value for name in Options.__annotations__ if (value := getattr(args, name)) is not None})
    tensor = read_tensor(args.tensor) if args.tensor else Tensor.of_product(*args.shape)
    held = _held(args.output, tensor) if args.output else NOTHING
    began = time.monotonic()

    def keep(scheme: Scheme, verdict: Verdict) -> None:
        log.info("rank %d, pole %d after %.1f s", scheme.rank, scheme.pole, time.monotonic() - began)
        if args.output and _improves(scheme, held):
            write_scheme(args.output, scheme, str(verdict).replace("λ", "x").replace("×", "x"))

    outcome = search(tensor, options, keep, progress=True)
    if outcome.scheme:
        print(outcome.verdict if args.output else to_formulas(outcome.scheme, tensor).rstrip())
    if outcome.scheme and not _improves(outcome.scheme, held):
        print(to_formulas(outcome.scheme, tensor).partition("\n")[2], end="")
        print(f"{args.output} is kept: it holds rank {held[0]}, pole {held[1]}, which this scheme does not improve on")
    if not outcome.scheme or outcome.rank < outcome.scheme.rank:
        reason = f"; no rank below {outcome.lower_bound} is possible" if outcome.rank < outcome.lower_bound else ""
        if outcome.residual < 1e-9:
            reason = "; numerical solutions were found, but none rounded to rationals within the limits"
        print(
            f"no scheme of rank {outcome.rank} proved for {tensor}: best residual {outcome.residual:.3g}, "
            f"{outcome.starts} starts in {time.monotonic() - began:.1f} s{reason}"
        )
    elif not options.rank:
        print(f"no rank below {outcome.lower_bound} is possible")
    return 0 if outcome.scheme else 1


def _verify(args: argparse.Namespace) -> int:
    verdict = verify(read_scheme(args.scheme), args.tensor and read_tensor(args.tensor))
    print(verdict)
    return 0 if verdict.proved else 1


def _multiply(args: argparse.Namespace) -> int:
    scheme, a, b = read_scheme(args.scheme), read_matrix(args.a), read_matrix(args.b)
    if args.boolean:
        a, b = a != 0, b != 0
    product = multiply(scheme, a, b, args.levels, args.lam, args.tolerance)
    if args.output:
        write_matrix(args.output, product.matrix)
    schoolbook = math.prod((*a.shape, b.shape[1]))
    print("product: {}×{} {}".format(*product.matrix.shape, product.matrix.dtype))
    print(f"levels: {product.levels}")
    print(
        f"multiplications: {product.multiplications:,} ({product.multiplications / schoolbook:.1%} of {schoolbook:,})"
    )
    if product.lam:
        print(f"λ: {product.lam:.3g}")
    print(f"relative error against NumPy: {error_against_numpy(product.matrix, a, b):.3g}")
    return 0


def _export(args: argparse.Namespace) -> int:
    render = to_numpy if args.format == "numpy" else to_formulas
    text = render(read_scheme(args.scheme), args.tensor and read_tensor(args.tensor))
    if args.output:
        with atomic_write(args.output) as partial:
            partial.write_text(text, encoding="utf-8")
    else:
        print(text, end="")
    return 0

"""The flags and the loop of every command that turns a file of matrices into a file of results."""

import argparse
import re
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ..storage.matrices import Matrices, open_matrices, write_results
from ..storage.results import WRITERS
from ..storage.stacks import DECIMAL_MARKS, LABELS
from ..utils import guard_outputs, log

READ_FLAGS = ("key", "shape", "labels", "decimal")


def _shape(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+) *[,x×] *(\d+)", text)):
        raise argparse.ArgumentTypeError(f"expected ROWS,COLS such as 3,3, not {text!r}")
    return int(match[1]), int(match[2])


def add_file_arguments(parser: argparse.ArgumentParser, name: str = "input") -> None:
    """With the `name` "--input", the file is optional."""
    add = parser.add_argument
    add(name, type=Path, metavar="INPUT", help="matrices in .npy, .npz, .mat, .mtx, .json, .jsonl or delimited text")
    add("--output", type=Path, metavar="FILE", help=f"a name that ends in {', '.join(WRITERS)}; by default, print")
    add("--key", help="the variable to read from an .npz, .mat or JSON file that has several")
    add("--shape", type=_shape, metavar="R,C", help="each row of INPUT, or each group of R rows, is one RxC matrix")
    add("--labels", choices=LABELS, help="which of a text table's first row and column are labels; by default, detect")
    add("--decimal", choices=DECIMAL_MARKS, help="the decimal mark of a text table; by default, detect")


def open_input(args: argparse.Namespace, allow_complex: bool = False, keep_precision: bool = False) -> Matrices:
    """Start reading INPUT, once it is certain that --output can be written and is another file."""
    guard_outputs([args.output], [args.input])
    options = {name: getattr(args, name) for name in READ_FLAGS}
    return open_matrices(args.input, allow_complex=allow_complex, keep_precision=keep_precision, **options)


def map_file(args: argparse.Namespace, fn: Callable[[np.ndarray, int], np.ndarray], **types: bool) -> int:
    """Run `fn(chunk, first_index)` over INPUT, send its results (b, rows, cols) to --output, and return their count.

    `types` are `open_input`'s options.
    """
    source = open_input(args, **types)
    count = 0

    def results() -> Iterator[np.ndarray]:
        nonlocal count
        for chunk in source.batches:
            yield fn(chunk, count)
            count += len(chunk)

    write_results(args.output, results(), single=source.single)
    if args.output:
        log.info("wrote %s %s to %s", f"{count:,}", "result" if count == 1 else "results", args.output)
    return count

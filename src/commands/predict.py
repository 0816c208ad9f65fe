"""`matfun predict`: a model's answers to the matrices in a file, each checked against the reference solver."""

import argparse
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO

import numpy as np

from ..config import FLAGS
from ..evaluation.audit import TOLERANCE, Audit
from ..storage.runs import check_model_name
from ..utils import UserError, atomic_write, guard_outputs, log
from .files import add_file_arguments, map_file
lazy from ..api.evaluation import files_behind
lazy from ..api.loading import load
lazy from ..runtime.machine import keep_freed_memory

MAX_ATTENTION = 1000  # matrices; their maps are held in memory


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "An answer past the tolerance, or one that the operation does not have, is NaN, with exit status 1."
    add = parser.add_argument
    add("model", metavar="RUN", help="a run's folder, a .pth file or a shipped model's name")
    add_file_arguments(parser)
    add("--task", help="for a co-trained model, the operation or its letter")
    add("--beam_size", type=int, default=1, help="hypotheses kept in decoding")
    checking = parser.add_mutually_exclusive_group().add_argument
    checking("--tolerance", type=float, default=TOLERANCE, help="largest relative error (default: %(default)s)")
    checking("--raw", action="store_true", help="give the network's own answers, unchecked")
    add("--checks", type=Path, metavar="FILE.csv", help="write each answer's residuals, range warning and error here")
    add("--attention", type=Path, metavar="FILE.npz", help="write a transformer's attention maps here")
    for name in ("device", "precision"):
        add(f"--{name}", choices=FLAGS[name].metadata["choices"], help=FLAGS[name].metadata["help"])


def run(args: argparse.Namespace) -> int:
    check_model_name(args.model)
    model = load(args.model, device=args.device, precision=args.precision)
    guard_outputs([args.output, args.checks, args.attention], [args.input, *files_behind(model)])
    keep_freed_memory()
    env = model.env
    model.machine = model.machine.fitted_to(
        env.work(model.network, env.batch_size(env.domain.shapes[-1], env.config.eval))
    )
    task = model.task_named(args.task)
    audit = Audit(env.operations[task], args.tolerance)
    maps: list[dict[str, np.ndarray]] = []

    with ExitStack() as stack:
        table = args.checks and stack.enter_context(stack.enter_context(atomic_write(args.checks)).open("w"))

        def predict(chunk: np.ndarray, first: int) -> np.ndarray:
            if args.attention and first + len(chunk) > MAX_ATTENTION:
                raise UserError(f"--attention takes at most {MAX_ATTENTION} matrices")
            answers = model.predict(chunk, task=task, beam_size=args.beam_size, raw=True, first_index=first)
            checks = model.check(chunk, answers, task=task) if table else {}
            if table:
                _write_checks(table, checks, first)
            if args.attention:
                maps.append(model.attention(chunk, task=task))
            if not args.raw:
                answers[audit.reject(chunk, answers, checks.get("error"))] = np.nan
            return answers

        map_file(args, predict, allow_complex=model.config.data.complex_input)
    if args.attention:
        _write_maps(args.attention, maps)
    if not args.raw:
        log.info("%s", audit.summary())
    if audit.rejected:
        log.error("error: %s; --raw gives unchecked answers", audit.complaint())
    return int(audit.rejected > 0)


def _write_checks(table: TextIO, checks: dict[str, np.ndarray], first: int) -> None:
    numbers = first + 1 + np.arange(len(checks["error"]))
    header = "" if first else ",".join(["matrix", *checks])
    rows = np.column_stack([numbers, *checks.values()])
    np.savetxt(table, rows, ["%d", *["%.4g"] * len(checks)], ",", header=header, comments="")


def _write_maps(path: Path, maps: list[dict[str, np.ndarray]]) -> None:
    """A file that came in several chunks, of different shapes perhaps, has the chunk's number after each name."""
    arrays: dict[str, np.ndarray] = {}
    for index, chunk in enumerate(maps):
        suffix = f".{index}" if len(maps) > 1 else ""
        arrays |= {name + suffix: array for name, array in chunk.items()}
    with atomic_write(path) as partial, partial.open("wb") as file:
        np.savez_compressed(file, allow_pickle=False, **arrays)

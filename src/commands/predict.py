import argparse
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from ..config import FLAGS
from ..evaluation.trust import TrustReport
from ..storage.runs import check_model_name
from ..utils import UserError, atomic_write, log
from .files import add_file_arguments, map_file

MAX_ATTENTION = 1000  # matrices; their maps are held in memory


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", metavar="RUN", help="a run's folder, a .pth file or a shipped model's name")
    add_file_arguments(parser)
    add("--task", help="for a co-trained model, the operation or its letter")
    add("--beam_size", type=int, default=1, help="hypotheses kept in decoding")
    add("--checks", type=Path, metavar="FILE.csv", help="write each answer's residuals and range warning here")
    add("--attention", type=Path, metavar="FILE.npz", help="write a transformer's attention maps here")
    for name in ("device", "precision"):
        add(f"--{name}", choices=FLAGS[name].metadata["choices"], help=FLAGS[name].metadata["help"])


def run(args: argparse.Namespace) -> None:
    check_model_name(args.model)
    files = [path.resolve() for path in (args.input, args.output, args.checks, args.attention) if path]
    if len(set(files)) < len(files):
        raise UserError("the input and each output must be different files")

    from ..api.model import load

    model = load(args.model, **{name: value for name in ("device", "precision") if (value := getattr(args, name))})
    maps: list[dict[str, np.ndarray]] = []
    with ExitStack() as stack:
        table = args.checks and stack.enter_context(stack.enter_context(atomic_write(args.checks)).open("w"))
        archive = args.attention and stack.enter_context(stack.enter_context(atomic_write(args.attention)).open("wb"))
        report = TrustReport(table)

        def predict(chunk: np.ndarray, first: int) -> np.ndarray:
            if archive and first + len(chunk) > MAX_ATTENTION:
                raise UserError(f"--attention takes at most {MAX_ATTENTION} matrices")
            answers = model.predict(chunk, task=args.task, beam_size=args.beam_size, first_index=first)
            report.add(answers, model.check(chunk, answers, task=args.task))
            if archive:
                maps.append(model.attention(chunk, task=args.task))
            return answers

        map_file(args, predict, allow_complex=model.config.data.complex_input)
        if archive:
            suffixes = [f".{index}" if len(maps) > 1 else "" for index in range(len(maps))]
            arrays = {
                name + end: array for end, part in zip(suffixes, maps, strict=True) for name, array in part.items()
            }
            np.savez_compressed(archive, allow_pickle=False, **arrays)
    log.info("%s", report)

"""The command line. Each command is a module with `configure(parser)` and `run(args)`.

Those modules import torch, SciPy and SymPy lazily, so that help and flag errors are immediate.
"""

import argparse
import importlib
import logging
import os
import re
import sys
from collections.abc import Sequence
from typing import NoReturn

from ..config.plugins import absolute_plugins, load_plugins
from ..utils import UserError, log

COMMANDS = {
    "train": "Train a model, or resume a run, and print its accuracy table.",
    "evaluate": "Score a run, a checkpoint or a shipped model.",
    "predict": "Apply a model to the matrices in a file.",
    "inspect": "Draw a transformer's attention maps, or its embeddings of numbers.",
    "export": "Write a token transformer as a checkpoint in LAWT's own format.",
    "compute": "Apply the reference solver to the matrices in a file.",
    "sweep": "Run a grid of experiments, here or on SLURM.",
    "report": "Make tables and plots from the runs under a folder.",
    "bench": "Time each path against its baseline.",
    "surrogate": "Fit, apply and export a fast network of matrix products, with a known error.",
    "relu-exp": "Build a ReLU network for the matrix exponential, sine or cosine.",
    "bilinear": "Search for, prove and use fast matrix multiplication schemes.",
}
PLUGIN_HELP = "a .py file or module of yours that registers something; may be repeated"
NO_MEMORY = "out of memory: choose smaller matrices, or a smaller model, batch or beam"


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message} (see {self.prog} --help)")


def _dispatch(argv: Sequence[str]) -> int:
    top = Parser(
        prog="matfun",
        epilog="\n".join(f"  {name:10}{summary}" for name, summary in COMMANDS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("command", choices=COMMANDS, metavar="COMMAND", help="one of those below; each takes --help")
    name = top.parse_args(argv[:1]).command

    # Plug-ins are loaded first, so that what they register is in the help.
    common = Parser(prog=f"matfun {name}", add_help=False, allow_abbrev=False)
    common.add_argument("--plugin", action="append", default=[], metavar="FILE", help=PLUGIN_HELP)
    plugins = absolute_plugins(",".join(common.parse_known_args(argv[1:])[0].plugin))
    load_plugins(plugins)

    command = importlib.import_module(f".{name.replace('-', '_')}", __name__)
    parser = Parser(prog=f"matfun {name}", description=COMMANDS[name], parents=[common])
    command.configure(parser)
    args = parser.parse_args(argv[1:])
    args.plugin = plugins
    try:
        return command.run(args) or 0
    except RuntimeError as error:  # torch has no class for a failed allocation on the CPU
        if not re.search("can't allocate memory|out of memory|bad_alloc", str(error)):
            raise
        raise MemoryError from None


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command and return its exit status. Results go to stdout, everything else to stderr."""
    console = logging.StreamHandler()
    console.setLevel(logging.INFO)
    log.addHandler(console)
    log.setLevel(logging.INFO)
    try:
        return _dispatch(sys.argv[1:] if argv is None else argv)
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (UserError, OSError, MemoryError) as error:
        print(f"error: {NO_MEMORY if isinstance(error, MemoryError) else error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
    finally:
        log.removeHandler(console)

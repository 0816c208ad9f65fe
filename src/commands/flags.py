"""The configuration's flags on a command line."""

import argparse
from collections.abc import Container
from dataclasses import Field, fields
from typing import Any

from ..config import ALIASES, FLAGS, GROUPS, NEEDLESS
from ..envs.registry import takers

METAVARS: dict[object, str] = {bool: "BOOL", int: "N", float: "X", str: "TEXT"}


def _help(spec: Field[Any]) -> str:
    text = spec.metadata["help"]
    if choices := spec.metadata["choices"]:
        text += f": {', '.join(choices)}"
    if spec.default != "":
        text += f" (default {str(spec.default).lower() if spec.type is bool else spec.default})"
    if spec.metadata["optional"]:
        text += f" [{', '.join(takers(spec.name))}]"
    return text.replace("%", "%%")


def add_flags(parser: argparse.ArgumentParser, shown: Container[str] = FLAGS) -> None:
    """Every flag is accepted, so that one that does not apply gets a reason. Help lists those `shown`."""
    for group in GROUPS.values():
        section = parser.add_argument_group(group.__doc__)
        for spec in fields(group):
            if spec.name == "plugin":  # every command has it
                continue
            extra: dict[str, Any] = {"nargs": "?", "const": "true"} if spec.type is bool else {}
            section.add_argument(
                f"--{spec.name}",
                default=argparse.SUPPRESS,
                metavar=METAVARS[spec.type],
                help=_help(spec) if spec.name in shown else argparse.SUPPRESS,
                **extra,
            )
    section = parser.add_argument_group("Shorthands")
    for alias, names in ALIASES.items():
        text = "sets " + " and ".join(f"--{name}" for name in names) if names[0] in shown else argparse.SUPPRESS
        section.add_argument(f"--{alias}", default=argparse.SUPPRESS, metavar="VALUE", help=text)
    for name in NEEDLESS:
        parser.add_argument(f"--{name}", nargs="?", default=argparse.SUPPRESS, help=argparse.SUPPRESS)
    parser.add_argument("--local-rank", dest="local_rank", default=argparse.SUPPRESS, help=argparse.SUPPRESS)


def given_flags(args: argparse.Namespace) -> dict[str, Any]:
    known = {*FLAGS, *ALIASES, *NEEDLESS}
    return {name: value for name, value in vars(args).items() if name in known and (name, value) != ("plugin", "")}

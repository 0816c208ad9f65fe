"""Errors, seeding, logging and safe writes."""

import logging
import os
import tempfile
import uuid
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

log = logging.getLogger("matfun")


class UserError(ValueError):
    """A problem that the user can fix. Commands print it as one line and exit with status 2."""


def stream(seed: int, *names: str | int) -> np.random.Generator:
    """A random generator that is independent of every other (seed, names) pair."""
    key = tuple(zlib.crc32(name.encode()) if isinstance(name, str) else name for name in names)
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))


def _identity(path: Path) -> object:
    """Equal for two names of one file, through links too. A file that does not exist yet has only its name."""
    if not path.exists():
        return path.resolve()
    status = path.stat()
    return status.st_dev, status.st_ino


def guard_outputs(outputs: Iterable[str | Path | None], inputs: Iterable[str | Path | None] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input or another output.

    An input that is a folder, such as a run, protects the files in it. Empty names are skipped.
    """
    taken: dict[object, str] = {}
    for source in (Path(name).expanduser() for name in inputs if name):
        for file in source.iterdir() if source.is_dir() else [source]:
            taken[_identity(file)] = f"the input {file}"
    for output in (Path(name) for name in outputs if name):
        if clash := taken.get(_identity(output)):
            raise UserError(f"cannot write {output}: it is {clash}; choose another name")
        if output.is_dir():
            raise UserError(f"cannot write {output}: it is a folder")
        try:
            tempfile.TemporaryFile(dir=output.parent).close()
        except FileNotFoundError:
            raise UserError(f"cannot write {output}: there is no folder {output.parent}") from None
        except OSError as error:
            raise UserError(f"cannot write {output}: {error.strerror}") from None
        taken[_identity(output)] = "another output too"


@contextmanager
def atomic_write(path: str | Path) -> Iterator[Path]:
    """Yield a temporary path, with the same suffix, that replaces `path` once the block succeeds."""
    path = Path(path)
    if not path.parent.is_dir():
        raise UserError(f"cannot write {path}: there is no folder {path.parent}")
    partial = path.with_name(f".partial-{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)

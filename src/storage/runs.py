"""A run's folder. No torch: sweeps and reports read thousands of these."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..utils import UserError, atomic_write, log

FORMAT = 1
SHIPPED = Path(__file__).parent.parent / "weights"


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise UserError(f"{path} is damaged ({error})") from None
    if content.get("format", FORMAT) > FORMAT:
        raise UserError(f"{path} was written by a newer matfun; upgrade to read it")
    return content


def write_json(path: Path, content: dict[str, Any]) -> None:
    with atomic_write(path) as partial:
        partial.write_text(json.dumps({"format": FORMAT} | content, indent=1) + "\n")


def check_model_name(name: str | Path) -> Path:
    """The file or folder of that name, or else the shipped model."""
    path, shipped = Path(name).expanduser(), {file.stem: file for file in sorted(SHIPPED.glob("*.pth"))}
    if not path.exists() and str(name) not in shipped:
        raise UserError(f"{name} is not a run, a checkpoint or a shipped model ({', '.join(shipped)})")
    return path if path.exists() else shipped[str(name)]


class Run:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config = self.path / "config.json"  # flags, versions, hardware
        self.result = self.path / "result.json"  # the test scores; present once the run has finished
        self.metrics = self.path / "metrics.jsonl"  # one validation a line
        self.log = self.path / "train.log"
        self.checkpoint = self.path / "checkpoint.pth"
        self.previous = self.path / "checkpoint-previous.pth"
        self._lock = FileLock(self.path / ".lock", blocking=False)

    def best(self, metric: str) -> Path:
        return self.path / f"best-{metric}.pth"

    def latest(self) -> Path | None:
        """The checkpoint that resumes the run."""
        return next((path for path in (self.checkpoint, self.previous) if path.exists()), None)

    @property
    def from_lawt(self) -> bool:
        return not self.config.exists() and (self.checkpoint.exists() or (self.path / "params.pkl").exists())

    @property
    def running(self) -> bool:
        """Whether a process is training here now."""
        try:
            if Path(self._lock.lock_file).exists():
                with self._lock:
                    pass
        except Timeout:
            return True
        except PermissionError:  # somebody else's run
            pass
        return False

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Become the run's one writer. The system releases the lock if the process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            self._lock.acquire(timeout=1, blocking=True)  # a status view may hold it for an instant
        except Timeout:
            raise UserError(f"another process is training {self.path}; stop it, or give another --exp_id") from None
        try:
            for leftover in self.path.glob(".partial-*"):
                leftover.unlink()
            yield
        finally:
            self._lock.release()

    @contextmanager
    def logging(self) -> Iterator[None]:
        """Copy the log into train.log."""
        handler, level = logging.FileHandler(self.log, encoding="utf-8"), log.level
        handler.setFormatter(logging.Formatter("%(levelname)s - %(asctime)s - %(message)s"))
        log.addHandler(handler)
        log.setLevel(logging.DEBUG)
        try:
            yield
        finally:
            log.setLevel(level)
            log.removeHandler(handler)
            handler.close()

    def read_metrics(self) -> list[dict[str, Any]]:
        """The validations so far. A line that a crash cut short is left out."""
        lines = self.metrics.read_text().split("\n")[:-1] if self.metrics.exists() else []
        return [json.loads(line) for line in lines]

    def append_metrics(self, record: dict[str, Any]) -> None:
        with self.metrics.open("a") as file:
            file.write(json.dumps({"format": FORMAT} | record) + "\n")

    def rewind_metrics(self, epochs: int) -> None:
        """Drop validations that a resumed run is about to repeat."""
        if self.metrics.exists():
            kept = [record for record in self.read_metrics() if record["epoch"] < epochs]
            with atomic_write(self.metrics) as partial:
                partial.write_text("".join(json.dumps(record) + "\n" for record in kept))

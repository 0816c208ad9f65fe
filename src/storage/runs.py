"""A run's folder. No torch: sweeps and reports read thousands of these."""

import hashlib
import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..utils import UserError, atomic_write, log

FORMAT = 1
SHIPPED = Path(__file__).parent.parent / "weights"


class Damaged(UserError):
    """A stored file that cannot be read."""


def read_json(path: Path) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise Damaged(f"{path} is damaged ({error})") from None
    if not isinstance(content, dict):
        raise Damaged(f"{path} is damaged (it holds no JSON object)")
    if content.get("format", FORMAT) > FORMAT:
        raise UserError(f"{path} was written by a newer matfun; upgrade to read it")
    return content


def write_json(path: Path, content: dict[str, Any]) -> None:
    with atomic_write(path) as partial:
        partial.write_text(json.dumps({"format": FORMAT} | content, indent=1) + "\n")


def file_digest(path: str | Path) -> str:
    """The SHA-256 of a file's content."""
    status = Path(path).stat()
    return _digest(Path(path), status.st_ino, status.st_size, status.st_ctime_ns)


@cache
def _digest(path: Path, *version: int) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _read_if_whole(path: Path, key: str) -> dict[str, Any] | None:
    try:
        content = read_json(path)
    except Damaged, FileNotFoundError:
        return None
    return content if key in content else None


def check_model_name(name: str | Path) -> Path:
    """The file or folder of that name, or else the shipped model."""
    path = Path(name).expanduser()
    shipped = {file.stem: file for file in sorted(SHIPPED.glob("*.pth"))}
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
        self.evaluation_folder = self.path / "evaluations"  # what `evaluate --save` keeps
        self._lock = FileLock(self.path / ".lock", blocking=False)

    def best(self, metric: str) -> Path:
        return self.path / f"best-{metric}.pth"

    def latest(self) -> Path | None:
        """The checkpoint that resumes the run."""
        return next((path for path in (self.checkpoint, self.previous) if path.exists()), None)

    @property
    def checkpoints(self) -> list[Path]:
        """Every file of weights, the best ones first."""
        patterns = ("best-*.pth", "checkpoint*.pth", "periodic-*.pth")
        return [file for pattern in patterns for file in sorted(self.path.glob(pattern))]

    @property
    def evaluations(self) -> list[Path]:
        return sorted(self.evaluation_folder.glob("[!.]*.json"))

    @property
    def files(self) -> list[Path]:
        """Those that make up the run."""
        return [file for file in (self.config, self.result, self.metrics, self.log) if file.exists()] + [
            *self.checkpoints,
            *self.evaluations,
        ]

    @property
    def has_work(self) -> bool:
        """Whether starting again would destroy something."""
        return bool(self.checkpoints) or self.result.exists()

    def read_config(self) -> dict[str, Any] | None:
        """None if the file is missing or damaged."""
        return _read_if_whole(self.config, "flags")

    def read_result(self) -> dict[str, Any] | None:
        """None if the file is missing or damaged. `train` then makes it again."""
        return _read_if_whole(self.result, "score")

    def changed_files(self) -> list[str]:
        """The data files whose content is no longer what the run was trained on."""
        recorded = (self.read_config() or {}).get("files", {})
        return [file for file, digest in recorded.items() if Path(file).exists() and file_digest(file) != digest]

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
        level = log.level
        handler = logging.FileHandler(self.log, encoding="utf-8")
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
        """The validations so far. A damaged line is left out."""
        records = []
        for line in self.metrics.read_bytes().splitlines() if self.metrics.exists() else []:
            with suppress(ValueError):
                records.append(json.loads(line))
        return [record for record in records if isinstance(record, dict) and "epoch" in record]

    def append_metrics(self, record: dict[str, Any]) -> None:
        with self.metrics.open("a") as file:
            file.write(json.dumps({"format": FORMAT} | record) + "\n")

    def rewind_metrics(self, epochs: int) -> None:
        """Drop validations that a resumed run is about to repeat."""
        if self.metrics.exists():
            kept = [record for record in self.read_metrics() if record["epoch"] < epochs]
            with atomic_write(self.metrics) as partial:
                partial.write_text("".join(json.dumps(record) + "\n" for record in kept))


def finished_runs(folder: Path) -> list[Run]:
    """The runs at any depth under a folder that have a result."""
    runs = (Run(result.parent) for result in sorted(folder.rglob("result.json")))
    return [run for run in runs if run.config.exists()]

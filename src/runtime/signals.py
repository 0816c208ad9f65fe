"""Stopping on a signal. The handler only notes it; the training loop saves at its next step."""

import os
import signal
import subprocess
import threading
from types import FrameType
from typing import Any

# SLURM's warning before a time limit is USR1 in the shipped scripts, and USR2 under submitit.
WARNINGS = [getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name)]


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal, after saving."""

    def __init__(self, signum: int) -> None:
        super().__init__(signal.Signals(signum).name)
        self.signum = signum


class Signals:
    """While entered, `received` is the stop signal that came last, or 0."""

    def __init__(self) -> None:
        self.received = 0
        self._previous: dict[int, Any] = {}

    def _note(self, signum: int, frame: FrameType | None) -> None:
        if signum == self.received == signal.SIGINT:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        self.received = signum

    def __enter__(self) -> "Signals":
        if threading.current_thread() is threading.main_thread():
            self._previous = {s: signal.signal(s, self._note) for s in (signal.SIGINT, signal.SIGTERM, *WARNINGS)}
        return self

    def __exit__(self, *exception: object) -> None:
        for signum, handler in self._previous.items():
            signal.signal(signum, handler)


def requeue(signum: int) -> bool:
    """Ask SLURM to run this job again, if the signal warned of its time limit.

    Never on SIGTERM: after pre-emption SLURM requeues by itself, and a cancelled job must stay cancelled.
    """
    if signum not in WARNINGS or "SLURM_JOB_ID" not in os.environ:
        return False
    return subprocess.run(["scontrol", "requeue", os.environ["SLURM_JOB_ID"]], check=False).returncode == 0

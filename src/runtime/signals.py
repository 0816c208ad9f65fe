"""Stopping on a signal. The handler only notes it; the training loop saves at its next step."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from types import FrameType

from ..utils import log

# SLURM's warning before a time limit is USR1 in the shipped scripts, and USR2 under submitit.
WARNINGS = [getattr(signal, name) for name in ("SIGUSR1", "SIGUSR2") if hasattr(signal, name)]


class Interrupted(KeyboardInterrupt):
    """Training stopped on a signal, after saving."""

    def __init__(self, signum: int) -> None:
        super().__init__(signal.Signals(signum).name)
        self.signum = signum


@contextmanager
def _handling(signums: Iterable[int], handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for signum in signums:
                stack.callback(signal.signal, signum, signal.signal(signum, handler))
        yield


class Signals:
    """While entered, `received` is the stop signal that came, or 0. An order to stop outranks a warning."""

    def __init__(self) -> None:
        self.received = 0

    def _note(self, signum: int, frame: FrameType | None) -> None:
        if signum == self.received == signal.SIGINT:  # a second Ctrl-C does not wait
            raise KeyboardInterrupt
        if not (self.received and signum in WARNINGS):
            self.received = signum

    def __enter__(self) -> Signals:
        signums = [signal.SIGINT, signal.SIGTERM, *WARNINGS]
        if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup ignores it
            signums.append(signal.SIGHUP)
        self._stack = ExitStack()
        self._stack.enter_context(_handling(signums, self._note))
        return self

    def __exit__(self, *exception: object) -> None:
        self._stack.close()


def requeue(signum: int) -> bool:
    """Ask SLURM to run this job again, if the signal warned of its time limit. SLURM then ends this process.

    Never on SIGTERM: after pre-emption SLURM requeues by itself, and a cancelled job must stay cancelled.
    """
    env = os.environ
    if signum not in WARNINGS or "SLURM_JOB_ID" not in env:
        return False
    # One task of an array has the array's own id, and requeueing that would restart every task.
    array, task = env.get("SLURM_ARRAY_JOB_ID"), env.get("SLURM_ARRAY_TASK_ID")
    job = f"{array}_{task}" if array and task else env["SLURM_JOB_ID"]
    try:
        # scontrol would also revive a job that was cancelled after the warning.
        ask = ["squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T"]
        if subprocess.check_output(ask, text=True).strip() != "RUNNING":
            return False
        log.info("requeueing job %s", job)
        subprocess.run(["scontrol", "requeue", job], check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        log.warning("could not requeue job %s (%s); submit it again to resume", job, error)
        return False
    return True


@contextmanager
def requeue_on_warning(leader: bool) -> Iterator[None]:
    """For work that has nothing to save, such as the final scoring: a warning requeues the job at once."""
    with _handling(WARNINGS, lambda signum, _: leader and requeue(signum)):
        yield

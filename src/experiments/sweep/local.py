"""Running a sweep on this machine, in a few long-lived processes that share its cores or GPUs."""

import os
import shutil
import signal
import subprocess
import sys
from collections import deque
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace

from tqdm import tqdm

from ...runtime.ranks import cores
from ...runtime.signals import Interrupted, Signals, requeue
from .jobs import Job
from .worker import COMMAND, python_path


class _Worker:
    """A place for one run at a time. Its process starts on demand, and again after a failure."""

    def __init__(self, slot: int, threads: int) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.env = os.environ | {f"{name}_NUM_THREADS": str(threads) for name in ("OMP", "OPENBLAS", "MKL")}
        # A job of one rank, whose local rank picks the GPU.
        self.env |= {"PYTHONPATH": python_path(), "RANK": "0", "WORLD_SIZE": "1", "LOCAL_RANK": str(slot)}

    def start(self, job: Job, readers: ThreadPoolExecutor) -> Future[bytes]:
        """The future's result is empty if the process ended."""
        if not self.process or self.process.poll() is not None:
            self.close()
            pipe = subprocess.PIPE
            self.process = subprocess.Popen(COMMAND, bufsize=0, stdin=pipe, stdout=pipe, env=self.env)
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError):
            self.process.stdin.write(job.to_json().encode() + b"\n")
        return readers.submit(self.process.stdout.readline)

    def send(self, signum: int) -> None:
        if self.process:
            self.process.send_signal(signum)

    def close(self) -> int:
        """Wait for the process to end, and return its status."""
        process, self.process = self.process, None
        if not process:
            return 0
        with process:  # closes the pipes
            return process.wait()


def _gpus(jobs: list[Job]) -> int:
    on_cpu = all(job.flags.get("cpu") or job.flags.get("device") == "cpu" for job in jobs)
    if on_cpu or not shutil.which("nvidia-smi"):
        return 0
    return int(subprocess.check_output([sys.executable, "-c", "import torch; print(torch.cuda.device_count())"]))


def _note_death(job: Job, status: int) -> None:
    """A worker records its own failures, but not a crash."""
    if not job.error.exists():
        job.fail(f"the process was killed by signal {-status}" if status < 0 else f"the process ended with {status}")


def run_local(jobs: list[Job], parallel: int | None = None) -> None:
    """Train `parallel` runs at a time: by default one a GPU, or else as many as there are cores for.

    On a stop signal every run saves, and this raises `Interrupted`.
    """
    threads, gpus = max(1, *(job.flags.get("threads", 0) for job in jobs)), _gpus(jobs)
    count = min(len(jobs), parallel or gpus or max(1, cores() // threads))
    # On the CPU, threads that prepare data ahead would take another run's core.
    waiting = deque(job if gpus else replace(job, flags={"num_workers": 0} | job.flags) for job in jobs)
    workers = [_Worker(slot, threads) for slot in range(count)]
    idle = list(workers)
    active: dict[Future[bytes], tuple[_Worker, Job]] = {}
    with (
        Signals() as signals,
        ThreadPoolExecutor(count) as readers,
        tqdm(total=len(jobs), unit="run", mininterval=0.2 if sys.stderr.isatty() else 15, smoothing=0) as bar,
    ):
        try:
            while (waiting or active) and not signals.received:
                while waiting and idle:
                    worker, job = idle.pop(), waiting.popleft()
                    job.path.mkdir(parents=True, exist_ok=True)
                    job.error.unlink(missing_ok=True)
                    active[worker.start(job, readers)] = worker, job
                for future in wait(active, timeout=0.2, return_when=FIRST_COMPLETED).done:
                    worker, job = active.pop(future)
                    if not future.result() and (status := worker.close()) and not signals.received:
                        _note_death(job, status)
                        bar.write(f"{job.path.name} failed", sys.stderr)
                    idle.append(worker)
                    bar.update(not signals.received)
            for worker in workers:  # a busy one saves first; an idle one is spared torch's slow exit
                worker.send(signal.SIGTERM)
            wait(active)
        finally:  # after a second Ctrl-C or an error, nothing is left behind
            for worker in workers:
                worker.send(getattr(signal, "SIGKILL", signal.SIGTERM))
                worker.close()
    if signals.received:
        requeue(signals.received)
        raise Interrupted(signals.received)

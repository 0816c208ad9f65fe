"""The process that trains a sweep's runs. It imports torch once, however many runs it is given.

With an argument it trains that run, as a SLURM task. Otherwise it reads one run a line, and answers each with a line.
A run is a `Job` as a JSON object.
"""

import json
import logging
import os
import signal
import sys
import threading
import traceback
from pathlib import Path

from tqdm import tqdm

from ...config import pick
from ...runtime.signals import Interrupted
from ...utils import UserError, log
from .jobs import Job
lazy from ...api.evaluation import evaluate
lazy from ...api.training import run_training

MODULE = f"{__package__}.worker"
# -P keeps the current folder, which may have a `src` of its own, off the path.
COMMAND = [sys.executable, "-P", "-m", MODULE]


def python_path() -> str:
    """A PYTHONPATH under which COMMAND finds this copy of the package from any folder."""
    package = Path(__file__).resolve().parents[2]
    root = str(package.parent) if package.name == MODULE.partition(".")[0] else ""  # not so in an editable install
    return os.pathsep.join(filter(None, [root, os.environ.get("PYTHONPATH")]))


def attempt(job: Job, verbose: bool) -> bool:
    """Train, resume or score a run, and say whether it finished. The reason for a failure is left in its folder."""
    job.error.unlink(missing_ok=True)
    try:
        run_training(job.flags, show_progress=verbose)
        for test in job.tests_due():
            evaluate(job.path, save=True, **pick(job.flags, "machine") | test)
    except Exception as error:
        reason = str(error) if isinstance(error, UserError) else f"{error!r}\n{traceback.format_exc()}"
        if verbose:
            log.error("error: %s", reason)
        if not job.error.exists():  # the first rank to fail knows why; the others only lose contact
            job.fail(reason)
        return False
    return True


def main() -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # outside the training loop there is nothing to save
    tqdm.set_lock(threading.RLock())  # its own is a semaphore, which Python warns of when a signal ends the process
    try:
        if sys.argv[1:]:
            logging.basicConfig(format="%(message)s")
            logging.root.handlers[0].setLevel(logging.INFO)
            log.setLevel(logging.INFO)
            return 0 if attempt(Job(**json.loads(sys.argv[1])), verbose=True) else 2
        answers = os.dup(sys.stdout.fileno())
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # so that a library's print is not taken for an answer
        for line in sys.stdin:
            job = Job(**json.loads(line))
            taken = job.run.running  # by another sweep, since this one looked
            if not taken and not attempt(job, verbose=False):
                return 2  # a failure may have left the device unusable, so the next run gets a new process
            os.write(answers, b"\n")
    except Interrupted as stop:
        return 128 + stop.signum
    return 0


if __name__ == "__main__":
    raise SystemExit(main())

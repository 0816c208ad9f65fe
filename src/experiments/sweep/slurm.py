"""Running a sweep as SLURM job arrays, one task a run."""

import re
import shlex
import shutil
import subprocess
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...storage.runs import write_json
from ...utils import UserError, log
from .jobs import Job
from .worker import COMMAND, python_path

ARRAY_SIZE = 1000  # SLURM's default MaxArraySize allows indices up to 1000

# The flags are in the script, which SLURM keeps, so editing the sweep file does not change a queued job.
_SCRIPT = """\
#!/bin/bash
#SBATCH --requeue --open-mode=append --signal=USR1@120
runs=(
{runs}
)
export PYTHONPATH={path} SRUN_CPUS_PER_TASK="${{SLURM_CPUS_PER_TASK:-1}}"
srun --kill-on-bad-exit {command} "${{runs[SLURM_ARRAY_TASK_ID]}}"
"""


def _call(command: Sequence[str], script: str = "") -> str:
    if not shutil.which(command[0]):
        raise UserError(f"there is no {command[0]} on this machine; use --slurm on a cluster's login node")
    done = subprocess.run(command, input=script, capture_output=True, text=True)
    if done.returncode:  # no UserError, which would pass for the fault of one run
        raise OSError(f"{command[0]} failed: {'; '.join(done.stderr.splitlines())}")
    return done.stdout


def held_tasks() -> set[str]:
    """The tasks that SLURM has yet to finish."""
    if not shutil.which("squeue"):  # a copy of the runs, away from their cluster
        return set()
    return set(_call(["squeue", "--noheader", "--all", "--array", "--format=%i"]).split())


def arrays(jobs: list[Job], options: Sequence[str], parallel: int | None) -> Iterator[tuple[list[Job], list[str], str]]:
    """Each array's runs, sbatch command and script. `options` are sbatch's long ones, such as `time=60`."""
    for option in options:
        if not re.match(r"[a-z][a-z-]*(=|$)", option) or option.partition("=")[0] in ("array", "wrap", "chdir"):
            raise UserError(f"--sbatch takes options such as partition=gpu or exclusive, but not {option!r}")
    for start in range(0, len(jobs), ARRAY_SIZE):
        part = jobs[start : start + ARRAY_SIZE]
        output = str(_logs(part)).replace("%", "%%") + "/%A_%a.out"
        array = f"0-{len(part) - 1}" + (f"%{parallel}" if parallel else "")
        command = ["sbatch", "--parsable", f"--job-name={part[0].path.parent.name}", f"--output={output}"]
        script = _SCRIPT.format(
            runs="\n".join(shlex.quote(job.to_json()) for job in part),
            path=shlex.quote(python_path()),
            command=shlex.join(COMMAND),
        )
        yield part, [*command, *(f"--{option}" for option in options), f"--array={array}"], script


def _logs(part: list[Job]) -> Path:
    return part[0].path.parent.resolve() / "slurm"


def submit(jobs: list[Job], options: Sequence[str] = (), parallel: int | None = None) -> None:
    for part, command, script in arrays(jobs, options, parallel):
        _logs(part).mkdir(parents=True, exist_ok=True)
        array = _call(command, script).strip().partition(";")[0]
        for index, job in enumerate(part):
            job.path.mkdir(parents=True, exist_ok=True)
            write_json(job.submission, {"task": f"{array}_{index}"})
        log.info("submitted %d runs as job %s, which writes to %s", len(part), array, _logs(part))

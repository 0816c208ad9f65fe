"""Training a model, from flags to a finished run."""

import hashlib
import json
import platform
from collections.abc import Mapping
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from .. import __version__
from ..config import Affects, Flags, MachineConfig, affecting, normalise, pick
from ..config.plugins import load_plugins
from ..evaluation.summary import Score
from ..evaluation.table import format_score
from ..runtime.machine import Machine, keep_freed_memory
from ..runtime.ranks import Ranks, joined
from ..runtime.signals import Interrupted, requeue, requeue_on_warning
from ..storage.checkpoints import Checkpoint
from ..storage.runs import Run, file_digest, write_json
from ..utils import UserError, atomic_write, log
from .evaluation import score_own_test
from .launch import Launch, launch_record, locate, note_needless, plan
from .loading import open_model
from .model import Model
from .modes import export, score_only
from .preparation import prepare
from .solver import as_stack


class Finished(NamedTuple):
    model: Model
    score: Score


def train(*, progress: bool = True, **flags: Any) -> Model:
    """Train a model, or resume the run that `exp_id` names.

    Parameters
    ----------
    progress : bool
        Show a progress bar.
    **flags
        Those of `train.py`, as Python values. `data` may be a file, an array or a tensor of matrices. An array is
        saved in DUMP_PATH/data, so that the run can resume.

    Returns
    -------
    Model
        The weights that were tested. Its `path` is the run's folder.

    Raises
    ------
    UserError
        If a flag is wrong, conflicts with the stored run or would be ignored, or if training diverges.
    KeyboardInterrupt
        On Ctrl-C, once the run is saved.

    Examples
    --------
    >>> import matfun, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model = matfun.train(
    ...         env_name="mlp", operation="transpose", max_epoch=12, eval_size=100, dump_path=folder, progress=False
    ...     )
    >>> model.predict([[0.5, 0.3, 0], [0, -0.5, 0], [0, 0, 0.9]]).round(1)[1, 0]
    np.float64(0.3)
    """
    if flags.get("export_data"):
        raise UserError("export_data makes no model; use train.py --export_data true")
    if not isinstance(flags.get("data"), str | Path | None):
        matrices = as_stack(flags.pop("data"))[0]
        flags["data"] = _save_array(matrices, Path(locate(normalise(flags))["dump_path"]).expanduser() / "data")
    outcome = run_training(flags, show_progress=progress)
    assert outcome
    return outcome.model


def run_training(flags: Mapping[str, Any], launch: Launch | None = None, show_progress: bool = True) -> Finished | None:
    """Do what the flags ask. `launch` saves planning again. None is the result of --export_data."""
    given = normalise(flags)
    load_plugins(given.get("plugin", ""))
    ranks = Ranks.detect()
    with ExitStack() as stack:
        if not ranks.leader:
            stack.callback(log.setLevel, log.level)
            log.setLevel("ERROR")
        stack.enter_context(joined(ranks, MachineConfig(**pick(given, "machine"))))
        note_needless(flags)
        if given.get("eval_only") or given.get("eval_from_exp"):
            return Finished(*score_only(given, ranks))

        launch = ranks.gather((launch or plan(given)) if ranks.leader else None)[0]
        assert launch
        run = Run(launch.path)
        if ranks.leader:
            stack.enter_context(run.locked())
            stack.enter_context(run.logging())
        if launch.config.source.export_data:
            if ranks.leader:
                export(launch.setup, run)
            return None
        try:
            return _finish(launch, run, ranks, show_progress)
        except UserError as error:
            log.debug("error: %s", error)  # for train.log; the caller prints it
            raise
        except Interrupted as stop:
            log.info("stopped by %s and saved; resume with %s", stop, launch.resume_flags)
            if ranks.leader:
                requeue(stop.signum)
            ranks.gather(None)  # a launcher kills every rank as soon as one exits
            raise


def _save_array(matrices: np.ndarray, folder: Path) -> Path:
    """Named by its content, so that the same call finds the same file."""
    stack = np.ascontiguousarray(matrices)
    _, rows, columns = stack.shape
    path = folder / f"{hashlib.sha256(stack.data).hexdigest()[:16]}-{rows}x{columns}.npy"
    folder.mkdir(parents=True, exist_ok=True)
    with atomic_write(path) as partial:
        np.save(partial, stack)
    return path


def _finish(launch: Launch, run: Run, ranks: Ranks, show_progress: bool) -> Finished:
    """Do whatever is left of training and of the test."""
    keep_freed_memory()
    trained_now = False
    if run.latest() or not run.has_work:
        trained_now = _train(launch, run, ranks, show_progress)
    else:
        _require_tested_weights(launch, run)

    machine_flags = pick(launch.config.flags(), "machine")
    takes = launch.setup.environment.takes
    model = open_model(run.path, {name: value for name, value in machine_flags.items() if takes(name)}, ranks)
    model.path = run.path
    earlier = ranks.gather(run.read_result())[0]
    if earlier and launch.finished and not trained_now:
        if ranks.leader and not run.read_config():
            _record_test_flags(launch, run, model)
        return Finished(model, Score.from_dict(earlier["score"]))
    with requeue_on_warning(ranks.leader):
        score = score_own_test(model, affecting(launch.config.flags(), Affects.TEST))
    if ranks.leader:
        write_json(run.result, _cost(model, run, earlier) | {"score": score.as_dict()})
        _record_test_flags(launch, run, model)
        log.debug("%s", format_score(score))
    return Finished(model, score)


def _train(launch: Launch, run: Run, ranks: Ranks, show_progress: bool) -> bool:
    """Returns whether there was anything left to train."""
    trainer = prepare(launch, ranks)
    if trainer.finished:
        return False
    if ranks.leader:
        _record(
            trainer.env.config.flags() | affecting(launch.config.flags(), Affects.TEST), launch, run, trainer.machine
        )
        log.info("run %s; the same command with these flags resumes it: %s", run.path, launch.resume_flags)
        for outdated in (run.result, *run.evaluations):
            outdated.unlink(missing_ok=True)
    trainer.train(show_progress)
    ranks.gather(None)  # the leader has saved
    return True


def _require_tested_weights(launch: Launch, run: Run) -> None:
    """A run whose checkpoints were deleted must not start again from zero, over its best weights and its result."""
    if not run.checkpoints:
        raise UserError(f"{run.path} has a result but no weights; `matfun report` shows it, or give another --exp_id")
    if not launch.trained:
        raise UserError(
            f"{run.path} cannot train on without its checkpoint.pth; "
            f"give another --exp_id, and --reload_model {run.path} to start from its best weights"
        )


def _cost(model: Model, run: Run, earlier: dict[str, Any] | None) -> dict[str, Any]:
    """What it took to train the model. Scoring it again changes none of this."""
    if earlier:
        return {name: value for name, value in earlier.items() if name not in ("format", "score")}
    progress = Checkpoint.load(run.latest() or run.checkpoints[0]).progress
    record = run.read_config() or {}
    return {
        "samples": progress["samples"],
        "seconds": progress["seconds"],
        "hardware": record.get("hardware", model.machine.describe()),
        "precision": record.get("precision", model.machine.precision),
        "weights": model.env.weight_count(model.network),
    }


def _record(flags: Flags, launch: Launch, run: Run, machine: Machine) -> None:
    versions = {"python": platform.python_version(), "matfun": __version__}
    versions |= {library: metadata.version(library) for library in ("torch", "numpy", "scipy")}
    record = {
        "flags": flags,
        "versions": versions,
        "hardware": machine.describe(),
        "precision": machine.precision,
        "launch": launch_record(launch.given),
        "files": {file: file_digest(file) for file in launch.config.source.files},
    }
    write_json(run.config, record)
    log.debug("flags: %s", json.dumps(flags))


def _record_test_flags(launch: Launch, run: Run, model: Model) -> None:
    """config.json says how result.json was scored."""
    test_flags = affecting(launch.config.flags(), Affects.TEST)
    if record := run.read_config():
        write_json(run.config, record | {"flags": record["flags"] | test_flags})
    else:
        _record(model.config.flags() | test_flags, launch, run, model.machine)

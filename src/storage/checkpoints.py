"""Checkpoint files: ours, and LAWT's. Loading never runs code."""

import pickle
import zipfile
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
import torch

from ..config import Flags
from ..config.lawt import flags_of_checkpoint
from ..utils import UserError, atomic_write
from .runs import Damaged, Run, check_model_name

FORMAT = 2

# LAWT's best metrics can be NumPy scalars, under the names of NumPy 1 or 2.
_scalar = np.float64(0).__reduce__()[0]
_NUMPY: list[Any] = [
    *((_scalar, f"numpy.{core}.multiarray.scalar") for core in ("core", "_core")),
    np.dtype,
    *(type(np.dtype(kind)) for kind in (np.float64, np.float32, np.int64, np.int32)),
]


@dataclass
class Checkpoint:
    """Plain values and tensors only. Shipped models have no optimiser."""

    flags: Flags
    model: dict[str, torch.Tensor]
    domain: dict[str, Any] | None = None  # None in LAWT's
    progress: dict[str, Any] = field(default_factory=dict)
    optimizer: dict[str, Any] | None = None
    scaler: dict[str, Any] = field(default_factory=dict)
    trained_on: torch.Tensor | None = None  # digests of the user's training matrices; format 1 has none

    @property
    def from_lawt(self) -> bool:
        return self.domain is None

    def save(self, path: Path, keep: Path | None = None) -> None:
        """Write atomically. The file that was there becomes `keep`."""
        content = {"format": FORMAT} | {part.name: getattr(self, part.name) for part in fields(self)}
        try:
            with atomic_write(path) as partial:
                with partial.open("wb") as file:
                    torch.save(content, file)
                if keep and path.exists():
                    path.replace(keep)
        except (OSError, RuntimeError) as error:  # torch reports a failed write as a RuntimeError
            cause = error if isinstance(error, OSError) else error.__context__ or error
            raise UserError(f"could not write {path} ({cause}); the last checkpoint is intact") from error

    @classmethod
    def load(cls, path: Path) -> Checkpoint:
        content = _read(path)
        if isinstance(content, dict) and {"params", "encoder", "decoder"} <= content.keys():
            return _from_lawt(content)
        if not isinstance(content, dict) or not {"format", "flags", "model"} <= content.keys():
            raise UserError(f"{path} is neither a matfun checkpoint nor a LAWT one")
        if content.pop("format") > FORMAT:
            raise UserError(f"{path} was written by a newer matfun; upgrade to read it")
        return cls(**content)


def find_checkpoint(name: str | Path, best: bool = True) -> Path:
    """A file, a shipped model, or a run's checkpoint: the best by its first metric if it keeps one, else the latest."""
    path = check_model_name(name)
    if not path.is_dir():
        return path
    run = Run(path)
    kept = sorted(path.glob("best-*.pth")) if best else []
    if len(kept) > 1:
        flags = (run.read_config() or {}).get("flags") or Checkpoint.load(kept[0]).flags
        first = run.best(flags["validation_metrics"].split(",")[0])
        kept = [first] if first.exists() else []
    if found := (kept[0] if kept else run.latest()):
        return found
    raise UserError(f"{path} holds no checkpoint; a run is the folder DUMP_PATH/EXP_NAME/EXP_ID")


def is_lawt_run(run: Run) -> bool:
    """For a folder that has no config.json: it is LAWT's, or one of ours that has lost that file."""
    if (run.path / "params.pkl").exists():
        return True
    return run.checkpoint.exists() and Checkpoint.load(run.checkpoint).from_lawt


def _remedy(path: Path) -> str:
    run = Run(path.parent)
    if not run.config.exists():
        return ""
    if path == run.checkpoint and run.previous.exists():
        return f"; delete it to resume from {run.previous.name}"
    if path.name.startswith("best-") and run.latest():
        return "; delete it and result.json, and the run uses its last weights"
    return "; delete it to start the run again" if run.checkpoints == [path] else "; delete it"


def _read(path: Path) -> Any:
    if not path.is_file():
        raise UserError(f"there is no checkpoint {path}")
    try:
        with zipfile.ZipFile(path) as archive:  # torch.load does not verify checksums
            if archive.testzip():
                raise zipfile.BadZipFile("a checksum is wrong")
        with torch.serialization.safe_globals(_NUMPY):
            return torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise UserError(f"{path} holds more than tensors and plain values, so it is not safe to load") from None
    except (zipfile.BadZipFile, RuntimeError, EOFError, ValueError, NotImplementedError) as error:
        cause = str(error).partition("\n")[0]
        raise Damaged(f"{path} is damaged or not a checkpoint ({cause}){_remedy(path)}") from None


def save_for_lawt(path: Path, params: dict[str, Any], encoder: torch.nn.Module, decoder: torch.nn.Module) -> None:
    """As LAWT saves a model with no optimiser."""
    parts = {"encoder": encoder, "decoder": decoder}
    content: dict[str, Any] = {name: {k: v.cpu() for k, v in part.state_dict().items()} for name, part in parts.items()}
    content |= {"params": params, "epoch": 0, "n_total_iter": 0, "best_metrics": {}, "best_stopping_criterion": None}
    with atomic_write(path) as partial, partial.open("wb") as file:
        torch.save(content, file)


def _from_lawt(content: dict[str, Any]) -> Checkpoint:
    weights = {
        f"{part}.{name.removeprefix('module.')}": tensor
        for part in ("encoder", "decoder")
        for name, tensor in content[part].items()
    }
    flags = flags_of_checkpoint(content["params"])
    optimizer = content.get("optimizer")
    epoch = int(content.get("epoch", -1)) + 1
    updates = optimizer["param_groups"][0].get("num_updates") if optimizer else None
    progress = {
        "epoch": epoch,
        "step": int(updates or content.get("n_total_iter", 0)),
        "samples": epoch * flags.get("epoch_size", 0),
    }
    return Checkpoint(flags, weights, progress=progress, optimizer=optimizer)

"""Which of the user's matrices a model was trained on, known by their content."""

from functools import cached_property
from math import isclose

import numpy as np

from ..envs.setup import Setup
from ..linalg import Samples
from ..storage.checkpoints import Checkpoint
from ..utils import UserError, log
from .datasets import UserMatrices

# The constants of SplitMix64 (Steele, Lea and Flood, 2014).
GOLDEN = np.uint64(0x9E3779B97F4A7C15)
ROUNDS = ((30, np.uint64(0xBF58476D1CE4E5B9)), (27, np.uint64(0x94D049BB133111EB)), (31, np.uint64(1)))


def _scramble(words: np.ndarray) -> np.ndarray:
    for shift, factor in ROUNDS:
        words = (words ^ (words >> np.uint64(shift))) * factor
    return words


def digests(matrices: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each matrix of a stack. Checkpoints store these, so they must never change.

    The entries are hashed in float32, so a copy that went through text or single precision is still recognised.
    """
    with np.errstate(over="ignore"):
        parts = np.stack([matrices.real, matrices.imag], axis=-1).astype(np.float32) + np.float32(0)  # no -0
    words = parts.view(np.uint32).reshape(len(matrices), -1).astype(np.uint64)
    places = GOLDEN * np.arange(1, words.shape[1] + 1, dtype=np.uint64)
    rows = np.uint64(matrices.shape[1])
    return _scramble(_scramble(words + places).sum(axis=1) + rows).view(np.int64)


def digests_of(groups: list[Samples]) -> np.ndarray:
    return np.unique(np.concatenate([np.empty(0, np.int64), *(digests(group.inputs) for group in groups)]))


def unseen(groups: list[Samples], seen: np.ndarray, origin: str) -> list[Samples]:
    """The samples whose digests are not in `seen`."""
    if not len(seen):
        return groups
    kept = [group[~np.isin(digests(group.inputs), seen)] for group in groups]
    total = sum(map(len, groups))
    remaining = sum(map(len, kept))
    if not remaining:
        raise UserError(f"the model was trained on all the {origin}; --include_training true scores them anyway")
    if remaining < total:
        log.warning("left out %d of %d %s, since the model was trained on them", total - remaining, total, origin)
    return [group for group in kept if len(group)]


class TrainingSet:
    """The matrices behind a checkpoint's weights, over all the runs that led to it."""

    def __init__(self, checkpoint: Checkpoint, setup: Setup) -> None:
        self._stored = checkpoint.trained_on
        self._domain = checkpoint.domain or {}
        self._setup = setup

    @cached_property
    def digests(self) -> np.ndarray:
        """Format 1 did not store them, so they are found again in the run's file, if that is unchanged."""
        if self._stored is not None:
            return self._stored.numpy()
        config = self._setup.config
        if not config.source.data:
            return digests_of([])
        dataset = UserMatrices(self._setup)
        measure = "largest" if config.run.reload_model else "deviation"  # reloaded weights keep their own deviation
        try:
            if isclose(getattr(dataset.domain(), measure), self._domain[measure], rel_tol=1e-12):
                return digests_of(dataset.own_matrices())
        except UserError, OSError:
            pass
        raise UserError(
            f"{config.source.data} has changed or gone, and this model has no other record of its training matrices; "
            "restore the file, or give --include_training true to accept scores that may count them"
        )

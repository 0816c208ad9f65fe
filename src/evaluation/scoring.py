"""Running a model over a test set, and measuring each answer."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import nn

from ..config import EvalConfig
from ..envs.base import Environment, shape_of
from ..linalg import Operation, Samples
from ..runtime.machine import Machine

NORMS = ("d1", "d2", "max")


@dataclass
class Cases:
    """One group of test matrices, as the model saw them, and how it did on each."""

    samples: Samples  # rounded to the encodings
    operation: Operation
    label: str  # LAWT's name for the group: its size, or its letter in co-training
    predictions: np.ndarray  # the top hypotheses
    errors: dict[str, np.ndarray]  # of those, by norm
    best_errors: dict[str, np.ndarray]  # of the best hypothesis in the beam, by norm
    log_probs: np.ndarray | None  # of the targets


class _Measured(NamedTuple):
    """A batch's part of `Cases`."""

    predictions: np.ndarray
    errors: np.ndarray  # (norms, hypotheses, B)
    log_probs: np.ndarray | None


@contextmanager
def inference(model: nn.Module, machine: Machine) -> Iterator[None]:
    training = model.training
    try:
        with torch.no_grad(), machine.settings(), machine.autocast():
            if training:  # walking the modules takes a third of the time for one small matrix
                model.eval()
            yield
    finally:
        if training:
            model.train()


def slices(env: Environment, task: str, inputs: np.ndarray, search: EvalConfig) -> list[slice]:
    size = env.batch_size(shape_of(task, inputs), search)
    return [slice(start, start + size) for start in range(0, len(inputs), size)]


def _measure(env: Environment, model: nn.Module, batch: Samples, search: EvalConfig, likelihood: bool) -> _Measured:
    env.check_shape(shape_of(batch.task, batch.inputs))
    found = env.decode(model, batch.task, batch.inputs, search, batch.targets if likelihood else None)
    operation = env.operations[batch.task]
    hypotheses = found.values.swapaxes(0, 1)
    errors = [[operation.errors(batch.inputs, batch.targets, values, norm) for values in hypotheses] for norm in NORMS]
    return _Measured(hypotheses[0], np.array(errors), found.target_log_probs)


def _join(env: Environment, group: Samples, batches: list[_Measured]) -> Cases:
    operation = env.operations[group.task]
    _, rows, columns = group.inputs.shape
    errors = np.concatenate([batch.errors for batch in batches], axis=2)
    log_probs = [batch.log_probs for batch in batches if batch.log_probs is not None]
    return Cases(
        samples=group,
        operation=operation,
        label=operation.letter if len(env.operations) > 1 else f"{rows}-{columns}",
        predictions=np.concatenate([batch.predictions for batch in batches]),
        errors=dict(zip(NORMS, errors[:, 0], strict=True)),
        best_errors=dict(zip(NORMS, errors.min(1), strict=True)),
        log_probs=np.concatenate(log_probs) if log_probs else None,
    )


def judge(
    env: Environment,
    model: nn.Module,
    machine: Machine,
    groups: list[Samples],
    search: EvalConfig,
    likelihood: bool = False,
    stop: Callable[[], int] = lambda: 0,
) -> list[Cases]:
    """Decode and measure every sample. Ranks take the batches in turn, and all get the same cases as one would.

    The result is empty if `stop` became true on any rank.
    """
    ranks = machine.ranks
    groups = [replace(g, inputs=env.round_inputs(g.inputs), targets=env.round_targets(g.targets)) for g in groups]
    jobs = [(index, rows) for index, g in enumerate(groups) for rows in slices(env, g.task, g.inputs, search)]
    mine = {}
    with inference(model, machine):
        for index, rows in jobs[ranks.rank :: ranks.size]:
            if stop():
                break
            mine[index, rows] = _measure(env, model, groups[index][rows], search, likelihood)
    done = {job: measured for shard in ranks.gather(mine) for job, measured in shard.items()}
    if len(done) < len(jobs):
        return []
    return [_join(env, group, [done[job] for job in jobs if job[0] == index]) for index, group in enumerate(groups)]

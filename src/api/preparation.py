"""The steps from a planned run to a trainer that is ready to start."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..config import Affects, affecting
from ..config.data import BOUNDS, MAX_DIMENSION
from ..data.datasets import Dataset, HeldOut, Sets, dataset_of, thin
from ..data.seen import TrainingSet, digests_of
from ..data.sources import Lanes, Source
from ..envs.base import Domain, Environment
from ..envs.setup import Setup
from ..runtime.machine import Machine
from ..runtime.ranks import Ranks
from ..storage.checkpoints import Checkpoint, find_checkpoint
from ..storage.runs import Run
from ..training.memory import require_room_for_batches, require_room_for_weights
from ..training.trainer import Trainer
from ..utils import UserError, log
from .evaluation import announce, honest
from .launch import Launch
from .loading import build_network
from .model import Model
from .settings import resolve_stored


class Start(NamedTuple):
    checkpoint: Checkpoint | None = None
    continues: bool = False  # training takes its optimiser and progress too, not only its weights
    same_run: bool = False


def prepare(launch: Launch, ranks: Ranks) -> Trainer:
    run = Run(launch.path)
    start = _starting_point(launch.setup, run)
    setup = _validating_as_begun(launch.setup, start)
    machine = Machine.choose(setup.config.machine, setup.environment.supports_bf16, ranks)
    dataset = dataset_of(setup)
    env = _fitted_environment(setup, _domain(dataset, start), launch.chosen)

    require_room_for_weights(env, machine)
    network = build_network(env, machine, start.checkpoint)
    machine = machine.fitted_to(env.work(network, env.config.train.batch_size))
    announce(Model(env, env.for_inference(network), machine, run.path), dataset)

    trained_on = np.union1d(digests_of(dataset.own_matrices()), _trained_on_before(start, setup))
    source = dataset.training(env, _lanes(env, ranks))
    validation = _validation_sets(dataset, env, source, trained_on)
    require_room_for_batches(env, network, machine, validation["valid"].groups, source.size)

    trainer = Trainer(env, network, machine, source, validation, run, trained_on)
    if start.checkpoint and start.continues:
        trainer.restore(start.checkpoint, start.same_run)
    return trainer


def _starting_point(setup: Setup, run: Run) -> Start:
    if latest := run.latest():
        return Start(Checkpoint.load(latest), continues=True, same_run=True)
    flags = setup.config.run
    if flags.reload_checkpoint:
        return Start(Checkpoint.load(find_checkpoint(flags.reload_checkpoint, best=False)), continues=True)
    if flags.reload_model:
        return Start(Checkpoint.load(find_checkpoint(flags.reload_model)))
    return Start()


def _validating_as_begun(setup: Setup, start: Start) -> Setup:
    """New test flags change a resumed run's test alone. Its best weights were chosen under the old ones."""
    if not (start.checkpoint and start.same_run):
        return setup
    return setup.replace(**affecting(start.checkpoint.flags, Affects.TEST))


def _domain(dataset: Dataset, start: Start) -> Domain:
    if not (start.checkpoint and start.checkpoint.domain):
        return dataset.domain()
    stored = Domain(**start.checkpoint.domain)
    if start.same_run:
        return stored
    # The data is new, but the weights have scales of their own.
    return replace(dataset.domain(), deviation=stored.deviation, answer_scales=stored.answer_scales)


def _fitted_environment(setup: Setup, domain: Domain, chosen: frozenset[str]) -> Environment:
    config = setup.config
    if config.source.from_files and chosen.isdisjoint(BOUNDS):
        sizes = np.clip([min(domain.orders), domain.size], 1, MAX_DIMENSION)
        config = config.replace(**dict(zip(BOUNDS, sizes.tolist(), strict=True)))
    return replace(setup, config=setup.environment.fit(config, domain, chosen)).build(domain)


def _trained_on_before(start: Start, setup: Setup) -> np.ndarray:
    """The digests of the user's matrices that the starting weights have seen."""
    if not start.checkpoint or start.checkpoint.from_lawt:
        return digests_of([])
    earlier = setup if start.same_run else resolve_stored(start.checkpoint.flags, {})
    try:
        return TrainingSet(start.checkpoint, earlier).digests
    except UserError:
        if start.same_run:
            raise UserError(f"{setup.config.source.data} has changed since this run was started on it") from None
    log.warning(
        "warning: %s has changed or gone, so its matrices cannot be kept out of tests", earlier.config.source.data
    )
    return digests_of([])


def _lanes(env: Environment, ranks: Ranks) -> Lanes:
    each = env.config.train.accumulate_gradients
    return Lanes(range(ranks.rank * each, (ranks.rank + 1) * each), ranks.size * each)


def _validation_sets(dataset: Dataset, env: Environment, source: Source, trained_on: np.ndarray) -> Sets:
    settings = env.config.eval
    sets = honest(dataset.held_out(env, "valid"), env, trained_on[:0] if settings.include_training else trained_on)
    if settings.beam_eval_train:
        sets["train"] = HeldOut(thin(source.first_samples(), settings.beam_eval_train))
    return sets

"""Making a `Model`: from a checkpoint, or with fresh weights."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from ..config import Flags, normalise, pick
from ..data.datasets import Synthetic
from ..data.seen import TrainingSet
from ..envs.base import Domain, Environment
from ..envs.setup import Setup
from ..runtime.machine import Machine
from ..runtime.ranks import Ranks
from ..storage.checkpoints import Checkpoint, find_checkpoint
from ..utils import UserError
from .model import Model
from .settings import resolve_stored


def load(run: str | Path, **flags: Any) -> Model:
    """Open a trained model. This runs no stored code, and leaves the process's seeds and threads alone.

    Parameters
    ----------
    run : str or Path
        A run's folder, a checkpoint (ours or LAWT's), or a shipped model such as "exp-3x3".
    **flags
        `device`, `precision` and `threads`.

    Returns
    -------
    Model

    Raises
    ------
    UserError
        If there is no such model, its file is damaged, or it needs something that has not been registered.

    Examples
    --------
    >>> import matfun
    >>> matfun.load("sign-5x5", device="cpu").config.data.operation
    'matrix_sign'
    """
    given = normalise(flags)
    if others := given.keys() - pick(given, "machine").keys():
        raise UserError(f"--{min(others)} is fixed by the stored model")
    return open_model(run, given)


def open_model(name: str | Path, machine_flags: Flags, ranks: Ranks | None = None) -> Model:
    path = find_checkpoint(name)
    checkpoint = Checkpoint.load(path)
    setup = resolve_stored(checkpoint.flags, machine_flags)
    domain = Domain(**checkpoint.domain) if checkpoint.domain else Synthetic(setup).domain()
    supports_bf16 = setup.environment.supports_bf16 and not checkpoint.from_lawt  # LAWT scores in float32
    machine = Machine.choose(setup.config.machine, supports_bf16, ranks)
    env = setup.build(domain)
    network = env.for_inference(build_network(env, machine, checkpoint)).eval()
    return Model(env, network, machine, path, TrainingSet(checkpoint, setup))


def build_network(env: Environment, machine: Machine, checkpoint: Checkpoint | None = None) -> nn.Module:
    """The environment's network, with weights from the checkpoint or else from the seed."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(env.config.run.env_base_seed)
        network = env.build()
    if checkpoint:
        try:
            network.load_state_dict(checkpoint.model)
        except RuntimeError as error:
            first_mismatch = str(error).splitlines()[1].strip()[:200]
            raise UserError(f"the stored weights do not fit this model: {first_mismatch}") from None
    return network.to(machine.device)


def untrained(setup: Setup) -> Model:
    """A model with fresh weights and no run, for benchmarks and tests."""
    domain = Synthetic(setup).domain()
    env = replace(setup, config=setup.environment.fit(setup.config, domain, {"optimizer"})).build(domain)
    machine = Machine.choose(setup.config.machine, env.supports_bf16)
    return Model(env, build_network(env, machine), machine, Path())

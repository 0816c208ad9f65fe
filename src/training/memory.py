"""Refusing, before training, a model or a batch that the system would kill."""

import torch
from torch import Tensor, nn

from ..envs.base import Environment
from ..linalg import Samples
from ..runtime.machine import Machine
from ..utils import UserError

BYTES_PER_WEIGHT = 16  # the weight, its gradient and two moments
BYTES_PER_MULTIPLICATION = 4  # of a forward pass: no model keeps more than this for its backward pass
PROBE = 16  # samples, at most
GB = 2**30


def require_room_for_weights(env: Environment, machine: Machine) -> None:
    with torch.device("meta"):
        weights = sum(parameter.numel() for parameter in env.build().parameters())
    if (needed := BYTES_PER_WEIGHT * weights) > machine.memory():
        raise UserError(
            f"this model has {weights:,} weights, and training them needs over {needed / GB:,.0f} GB, "
            f"but the device has {machine.memory() / GB:,.0f}; choose a smaller model or smaller matrices"
        )


def require_room_for_batches(
    env: Environment, model: nn.Module, machine: Machine, groups: list[Samples], set_size: int
) -> None:
    """Measure what a few of the largest samples keep for the backward pass, and scale that to the batch."""
    batch_size = min(env.config.train.batch_size, set_size or env.config.train.batch_size)
    if BYTES_PER_MULTIPLICATION * env.work(model, batch_size) < machine.memory():
        return
    largest = max(groups, key=lambda group: group.inputs[0].size)
    samples = largest[: max(1, min(PROBE, batch_size // PROBE))]
    needed = _saved_bytes(env, model, machine, samples) * batch_size / len(samples)
    if needed > machine.memory():
        raise UserError(
            f"a batch of {batch_size:,} needs about {needed / GB:,.0f} GB, but the device has "
            f"{machine.memory() / GB:,.0f}; lower --batch_size, and make up for it with --accumulate_gradients"
        )


def _saved_bytes(env: Environment, model: nn.Module, machine: Machine, samples: Samples) -> int:
    """Of the tensors that grow with the batch, which are those that one more copy of the samples adds."""

    def measure(copies: int) -> int:
        sizes = {}

        def note(tensor: Tensor) -> Tensor:
            sizes[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
            return tensor.detach()

        batch = env.encode(samples[list(range(len(samples))) * copies]).to(machine.device)
        with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor), machine.autocast():
            env.loss(model, batch, torch.zeros((), device=machine.device))
        return sum(sizes.values())

    with torch.random.fork_rng([]):
        return measure(2) - measure(1)

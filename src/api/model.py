"""A trained model, ready for NumPy arrays and tensors."""

from dataclasses import replace
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ..config import Config, EvalConfig, normalise, pick
from ..data.datasets import Synthetic
from ..envs import environment_class
from ..envs.base import Domain, Environment, shape_of
from ..envs.regression import RegressionEnvironment
from ..envs.sequence import Generated, SequenceEnvironment
from ..evaluation.scoring import inference, slices
from ..linalg import Problem, Samples
from ..linalg.reference import check_inputs
from ..runtime.machine import Machine
from ..runtime.ranks import Ranks
from ..storage.checkpoints import Checkpoint, find_checkpoint
from ..utils import UserError
from .settings import checked
from .solver import as_stack


class Model:
    """Made by `load` or `train`. Methods take one matrix (r, c) or a stack (N, r, c), and answer in kind.

    `network` is the `torch.nn.Module`, `config` holds the run's flags, and `path` is its folder or file.
    """

    def __init__(self, env: Environment, network: nn.Module, machine: Machine, path: Path) -> None:
        self.env, self.network, self.machine, self.path = env, network, machine, path
        self.config = env.config

    def describe(self) -> str:
        weights = sum(parameter.numel() for parameter in self.network.parameters())
        return (
            f"environment {self.config.run.env_name}: {self.env.description}, {weights:,} weights, "
            f"on {self.machine.describe()} in {self.machine.precision}"
        )

    def _task(self, task: str | None) -> str:
        names = {op.letter: name for name, op in self.env.operations.items()} | {n: n for n in self.env.operations}
        if task is None and len(self.env.operations) == 1:
            return next(iter(self.env.operations))
        if not task or task not in names:
            raise UserError(f"give the task (--task), one of {', '.join(self.env.operations)}")
        return names[task]

    def _admit(self, matrices: Any, task: str | None, first_index: int = 0) -> tuple[str, np.ndarray, bool]:
        """Check the input. Returns the task, a stack, and whether it was a lone matrix."""
        (stack, single), task = as_stack(matrices), self._task(task)
        check_inputs(self.env.operations[task], stack, first_index)
        if np.iscomplexobj(stack) and not self.config.data.complex_input:
            raise UserError(
                "this model takes real matrices; train --env_name cnn with --complex_input true for complex"
            )
        shape, known = shape_of(task, stack), [s[1:] for s in self.env.domain.shapes if s[0] == task]
        # Weights that have seen one size have learned nothing about how the answer depends on it.
        if shape[1:] not in known and not (self.env.any_shape and len(known) > 1):
            sizes = " to ".join("{}×{}".format(*size) for size in dict.fromkeys(known[:1] + known[-1:]))
            raise UserError(f"matrix {first_index + 1} is {shape[1]}×{shape[2]}, but this model was trained on {sizes}")
        self.env.check_shape(shape)
        return task, stack, single

    def _search(self, beam_size: int) -> EvalConfig:
        return replace(self.config.eval, beam_size=beam_size, beam_eval=True)

    @overload
    def predict(
        self, matrices: Tensor, *, task: str | None = ..., beam_size: int = ..., first_index: int = ...
    ) -> Tensor: ...  # type: ignore[overload-overlap]

    @overload
    def predict(
        self, matrices: ArrayLike, *, task: str | None = ..., beam_size: int = ..., first_index: int = ...
    ) -> np.ndarray: ...

    def predict(self, matrices: Any, *, task: str | None = None, beam_size: int = 1, first_index: int = 0) -> Any:
        """The model's answers, all NaN where it gave no valid matrix or an input overflows its numbers.

        A tensor gives a tensor, which is differentiable unless the model writes tokens. `task` picks one of a
        co-trained model's operations. Messages count matrices from `first_index` + 1.
        """
        task, stack, single = self._admit(matrices, task, first_index)
        if isinstance(matrices, Tensor) and isinstance(self.env, RegressionEnvironment):
            x = matrices.reshape(stack.shape).to(
                self.machine.device, torch.cfloat if matrices.is_complex() else torch.float
            )
            y = self.env.apply(self.network, task, x).to(matrices.device, _result_type(matrices))
            return y[0] if single else y

        search, results = self._search(beam_size), np.empty((len(stack), *self.env.output_shape(shape_of(task, stack))))
        with inference(self.network, self.machine):
            for rows in slices(self.env, task, stack, search):
                fits = self.env.accept(Samples(task, stack[rows], np.zeros_like(results[rows])))[:, None, None]
                values = self.env.decode(self.network, task, np.where(fits, stack[rows], 0), search).values[:, 0]
                results[rows] = np.where(fits, values, np.nan)
        results = results[0] if single else results
        if isinstance(matrices, Tensor):
            return torch.from_numpy(results).to(matrices.device, _result_type(matrices))
        return results

    def check(self, matrices: Any, answers: Any, *, task: str | None = None) -> dict[str, np.ndarray]:
        """For each answer, its relative residual in each identity that it should satisfy, found without solving.

        `outside_training_range` marks inputs whose size or magnitude the model has not seen.
        """
        task, stack, _ = self._admit(matrices, task)
        unseen = shape_of(task, stack) not in self.env.domain.shapes
        residuals = self.env.operations[task].checks(stack, as_stack(answers)[0])
        return residuals | {"outside_training_range": self.env.domain.outside(stack) | unseen}

    def _sequence_env(self) -> SequenceEnvironment:
        if not isinstance(self.env, SequenceEnvironment):
            raise UserError(f"only the two transformers have tokens and attention maps, not {self.config.run.env_name}")
        return self.env

    def generate(self, matrices: Any, *, task: str | None = None, beam_size: int = 1) -> list[list[Generated]]:
        """For each matrix, a transformer's well-formed hypotheses: tokens, log-probability and values, best first."""
        (task, stack, _), env, search = self._admit(matrices, task), self._sequence_env(), self._search(beam_size)
        with inference(self.network, self.machine):
            parts = [env.generate(self.network, task, stack[rows], search) for rows in slices(env, task, stack, search)]
        return [hypotheses for part in parts for hypotheses in part]

    def attention(self, matrices: Any, *, task: str | None = None) -> dict[str, np.ndarray]:
        """Each attention layer's weights (N, heads, queries, keys), as a transformer writes its own answers."""
        (task, stack, _), env = self._admit(matrices, task), self._sequence_env()
        answers = np.nan_to_num(self.predict(stack, task=task))
        with inference(self.network, self.machine):
            return env.attention(self.network, Samples(task, stack, answers))


def _result_type(tensor: Tensor) -> torch.dtype:
    return tensor.real.dtype if tensor.is_complex() or tensor.is_floating_point() else torch.float


def environment(config: Config, domain: Domain) -> Environment:
    if not config.model.poly_degree:
        config = config.replace(poly_degree=int(np.clip(domain.size, 8, 32)))
    return environment_class(config.run.env_name)(config, Problem(config.data).operations, domain)


def build(env: Environment, machine: Machine, checkpoint: Checkpoint | None) -> nn.Module:
    """The environment's network, with weights from the checkpoint or else from the seed."""
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(env.config.run.env_base_seed)
        network = env.build()
    if checkpoint:
        try:
            network.load_state_dict(checkpoint.model)
        except RuntimeError as error:
            raise UserError(
                f"the stored weights do not fit this model: {str(error).splitlines()[1].strip()[:200]}"
            ) from None
    return machine.place(network)


def domain_of(checkpoint: Checkpoint, config: Config) -> Domain:
    if checkpoint.domain is None:
        return Synthetic(config).domain()
    return Domain(**checkpoint.domain)


def open_model(name: str | Path, flags: dict[str, Any], ranks: Ranks | None = None) -> Model:
    path = find_checkpoint(name)
    checkpoint = Checkpoint.load(path)
    # The machine that trained a model says nothing about this one.
    stored = {key: value for key, value in checkpoint.flags.items() if key not in pick(checkpoint.flags, "machine")}
    # A LAWT run may have had a length limit that cut its answers short.
    stored |= {"env_base_seed": max(stored["env_base_seed"], 0), "max_output_len": -1}
    config = checked(stored | flags, flags)
    tolerant = config.run.env_name == "numeric" and not checkpoint.from_lawt
    machine = Machine.choose(config.machine, tolerant, ranks)
    env = environment(config, domain_of(checkpoint, config))
    return Model(env, build(env, machine, checkpoint).eval(), machine, path)


def load(run: str | Path, **flags: Any) -> Model:
    """Load a run folder, a checkpoint (ours or LAWT's) or a shipped model such as "exp-3x3".

    `flags` choose the machine: `device`, `precision`, `threads`.
    """
    given = normalise(flags)
    if others := given.keys() - pick(given, "machine").keys():
        raise UserError(f"--{min(others)} is fixed by the stored model")
    return open_model(run, given)

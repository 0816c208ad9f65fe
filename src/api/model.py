"""A trained model, ready for NumPy arrays and tensors."""

import warnings
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, overload

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn

from ..config import EvalConfig
from ..data.seen import TrainingSet
from ..envs.base import Environment
from ..envs.domain import describe_sizes, shape_of
from ..envs.regression import RegressionEnvironment
from ..envs.sequence import Generated, SequenceEnvironment
from ..evaluation.audit import TOLERANCE, Audit, errors_against_solver
from ..evaluation.scoring import inference, slices
from ..linalg import Samples
from ..linalg.reference import check_inputs
from ..model.batched import Batched
from ..runtime.machine import Machine
from ..utils import UserError, log
from .solver import as_stack


class Model:
    """A trained network, made by `load` or `train`.

    Methods take one matrix (r, c) or a stack (N, r, c), as an array, a tensor or nested lists, and answer in kind.
    A co-trained model also needs `task`, the name or the letter of one of its operations.

    Attributes
    ----------
    network : nn.Module
        The layers as they were trained. `module` wraps them as a function of matrices.
    config : Config
        The run's flags.
    path : Path
        The run's folder, or the checkpoint.
    """

    def __init__(
        self, env: Environment, network: nn.Module, machine: Machine, path: Path, trained_on: TrainingSet | None = None
    ) -> None:
        self.env = env
        self.network = network
        self.machine = machine
        self.path = path
        self.trained_on = trained_on
        self.config = env.config

    def describe(self) -> str:
        return (
            f"environment {self.env.name}: {self.env.description}, {self.env.weight_count(self.network):,} weights, "
            f"on {self.machine.describe()} in {self.machine.precision}"
        )

    @cached_property
    def module(self) -> nn.Module:
        """The network as a plain module from (..., r, c) to (..., p, q), with no checks. It shares the weights.

        It works under `torch.func`, `torch.compile`, `torch.export` and ONNX. A model that writes tokens has none.

        Examples
        --------
        >>> import matfun, torch
        >>> module = matfun.load("exp-3x3", device="cpu").module
        >>> torch.func.jacrev(module)(torch.eye(3)).shape
        torch.Size([3, 3, 3, 3])
        """
        if not isinstance(self.env, RegressionEnvironment):
            raise UserError(f"--env_name {self.env.name} does not map tensors to tensors; use predict")
        return Batched(self.network, self.env.head()).train(self.network.training)

    @overload
    def predict(self, matrices: Tensor, **options: Any) -> Tensor: ...  # type: ignore[overload-overlap]

    @overload
    def predict(self, matrices: ArrayLike, **options: Any) -> np.ndarray: ...

    def predict(  # type: ignore[misc]
        self,
        matrices: Any,
        *,
        task: str | None = None,
        beam_size: int = 1,
        tolerance: float = TOLERANCE,
        raw: bool = False,
        first_index: int = 0,
    ) -> Any:
        """The model's answers, each checked against the reference solver.

        Parameters
        ----------
        matrices : (r, c) or (N, r, c) array_like or Tensor
        beam_size : int
            The hypotheses that a transformer keeps in decoding.
        tolerance : float
            An answer whose relative error is not below this becomes NaN. The solver's value never replaces it.
        raw : bool
            Give the network's own answers, unchecked. Only malformed ones, and those of inputs that overflow the
            model's numbers, are NaN.
        first_index : int
            Messages count matrices from this + 1.

        Returns
        -------
        (p, q) or (N, p, q) ndarray, or Tensor for a Tensor
            A tensor is differentiable, unless the model writes tokens.

        Warns
        -----
        RuntimeWarning
            If any answer was withheld.

        Raises
        ------
        UserError
            If the input is not finite, or has a shape that the model was not trained on.

        Examples
        --------
        >>> import matfun
        >>> a = [[1, 2, 0], [0, -1, 3], [2, 0, 1]]
        >>> sign = matfun.load("sign-3x3").predict(a)
        >>> bool(abs(sign @ sign - [[1, 0, 0], [0, 1, 0], [0, 0, 1]]).max() < 0.05)
        True
        """
        stack, single = as_stack(matrices)
        task = self._admit(stack, task, first_index)
        search = self._search(beam_size)
        audit = Audit(self.env.operations[task], tolerance, first_index)
        if isinstance(matrices, Tensor) and isinstance(self.env, RegressionEnvironment):
            answers: Any = self._differentiable_answers(matrices.reshape(stack.shape), task, stack)
        else:
            answers = self._answers(task, stack, search)
        if not raw:
            answers = _blank(answers, audit.reject(stack, as_stack(answers)[0]))
            log.info("%s", audit.summary())
            if audit.rejected:
                warnings.warn(f"{audit.complaint()}; raw=True gives unchecked answers", RuntimeWarning, stacklevel=2)
        if isinstance(matrices, Tensor):
            # In two steps, since MPS has no float64 even in passing.
            answers = torch.as_tensor(answers).to(_result_type(matrices)).to(matrices.device)
        return answers[0] if single else answers

    def check(self, matrices: Any, answers: Any, *, task: str | None = None) -> dict[str, np.ndarray]:
        """Measure answers, each in several ways.

        Returns
        -------
        dict of (N,) ndarray
            The relative residual in each identity that an answer should satisfy; `outside_training_range`, for inputs
            whose size or magnitude the model has not seen; and `error`, against the reference solver, which is NaN
            where the operation has no result.

        Examples
        --------
        >>> import matfun, numpy as np
        >>> model, a = matfun.load("exp-3x3"), 20 * np.eye(3)
        >>> checks = model.check(a, model.predict(a, raw=True))
        >>> checks["outside_training_range"], checks["error"] > 0.05
        (array([ True]), array([ True]))
        """
        stack = as_stack(matrices)[0]
        operation = self.env.operations[self._admit(stack, task)]
        answers = as_stack(answers)[0]
        shape = shape_of(operation.name, stack)
        if answers.shape != (wanted := (len(stack), *self.env.output_shape(shape))):
            raise UserError(f"the answers to these matrices have shape {wanted}, not {answers.shape}")
        outside = self.env.domain.outside(stack) | (shape not in self.env.domain.shapes)
        errors = errors_against_solver(operation, stack, answers)
        return operation.checks(stack, answers) | {"outside_training_range": outside, "error": errors}

    def generate(self, matrices: Any, *, task: str | None = None, beam_size: int = 1) -> list[list[Generated]]:
        """For each matrix, a transformer's well-formed hypotheses: tokens, log-probability and values, best first."""
        env = self._sequence_env()
        stack = as_stack(matrices)[0]
        task = self._admit(stack, task)
        search = self._search(beam_size)
        with inference(self.network, self.machine):
            parts = [env.generate(self.network, task, stack[rows], search) for rows in slices(env, task, stack, search)]
        return [hypotheses for part in parts for hypotheses in part]

    def attention(self, matrices: Any, *, task: str | None = None) -> dict[str, np.ndarray]:
        """Each attention layer's weights (N, heads, queries, keys), as a transformer writes its own answers."""
        env = self._sequence_env()
        stack = as_stack(matrices)[0]
        task = self._admit(stack, task)
        answers = np.nan_to_num(self.predict(stack, task=task, raw=True))
        with inference(self.network, self.machine):
            return env.attention(self.network, Samples(task, stack, answers))

    def task_named(self, task: str | None) -> str:
        """The name of the operation that `task` stands for."""
        operations = self.env.operations
        for name, operation in operations.items():
            if (task and task in (name, operation.letter)) or (task is None and len(operations) == 1):
                return name
        raise UserError(f"give the task (--task), one of {', '.join(operations)}")

    def _admit(self, stack: np.ndarray, task: str | None, first_index: int = 0) -> str:
        """Refuse input that the model cannot take. Returns the task's name."""
        task = self.task_named(task)
        check_inputs(self.env.operations[task], stack, first_index)
        if np.iscomplexobj(stack) and not self.config.data.complex_input:
            raise UserError("this model takes real matrices; --env_name cnn --complex_input true learns complex ones")
        shape = shape_of(task, stack)
        known = [known for known in self.env.domain.shapes if known[0] == task]
        # Weights that have seen one size have learned nothing about how the answer depends on it.
        if shape not in known and not (self.env.any_shape and len(known) > 1):
            found, trained = describe_sizes([shape]), describe_sizes(known)
            raise UserError(f"matrix {first_index + 1} is {found}, but this model was trained on {trained}")
        self.env.check_shape(shape)
        return task

    def _search(self, beam_size: int) -> EvalConfig:
        if beam_size != 1 and not self.env.takes("beam_size"):
            raise UserError(f"--env_name {self.env.name} writes no tokens, so it would ignore --beam_size")
        return replace(self.config.eval, beam_size=beam_size, beam_eval=True)

    def _sequence_env(self) -> SequenceEnvironment:
        if not isinstance(self.env, SequenceEnvironment):
            raise UserError(f"only the transformers have tokens and attention maps, not --env_name {self.env.name}")
        return self.env

    def _overflows(self, task: str, stack: np.ndarray) -> np.ndarray:
        """Which inputs are too large for the model's numbers."""
        no_targets = np.zeros((len(stack), 1, 1))
        return ~self.env.accept(Samples(task, stack, no_targets))

    def _answers(self, task: str, stack: np.ndarray, search: EvalConfig) -> np.ndarray:
        answers = np.empty((len(stack), *self.env.output_shape(shape_of(task, stack))))
        with inference(self.network, self.machine):
            for rows in slices(self.env, task, stack, search):
                overflows = self._overflows(task, stack[rows])
                hypotheses = self.env.decode(self.network, task, _blank(stack[rows], overflows, 0), search)
                answers[rows] = _blank(hypotheses.values[:, 0], overflows)
        return answers

    def _differentiable_answers(self, matrices: Tensor, task: str, stack: np.ndarray) -> Tensor:
        overflows = self._overflows(task, stack)
        inputs = _blank(matrices, overflows, 0).to(torch.cfloat if matrices.is_complex() else torch.float)
        with self.machine.settings():
            answers = self.module(inputs.to(self.machine.device)).to(matrices.device)
        malformed = ~answers.isfinite().flatten(1).all(1).cpu().numpy()
        return _blank(answers, overflows | malformed)


def _blank[T: (np.ndarray, Tensor)](stack: T, rows: np.ndarray, value: float = np.nan) -> T:
    """The stack, with `value` all over the matrices that the mask `rows` marks."""
    if isinstance(stack, Tensor):
        return stack.masked_fill(torch.from_numpy(rows).to(stack.device)[:, None, None], value)
    return np.where(rows[:, None, None], value, stack)


def _result_type(tensor: Tensor) -> torch.dtype:
    return tensor.real.dtype if tensor.is_complex() or tensor.is_floating_point() else torch.float

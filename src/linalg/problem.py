"""A problem: operations, the shapes and law of their inputs, and a stream of labelled samples."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from itertools import product
from math import ceil

import numpy as np

from ..config.data import DataConfig
from ..utils import UserError
from .batch import Array, in_chunks
from .distribution import Distribution, family_of
from .families import hadamard
from .operation import CHUNK_ENTRIES, Operation, Shape, Status
from .registry import FAMILIES, build_operations

MIN_YIELD = 0.002  # a distribution that keeps fewer of its draws is refused
MAX_ENTRIES = 2**20  # drawn at once
_REFUSED = len(Status)  # counted beside the statuses: the caller's `accept` said no


@dataclass(frozen=True, eq=False)
class Samples:
    """Inputs (B, r, c) and targets (B, p, q) of one operation."""

    task: str
    inputs: Array
    targets: Array
    rows: Array | None = None  # the place of each in the file that it came from, from 0

    def __len__(self) -> int:
        return len(self.inputs)

    def __getitem__(self, index: slice | Array | list[int]) -> Samples:
        rows = None if self.rows is None else self.rows[index]
        return Samples(self.task, self.inputs[index], self.targets[index], rows)


Accept = Callable[[Samples], Array]


class Problem:
    """What a `DataConfig` describes. Building one checks every name and combination."""

    def __init__(self, config: DataConfig) -> None:
        self.config = config
        self.operations = build_operations(config)
        self._distribution = Distribution(config)
        for message in _ignored_flags(config, self.operations).values():
            raise UserError(message)
        if any(operation.symmetric for operation in self.operations.values()):
            _require_symmetric_family(config)
        shapes = {name: _input_shapes(config, operation) for name, operation in self.operations.items()}
        self._shapes = [(name, *shape) for name in shapes for shape in shapes[name]]
        self._weights = np.array([1 / len(shapes) / len(shapes[name]) for name, _, _ in self._shapes])
        self._lock = threading.Lock()
        self._kept = self._redrawn = 0
        self._productive: set[tuple[str, Shape]] = set()

    def __reduce__(self) -> tuple[type, tuple[DataConfig]]:
        return Problem, (self.config,)

    def restrict(self, shapes: list[tuple[str, int, int]]) -> None:
        """Draw only these of the shapes, as if samples of the others were redrawn."""
        weights = self._weights[[self._shapes.index(shape) for shape in shapes]]
        self._shapes, self._weights = shapes, weights / weights.sum()

    def shapes(self) -> list[tuple[str, int, int]]:
        """Every (task, rows, columns) that `draw` can give as an input."""
        return list(self._shapes)

    def notes(self) -> list[str]:
        """What a run should say about flags that are accepted, but do not act as a user may expect."""
        config, notes = self.config, []
        if config.generator == "gaussian":
            notes.append("--generator gaussian draws normal entries; the thesis's code drew uniform ones for it")
        if config.force_dim and all(operation.square for operation in self.operations.values()):
            notes.append(f"--force_dim has no effect, because {config.operation} takes square matrices only")
        if config.sigma not in (0, DataConfig.sigma) and not config.noisy_input:
            notes.append("--sigma has no effect without --noisy_input true")
        family = FAMILIES[config.matrix_type]
        if config.generator != DataConfig.generator and "generator" not in family.flags:
            notes.append(f"--generator has no effect on --matrix_type {config.matrix_type}")
        if config.max_input_coeff != DataConfig.max_input_coeff and not family.scaled:
            notes.append(f"--max_input_coeff does not scale --matrix_type {config.matrix_type}")
        return notes

    def forget_draws(self) -> None:
        """Start counting for `redrawn_share` again."""
        with self._lock:
            self._kept = self._redrawn = 0

    @property
    def redrawn_share(self) -> float:
        """The share of all draws so far that was thrown away."""
        with self._lock:
            return self._redrawn / max(self._kept + self._redrawn, 1)

    def draw(
        self, rng: np.random.Generator, count: int, multiple: int = 1, accept: Accept | None = None
    ) -> list[Samples]:
        """`count` samples, in one group per task and shape, each group's size a multiple of `multiple`.

        Tasks are uniform, and so are a task's shapes. Samples with no result, or outside the mask that `accept` gives,
        are redrawn within their group. The result depends on `rng` alone, and threads may share the problem.
        """
        if multiple < 1 or count < 0 or count % multiple:
            raise ValueError(f"cannot draw {count} samples in multiples of {multiple}")
        sizes = rng.multinomial(count // multiple, self._weights) * multiple
        return [
            self._draw_group(rng, self.operations[name], (r, c), int(size), accept)
            for (name, r, c), size in zip(self._shapes, sizes, strict=True)
            if size
        ]

    def _draw_group(
        self, rng: np.random.Generator, operation: Operation, shape: Shape, count: int, accept: Accept | None
    ) -> Samples:
        parts: list[Samples] = []
        tally = np.zeros(_REFUSED + 1, dtype=int)
        while (missing := count - tally[Status.SOLVED]) > 0:
            samples, outcomes = self._attempt(rng, operation, shape, missing, tally, accept)
            parts.append(samples)
            tally += outcomes
            self._require_yield(operation, shape, tally)
        with self._lock:
            self._kept += int(tally[Status.SOLVED])
            self._redrawn += int(tally[1:].sum())
            self._productive.add((operation.name, shape))
        inputs, targets = zip(*((part.inputs, part.targets) for part in parts), strict=True)
        return Samples(operation.name, np.concatenate(inputs)[:count], np.concatenate(targets)[:count])

    def _attempt(
        self,
        rng: np.random.Generator,
        operation: Operation,
        shape: Shape,
        missing: int,
        tally: Array,
        accept: Accept | None,
    ) -> tuple[Samples, Array]:
        """Draw enough to give `missing` samples at the yield so far. Returns those kept and a count of each outcome."""
        kept, drawn = tally[Status.SOLVED], tally.sum()
        # The margin usually saves another round, which costs as much as a few hundred small matrices.
        size = ceil((missing + 2 * missing**0.5) * drawn / max(kept, 1)) if drawn else missing
        size = min(size, MAX_ENTRIES // (shape[0] * shape[1]), max(_patience(shape), 100 * kept))
        x = self._distribution.draw(rng, (int(size), *shape), operation.symmetric)
        if operation.surely_not_real and self.config.complex_targets == "reject":
            x = x[~in_chunks(operation.surely_not_real, x, CHUNK_ENTRIES // x[0].size)]
        y, status = operation.label(x)
        outcomes = np.bincount(status, minlength=len(tally))
        outcomes[Status.NOT_REAL] += size - len(x)
        if outcomes[Status.NOT_REAL] and self.config.complex_targets == "ask":
            raise UserError(
                f"{operation.name} is not real for some of these matrices: pass --complex_targets reject to redraw "
                "them, or --complex_targets real_part to keep the real part"
            )
        samples = Samples(operation.name, self._distribution.add_noise(rng, x, operation.symmetric), y)
        if status.any():
            samples = samples[status == Status.SOLVED]
        if accept is not None and len(samples):
            samples = samples[np.asarray(accept(samples), dtype=bool)]
        outcomes[_REFUSED] = outcomes[Status.SOLVED] - len(samples)
        outcomes[Status.SOLVED] = len(samples)
        return samples, outcomes

    def _require_yield(self, operation: Operation, shape: Shape, tally: Array) -> None:
        # Once a shape has worked the bar drops, so that chance cannot stop a long run whose yield is near it.
        leniency = 20 if (operation.name, shape) in self._productive else 1
        kept, drawn = tally[Status.SOLVED], tally.sum()
        if drawn < leniency * _patience(shape) or kept >= drawn * MIN_YIELD / leniency:
            return
        cause = 1 + int(tally[1:].argmax())
        if cause == _REFUSED:
            reason = (
                "it does not fit the encoding or the length limit: "
                "change --max_input_coeff, --input_encoding, --output_encoding or --max_len"
            )
        else:
            reason = operation.reason(Status(cause))
        if cause == Status.UNDEFINED:
            reason += ": change --max_input_coeff or --matrix_type"
        if cause == Status.NOT_REAL:
            reason += ", and --matrix_type positive_definite has only positive eigenvalues"
        raise UserError(
            f"only {kept} of {drawn} random {shape[0]}×{shape[1]} matrices can be used for {operation.name}; "
            f"for a typical one, {reason}"
        )


def _patience(shape: Shape) -> int:
    """How many draws to see before judging the yield: fewer for large matrices, which are slow."""
    return min(5000, max(200, MAX_ENTRIES // (shape[0] * shape[1])))


def _input_shapes(config: DataConfig, operation: Operation) -> list[Shape]:
    sizes = list(range(config.min_dimension, config.max_dimension + 1))
    if config.matrix_type == "hadamard":
        sizes = [n for n in sizes if hadamard(n) is not None]
        if not sizes:
            raise UserError(
                "--matrix_type hadamard needs a size of 1, 2 or a multiple of 4 (but 52, 92 and 100) "
                "between --min_dimension and --max_dimension"
            )
    shapes = [(n, n) for n in sizes]
    if config.force_dim and not operation.square:
        first, second = config.first_dimension, config.second_dimension
        shapes = [(second, first) if operation.operands == "AB" else (first, second)]
    elif config.rectangular and not operation.square:
        shapes = list(product(sizes, sizes))
    return [(r, {"A": c, "AB": 2 * c, "Av": c + 1}[operation.operands]) for r, c in shapes]


def ignored_flags(config: DataConfig) -> dict[str, str]:
    """The flags that were changed but would not change the problem, each with a message that says what it needs.

    Flags that LAWT's scripts or an environment's defaults set regardless get `Problem.notes` instead.
    """
    return _ignored_flags(config, build_operations(config))


def _ignored_flags(config: DataConfig, operations: dict[str, Operation]) -> dict[str, str]:
    any_shape = any(not operation.square for operation in operations.values())
    one_matrix = all(operation.operands == "A" for operation in operations.values())
    takes_family = one_matrix and not (any_shape and (config.rectangular or config.force_dim))
    matrix_type = config.matrix_type if takes_family else "general"
    read = {flag for operation in operations.values() for flag in family_of(matrix_type, operation.symmetric).flags}
    read |= {flag for operation in operations.values() for flag in operation.flags}
    needs = {
        "matrix_type": (takes_family, "an operation on one square matrix, without --rectangular or --force_dim"),
        "function": (False, "--operation matrix_function"),
        "p": (False, "--operation matrix_fractional_power"),
        "classic_eval": (False, "--operation invert_matrix or syminverse"),
        "bandwidth": (False, "--matrix_type band"),
        "condition_number": (False, "--matrix_type covariance"),
        "eigen_distribution": (
            False,
            "--matrix_type symmetric, or a symmetric operation such as eigenvalues with no other --matrix_type",
        ),
        "cotraining_tasks": (config.operation == "cotraining", "--operation cotraining"),
        "complex_input": (
            config.operation == "singularvalues" and matrix_type == "general",
            "--operation singularvalues and --matrix_type general",
        ),
        "rectangular": (any_shape, "an operation that takes rectangular matrices"),
        "first_dimension": (config.force_dim, "--force_dim true"),
        "second_dimension": (config.force_dim, "--force_dim true"),
    }
    return {
        name: f"--{name} {getattr(config, name)} would have no effect: it needs {need}"
        for name, (used, need) in needs.items()
        if not used and name not in read and getattr(config, name) != getattr(DataConfig, name)
    }


def _require_symmetric_family(config: DataConfig) -> None:
    if not family_of(config.matrix_type, symmetric=True).symmetric:
        names = ", ".join(name for name, family in FAMILIES.items() if family.symmetric)
        raise UserError(f"{config.operation} needs symmetric input, so --matrix_type {names}, not {config.matrix_type}")

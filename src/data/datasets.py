"""Where a run's samples come from: a distribution, the user's matrices, or token files."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..envs.base import Environment
from ..envs.domain import Domain, describe_sizes, shape_of
from ..envs.setup import Setup
from ..envs.tokens.presentation import Presentation
from ..linalg import Samples
from ..linalg.reference import compute
from ..storage.matrices import open_matrices
from ..storage.runs import file_digest
from ..utils import UserError, log, stream
from .sources import FileSource, FixedSource, Lanes, Source, StreamSource
from .token_files import TokenFile

DOMAIN_ENTRIES = 2**16  # drawn to measure a distribution's scales
DOMAIN_BLOCKS = 4  # read to measure a token file's
HELD_OUT_PARTS = 10  # of the user's matrices, one part is for validation and one for the test


@dataclass(frozen=True)
class HeldOut:
    """A validation or test set."""

    groups: list[Samples]
    redrawn: float | None = None  # the percentage of draws that had no usable result


type Sets = dict[str, HeldOut]


def regroup(groups: Iterable[Samples]) -> list[Samples]:
    """The same samples of a file, in one group for each task and shape."""
    alike = defaultdict(list)
    for group in filter(len, groups):
        alike[shape_of(group.task, group.inputs)].append(group)
    merged = []
    for (task, _, _), parts in alike.items():
        inputs = np.concatenate([part.inputs for part in parts])
        targets = np.concatenate([part.targets for part in parts])
        rows = np.concatenate([part.rows for part in parts if part.rows is not None])
        merged.append(Samples(task, inputs, targets, rows))
    return merged


def thin(groups: list[Samples], limit: int) -> list[Samples]:
    """At most `limit` samples, with each group's share kept. A negative limit keeps them all."""
    total = sum(map(len, groups))
    if not 0 <= limit < total:
        return groups
    edges = np.cumsum([0, *map(len, groups)]) * limit // total
    return [group[:size] for group, size in zip(groups, np.diff(edges), strict=True) if size]


def presentable(groups: list[Samples], env: Environment, origin: str) -> list[Samples]:
    """Leave out what the environment cannot present, and say so."""
    kept = [part for group in groups if len(part := group[env.accept(group)])]
    if not kept:
        raise UserError(f"no matrix of {origin} fits the encodings' range")
    if lost := sum(map(len, groups)) - sum(map(len, kept)):
        log.warning("left out %d matrices of %s that overflow the model's numbers", lost, origin)
    return kept


class Dataset(ABC):
    def __init__(self, setup: Setup) -> None:
        self.setup = setup
        self.config = setup.config
        self.problem = setup.problem

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def domain(self) -> Domain:
        """Measured on training data alone."""

    @abstractmethod
    def training(self, env: Environment, lanes: Lanes) -> Source: ...

    @abstractmethod
    def held_out(self, env: Environment, split: str) -> Sets:
        """The set named `split` (valid or test), then any further ones."""

    def own_matrices(self) -> list[Samples]:
        """The training matrices that the user has, and so could give again as a test."""
        return []


class Synthetic(Dataset):
    """Random matrices. Training, validation and test each have a random stream of their own."""

    def describe(self) -> str:
        data = self.config.data
        symmetric = all(operation.symmetric for operation in self.problem.operations.values())
        family = "symmetric" if symmetric and data.matrix_type == "general" else data.matrix_type
        sizes = describe_sizes(self.problem.shapes())
        return f"{sizes} {family}, {data.generator} entries, c = {data.max_input_coeff:g}"

    def domain(self) -> Domain:
        shapes = self.problem.shapes()
        entries = max(rows * columns for _, rows, columns in shapes)
        count = int(np.clip(DOMAIN_ENTRIES // entries, 64, 4096))
        return Domain.measure(self.problem.draw(stream(self.config.run.env_base_seed, "domain"), count), shapes)

    def training(self, env: Environment, lanes: Lanes) -> Source:
        if not self.config.source.train_size:
            return StreamSource(env, lanes, self.problem)
        rng = stream(self.config.run.env_base_seed, "train")
        return FixedSource(env, lanes, self.problem.draw(rng, self.config.source.train_size, accept=env.accept))

    def held_out(self, env: Environment, split: str) -> Sets:
        settings = self.config.eval
        first, *further = settings.eigen_laws
        sets = {}
        for name, law in ({split: first} | {law: law for law in further}).items():
            problem = self.setup.problem_with_law(law)
            problem.forget_draws()
            groups = problem.draw(stream(settings.eval_seed, split), settings.eval_size, accept=env.accept)
            sets[name] = HeldOut(groups, round(100 * problem.redrawn_share, 3))
        return sets


class UserMatrices(Dataset):
    """A file or an array. A tenth each, up to --eval_size, is held out for validation and test."""

    def __init__(self, setup: Setup, matrices: np.ndarray | None = None) -> None:
        super().__init__(setup)
        self.matrices = matrices
        self.origin = self.config.source.data if matrices is None else "the array"

    def describe(self) -> str:
        return f"matrices from {self.origin}"

    def _read(self) -> Iterable[np.ndarray]:
        if self.matrices is not None:
            return [self.matrices]
        source = self.config.source
        key = source.data_key or None
        return open_matrices(
            source.data, key=key, shape=source.shape, allow_complex=self.config.data.complex_input
        ).batches

    @cached_property
    def labelled(self) -> list[Samples]:
        """Every matrix that has a result."""
        operation, *others = self.problem.operations.values()
        if others:
            raise UserError("--data needs a single --operation, not cotraining")
        groups = []
        count = 0
        first_failure = ""
        for inputs in self._read():
            if np.iscomplexobj(inputs) and not self.config.data.complex_input:
                raise UserError(f"{self.origin} has complex matrices, but the model takes real ones")
            targets = compute(operation, inputs, count)
            solved = np.isfinite(targets).all((1, 2))
            if not (first_failure or solved.all()):
                row = solved.argmin()
                first_failure = f"for matrix {count + row + 1}, {operation.explain(inputs[row])}"
            groups.append(Samples(operation.name, inputs, targets, count + np.arange(len(inputs)))[solved])
            count += len(inputs)
        kept = sum(map(len, groups))
        if not kept:
            raise UserError(f"no matrix of {self.origin} has a result: {first_failure}")
        if first_failure:
            log.warning("left out %d of the %d matrices of %s: %s", count - kept, count, self.origin, first_failure)
        return regroup(groups)

    @cached_property
    def _splits(self) -> dict[str, list[Samples]]:
        groups = list(map(_without_repeats, self.labelled))  # a repeated matrix must not land on both sides
        total = sum(map(len, groups))
        if total < HELD_OUT_PARTS:
            raise UserError(f"training needs at least {HELD_OUT_PARTS} different matrices; {self.origin} has {total}")
        held = min(total // HELD_OUT_PARTS, self.config.eval.eval_size)
        places = stream(self.config.eval.eval_seed, "split").permutation(total)
        names = np.array(["test", "valid", "train"])[np.minimum(places // held, 2)]
        by_group = list(zip(groups, np.split(names, np.cumsum(list(map(len, groups)))[:-1]), strict=True))
        return {split: regroup(group[of == split] for group, of in by_group) for split in ("test", "valid", "train")}

    def own_matrices(self) -> list[Samples]:
        return self._splits["train"]

    def domain(self) -> Domain:
        return Domain.measure(self._splits["train"], (shape_of(group.task, group.inputs) for group in self.labelled))

    def training(self, env: Environment, lanes: Lanes) -> Source:
        return FixedSource(env, lanes, presentable(self._splits["train"], env, self.origin))

    def held_out(self, env: Environment, split: str) -> Sets:
        return {split: HeldOut(presentable(self._splits[split], env, self.origin))}


def _without_repeats(group: Samples) -> Samples:
    entries = group.inputs.reshape(len(group), -1)
    _, firsts = np.unique(entries.view(f"V{entries[0].nbytes}"), return_index=True)
    return group[firsts]


class TokenFiles(Dataset):
    """LAWT's data files: one for training, one for validation, and perhaps one for the test."""

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        self.tokens = Presentation(self.config, self.problem.operations)
        _, self.train, valid, *test = self.config.source.reload_data.split(",")
        self.paths = {"valid": valid, "test": test[0] if any(test) else valid}

    def describe(self) -> str:
        return f"samples from {self.train}"

    @cached_property
    def _file(self) -> TokenFile:
        return TokenFile(self.train, self.tokens, self.config.source.reload_size)

    def domain(self) -> Domain:
        spread = np.unique(np.linspace(0, self._file.blocks - 1, DOMAIN_BLOCKS).astype(int))
        return Domain.measure([group for index in spread for group in self._file.block(index)])

    def training(self, env: Environment, lanes: Lanes) -> Source:
        return FileSource(env, lanes, self._file)

    def held_out(self, env: Environment, split: str) -> Sets:
        path = self.paths[split]
        if split == "test" and path == self.paths["valid"]:
            log.warning("--reload_data names no separate test file, so the test scores are on the validation file")
        if split == "test":
            warn_if_trained_on(path, self.train)
        return {split: HeldOut(read_tokens(path, self.tokens, self.config.eval.eval_size))}


def warn_if_trained_on(test_file: str, training_file: str) -> None:
    """A token file is only ever scored by name, so the training file is allowed."""
    if file_digest(test_file) == file_digest(training_file):
        log.warning("warning: %s is the training file, so its scores are not test scores", test_file)


def read_tokens(path: str, tokens: Presentation, limit: int = -1) -> list[Samples]:
    return regroup(TokenFile(path, tokens, limit))


def dataset_of(setup: Setup) -> Dataset:
    if setup.config.source.data:
        return UserMatrices(setup)
    if setup.config.source.reload_data:
        return TokenFiles(setup)
    return Synthetic(setup)

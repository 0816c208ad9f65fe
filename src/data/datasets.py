"""Where a run's samples come from: a distribution, the user's matrices, or token files."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cached_property

import numpy as np

from ..config import Config
from ..envs.base import Domain, Environment, shape_of
from ..envs.tokens.presentation import Presentation, problem_of
from ..linalg import Samples
from ..linalg.reference import compute
from ..storage.matrices import open_matrices
from ..utils import UserError, log, stream
from .sources import FileSource, FixedSource, Lanes, Source, StreamSource
from .token_files import TokenFile

Sets = dict[str, list[Samples]]


def regroup(groups: Iterable[Samples]) -> list[Samples]:
    """The same samples, in one group per task and shape."""
    parts = defaultdict(list)
    for group in filter(len, groups):
        parts[group.task, group.inputs.shape[1:]].append((group.inputs, group.targets))
    return [Samples(task, *map(np.concatenate, zip(*pairs, strict=True))) for (task, _), pairs in parts.items()]


def thin(groups: list[Samples], limit: int) -> list[Samples]:
    """At most `limit` samples, with each group's share kept."""
    total = sum(map(len, groups))
    if not 0 <= limit < total:
        return groups
    edges = np.cumsum([0, *map(len, groups)]) * limit // total
    return [group[:size] for group, size in zip(groups, np.diff(edges), strict=True) if size]


def presentable(groups: Iterable[Samples], env: Environment, origin: object) -> list[Samples]:
    """Leave out what the environment cannot present, and say so."""
    groups = list(groups)
    kept = [part for group in groups if len(part := group[env.accept(group)])]
    if not kept:
        raise UserError(f"no matrix of {origin} fits the encodings' range")
    if lost := sum(map(len, groups)) - sum(map(len, kept)):
        log.warning("left out %d matrices of %s that overflow the model's numbers", lost, origin)
    return kept


class Dataset(ABC):
    def __init__(self, config: Config) -> None:
        self.config, self.problem = config, problem_of(config)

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


class Synthetic(Dataset):
    def describe(self) -> str:
        data = self.config.data
        sizes = sorted({shape[1:] for shape in self.problem.shapes()})
        shapes = " to ".join(f"{r}×{c}" for r, c in dict.fromkeys([sizes[0], sizes[-1]]))
        family = "symmetric" if all(op.symmetric for op in self.problem.operations.values()) else data.matrix_type
        return f"{shapes} {family}, {data.generator} entries, c = {data.max_input_coeff:g}"

    def domain(self) -> Domain:
        shapes = self.problem.shapes()
        count = int(np.clip(2**16 // max(r * c for _, r, c in shapes), 64, 4096))
        return Domain.measure(self.problem.draw(stream(self.config.run.env_base_seed, "domain"), count), shapes)

    def training(self, env: Environment, lanes: Lanes) -> Source:
        if not self.config.source.train_size:
            return StreamSource(env, lanes, self.problem)
        rng = stream(self.config.run.env_base_seed, "train")
        return FixedSource(env, lanes, self.problem.draw(rng, self.config.source.train_size, accept=env.accept))

    def held_out(self, env: Environment, split: str) -> Sets:
        settings = self.config.eval
        laws = {split: settings.eigen_laws[0] or self.config.data.eigen_distribution}
        sets = {}
        for name, law in (laws | {law: law for law in settings.eigen_laws[1:]}).items():
            problem = problem_of(replace(self.config, data=replace(self.config.data, eigen_distribution=law)))
            sets[name] = problem.draw(stream(settings.eval_seed, split), settings.eval_size, accept=env.accept)
            if problem.redrawn_share:
                log.info(
                    "%s set: %.1f%% of draws had no usable result and were redrawn", name, 100 * problem.redrawn_share
                )
        return sets


class UserMatrices(Dataset):
    """A tenth each, up to --eval_size, is held out for validation and test."""

    def __init__(self, config: Config, matrices: np.ndarray | None = None) -> None:
        super().__init__(config)
        self.matrices, self.origin = matrices, config.source.data if matrices is None else "the array"

    def describe(self) -> str:
        return f"matrices from {self.origin}"

    def _read(self) -> Iterable[np.ndarray]:
        if self.matrices is not None:
            return [self.matrices]
        source, allow_complex = self.config.source, self.config.data.complex_input
        return open_matrices(
            source.data, key=source.data_key or None, shape=source.shape, allow_complex=allow_complex
        ).batches

    @cached_property
    def labelled(self) -> list[Samples]:
        operation, *others = self.problem.operations.values()
        if others:
            raise UserError("--data needs a single --operation, not cotraining")
        groups, count, reason = [], 0, ""
        for x in self._read():
            y = compute(operation, x, count)
            solved = np.isfinite(y).all((1, 2))
            if not (reason or solved.all()):
                reason = f"for matrix {count + solved.argmin() + 1}, {operation.explain(x[solved.argmin()])}"
            groups.append(Samples(operation.name, x, y)[solved])
            count += len(x)
        if not (kept := sum(map(len, groups))):
            raise UserError(f"no matrix of {self.origin} has a result: {reason}")
        if reason:
            log.warning("left out %d of the %d matrices of %s: %s", count - kept, count, self.origin, reason)
        return regroup(groups)

    @cached_property
    def _splits(self) -> Sets:
        groups = []
        for group in self.labelled:  # a repeated matrix must not land on both sides
            rows = group.inputs.reshape(len(group), -1)
            groups.append(group[np.unique(rows.view(f"V{rows[0].nbytes}"), return_index=True)[1]])
        total = sum(map(len, groups))
        if total < 10:
            raise UserError(f"training needs at least 10 different matrices, and {self.config.source.data} has {total}")
        held = min(total // 10, self.config.eval.eval_size)
        part = np.minimum(stream(self.config.eval.eval_seed, "split").permutation(total) // held, 2)
        parts = np.split(part, np.cumsum([len(group) for group in groups])[:-1])
        return {
            name: regroup(group[part == index] for group, part in zip(groups, parts, strict=True))
            for index, name in enumerate(("test", "valid", "train"))
        }

    def domain(self) -> Domain:
        return Domain.measure(self._splits["train"], (shape_of(g.task, g.inputs) for g in self.labelled))

    def training(self, env: Environment, lanes: Lanes) -> Source:
        return FixedSource(env, lanes, presentable(self._splits["train"], env, self.config.source.data))

    def held_out(self, env: Environment, split: str) -> Sets:
        return {split: presentable(self._splits[split], env, self.config.source.data)}


class TokenFiles(Dataset):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.tokens = Presentation(config, self.problem.operations)
        _, self.train, valid, *test = config.source.reload_data.split(",")
        self.paths = {"valid": valid, "test": test[0] if test and test[0] else valid}

    def describe(self) -> str:
        return f"samples from {self.train}"

    @cached_property
    def _file(self) -> TokenFile:
        return TokenFile(self.train, self.tokens, self.config.source.reload_size)

    def domain(self) -> Domain:
        spread = np.unique(np.linspace(0, self._file.blocks - 1, 4).astype(int))
        return Domain.measure([group for index in spread for group in self._file.block(index)])

    def training(self, env: Environment, lanes: Lanes) -> Source:
        return FileSource(env, lanes, self._file)

    def held_out(self, env: Environment, split: str) -> Sets:
        if split == "test" and self.paths["test"] == self.paths["valid"]:
            log.warning("--reload_data names no separate test file, so the test scores are on the validation file")
        return {split: read_tokens(self.paths[split], self.tokens, self.config.eval.eval_size)}


def read_tokens(path: str, tokens: Presentation, limit: int = -1) -> list[Samples]:
    return regroup(TokenFile(path, tokens, limit))


def dataset_of(config: Config) -> Dataset:
    return (UserMatrices if config.source.data else TokenFiles if config.source.reload_data else Synthetic)(config)

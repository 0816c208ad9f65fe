"""The order in which training sees its samples.

A source is a numbered series of chunks, each a pure function of the seed and its number. So a position in the
data is two numbers, and chunks can be prepared ahead on any thread.
"""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from typing import NamedTuple

import numpy as np

from ..envs.base import Batch, Environment
from ..linalg import Problem, Samples
from ..utils import stream
from .token_files import TokenFile

CHUNK_ENTRIES = 2**20
CHUNK_BATCHES = 64


class Lanes(NamedTuple):
    """An update has one batch in each lane: ranks × accumulated batches. `mine` are this rank's."""

    mine: range
    total: int


class Update(NamedTuple):
    batches: list[Batch]  # this rank's
    samples: int  # over all ranks


class Position(NamedTuple):
    chunk: int = 0
    done: float = 0.0  # as a share of the chunk, which keeps its meaning on another number of ranks


def _cut(groups: list[Batch], size: int, rng: np.random.Generator) -> list[Batch]:
    """Batches of at most `size`, of one shape each, in random order."""
    batches = []
    for group in groups:
        shuffled = group.shuffled(rng)
        batches += [shuffled.take(slice(start, start + size)) for start in range(0, group.size, size)]
    return [batches[index] for index in rng.permutation(len(batches))]


class Source(ABC):
    size = 0  # samples in a pass; 0 where unknown or endless
    costly = True  # whether chunks are worth preparing ahead

    def __init__(self, env: Environment, lanes: Lanes) -> None:
        self.env = env
        self.lanes = lanes
        self.seed = env.config.run.env_base_seed
        self.batch_size = env.config.train.batch_size

    @abstractmethod
    def chunk(self, index: int) -> list[Update]: ...

    @abstractmethod
    def first_samples(self) -> list[Samples]:
        """Samples that training does see."""

    def _deal(self, groups: list[Batch], rng: np.random.Generator) -> list[Update]:
        """Share out samples that every rank holds. A last batch with fewer samples than lanes repeats some."""
        mine, total = self.lanes
        return [
            Update([batch.take(slice(lane % batch.size, None, total)) for lane in mine], batch.size)
            for batch in _cut(groups, self.batch_size * total, rng)
        ]

    def _chunks(self, start: int, workers: int) -> Iterator[list[Update]]:
        if not (workers and self.costly):
            yield from map(self.chunk, count(start))
        pool = ThreadPoolExecutor(workers, "matfun-data")
        try:
            ahead = deque(pool.submit(self.chunk, index) for index in range(start, start + workers))
            for index in count(start + workers):
                ahead.append(pool.submit(self.chunk, index))
                yield ahead.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def updates(self, start: Position, workers: int) -> Generator[tuple[Update, Position]]:
        """Each update from `start` on, with the position after it."""
        for index, chunk in enumerate(self._chunks(start.chunk, workers), start.chunk):
            for step in range(round(start.done * len(chunk)) if index == start.chunk else 0, len(chunk)):
                yield chunk[step], Position(index, (step + 1) / len(chunk))


class StreamSource(Source):
    """Endless fresh samples. Each lane has a random stream of its own."""

    def __init__(self, env: Environment, lanes: Lanes, problem: Problem) -> None:
        super().__init__(env, lanes)
        self.problem = problem
        entries = self.batch_size * max(r * c for _, r, c in problem.shapes())
        self.batches = int(np.clip(CHUNK_ENTRIES // entries, 1, CHUNK_BATCHES))

    def _draw(self, lane: int, index: int) -> list[Samples]:
        rng = stream(self.seed, "train", lane, index)
        return self.problem.draw(rng, self.batches * self.batch_size, self.batch_size, self.env.accept)

    def _lane(self, lane: int, index: int) -> list[Batch]:
        groups = list(map(self.env.encode, self._draw(lane, index)))
        rng = stream(self.seed, "order", lane, index)
        return [batch for _ in range(self.env.config.source.echo) for batch in _cut(groups, self.batch_size, rng)]

    def chunk(self, index: int) -> list[Update]:
        lanes = (self._lane(lane, index) for lane in self.lanes.mine)
        return [Update(list(batches), self.batch_size * self.lanes.total) for batches in zip(*lanes, strict=True)]

    def first_samples(self) -> list[Samples]:
        return self._draw(0, 0)


class FixedSource(Source):
    """A set held in memory. A chunk is one pass."""

    costly = False

    def __init__(self, env: Environment, lanes: Lanes, groups: list[Samples]) -> None:
        super().__init__(env, lanes)
        self.groups = groups
        self.encoded = list(map(env.encode, groups))
        self.size = sum(map(len, groups))

    def chunk(self, index: int) -> list[Update]:
        return self._deal(self.encoded, stream(self.seed, "order", index))

    def first_samples(self) -> list[Samples]:
        return self.groups


class FileSource(Source):
    """A token file of any size. A chunk is one block, and each pass takes the blocks in a new order."""

    def __init__(self, env: Environment, lanes: Lanes, file: TokenFile) -> None:
        super().__init__(env, lanes)
        self.file = file

    def chunk(self, index: int) -> list[Update]:
        passes, place = divmod(index, self.file.blocks)
        order = stream(self.seed, "blocks", passes).permutation(self.file.blocks)
        groups = self.file.block(int(order[place]))
        return self._deal(list(map(self.env.encode, groups)), stream(self.seed, "order", index))

    def first_samples(self) -> list[Samples]:
        return self.file.block(0)

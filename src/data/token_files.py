"""LAWT's data files: one sample a line, as `[count|]input tokens<TAB>output tokens`.

A file is read in blocks of bytes, each holding the lines that start in it, so its size does not matter.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, islice, repeat
from pathlib import Path

import numpy as np

from ..envs.tokens.presentation import Presentation
from ..linalg import Samples
from ..utils import UserError

BLOCK_BYTES = 2**22


def write_samples(path: Path, tokens: Presentation, chunks: Iterable[list[Samples]], rng: np.random.Generator) -> None:
    """Write a new file in place, so that stopping keeps what is done.

    Each chunk's shapes and tasks are shuffled together, so any stretch of the file is a fair sample.
    """
    with path.open("x", newline="\n") as file:
        for groups in chunks:
            lines: list[str] = []
            for group in groups:
                inputs = tokens.vocabulary.text(tokens.input_ids(group.task, group.inputs))
                targets = tokens.vocabulary.text(tokens.target_ids(group.task, group.targets))
                lines += map("{}\t{}\n".format, inputs, targets, strict=False)
            file.write("".join(lines[index] for index in rng.permutation(len(lines))))
            file.flush()


class TokenFile:
    def __init__(self, path: str | Path, tokens: Presentation, max_lines: int = -1) -> None:
        self.path = Path(path)
        self.tokens = tokens
        self._tasks = {tokens.letter(task): task for task in tokens.operations}
        with self.path.open("rb") as file:
            self._end = sum(map(len, islice(file, max_lines))) if max_lines > 0 else file.seek(0, 2)
        self.blocks = -(-self._end // BLOCK_BYTES)
        if not self.block(0):
            raise UserError(f"{self.path} holds no samples")

    def __iter__(self) -> Iterator[Samples]:
        """Every sample, with `rows` counted over the whole file."""
        before = 0
        for index in range(self.blocks):
            groups = self.block(index)
            yield from (replace(group, rows=group.rows + before) for group in groups if group.rows is not None)
            before += sum(map(len, groups))

    def block(self, index: int) -> list[Samples]:
        with self.path.open("rb") as file:
            if index:
                file.seek(index * BLOCK_BYTES - 1)
                file.readline()
            start = file.tell()
            data = file.read(max(0, min((index + 1) * BLOCK_BYTES, self._end) - start))
            if data and not data.endswith(b"\n"):
                data += file.readline()

        by_header: dict[tuple[str, ...], list[tuple[int, list[str], list[str]]]] = defaultdict(list)
        header_size = 2 + ("" not in self._tasks)
        for number, line in enumerate(data.decode("utf-8-sig", errors="replace").split("\n")):
            left, _, right = line.rpartition("|")[2].partition("\t")
            source, target = left.split(), right.split()
            if source or target:
                by_header[tuple(source[:header_size])].append((number, source, target))
        return [self._parse(start, header, *zip(*lines, strict=True)) for header, lines in by_header.items()]

    def _parse(self, start: int, header: tuple[str, ...], *columns: tuple) -> Samples:
        numbers, sources, targets = columns
        vocabulary, letter = self.tokens.vocabulary, "".join(header[:-2])
        sizes = [int(word[1:]) for word in header[-2:] if word[0] == "V" and word in vocabulary.ids]
        if letter not in self._tasks or len(sizes) != 2:
            wanted = "V<rows> V<columns>" if "" in self._tasks else "a task's letter and V<rows> V<columns>"
            raise self._malformed(start, numbers[0], f"it should start with {wanted}, not {' '.join(header)!r}")
        task, shape = self._tasks[letter], (sizes[0], sizes[1])
        try:
            answer = self.tokens.operations[task].output_shape(*shape)
            self.tokens.check_lengths(task, *shape)
        except UserError as error:
            raise self._malformed(start, numbers[0], str(error)) from None

        sides = []
        for side, codec, rows, size in (
            ("input", vocabulary.source, sources, shape),
            ("output", vocabulary.target, targets, answer),
        ):
            lengths = np.fromiter(map(len, rows), np.int64)
            # Id 0 closes each row. An unknown word reads as id 1, which no number contains.
            ids = np.zeros((len(rows), lengths.max() + 1), dtype=np.int64)
            words = map(vocabulary.ids.get, chain.from_iterable(rows), repeat(1))
            ids[np.arange(ids.shape[1]) < lengths[:, None]] = np.fromiter(words, np.int64)
            sides.append(codec.read(ids, size, letter))
            if (bad := ~np.isfinite(sides[-1]).all((1, 2))).any():
                name = getattr(self.tokens.limits, f"{side}_encoding")
                cause = f"its {side} is not a {size[0]}×{size[1]} matrix in --{side}_encoding {name}"
                cause = cause if rows[bad.argmax()] else "there is no output after a tab"
                raise self._malformed(start, numbers[bad.argmax()], cause)
        return Samples(task, sides[0], sides[1], np.array(numbers))

    def _malformed(self, start: int, number: int, cause: str) -> UserError:
        with self.path.open("rb") as file:
            before = sum(file.read(min(BLOCK_BYTES, start - at)).count(b"\n") for at in range(0, start, BLOCK_BYTES))
        return UserError(f"{self.path}, line {before + number + 1}: {cause}")

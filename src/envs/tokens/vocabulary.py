"""Matrices as token sequences: `V<rows> V<cols>` and the entries row by row, after a task letter in co-training."""

from functools import cached_property

import numpy as np

from ...utils import UserError
from .encodings import ABSENT, Encoding

END = 0  # it also opens a sequence
PAD = 1
MAX_WORDS = 3_000_000
_RESERVED = [
    *("<s>", "</s>", "<pad>", "(", ")"),
    *(f"<SPECIAL_{i}>" for i in range(10)),
    *"TADMEFI",
    *("+", "-", "10^", ".", "|"),
]


class Vocabulary:
    """The words of an input and an output encoding, in LAWT's order."""

    def __init__(self, source: Encoding, target: Encoding, max_dimension: int) -> None:
        if max(source.size, target.size) > MAX_WORDS:
            raise UserError(f"that encoding has over {MAX_WORDS:,} words; use float,PRECISION,1000 for many digits")
        added = {word.text for encoding in (source, target) for word in encoding.words()}
        added |= {f"V{n}" for n in range(1, max_dimension + 1)}
        self.words = _RESERVED + sorted(added - set(_RESERVED))
        self.ids = {word: index for index, word in enumerate(self.words)}
        self.source = Codec(self, source)
        self.target = Codec(self, target)

    @cached_property
    def _array(self) -> np.ndarray:
        return np.array(self.words, dtype=object)

    def text(self, ids: np.ndarray) -> list[str]:
        """(B, L) ids -> each row's words up to its closing token."""
        return [" ".join(row[:length]) for row, length in zip(self._array[ids].tolist(), lengths(ids), strict=True)]


def lengths(ids: np.ndarray) -> np.ndarray:
    """Tokens before each row's closing token; the full width where there is none."""
    closed = ids == END
    return np.where(closed.any(1), closed.argmax(1), ids.shape[1])


class Codec:
    """Writes and reads batches of matrices in one encoding."""

    def __init__(self, vocabulary: Vocabulary, encoding: Encoding) -> None:
        self.ids = vocabulary.ids
        self.encoding = encoding
        word_ids = [self.ids[word.text] for word in encoding.words()]
        self._id_of_index = np.array([*word_ids, PAD])  # the last is for ABSENT
        self._index_of_id = np.full(len(self.ids), ABSENT)
        self._index_of_id[word_ids] = np.arange(len(word_ids))

    def header(self, letter: str, shape: tuple[int, ...]) -> list[int]:
        return [self.ids[word] for word in (*letter, *(f"V{size}" for size in shape))]

    def write(self, matrices: np.ndarray, letter: str = "", spelling: np.ndarray | None = None) -> np.ndarray:
        """(B, r, c) -> (B, L) ids: the header, the numbers (or their `spelling`), the closing token, then padding."""
        count = len(matrices)
        header = np.tile(self.header(letter, matrices.shape[1:]), (count, 1))
        spelling = self.encoding.spell(matrices) if spelling is None else spelling
        numbers = self._id_of_index[spelling].reshape(count, -1)
        ids = np.concatenate([header, numbers, np.full((count, 1), END)], axis=1)
        if not self.encoding.ragged:
            return ids
        used = ids != PAD
        packed = np.full_like(ids, PAD)
        packed[np.arange(ids.shape[1]) < used.sum(1, keepdims=True)] = ids[used]
        return packed

    def read(self, ids: np.ndarray, shape: tuple[int, int], letter: str = "") -> np.ndarray:
        """(B, L) ids -> (B, *shape), all NaN for a row that is not a closed sequence of exactly that shape."""
        header = self.header(letter, shape)
        count = shape[0] * shape[1]
        matrices = np.full((len(ids), *shape), np.nan)
        if ids.shape[1] > len(header) + count:
            sizes = lengths(ids)
            framed = (ids[:, : len(header)] == header).all(1) & (sizes < ids.shape[1])
            indices = self._index_of_id[ids[framed, len(header) :]]
            matrices[framed] = self.encoding.parse(indices, sizes[framed] - len(header), count).reshape(-1, *shape)
        return matrices

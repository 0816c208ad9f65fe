"""Matrices as token sequences: `V<rows> V<cols>` and the entries row by row, after a task letter in co-training."""

from functools import cached_property

import numpy as np

from ...utils import UserError
from .encodings import MAX_WORDS, Encoding, Kind, shift

END, PAD = 0, 1  # END also opens a sequence
_RESERVED = [
    *("<s>", "</s>", "<pad>", "(", ")"),
    *(f"<SPECIAL_{i}>" for i in range(10)),
    *"TADMEFI",
    *("+", "-", "10^", ".", "|"),
]

# Which kind of word may follow which. A sequence's numbers start as if after an exponent.
_FOLLOWS = np.zeros((len(Kind), len(Kind)), dtype=bool)
_FOLLOWS[np.ix_([Kind.EXPONENT, Kind.WHOLE], [Kind.SIGN, Kind.MANTISSA, Kind.WHOLE])] = True
_FOLLOWS[[Kind.SIGN, Kind.DIGIT], Kind.DIGIT] = True
_FOLLOWS[[Kind.DIGIT, Kind.MANTISSA], Kind.EXPONENT] = True


class Vocabulary:
    """The words of an input and an output encoding, in LAWT's order."""

    def __init__(self, source: Encoding, target: Encoding, max_dimension: int) -> None:
        if max(source.size, target.size) > MAX_WORDS:
            raise UserError(f"that encoding has over {MAX_WORDS:,} words; use float,PRECISION,1000 for many digits")
        added = {word.text for encoding in (source, target) for word in encoding.words()}
        added |= {f"V{n}" for n in range(1, max_dimension + 1)}
        self.words = _RESERVED + sorted(added - set(_RESERVED))
        self.ids = {word: index for index, word in enumerate(self.words)}
        self.source, self.target = Codec(self, source), Codec(self, target)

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
        self.ids, self.encoding = vocabulary.ids, encoding
        words = encoding.words()
        self._spelling = np.array([*(self.ids[word.text] for word in words), PAD])  # index -1 is an empty slot
        self._meaning = np.zeros((3, len(self.ids)), dtype=np.int64)
        self._meaning[:, self._spelling[:-1]] = np.array([word[1:] for word in words]).T

    def header(self, letter: str, shape: tuple[int, ...]) -> list[int]:
        return [self.ids[word] for word in (*letter, *(f"V{size}" for size in shape))]

    def write(self, matrices: np.ndarray, letter: str = "") -> np.ndarray:
        """(B, r, c) -> (B, L) ids: the header, the numbers, the closing token, then padding."""
        count = len(matrices)
        numbers = self._spelling[self.encoding.spell(self.encoding.codes(matrices))].reshape(count, -1)
        header = np.tile(self.header(letter, matrices.shape[1:]), (count, 1))
        ids = np.concatenate([header, numbers, np.full((count, 1), END)], axis=1)
        used = ids != PAD
        if used.all():
            return ids
        packed = np.full_like(ids, PAD)
        packed[np.arange(ids.shape[1]) < used.sum(1, keepdims=True)] = ids[used]
        return packed

    def read(self, ids: np.ndarray, shape: tuple[int, int], letter: str = "") -> np.ndarray:
        """(B, L) ids -> (B, *shape), all NaN for a row that is not a closed sequence of exactly that shape."""
        header, cells = self.header(letter, shape), shape[0] * shape[1]
        matrices = np.full((len(ids), *shape), np.nan)
        if ids.shape[1] <= len(header) + 1:
            return matrices
        body, size = ids[:, len(header) :], lengths(ids) - len(header)
        inside = np.arange(body.shape[1]) < size[:, None]
        kinds = self._meaning[0][body]
        before = np.concatenate([np.full((len(ids), 1), Kind.EXPONENT), kinds[:, :-1]], axis=1)
        last = (kinds >= Kind.EXPONENT) & inside
        valid = (
            (ids[:, : len(header)] == header).all(1)
            & (size < body.shape[1])
            & (_FOLLOWS[before, kinds] | ~inside).all(1)
            & (last.sum(1) == cells)
            & last[np.arange(len(ids)), np.maximum(size - 1, 0)]
        )

        kind, digit, exponent = self._meaning[:, body[inside & valid[:, None]]]
        last = kind >= Kind.EXPONENT
        ends, number = np.flatnonzero(last), np.cumsum(last) - last
        place = np.where(kind == Kind.DIGIT, ends[number] - np.arange(len(kind)) - 1, 0)
        with np.errstate(over="ignore", invalid="ignore"):
            terms = digit * float(getattr(self.encoding, "base", 1)) ** place
        mantissas = np.bincount(number, np.where(kind == Kind.SIGN, 0, terms), len(ends))
        signs = 1 - 2 * np.bincount(number, np.where(kind == Kind.SIGN, digit, 0), len(ends))
        matrices[valid] = shift(signs * mantissas, exponent[ends]).reshape(-1, *shape)
        return matrices

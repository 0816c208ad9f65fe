"""The baselines: each job done the obvious way, one sample at a time."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.linalg
import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.utils.rnn import pad_sequence

from ...envs.tokens.vocabulary import END, PAD
from ...model.attention import Cache
from ...model.token_transformer import TokenTransformer

SCIPY: dict[str, Callable[[np.ndarray], Any]] = {
    "matrix_exponential": scipy.linalg.expm,
    "matrix_logarithm": scipy.linalg.logm,
    "matrix_sign": scipy.linalg.signm,
    "matrix_sine": scipy.linalg.sinm,
    "matrix_cosine": scipy.linalg.cosm,
}
SOLVERS: dict[str, Callable[[np.ndarray], Any]] = SCIPY | {
    "matrix_sqrt": scipy.linalg.sqrtm,
    "matrix_cube": lambda a: np.linalg.matrix_power(a, 3),
    "matrix_fractional_power": lambda a: scipy.linalg.fractional_matrix_power(a, 0.3),
    "matrix_function": lambda a: scipy.linalg.funm(a, lambda z: np.tanh(z / 4), disp=False),
    "invert_matrix": np.linalg.inv,
    "syminverse": np.linalg.inv,
    "transpose": lambda a: a.T.copy(),
    "matrix_sum": lambda a: a[:, : len(a)] + a[:, len(a) :],
    "matrix_vector": lambda a: a[:, :-1].T @ a[:, -1],
    "matrix_product": lambda a: a[:, : len(a)].T @ a[:, len(a) :],
    "eigenvalues": np.linalg.eigvalsh,
    "eigenvectors": np.linalg.eigh,
    "singularvalues": np.linalg.svdvals,
    "singularvectors": np.linalg.svd,
}


def solve_each(operation: str, matrices: np.ndarray) -> list[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return [SOLVERS[operation](matrix) for matrix in matrices]


def solve(operation: str, matrix: np.ndarray) -> np.ndarray:
    return np.real(solve_each(operation, matrix[None])[0])


def write(matrix: np.ndarray, encoding: str) -> list[str]:
    words = [f"V{size}" for size in matrix.shape]
    for value in matrix.flat:
        digits, _, exponent = f"{abs(value):.2e}".partition("e")
        mantissa, power = int(digits.replace(".", "")), int(exponent) - 2
        if encoding == "P1000":
            words += ["-" if value < 0 else "+", str(mantissa), f"E{power}"]
        else:
            words.append(f"N{mantissa if value > 0 else -mantissa}e{power + 9}" if value and power >= -9 else "N0e0")
    return words


def read(words: list[str], encoding: str) -> np.ndarray | None:
    try:
        if encoding == "P1000":
            values = [float("".join(words[at : at + 3])) for at in range(2, len(words), 3)]
        else:
            values = [float(word[1:]) * 1e-9 for word in words[2:]]
        return np.reshape(values, [int(word[1:]) for word in words[:2]])
    except ValueError:
        return None


def batch(
    rng: np.random.Generator, operation: str, n: int, count: int, encoding: str, ids: dict[str, int]
) -> list[Tensor]:
    """Inputs and targets, as (count, length) ids."""
    matrices = [rng.uniform(-5, 5, (n, n)) for _ in range(count)]
    sides = matrices, [solve(operation, matrix) for matrix in matrices]
    return [
        pad_sequence([torch.tensor([END, *(ids[word] for word in write(m, encoding)), END]) for m in side], True, PAD)
        for side in sides
    ]


def _loss(model: TokenTransformer, inputs: Tensor, targets: Tensor) -> Tensor:
    mask = (inputs != PAD)[:, None, None]
    logits = model.decoder.proj(model.decoder(targets[:, :-1], mask, model.encode(inputs, mask)))
    return F.cross_entropy(logits.flatten(0, 1), targets[:, 1:].flatten(), ignore_index=PAD)


@sdpa_kernel(SDPBackend.MATH)
def update(model: TokenTransformer, optimizer: torch.optim.Optimizer, inputs: Tensor, targets: Tensor) -> None:
    optimizer.zero_grad()
    _loss(model, inputs, targets).backward()
    torch.nn.utils.clip_grad_norm_(model.parameters(), 5, foreach=False)
    optimizer.step()


@torch.no_grad()
@sdpa_kernel(SDPBackend.MATH)
def evaluate(
    model: TokenTransformer, inputs: Tensor, targets: Tensor, steps: int, words: list[str], encoding: str
) -> int:
    """A teacher-forced pass, then cached decoding with each hypothesis kept in Python. Returns the hits."""
    _loss(model, inputs, targets)
    mask = (inputs != PAD)[:, None, None]
    sources = model.encode(inputs, mask)
    caches, previous = [Cache(steps) for _ in sources], inputs[:, :1]
    outputs: list[list[int]] = [[] for _ in inputs]
    for _ in range(steps):
        scores = model.decoder.proj(model.decoder(previous, mask, sources, caches)[:, 0]).log_softmax(1)
        for output, candidates in zip(outputs, scores.topk(2).indices, strict=True):
            output.append(int(candidates[0]))
        previous = torch.tensor([output[-1:] for output in outputs], device=inputs.device)
    hits = 0
    for output, target in zip(outputs, targets.tolist(), strict=True):
        rows = output[: (output + [END]).index(END)], target[1:-1]
        guess, truth = (read([words[index] for index in row], encoding) for row in rows)
        if guess is not None and truth is not None and guess.shape == truth.shape:
            hits += np.abs(guess - truth).sum() < 0.05 * np.abs(truth).sum()
    return hits

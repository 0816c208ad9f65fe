"""Sparse ReLU networks, and the ways to join them (Appendix C of the thesis)."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING, Any, NamedTuple, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

if TYPE_CHECKING:
    import torch

type Matrix = "Sequence[Sequence[float]] | np.ndarray | sparse.sparray"

# Matrices go through in groups whose activations stay in cache; under 16 at once the sparse indices cost more.
_CACHED_ACTIVATIONS = 1 << 16
_GROUP = 16
_MAX_ACTIVATIONS = 1 << 23


class Layer(NamedTuple):
    """The map x ↦ weight @ x + bias."""

    weight: sparse.csr_array
    bias: np.ndarray


class Size(NamedTuple):
    """Neurons in the widest hidden layer, hidden layers, and non-zero weights and biases."""

    width: int
    depth: int
    weights: int


@dataclass(frozen=True, eq=False, repr=False)
class ReluNetwork:
    """Affine layers in float64, with a ReLU after each but the last."""

    layers: tuple[Layer, ...]

    @property
    def inputs(self) -> int:
        return self.layers[0].weight.shape[1]

    @property
    def outputs(self) -> int:
        return len(self.layers[-1].bias)

    @property
    def depth(self) -> int:
        return len(self.layers) - 1

    @property
    def width(self) -> int:
        return max((len(bias) for _, bias in self.layers[:-1]), default=0)

    @property
    def size(self) -> Size:
        weights = sum(np.count_nonzero(weight.data) + np.count_nonzero(bias) for weight, bias in self.layers)
        return Size(self.width, self.depth, int(weights))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """(batch, inputs) -> (batch, outputs)."""
        width = max(self.width, 1)
        group = max(1, _CACHED_ACTIVATIONS // width, min(_GROUP, _MAX_ACTIVATIONS // width))
        y = np.empty((len(x), self.outputs))
        for start in range(0, len(x), group):
            values = x[start : start + group].T
            for index, (weight, bias) in enumerate(self.layers):
                values = weight @ values
                values += bias[:, None]
                if index < self.depth:
                    np.maximum(values, 0.0, out=values)
            y[start : start + group] = values.T
        return y

    def to_torch(self) -> torch.nn.Sequential:
        """The same network as stock `Linear` modules, whose weights are sparse and frozen, and `ReLU` modules."""
        import torch

        modules: list[torch.nn.Module] = []
        for weight, bias in self.layers:
            weight = weight.sorted_indices()
            rows, columns, values = map(torch.tensor, (weight.indptr, weight.indices, weight.data))
            with warnings.catch_warnings():  # Linear takes a batch through CSR weights, but not through COO
                warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
                matrix = torch.sparse_csr_tensor(rows, columns, values, weight.shape, check_invariants=True)
            linear = torch.nn.Linear(weight.shape[1], weight.shape[0], device="meta")  # allocates no dense weight
            linear.weight = torch.nn.Parameter(matrix, requires_grad=False)
            linear.bias = torch.nn.Parameter(torch.tensor(bias), requires_grad=False)
            modules += [linear, torch.nn.ReLU()]
        return torch.nn.Sequential(*modules[:-1])


def layer(weight: Matrix, bias: ArrayLike = 0.0) -> Layer:
    """A layer from any matrix, dense or sparse. It stores no zeros."""
    matrix: sparse.csr_array = sparse.csr_array(cast(Any, weight), dtype=np.float64)  # the stubs take no union
    matrix.eliminate_zeros()
    return Layer(matrix, np.full(matrix.shape[0], bias, dtype=np.float64))


def affine(weight: Matrix, bias: ArrayLike = 0.0) -> ReluNetwork:
    """A network with no hidden layer."""
    return ReluNetwork((layer(weight, bias),))


def pick(indices: np.ndarray, inputs: int) -> sparse.csr_array:
    """The matrix that maps a vector x of length `inputs` to x[indices], flattened."""
    count = indices.size
    return sparse.csr_array((np.ones(count), indices.ravel(), np.arange(count + 1)), shape=(count, inputs))


def identity(inputs: int, depth: int) -> ReluNetwork:
    """x = relu(x) − relu(−x), through `depth` ≥ 1 hidden layers. It is exact in floating point."""
    eye = sparse.eye_array(inputs)
    hold = layer(sparse.eye_array(2 * inputs))
    return ReluNetwork((layer(sparse.vstack([eye, -eye])), *[hold] * (depth - 1), layer(sparse.hstack([eye, -eye]))))


def concatenate(*networks: ReluNetwork) -> ReluNetwork:
    """Apply the networks from left to right, merging the affine maps that meet (C.1.3)."""

    def join(first: ReluNetwork, second: ReluNetwork) -> ReluNetwork:
        inner, outer = first.layers[-1], second.layers[0]
        merged = layer(outer.weight @ inner.weight, outer.weight @ inner.bias + outer.bias)
        return ReluNetwork((*first.layers[:-1], merged, *second.layers[1:]))

    return reduce(join, networks)


def parallelise(networks: Sequence[ReluNetwork], *, share_input: bool) -> ReluNetwork:
    """Run networks of one depth side by side, on the same input (C.1.4) or each on its own slice of it."""
    layers = []
    for index, parts in enumerate(zip(*(network.layers for network in networks), strict=True)):
        weights = [part.weight for part in parts]
        weight = sparse.vstack(weights) if share_input and index == 0 else sparse.block_diag(weights)
        layers.append(layer(weight, np.concatenate([part.bias for part in parts])))
    return ReluNetwork(tuple(layers))


def repeat(network: ReluNetwork, copies: int) -> ReluNetwork:
    """`copies` of one network side by side, each on its own slice of the input."""
    eye = sparse.eye_array(copies)
    return ReluNetwork(tuple(layer(sparse.kron(eye, w, format="csr"), np.tile(b, copies)) for w, b in network.layers))

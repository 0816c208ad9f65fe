"""The network: three factors whose entries are polynomials in λ, and the equations that they must satisfy."""

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np


@dataclass(frozen=True, eq=False)
class Network:
    """The equations Σᵣ Uᵣ(λ) ⊗ Vᵣ(λ) ⊗ Wᵣ(λ) = λ^order · tensor + O(λ^(order + 1)).

    Weights have shape (..., I + J + K, degree + 1, R): the rows of U, V and W, by power of λ, by product.
    Order and degree zero give exact schemes. Leading axes are independent starts.

    A graded network has degree zero, and each row stands for its weights times a power of λ of its own. An equation
    whose three powers sum to more than zero vanishes with λ whatever the weights are, and does not count.
    """

    tensor: np.ndarray  # (I, J, K)
    order: int = 0
    degree: int = 0
    powers: np.ndarray | None = None  # (..., I + J + K), of a graded network's rows

    def shape(self, rank: int) -> tuple[int, int, int]:
        return sum(self.tensor.shape), self.degree + 1, rank

    @cached_property
    def rows(self) -> tuple[slice, slice, slice]:
        i, j, k = self.tensor.shape
        return slice(0, i), slice(i, i + j), slice(i + j, i + j + k)

    @cached_property
    def target(self) -> np.ndarray:
        """(I, J, K, order + 1): what each power of λ must equal."""
        target = np.zeros((*self.tensor.shape, self.order + 1))
        target[..., -1] = self.tensor
        return target

    @cached_property
    def mask(self) -> np.ndarray:
        """(..., I, J, K, order + 1): 1 for the equations that count."""
        if self.powers is None:
            return np.ones(self.target.shape)
        u, v, w = (self.powers[..., rows, None] for rows in self.rows)
        return 1.0 * (u[..., :, None, None, :] + v[..., None, :, None, :] + w[..., None, None, :, :] <= 0)

    def powers_of_lambda(self, rank: int) -> np.ndarray:
        """On each weight of one start. By custom, the negative ones go to W."""
        powers = np.indices(self.shape(rank))[1] + (0 if self.powers is None else self.powers[:, None, None])
        for rows in self.rows[:2]:
            powers[self.rows[2]] += powers[rows].min()
            powers[rows] -= powers[rows].min()
        powers[self.rows[2]] -= self.order
        return powers

    def design(self, weights: np.ndarray, mode: int) -> np.ndarray:
        """(..., Y, Z, order + 1, degree + 1, R): the output's derivative in any one row of factor `mode`."""
        y, z = (weights[..., rows, :, :] for other, rows in enumerate(self.rows) if other != mode)
        y, z = y[..., :, None, :, :], z[..., None, :, :, :]
        if self.order == 0:
            return (y * z)[..., None, :]
        powers, terms = self.order + 1, self.degree + 1
        product = np.zeros((*weights.shape[:-3], y.shape[-4], z.shape[-3], powers, weights.shape[-1]))
        for power in range(terms):
            product[..., power : power + terms, :] += y[..., power : power + 1, :] * z[..., : powers - power, :]
        design = np.zeros((*product.shape[:-1], terms, weights.shape[-1]))
        for power in range(terms):
            design[..., power:, power, :] = product[..., : powers - power, :]
        return design

    def residual(self, weights: np.ndarray) -> np.ndarray:
        """(..., I, J, K, order + 1): the output less the target, where it counts."""
        batch, width = weights.shape[:-3], weights.shape[-2] * weights.shape[-1]
        u = weights[..., self.rows[0], :, :].reshape(*batch, -1, width)
        output = u @ self.design(weights, 0).reshape(*batch, -1, width).mT
        return (output.reshape(*batch, *self.target.shape) - self.target) * self.mask

    def error(self, weights: np.ndarray) -> np.ndarray:
        """(...): the Euclidean norm of the residual."""
        return np.linalg.norm(self.residual(weights).reshape(*weights.shape[:-3], -1), axis=-1)

    def linearise(self, weights: np.ndarray, residual: np.ndarray, moving: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The upper triangle of JᵀJ, and Jᵀ·residual, for one start and its weights at the flat indices `moving`.

        The Jacobian J is never formed: its blocks come from the three design arrays.
        """
        width, sizes = weights[0].size, self.tensor.shape
        designs = [self.design(weights, mode) for mode in range(3)]
        row, column = np.divmod(moving, width)
        spans = [slice(*np.searchsorted(row, [rows.start, rows.stop])) for rows in self.rows]
        cells = [(row[span] - rows.start, column[span]) for span, rows in zip(spans, self.rows, strict=True)]
        gram, gradient = np.zeros((len(moving), len(moving))), np.empty(len(moving))
        for mode, (x, p) in enumerate(cells):
            design, span = designs[mode].reshape(-1, width), spans[mode]
            blocks = (design.T * np.moveaxis(self.mask, mode, 0).reshape(sizes[mode], 1, -1)) @ design  # (x, p, q)
            first, second = np.nonzero(x[:, None] == x)
            gram[span, span][first, second] = blocks[x[first], p[first], p[second]]
            gradient[span] = (np.moveaxis(residual, mode, 0).reshape(sizes[mode], -1) @ design)[x, p]
        for one, other in combinations(range(3), 2):
            # Rows x and y of two factors meet only in the equations (x, y, any row of the third, any power).
            left = designs[one].swapaxes(0, other - 1).reshape(sizes[other], -1, width)
            right = designs[other].swapaxes(0, one).reshape(sizes[one], -1, width)
            mask = np.moveaxis(self.mask, (one, other), (0, 1)).reshape(sizes[one], sizes[other], 1, -1)
            blocks = (left.mT * mask).reshape(sizes[one], -1, left.shape[1]) @ right  # (x, y p, q)
            (x, p), (y, q) = cells[one], cells[other]
            gram[spans[one], spans[other]] = blocks.take((x * blocks[0].size + p * width)[:, None] + (y * width**2 + q))
        return gram, gradient

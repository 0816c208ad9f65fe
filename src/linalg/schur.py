"""The Schur form of one matrix, and its sign, logarithm and powers: safe where eigenvectors are not.

Everything here takes O(n³) time and O(n²) memory.
"""

from itertools import pairwise

import numpy as np
lazy import scipy.linalg as sla
lazy from scipy.sparse.csgraph import connected_components

from . import triangular
from .batch import EPS, Array, round_off

ON_THE_WAY = 0.382  # the golden section: a share of a distance at which no other eigenvalue is likely to lie


class Schur:
    """A = D Q T Qᴴ D⁻¹ up to a permutation, with D a diagonal balancing, Q unitary and T triangular.

    `eps` is the precision of A's entries. T is real if A and its eigenvalues are.
    """

    def __init__(self, a: Array, eps: float = EPS) -> None:
        self.eps = eps
        self.is_real = not np.iscomplexobj(a)
        self._order, bounds = _block_triangular_order(a)
        self.t = a.copy() if self._order is None else a[np.ix_(self._order, self._order)]
        self._q: Array | None = None  # stands for I, which spares a triangular matrix two products
        self._scale = np.ones(len(a))
        # Only the diagonal blocks move the eigenvalues, however large the rest is, so each has its own round-off.
        self._isolated = self.t.diagonal()[bounds[:-1][np.diff(bounds) == 1]]
        self._blocks = [self._triangularise(start, stop) for start, stop in pairwise(bounds) if stop - start > 1]

    def _triangularise(self, start: int, stop: int) -> tuple[Array, float]:
        """Bring one diagonal block to triangular form. Returns that form and the block's round-off."""
        rows = slice(start, stop)
        block = self.t[rows, rows].real if self.is_real else self.t[rows, rows]
        block, _, _, scale, _ = sla.get_lapack_funcs("gebal", [block])(block, scale=1, permute=0)
        t, q = sla.schur(block, check_finite=False)
        if t.diagonal(-1).any():
            t, q = sla.rsf2csf(t, q, check_finite=False)
        self.t = self.t.astype(np.result_type(self.t, t), copy=False)
        self.t[:start, rows] = (self.t[:start, rows] * scale) @ q
        self.t[rows, stop:] = q.conj().T @ (self.t[rows, stop:] / scale[:, None])
        self.t[rows, rows] = t
        self._q = self._basis()
        self._q[rows, rows] = q
        self._scale[rows] = scale
        return t, float(round_off(block[None], self.eps)[0])

    def _basis(self) -> Array:
        return (np.eye(len(self.t)) if self._q is None else self._q).astype(self.t.dtype, copy=False)

    @property
    def eigenvalues(self) -> Array:
        return self.t.diagonal().astype(complex)

    def could_be(self, points: Array | complex, eigenvalues: Array) -> Array:
        """A mask: rounding errors in A could move each of these eigenvalues to its point.

        A Jordan block of size m scatters its eigenvalues by eps^(1/m), so no fixed distance decides this. The test is
        that the point, and another on the way to it, lie in the pseudospectrum.
        """
        points = np.broadcast_to(points, eigenvalues.shape)
        inside = self._in_pseudospectrum(points)
        inside[inside] = self._in_pseudospectrum((points + ON_THE_WAY * (eigenvalues - points))[inside])
        return inside

    def _in_pseudospectrum(self, points: Array) -> Array:
        if not len(points):
            return np.zeros(0, dtype=bool)
        z, position = np.unique(points if points.imag.any() else points.real, return_inverse=True)
        noise = max(4 * EPS, self.eps) * np.abs(self._isolated)
        inside = (np.abs(z[:, None] - self._isolated) <= noise).any(axis=1)
        for t, block_noise in self._blocks:
            inside[~inside] = _nearly_singular(t, z[~inside], block_noise)
        return inside[position]

    def move_first(self, chosen: Array) -> None:
        """Reorder T so that the chosen eigenvalues lead."""
        if not chosen[: chosen.sum()].all():
            reorder = sla.get_lapack_funcs("trsen", [self.t])
            self.t, self._q = reorder(chosen, self.t, self._basis(), job="N", overwrite_t=1, overwrite_q=1)[:2]

    def assemble(self, blocks: list[Array], real: bool) -> Array:
        """f(A) from the diagonal blocks of f(T). `real` says that f keeps a real A real."""
        f = _parlett(self.t, [block for block in blocks if len(block)])
        if self._q is not None:
            f = self._q @ f @ self._q.conj().T
            f *= self._scale[:, None] / self._scale
        if self._order is not None:
            back = self._order.argsort()
            f = f[np.ix_(back, back)]
        return f.real if real and self.is_real else f.astype(complex, copy=False)


def sign(form: Schur) -> Array:
    """sign(A), NaN with an eigenvalue on the imaginary axis."""
    z = form.eigenvalues
    if form.could_be(1j * z.imag, z).any():
        return np.full(form.t.shape, np.nan)
    right = z.real > 0
    if right.all() or not right.any():
        return np.diag(np.sign(z.real))
    form.move_first(right)
    return form.assemble([np.eye(right.sum()), -np.eye(len(z) - right.sum())], real=True)


def log(form: Schur) -> Array:
    """The principal logarithm: complex with a negative eigenvalue, NaN with a zero one."""
    z = form.eigenvalues
    if form.could_be(0, z).any():
        return np.full(form.t.shape, np.nan)
    if turn := _turn(form, z):
        return form.assemble([triangular.log(form.t * np.exp(-1j * turn)) + 1j * turn * np.eye(len(z))], real=False)
    return form.assemble([triangular.log(form.t)], real=True)


def power(form: Schur, p: float) -> Array:
    """The principal power. A zero eigenvalue is allowed if z^p has the derivatives there that its blocks need."""
    z = form.eigenvalues
    regular = ~form.could_be(0, z)
    form.move_first(regular)
    rank = regular.sum()
    nullity = len(z) - rank
    if nullity:
        nilpotent = form.t[rank:, rank:] / (np.abs(form.t).max() or 1.0)
        tolerance = 1e3 * len(z) * EPS + 10 * form.eps
        if p < 0 or np.abs(np.linalg.matrix_power(nilpotent, int(np.ceil(p)))).max() > tolerance:
            return np.full(form.t.shape, np.nan)
    head = form.t[:rank, :rank]
    if turn := _turn(form, z[regular]):
        head = triangular.power(head * np.exp(-1j * turn), p) * np.exp(1j * turn * p)
    elif rank:
        head = triangular.power(head, p)
    return form.assemble([head, np.zeros((nullity, nullity))], real=not turn)


def _turn(form: Schur, z: Array) -> float:
    """An angle by which to turn the branch cut down, so that it passes under the negative eigenvalues; 0 if none.

    Rounding scatters a repeated negative eigenvalue to both sides of the axis, but all of it belongs to the upper one.
    """
    negative = (z.real < 0) & (z.imag == 0)
    doubtful = (z.real < 0) & (z.imag != 0)
    negative[doubtful] = form.could_be(z.real[doubtful], z[doubtful])
    if not negative.any():
        return 0.0
    depth = np.pi - np.abs(np.angle(z))
    return float(depth[negative].max() + depth[~negative & (z.imag < 0)].min(initial=np.pi)) / 2


def _block_triangular_order(a: Array) -> tuple[Array | None, Array]:
    """An order of the indices that makes A block upper triangular (None if it is already), and the blocks' bounds."""
    n = len(a)
    if a.diagonal(1).all() and a.diagonal(-1).all():
        return None, np.array([0, n])
    if sla.bandwidth(a)[0] == 0:
        return None, np.arange(n + 1)
    # The blocks are the strong components of A's graph. Pearce's algorithm numbers each after all that it reaches.
    labels = connected_components(a != 0, connection="strong")[1]
    assert not ((a != 0) & (labels[:, None] < labels)).any()
    return np.argsort(-labels, kind="stable"), np.cumsum([0, *np.bincount(labels)[::-1]])


def _nearly_singular(t: Array, shifts: Array, noise: float) -> Array:
    """A mask: T - zI has a singular value below `noise`, by a step of inverse iteration for all shifts z at once."""
    start = np.cos(np.arange(len(t)) ** 2)  # any vector without a pattern
    x = np.outer(noise * start, np.ones(len(shifts), np.result_type(t, shifts)))
    _solve_shifted(t, shifts, x)
    # Transposed and with its indices reversed, T is upper triangular again.
    x = x[::-1].conj() * (noise / np.abs(x).max(axis=0))
    size = np.linalg.norm(x / noise, axis=0)
    _solve_shifted(np.ascontiguousarray(t.T[::-1, ::-1]), shifts, x)
    return ~(np.linalg.norm(x, axis=0) < size)  # an overflow means singular too


def _solve_shifted(t: Array, shifts: Array, x: Array) -> None:
    """Replace column k of x by (T - shifts[k] I)⁻¹ times it. Halving T puts the work in matrix products."""
    if len(t) == 1:
        x /= t - shifts
        return
    half = len(t) // 2
    _solve_shifted(t[half:, half:], shifts, x[half:])
    x[:half] -= t[:half, half:] @ x[half:]
    _solve_shifted(t[:half, :half], shifts, x[:half])


def _parlett(t: Array, blocks: list[Array]) -> Array:
    """f(T) from its diagonal blocks. The rest follows from f(T) T = T f(T)."""
    if len(blocks) == 1:
        return blocks[0]
    half = len(blocks) // 2
    k = sum(map(len, blocks[:half]))
    first = _parlett(t[:k, :k], blocks[:half])
    second = _parlett(t[k:, k:], blocks[half:])
    right = first @ t[:k, k:] - t[:k, k:] @ second
    corner, scale, _ = sla.get_lapack_funcs("trsyl", [t, right])(t[:k, :k], t[k:, k:], right, isgn=-1)
    return np.block([[first, corner / scale], [np.zeros(corner.shape[::-1]), second]])

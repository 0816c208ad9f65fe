"""Matrix functions of one real matrix from its Schur form: slow, and safe where eigenvectors are not."""

import threading
import warnings
from collections.abc import Callable

import numpy as np
import scipy.linalg as sla

from .batch import EPS, Array

_WARNINGS = threading.Lock()  # catch_warnings changes global state


class Schur:
    """A = D Q T Qᴴ D⁻¹, with D a diagonal balancing, Q unitary and T triangular."""

    def __init__(self, a: Array) -> None:
        balanced, self._scale = _balance(a)
        # Only the diagonal blocks of the block triangular form move the eigenvalues, however large the rest is.
        groups = _triangular_groups(a)
        self._blocks = [_balance(a[np.ix_(group, group)])[0] for group in groups]
        order = np.concatenate(groups)
        self.t, q = sla.rsf2csf(*sla.schur(balanced[np.ix_(order, order)]))
        self.q = q[order.argsort()]
        self.eigenvalues = self.t.diagonal().copy()

    def could_be(self, points: Array, eigenvalues: Array | None = None) -> Array:
        """A mask: rounding errors in A could move each eigenvalue (by default all of them) to its point.

        A Jordan block of size m scatters its eigenvalues by eps^(1/m), so no fixed distance decides this. The test is
        that the point, and another on the way to it, lie in the eps-pseudospectrum.
        """
        start = self.eigenvalues if eigenvalues is None else eigenvalues
        z = np.stack([points, points + 0.382 * (start - points)])
        inside = np.zeros(z.shape, dtype=bool)
        for block in self._blocks:
            shifted = block - z[..., None, None] * np.eye(len(block))
            noise = 4 * len(block) * EPS * np.abs(block).max()
            inside |= np.linalg.svd(shifted, compute_uv=False)[..., -1] <= noise
        return inside[0] & inside[1]

    def move_first(self, chosen: Array) -> Array:
        """Reorder T so that the chosen eigenvalues lead. Returns the permutation."""
        self.t, self.q = sla.lapack.ztrsen(chosen, self.t, self.q, job="N")[:2]
        self.eigenvalues = self.t.diagonal().copy()
        return np.argsort(~chosen, kind="stable")

    def assemble(self, blocks: list[Array]) -> Array:
        """f(A) from the diagonal blocks of f(T). The rest follows from f(T) T = T f(T) (Parlett)."""
        t, f = self.t, sla.block_diag(*blocks).astype(complex)
        start = 0
        for block in blocks:
            done, new = slice(start), slice(start, start + len(block))
            if start and len(block):
                right = f[done, done] @ t[done, new] - t[done, new] @ block
                solution, scale, _ = sla.lapack.ztrsyl(t[done, done], t[new, new], right, isgn=-1)
                f[done, new] = solution / scale
            start = new.stop
        return self._scale[:, None] * (self.q @ f @ self.q.conj().T) / self._scale


def sign(a: Array) -> Array:
    """sign(A), NaN with an eigenvalue on the imaginary axis."""
    form, n = Schur(a), len(a)
    if form.could_be(1j * form.eigenvalues.imag).any():
        return np.full_like(a, np.nan)
    right = form.eigenvalues.real > 0
    if right.all() or not right.any():
        return np.diag(np.sign(form.eigenvalues.real))
    form.move_first(right)
    return form.assemble([np.eye(right.sum()), -np.eye(n - right.sum())]).real


def log(a: Array) -> Array:
    """The principal logarithm: complex with a negative eigenvalue, NaN with a zero one."""
    form = Schur(a)
    if form.could_be(np.zeros(len(a))).any():
        return np.full_like(a, np.nan)
    turn = _turn(form, np.ones(len(a), dtype=bool))
    result = form.assemble([_quietly(sla.logm, form.t * np.exp(-1j * turn)) + 1j * turn * np.eye(len(a))])
    return result if turn else result.real


def power(a: Array, p: float) -> Array:
    """The principal power. A zero eigenvalue is allowed if z^p has the derivatives there that its blocks need."""
    form = Schur(a)
    regular = ~form.could_be(np.zeros(len(a)))
    turn, k = _turn(form, regular), regular.sum()
    form.move_first(regular)
    if k < len(a):
        rest = form.t[k:, k:] / (np.abs(form.t).max() or 1.0)
        if p < 0 or np.abs(np.linalg.matrix_power(rest, int(np.ceil(p)))).max() > 1e3 * len(a) * EPS:
            return np.full_like(a, np.nan)
    head = form.t[:k, :k] * np.exp(-1j * turn)
    if k:
        head = _quietly(lambda t: sla.fractional_matrix_power(t, p), head) * np.exp(1j * turn * p)
    result = form.assemble([head, np.zeros((len(a) - k, len(a) - k))])
    return result if turn else result.real


def _turn(form: Schur, among: Array) -> float:
    """An angle by which to turn the branch cut down, so that it passes under the negative eigenvalues; 0 if none.

    Rounding scatters a repeated negative eigenvalue to both sides of the axis, but all of it belongs to the upper one.
    """
    z = form.eigenvalues
    negative = among & (z.real < 0) & ((z.imag == 0) | form.could_be(z.real))
    if not negative.any():
        return 0.0
    depth = np.pi - np.abs(np.angle(z))
    return float(depth[negative].max() + depth[among & ~negative].min(initial=np.pi)) / 2


def _triangular_groups(a: Array) -> list[Array]:
    """The indices of each diagonal block, in an order that makes A block upper triangular."""
    reaches = (a != 0) | np.eye(len(a), dtype=bool)
    for _ in range(len(a).bit_length()):
        reaches = reaches @ reaches
    leader = (reaches & reaches.T).argmax(axis=1)
    return [np.flatnonzero(leader == k) for k in sorted(np.unique(leader), key=lambda k: -reaches[k].sum())]


def _balance(a: Array) -> tuple[Array, Array]:
    balanced, _, _, scale, _ = sla.lapack.dgebal(a, scale=1, permute=0)
    return balanced, scale


def _quietly(function: Callable[[Array], Array], t: Array) -> Array:
    """SciPy warns of small eigenvalues, which `could_be` has already judged, and raises on overflow."""
    with _WARNINGS, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            return function(t)
        except ValueError:
            return np.full_like(t, np.inf)

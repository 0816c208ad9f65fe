"""f(A) for a user's formula. Repeated and close eigenvalues go through the Schur-Parlett method.

The spectrum is split at its widest gap until f's Taylor series converges on each part (after Davies and Higham,
2003, who fix the gap). Parlett's recurrence then divides only by distances between parts.
"""

from typing import TYPE_CHECKING

import numpy as np

from .batch import EPS, Array
from .formula_syntax import parse
from .spectral import SpectralFunction
from .taylor import expand

if TYPE_CHECKING:
    from .schur import Schur

EXTRA_TERMS = 24  # beyond the size of a block
MAX_ORDER = 64
CIRCLE_POINTS = 256


class Formula(SpectralFunction):
    """The matrix function of a formula in x."""

    def __init__(self, text: str) -> None:
        self.tree = parse(text)

    def evaluate(self, z: Array) -> tuple[Array, Array, Array]:
        terms, error, clearance = expand(self.tree, z, order=1)
        # Cancellation, as in (exp(x) - 1) / x near 0, is left to `careful`.
        exact = error[0] <= 1e-11 * np.abs(terms[0]).max(axis=1, keepdims=True)
        return terms[0], terms[1], np.where(exact, clearance, 0.0)

    def careful(self, a: Array) -> Array:
        from .schur import Schur

        form = Schur(a)
        blocks: list[Array] = []
        sizes, real = [len(a)], True
        while sizes:
            start, size = sum(map(len, blocks)), sizes.pop()
            rows = slice(start, start + size)
            block, real_here = self._block(form, rows)
            if block is not None:
                blocks.append(block)
                real &= real_here
                continue
            first = _split(form.eigenvalues[rows])
            form.move_first(np.concatenate([np.ones(start, bool), first, np.zeros(len(a) - rows.stop, bool)]))
            sizes += [size - first.sum(), first.sum()]
        result = form.assemble(blocks)
        return result.real if real else result

    def _block(self, form: Schur, rows: slice) -> tuple[Array | None, bool]:
        """f of a diagonal block of T by one Taylor series (None if it must be split), and whether f(A) can be real."""
        z, t = form.eigenvalues[rows], form.t[rows, rows]
        centre, noise = z.mean(), 4 * len(form.t) * EPS * np.abs(form.t).max()
        members = z[[np.abs(z - centre).argmax()]], z  # the farthest first, which usually settles it
        if (z == z[0]).all() or all(form.could_be(np.full_like(some, centre), some).all() for some in members):
            # One eigenvalue, scattered by rounding. Its mean is far more accurate than its members.
            reach = noise * 10.0 ** np.arange(-1, 4)
            drift = 10 * reach[form.could_be(centre + reach, np.full(len(reach), centre))].max(initial=0)
            centre = centre.real + 0j if abs(centre.imag) <= drift else centre
            result, terms = self._sum(t, centre, drift, 1e3 * noise)
            converged = terms[1:][-4:].max() <= 1e-12 * terms.max()
            return result if converged else result * np.nan, self._mirrors(np.array([centre]), drift)
        result, terms = self._sum(t, centre)
        size = np.abs(result).max()
        converged = terms[-4:].max() <= EPS * size and terms.sum() <= 100 * size < np.inf
        # The series knows nothing of a jump at or between the eigenvalues, so compare it with f itself.
        values, error, clearance = expand(self.tree, z, order=1)
        jumps = np.abs(result.diagonal() - values[0]) > 1e-9 * np.abs(values[0]) + 1e3 * error[0]
        jumps |= clearance <= 1e4 * noise
        return result if converged and not jumps.any() else None, self._mirrors(z, 0.0)

    def _sum(self, t: Array, centre: complex, drift: float = 0.0, noise: float = 0.0) -> tuple[Array, Array]:
        """The Taylor series of f at t, and each term's size. `drift` is the centre's round-off and `noise` is t's."""
        shifted, order = t - centre * np.eye(len(t)), min(len(t) + EXTRA_TERMS * (len(t) > 1), MAX_ORDER)
        powers = np.empty((order + 1, *t.shape), dtype=complex)
        powers[0] = np.eye(len(t))
        for k in range(order):
            powers[k + 1] = powers[k] @ shifted
        coefficients, sizes = self._coefficients(centre, order, drift), np.abs(powers).max(axis=(1, 2))
        # Derivatives past the size of the largest Jordan block need not exist, as for the root of a zero matrix.
        vanished = np.logical_or.accumulate(sizes[1:] <= noise * sizes[1] ** np.arange(order))
        coefficients[1:][vanished & ~np.isfinite(coefficients[1:])] = 0
        return np.einsum("k,kij->ij", coefficients, powers), np.abs(coefficients) * sizes

    def _mirrors(self, z: Array, drift: float) -> bool:
        """Whether f(conj z) = conj f(z) at all the points, which fails only on a branch cut."""
        here, mirrored = expand(self.tree, np.stack([z, z.conj()]), 1, drift).terms.transpose(1, 0, 2)
        return not (np.abs(mirrored - here.conj()) > 1e-10 * np.abs(here).sum(axis=0)).any()

    def _coefficients(self, centre: complex, order: int, drift: float) -> Array:
        """Taylor coefficients, each from series arithmetic or from Cauchy's integral, whichever is more accurate.

        The integral sees through removable singularities such as that of sin(x) / x, because it stays away from them.
        """
        terms, error, _ = expand(self.tree, np.array([centre]), order, drift)
        terms, error = terms[:, 0], np.where(np.isfinite(terms) & np.isfinite(error), error, np.inf)[:, 0]
        if (np.isfinite(error) & (error <= 1e-13 * np.abs(terms))).all():
            return terms
        radii = max(abs(centre), 1) * 4.0 ** np.arange(-10, 2)[:, None]
        circles = centre + radii * np.exp(2j * np.pi * np.arange(CIRCLE_POINTS) / CIRCLE_POINTS)
        values, rounding, _ = expand(self.tree, circles, order=1)
        spectrum = np.fft.fft(values[0]) / CIRCLE_POINTS
        noise = (rounding[0] + EPS * (np.abs(values[0]) + np.abs(values[1] * circles))).max(axis=1, keepdims=True)
        # A pole or a cut inside a circle shows as negative frequencies, and spoils the larger circles too.
        analytic = np.abs(spectrum[:, CIRCLE_POINTS // 2 :]).max(axis=1, keepdims=True) <= 10 * noise
        usable = np.logical_and.accumulate(analytic & np.isfinite(noise))
        growth = radii ** -np.arange(order + 1.0)
        options = np.vstack([terms, spectrum[:, : order + 1] * growth])
        errors = np.vstack([error, np.where(usable, np.nan_to_num(noise * growth, nan=np.inf), np.inf)])
        return options[errors.argmin(axis=0), np.arange(order + 1)]


def _split(z: Array) -> Array:
    """A mask of the points on one side of the widest gap between them."""
    from scipy.cluster.hierarchy import linkage, to_tree

    distances = np.abs(z[:, None] - z)[np.triu_indices(len(z), 1)]
    side = to_tree(linkage(distances / distances.max(), "single")).get_left()
    assert side is not None  # there are two points or more
    return np.isin(np.arange(len(z)), side.pre_order())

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
CIRCLE_POINTS = 256


class Formula(SpectralFunction):
    """The matrix function of a formula in x."""

    def __init__(self, text: str) -> None:
        self.tree = parse(text)

    def evaluate(self, z: Array) -> tuple[Array, Array, Array]:
        terms, error, clearance = expand(self.tree, z, order=1)
        # Cancellation, as in (exp(x) - 1) / x near 0, is left to `careful`.
        exact = error[0] <= 1e-11 * np.abs(terms[0])
        return terms[0], terms[1], np.where(exact, clearance, 0.0)

    def careful(self, a: Array) -> Array:
        from .schur import Schur

        form = Schur(a)
        blocks: list[Array] = []
        sizes = [len(a)]
        while sizes:
            start, size = sum(map(len, blocks)), sizes.pop()
            rows = slice(start, start + size)
            if (block := self._block(form, rows)) is not None:
                blocks.append(block)
                continue
            first = _split(form.eigenvalues[rows])
            form.move_first(np.concatenate([np.ones(start, bool), first, np.zeros(len(a) - rows.stop, bool)]))
            sizes += [size - first.sum(), first.sum()]
        result = form.assemble(blocks)
        return result if np.abs(result.imag).max() > 1e-8 * np.abs(result).max() else result.real

    def _block(self, form: "Schur", rows: slice) -> Array | None:
        """f of a diagonal block of T by one Taylor series, or None if the block should be split."""
        z, t = form.eigenvalues[rows], form.t[rows, rows]
        centre, noise = z.mean(), 4 * len(form.t) * EPS * np.abs(form.t).max()
        # One eigenvalue, scattered by rounding. Its mean is far more accurate than its members.
        single = bool((z == z[0]).all() or form.could_be(np.full_like(z, centre), z).all())
        drift = 0.0
        if single:
            reach = noise * 10.0 ** np.arange(-1, 4)
            drift = 10 * reach[form.could_be(centre + reach, np.full(len(reach), centre))].max(initial=0)
        if abs(centre.imag) <= drift:
            centre = centre.real + 0j
        shifted, order = t - centre * np.eye(len(t)), len(t) + EXTRA_TERMS * (len(t) > 1)
        powers = np.empty((order + 1, *t.shape), dtype=complex)
        powers[0] = np.eye(len(t))
        for k in range(order):
            powers[k + 1] = powers[k] @ shifted
        coefficients, sizes = self._coefficients(centre, order, drift), np.abs(powers).max(axis=(1, 2))
        if single:
            # Derivatives past the size of the largest Jordan block need not exist, as for the root of a zero matrix.
            vanished = np.logical_or.accumulate(sizes[1:] <= drift * sizes[:-1].clip(sizes[1] ** np.arange(order)))
            coefficients[1:][vanished] = 0
        result = np.einsum("k,kij->ij", coefficients, powers)
        if single:
            return result
        terms, size = np.abs(coefficients) * sizes, np.abs(result).max()
        converged = terms[-4:].max() <= EPS * size and terms.sum() <= 100 * size < np.inf
        # The series knows nothing of a jump between the eigenvalues, so compare it with f itself.
        values, error, _ = expand(self.tree, z, order=1)
        jumps = np.abs(result.diagonal() - values[0]) > 1e-9 * np.abs(values[0]) + 1e3 * error[0]
        return result if converged and not jumps.any() else None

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
    side = to_tree(linkage(distances / distances.max(), "single")).get_left().pre_order()
    return np.isin(np.arange(len(z)), side)

"""f(A) for a user's formula. Repeated and close eigenvalues go through the Schur-Parlett method.

The spectrum is split at its widest gap until f's Taylor series converges on each part (after Davies and Higham,
2003, who fix the gap). Parlett's recurrence then divides only by distances between parts.
"""

import numpy as np
lazy from scipy.cluster.hierarchy import fcluster, linkage
lazy from scipy.linalg import get_blas_funcs
lazy from scipy.spatial.distance import pdist

from .batch import EPS, Array, round_off
from .formula_syntax import parse
from .schur import Schur
from .spectral import SpectralFunction
from .taylor import expand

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

    def careful(self, form: Schur) -> Array:
        n = len(form.t)
        noise = float(round_off(form.t[None], form.eps)[0])
        blocks: list[Array] = []
        real = True
        start = 0
        sizes = [n]  # of the diagonal blocks of T that remain, the next one last
        while sizes:
            rows = slice(start, start + sizes.pop())
            z = form.eigenvalues[rows]
            block, real_here = self._block(form, rows, noise)
            if block is None:
                first = _split(z)
                form.move_first(np.concatenate([np.ones(start, bool), first, np.zeros(n - rows.stop, bool)]))
                sizes += [len(z) - first.sum(), first.sum()]
            else:
                blocks.append(block)
                real &= real_here
                start = rows.stop
        return form.assemble(blocks, real)

    def _block(self, form: Schur, rows: slice, noise: float) -> tuple[Array | None, bool]:
        """f of a diagonal block of T by one Taylor series (None if it must be split), and whether f(A) can be real."""
        z = form.eigenvalues[rows]
        t = form.t[rows, rows]
        values, error, clearance = expand(self.tree, z, order=1)
        smooth = (clearance > 1e4 * noise).all()
        if len(z) == 1 and smooth and error[0, 0] <= 1e-13 * abs(values[0, 0]) < np.inf:
            return values[:1], self._mirrors(z, 0.0)
        centre = z.mean()
        farthest = z[[np.abs(z - centre).argmax()]]  # it usually settles the question
        if (z == z[0]).all() or (form.could_be(centre, farthest).all() and form.could_be(centre, z).all()):
            return self._repeated(form, t, centre, noise)
        if not smooth:
            return None, True
        # The series knows nothing of a jump at or between the eigenvalues, so compare it with f itself.
        coefficients = self._coefficients(centre, _order(len(z)), 0.0)
        gap = np.abs(np.polyval(coefficients[::-1], z - centre) - values[0])
        if not (gap <= 1e-9 * np.abs(values[0]) + 1e3 * error[0]).all():
            return None, True
        result, terms = _taylor_sum(coefficients, t, centre)
        size = np.abs(result).max()
        converged = terms[-4:].max() <= EPS * size and terms.sum() <= 100 * size < np.inf
        return result if converged else None, self._mirrors(z, 0.0)

    def _repeated(self, form: Schur, t: Array, centre: complex, noise: float) -> tuple[Array, bool]:
        """`_block` for one eigenvalue that rounding scattered. Its mean is far more accurate than its members."""
        reach = noise * 10.0 ** np.arange(-1, 4)
        drift = 10 * reach[form.could_be(centre + reach, np.full(len(reach), centre))].max(initial=0)
        if abs(centre.imag) <= drift:
            centre = centre.real + 0j
        result, terms = _taylor_sum(self._coefficients(centre, _order(len(t)), drift), t, centre, 1e3 * noise)
        converged = terms[1:][-4:].max() <= 1e-12 * terms.max()
        return result if converged else result * np.nan, self._mirrors(np.array([centre]), drift)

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


def _order(size: int) -> int:
    """Where the Taylor series of a block stops."""
    return 1 if size == 1 else min(size + EXTRA_TERMS, MAX_ORDER)


def _taylor_sum(coefficients: Array, t: Array, centre: complex, noise: float = 0.0) -> tuple[Array, Array]:
    """Σ coefficients[k] (T - centre I)^k, and the size of each term. `noise` is the round-off in T."""
    if not (np.iscomplexobj(t) or centre.imag or coefficients.imag.any()):
        coefficients, centre = coefficients.real, centre.real
    shifted = np.asfortranarray(t - centre * np.eye(len(t)))
    multiply = get_blas_funcs("trmm", [shifted])
    step = np.abs(shifted).max()
    growth = np.linalg.norm(shifted, np.inf) ** np.arange(len(coefficients))  # a bound on that of the powers
    power = np.eye(len(t), dtype=shifted.dtype, order="F")
    result = coefficients[0] * power
    terms = np.zeros(len(coefficients))
    terms[0] = abs(coefficients[0])
    vanished = False
    for k, coefficient in enumerate(coefficients[1:], 1):
        power = multiply(1, shifted, power, overwrite_b=True)
        size = np.abs(power).max()
        # Derivatives past the size of the largest Jordan block need not exist, as for the root of a zero matrix.
        vanished |= size <= noise * step ** (k - 1)
        if vanished and not np.isfinite(coefficient):
            continue
        if size * (np.abs(coefficients[k:]) @ growth[:-k]) <= EPS / 100 * terms.max():
            break
        result += coefficient * power
        terms[k] = abs(coefficient) * size
    return result, terms


def _split(z: Array) -> Array:
    """A mask of about half the points, which a gap at least half as wide as the widest parts from the rest.

    The widest gap itself often splits off one point, which would make the method O(n⁴).
    """
    offsets = (z - z.mean()) / np.abs(z - z.mean()).max()
    tree = linkage(pdist(np.column_stack([offsets.real, offsets.imag])), "single")
    clusters = fcluster(tree, tree[-1, 2] / 2, "distance") - 1
    sizes = np.bincount(clusters)
    along = offsets.real if np.ptp(offsets.real) >= np.ptp(offsets.imag) else offsets.imag
    order = np.argsort(np.bincount(clusters, along) / sizes)
    count = 1 + np.abs(np.cumsum(sizes[order])[:-1] - len(z) / 2).argmin()
    return np.isin(clusters, order[:count])

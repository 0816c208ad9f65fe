"""Matrix products by recursive use of a scheme: in floating point, or exactly for integers and Booleans."""

import math
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from ..utils import UserError, stream
from .proof import Verdict, require_proof
from .scheme import Scheme
from .tensors import Shape

SMALLEST_BLOCK = 1024  # by default recursion stops here: on smaller blocks, the additions cost more than they save
BATCH_ENTRIES = 2**19  # the R sub-products are stacked into one batch when that keeps each array below this
MAX_LEVELS = 20
TOLERANCE, PROBES = 1e-3, 4
MAX_BIG_MULTIPLICATIONS = 10**9  # on Python's integers, which have no BLAS


@dataclass(frozen=True)
class Product:
    matrix: np.ndarray
    levels: int
    multiplications: int  # of a value that depends on A by one that depends on B, padding included
    lam: float | None  # None for an exact scheme


def _combine(weights: np.ndarray, blocks: list[np.ndarray], scratch: np.ndarray) -> np.ndarray:
    """Σ weights[i]·blocks[i], in `scratch` unless it is one of the blocks, in as few passes over memory as it takes."""
    first, *rest = sorted(np.flatnonzero(weights).tolist(), key=lambda i: weights[i] != 1) or [0]
    total = blocks[first] if weights[first] == 1 else np.multiply(blocks[first], weights[first], out=scratch)
    for i in rest:
        total = _add(total, weights[i], blocks[i], scratch)
    return total


def _add(total: np.ndarray, weight: float, block: np.ndarray, out: np.ndarray) -> np.ndarray:
    if weight == -1:
        return np.subtract(total, block, out=out)
    return np.add(total, block if weight == 1 else weight * block, out=out)


def _grid(matrices: np.ndarray, rows: int, columns: int) -> np.ndarray:
    """(B, rows·p, columns·q) → a view (rows, columns, B, p, q) of the blocks."""
    batch, height, width = matrices.shape
    return matrices.reshape(batch, rows, height // rows, columns, width // columns).transpose(1, 3, 0, 2, 4)


def _recurse(
    factors: list[np.ndarray], shape: Shape, a: np.ndarray, b: np.ndarray, out: np.ndarray, levels: int
) -> int:
    """Write the B products of `a` and `b` to `out`, and return the number of multiplications made."""
    if levels == 0:
        np.matmul(a, b, out=out)
        return a.size * b.shape[-1]
    (u, v, w), (m, k, n), rank = factors, shape, factors[0].shape[1]
    grids = _grid(a, m, k), _grid(b, k, n), _grid(out, m, n)
    if rank * max(grid[0, 0].size for grid in grids) <= BATCH_ENTRIES:
        left, right = (
            (factor.T @ grid.reshape(len(factor), -1)).reshape(-1, *grid.shape[3:])
            for factor, grid in ((u, grids[0]), (v, grids[1]))
        )
        products = np.empty((len(left), *grids[2].shape[3:]), out.dtype)
        count = _recurse(factors, shape, left, right, products, levels - 1)
        grids[2][...] = (w @ products.reshape(rank, -1)).reshape(grids[2].shape)
        return count
    a_blocks, b_blocks, outputs = ([block for row in grid for block in row] for grid in grids)
    left, right, product = (np.empty(grid.shape[2:], out.dtype) for grid in grids)
    count, started = 0, np.cumsum(w != 0, axis=1) > 1
    for r in range(rank):
        operands = _combine(u[:, r], a_blocks, left), _combine(v[:, r], b_blocks, right)
        count += _recurse(factors, shape, *operands, product, levels - 1)
        for i in np.flatnonzero(w[:, r]):
            if started[i, r]:
                _add(outputs[i], w[i, r], product, outputs[i])
            else:
                np.multiply(product, w[i, r], out=outputs[i])
    return count


def _padded_product(
    factors: list[np.ndarray], shape: Shape, a: np.ndarray, b: np.ndarray, levels: int
) -> tuple[np.ndarray, int]:
    rows, inner, columns = (-size % part**levels for size, part in zip((*a.shape, b.shape[1]), shape, strict=True))
    size = len(a), b.shape[1]
    if rows or inner or columns:
        a, b = _pad(a, rows, inner), _pad(b, inner, columns)
    out = np.empty((len(a), b.shape[1]), a.dtype)
    count = _recurse(factors, shape, a[None], b[None], out[None], levels)
    return out[: size[0], : size[1]], count


def _pad(matrix: np.ndarray, rows: int, columns: int) -> np.ndarray:
    padded = np.zeros(np.add(matrix.shape, (rows, columns)), matrix.dtype)  # np.pad would mix int64 into big integers
    padded[: matrix.shape[0], : matrix.shape[1]] = matrix
    return padded


def _leaf(sizes: Shape, shape: Shape, levels: int) -> list[int]:
    """The sizes of the products at the bottom of the recursion."""
    return [-(-size // part**levels) for size, part in zip(sizes, shape, strict=True)]


def best_lambda(verdict: Verdict, levels: int) -> Fraction:
    """The power of two with the least sum of the scheme's error λ^σ and the rounding error 2⁻⁵²·λ^(−pole·levels)."""
    bits = np.arange(1, 53)
    error = np.logaddexp2(-bits * verdict.error_order, bits * verdict.pole * levels - 52)
    return Fraction(1, 2 ** int(bits[error.argmin()]))


def _integer_lambda(verdict: Verdict, shape: Shape, levels: int, largest: int) -> Fraction:
    """A λ at which the scheme's own error is below 1/2, if no leaf product of unscaled blocks exceeds `largest`.

    One level adds k block products to an output, and error terms whose coefficients sum to at most e·λ^σ.
    """
    errors = [Fraction(0)] * verdict.tensor.sizes[2]
    for (*_, output), value in verdict.difference.items():
        errors[output] += abs(value)
    lam, k = Fraction(1), shape[1]
    while 2 * largest * ((k + max(errors) * lam**verdict.error_order) ** levels - k**levels) >= 1:
        lam /= 2
    return lam


def _exact_product(
    scheme: Scheme, verdict: Verdict, shape: Shape, a: np.ndarray, b: np.ndarray, levels: int
) -> tuple[np.ndarray, int, Fraction]:
    """Clear the scheme's denominators, recurse in the fastest type that cannot round or overflow, and divide once."""
    leaf = _leaf((len(a), len(b), b.shape[1]), shape, levels)
    largest = leaf[1] * math.prod(max(1, int(x.max()), -int(x.min())) for x in (a, b))
    lam = _integer_lambda(verdict, shape, levels, largest)
    matrices = scheme.at(lam)
    scales = [math.lcm(*(x.denominator for x in matrix.flat)) for matrix in matrices]
    u, v, w = (np.frompyfunc(int, 1, 1)(matrix * scale) for matrix, scale in zip(matrices, scales, strict=True))
    growth = (abs(w) @ (abs(u).sum(axis=0) * abs(v).sum(axis=0))).max()
    divisor = math.prod(scales) ** levels
    bound = largest * growth**levels + divisor
    dtype = np.float64 if bound < 2**53 else np.int64 if bound < 2**63 else object
    if dtype is object and scheme.rank**levels * math.prod(leaf) > MAX_BIG_MULTIPLICATIONS:
        raise UserError(
            f"this exact product needs {bound.bit_length()}-bit integers, which are limited to "
            f"{MAX_BIG_MULTIPLICATIONS:,} multiplications; use fewer levels or an exact scheme"
        )
    factors = [factor.astype(dtype) for factor in (u, v, w)]
    scaled, count = _padded_product(factors, shape, a.astype(dtype), b.astype(dtype), levels)
    product = ((scaled if dtype is object else scaled.astype(np.int64)) + divisor // 2) // divisor
    fits = -(2**63) <= product.min() <= product.max() < 2**63
    return product.astype(np.int64) if fits else product, count, lam


def _check_operands(a: np.ndarray, b: np.ndarray) -> None:
    if a.ndim != 2 or b.ndim != 2 or a.shape[1] != b.shape[0] or not (a.size and b.size):
        raise UserError(f"cannot multiply arrays of shapes {a.shape} and {b.shape}")
    for name, matrix in (("first", a), ("second", b)):
        if matrix.dtype == object and all(isinstance(entry, int) for entry in matrix.flat):
            continue
        # A scheme mixes blocks, so one NaN would spoil entries of the product that do not depend on it.
        if matrix.dtype.kind not in "biuf" or not np.isfinite(matrix).all():
            raise UserError(f"the {name} matrix must be real and finite")


def _choose_levels(levels: int | None, sizes: Shape, shape: Shape, verdict: Verdict) -> int:
    if levels is None:  # each level of an approximate scheme costs digits, so it gets one
        depths = [math.log(size / SMALLEST_BLOCK, part) for size, part in zip(sizes, shape, strict=True) if part > 1]
        return 1 if verdict.difference else max(1, int(min(depths, default=1) + 1e-9))
    if not 0 <= levels <= MAX_LEVELS:
        raise UserError(f"levels must be from 0 to {MAX_LEVELS}, not {levels}")
    if levels > 1 and verdict.rank**levels * math.prod(_leaf(sizes, shape, levels)) > 10**7 + 8 * math.prod(sizes):
        raise UserError(f"{levels} levels would mostly multiply padding at these sizes; use fewer")
    return levels


def multiply(
    scheme: Scheme,
    a: np.ndarray,
    b: np.ndarray,
    levels: int | None = None,
    lam: float | None = None,
    tolerance: float = TOLERANCE,
) -> Product:
    """The product of an (M, K) and a (K, N) matrix by `levels` of recursion over BLAS. The scheme is proved first.

    Two Boolean matrices give their Boolean product, and integer ones their exact product, with any scheme: in int64,
    or in Python's integers where that is too small.
    Otherwise the work is in float64, and `lam` overrides the choice of λ for an approximate scheme. A product whose
    relative error on a few random vectors passes `tolerance` is refused.
    """
    a, b = np.asarray(a), np.asarray(b)
    _check_operands(a, b)
    verdict = require_proof(scheme)
    shape = verdict.tensor.product
    assert shape is not None
    levels = _choose_levels(levels, (len(a), len(b), b.shape[1]), shape, verdict)
    exact = "f" not in a.dtype.kind + b.dtype.kind
    if lam is not None and (exact or not verdict.difference or not 0 < lam < 1):
        raise UserError("λ must be between 0 and 1, and applies only to approximate schemes on floating-point matrices")
    if exact:
        matrix, count, chosen = _exact_product(scheme, verdict, shape, a, b, levels)
        matrix = matrix != 0 if a.dtype == b.dtype == bool else matrix
    else:
        chosen = Fraction(lam or (best_lambda(verdict, levels) if verdict.difference else 1))
        try:
            with np.errstate(over="raise", invalid="raise"):
                factors = [factor.astype(float) for factor in scheme.at(chosen)]
                matrix, count = _padded_product(factors, shape, np.asarray(a, float), np.asarray(b, float), levels)
        except (FloatingPointError, OverflowError) as error:
            raise UserError("the scheme's sums overflow float64 on these matrices at this λ") from error
        probes = stream(0, "probes").standard_normal((b.shape[1], PROBES))
        exact_images = a @ (b @ probes)
        gap, size = np.abs(matrix @ probes - exact_images).max(), np.abs(exact_images).max()
        if verdict.difference and not gap <= tolerance * size:
            raise UserError(f"the error is {gap:.1e} in {size:.1e}, past --tolerance {tolerance:g}; try a lower pole")
    return Product(matrix, levels, count, float(chosen) if verdict.difference else None)


def error_against_numpy(product: np.ndarray, a: np.ndarray, b: np.ndarray) -> float:
    """max|product − A·B| / max|A·B|, with NumPy's A·B in the product's own type."""
    kind = object if object in (a.dtype, b.dtype) and product.dtype != float else product.dtype
    reference = a.astype(kind) @ b.astype(kind)
    difference = product != reference if product.dtype == bool else product - reference
    return float(np.abs(difference).max() / (np.abs(reference).max() or 1))

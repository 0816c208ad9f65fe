"""Making a surrogate, from a domain or from the user's matrices."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..linalg.reference import check_entries
from ..storage.matrices import open_matrices
from ..surrogate import files
from ..surrogate.domains import ROUND_OFF, SLACK, Disc, Domain, Interval
from ..surrogate.fitting import Fit, Specification, fit
from ..surrogate.functions import Function
from ..utils import UserError
from .solver import as_stack
lazy from ..surrogate.module import Surrogate

HEADROOM = 0.1  # by which a measured domain is widened, for the matrices that come later


def fit_surrogate(operation: str, **options: Any) -> Surrogate:
    """Learn a fast stand-in for a matrix function. It holds for every size, and takes seconds to fit.

    Parameters
    ----------
    operation : str
        matrix_exponential, matrix_logarithm, matrix_sign, matrix_sine, matrix_cosine, matrix_sqrt,
        matrix_fractional_power (with `p`) or matrix_function (with `function`, a formula in x).
    spectrum : (low, high), optional
        The domain is Hermitian matrices with eigenvalues in this interval. For the sign, it is that of their moduli.
    radius, center : float, optional
        The domain is all matrices with ‖A − center·I‖₂ ≤ radius. The center is 0 by default.
    data : array_like, Tensor or path, optional
        The domain is measured on these matrices (N, n, n), and widened by a tenth.
    tolerance : float
        See `Surrogate`. The default is 1e-4.
    precision : {"float32", "float64"}
        The narrowest type that the network will compute in.
    seed : int
    progress : bool

    Returns
    -------
    Surrogate
        The network with the fewest products that was found to meet the tolerance.

    Raises
    ------
    UserError
        If the domain holds a singularity, or the tolerance cannot be met. The message gives the best error reached.

    Examples
    --------
    >>> import matfun, numpy as np
    >>> root = matfun.fit_surrogate("matrix_sqrt", spectrum=(1, 4), tolerance=1e-3, progress=False)
    >>> y = root([[2.0, 1.0], [1.0, 3.0]])
    >>> (y @ y).round(1), root.products
    (array([[2., 1.],
           [1., 3.]]), 2)
    """
    return Surrogate(fit_network(operation, **options))


def load_surrogate(name: str | Path) -> Surrogate:
    """Open a saved surrogate, or a shipped one such as "log-100". This runs no stored code.

    Examples
    --------
    >>> import matfun, torch
    >>> exp = matfun.load_surrogate("exp-disc")
    >>> torch.dist(exp(torch.eye(50)), torch.e * torch.eye(50)) < 1e-2
    tensor(True)
    """
    return Surrogate(files.load(name))


def fit_network(
    operation: str,
    *,
    p: float | None = None,
    function: str = "",
    spectrum: Sequence[float] | None = None,
    radius: float | None = None,
    center: float | None = None,
    data: Any = None,
    tolerance: float = 1e-4,
    precision: str = "float32",
    seed: int = 0,
    progress: bool = True,
) -> Fit:
    """`fit_surrogate`, without torch."""
    if sum(choice is not None for choice in (spectrum, radius, data)) != 1 or (center is not None and radius is None):
        raise UserError("give one domain: a spectrum, a radius (with a center), or data")
    if seed < 0:
        raise UserError(f"the seed must be at least 0, not {seed}")
    scalar = Function(operation, Function.p if p is None else float(p), function)
    domain: Domain
    if spectrum is not None:
        if len(spectrum) != 2:
            raise UserError(f"the spectrum is a pair LOW,HIGH, not {spectrum!r}")
        domain = Interval(float(spectrum[0]), float(spectrum[1]), operation == "matrix_sign" and spectrum[0] > 0)
    elif radius is not None:
        domain = Disc(float(center or 0), float(radius))
    elif isinstance(data, str | Path):
        domain = measured_domain(scalar, open_matrices(data, allow_complex=True).batches)
    else:
        domain = measured_domain(scalar, [as_stack(data)[0]])
    return fit(Specification(scalar, domain, tolerance, precision), seed, progress)


def measured_domain(function: Function, batches: Iterable[np.ndarray]) -> Domain:
    """An interval if the matrices are Hermitian, or else a disc about the middle of their numerical ranges."""
    stacks = [stack for stack in batches if stack.size]
    if not stacks or any(stack.shape[1] != stack.shape[2] for stack in stacks):
        raise UserError("a surrogate's data must be one or more square matrices")
    for stack in stacks:
        check_entries(stack, allow_complex=True)
    values = np.concatenate([np.linalg.eigvalsh((stack + stack.mT.conj()) / 2).ravel() for stack in stacks])
    asymmetry = max(np.linalg.norm(stack - stack.mT.conj(), axis=(1, 2)).max() for stack in stacks)
    low, high = float(values.min()), float(values.max())

    if asymmetry > SLACK * ROUND_OFF["float32"] * np.abs(values).max() / 2:
        center = (low + high) / 2
        shifted = (stack - center * np.eye(stack.shape[1]) for stack in stacks)
        radius = max(np.linalg.norm(stack, 2, axis=(1, 2)).max() for stack in shifted)
        room = abs(center) - radius if function.singular_at_zero else np.inf
        return Disc(center, float(radius + HEADROOM * np.clip(room, 0, radius)))
    if function.operation == "matrix_sign":
        moduli = np.abs(values)
        return Interval(float(moduli.min()) * (1 - HEADROOM), float(moduli.max()) * (1 + HEADROOM), mirrored=True)
    margin = HEADROOM * ((high - low) / 2 or abs(high) or 1)
    # Many functions are singular at zero, so an interval on one side of it stays there.
    below = min(margin, HEADROOM * low) if low > 0 else margin
    above = min(margin, -HEADROOM * high) if high < 0 else margin
    return Interval(low - below, high + above)

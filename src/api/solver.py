"""The reference solver, for Python users."""

from typing import Any

import numpy as np

from ..linalg import reference
from ..storage.stacks import dense, floating
from ..utils import UserError


def compute(matrices: Any, operation: str, **flags: Any) -> np.ndarray:
    """Apply the reference solver, in double precision.

    Parameters
    ----------
    matrices : array_like, sparse matrix or tensor, shape (r, c) or (N, r, c)
        Real or, for matrix functions and singular values, complex. Round-off is judged by the precision of the type:
        a float32 matrix that is singular but for its last digits counts as singular.
    operation : str
        Such as "matrix_exponential" or "eigenvalues".
    **flags
        `function` is the formula of "matrix_function" and `p` the exponent of "matrix_fractional_power".
        `complex_targets` says what a real matrix with a complex result gives: NaN ("reject", the default), the real
        part ("real_part") or the result itself ("keep").

    Returns
    -------
    ndarray, shape (p, q) or (N, p, q)
        All NaN for a matrix that has no result, such as the inverse of a singular one. A matrix function of complex
        input is complex.

    Raises
    ------
    UserError
        If an entry is not a finite number, or the operation cannot take the matrices.

    Examples
    --------
    >>> import matfun
    >>> import numpy as np
    >>> matfun.compute([[4, 5], [0, 9]], "matrix_sqrt")
    array([[2., 1.],
           [0., 3.]])
    >>> hamiltonian = np.array([[1, 2j], [-2j, 3]])
    >>> propagator = matfun.compute(-1j * hamiltonian, "matrix_exponential")
    >>> np.allclose(propagator @ propagator.conj().T, np.eye(2))
    True
    """
    stack, single = as_stack(matrices, keep_precision=True)
    results = reference.compute(reference.find_operation(operation, **flags), stack)
    return results[0] if single else results


def as_stack(matrices: Any, *, keep_precision: bool = False) -> tuple[np.ndarray, bool]:
    """Whatever `compute` takes as a stack (N, r, c), and whether it was one matrix. See `floating` for its type."""
    try:
        array = floating(_as_array(matrices), keep_precision)
    except UserError:
        raise
    except ValueError, TypeError:
        raise UserError("the input is ragged or holds something other than numbers") from None
    if array.ndim not in (2, 3):
        raise UserError(f"expected a matrix (rows, columns) or a stack (N, rows, columns), not shape {array.shape}")
    return (array[None], True) if array.ndim == 2 else (array, False)


def _as_array(value: Any) -> np.ndarray:
    """Tensors and sparse matrices are known by their methods, which saves importing their libraries."""
    if isinstance(value, list | tuple) and value and hasattr(value[0], "shape"):
        return np.array([_as_array(item) for item in value])
    if hasattr(value, "to_dense"):
        tensor = value.detach().to_dense()
        return (tensor.float() if str(tensor.dtype) == "torch.bfloat16" else tensor).numpy(force=True)
    if np.ma.is_masked(value):
        raise UserError("the input has masked entries: fill them first")
    return dense(value) if hasattr(value, "toarray") else np.asarray(value)

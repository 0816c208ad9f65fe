"""Flags that define the problem: the operation and the distribution of its inputs."""

from dataclasses import dataclass

from ..utils import UserError
from .flag import Group, flag

MAX_DIMENSION = 100
BOUNDS = ("min_dimension", "max_dimension")


@dataclass(frozen=True)
class DataConfig(Group):
    """Problem"""

    operation: str = flag("matrix_sign", "what to compute, such as matrix_exponential or eigenvalues")
    function: str = flag("", "formula in x for --operation matrix_function, such as 'exp(-x**2)'")
    p: float = flag(0.5, "exponent of matrix_fractional_power")
    cotraining_tasks: str = flag("TADMEFI", "letters of the tasks that --operation cotraining mixes")
    complex_targets: str = flag(
        "reject",
        "where f(A) is not real: redraw A, keep the real part, or stop and ask",
        choices=("reject", "real_part", "ask"),
    )
    generator: str = flag("uniform", "law of the entries: uniform, gaussian (or normal) or truncated_gaussian")
    max_input_coeff: float = flag(5.0, "c: entries are uniform in [-c, c], or have its deviation c/sqrt(3)", low=1e-12)
    min_input_coeff: float = flag(-1.0, "if positive, each matrix draws a whole c between this and the maximum")
    matrix_type: str = flag("general", "matrix family, such as general, symmetric or positive_definite")
    bandwidth: int = flag(-1, "diagonals on each side for --matrix_type band; -1 draws it", low=-1)
    condition_number: float = flag(100.0, "condition number of --matrix_type covariance", low=1)
    complex_input: bool = flag(False, "draw complex entries (singular values only)", optional=True)
    min_dimension: int = flag(3, "smallest matrix size", low=1, high=MAX_DIMENSION)
    max_dimension: int = flag(3, "largest matrix size", low=1, high=MAX_DIMENSION)
    rectangular: bool = flag(False, "draw rows and columns independently, where the operation allows")
    force_dim: bool = flag(False, "use --first_dimension by --second_dimension, where the operation allows")
    first_dimension: int = flag(5, "see --force_dim", low=1, high=MAX_DIMENSION)
    second_dimension: int = flag(5, "see --force_dim", low=1, high=MAX_DIMENSION)
    eigen_distribution: str = flag("semicircle", "eigenvalue law of symmetric problems; a comma list is a mixture")
    noisy_input: bool = flag(False, "add normal noise to the input, but not to the target")
    sigma: float = flag(0.05, "deviation of that noise, relative to the entries'", low=0)
    classic_eval: bool = flag(False, "score an inverse by its distance to the true one, not by A P - I")

    def check(self) -> None:
        if self.min_dimension > self.max_dimension:
            raise UserError(f"--min_dimension {self.min_dimension} exceeds --max_dimension {self.max_dimension}")
        if self.min_input_coeff > self.max_input_coeff:
            raise UserError("--min_input_coeff exceeds --max_input_coeff")

"""Measuring a model's answers against the reference solver, so that a wrong one is never passed on."""

import math

import numpy as np

from ..linalg import Operation
from ..utils import UserError

TOLERANCE = 0.05
LISTED = 5  # matrices that a message names


def errors_against_solver(operation: Operation, inputs: np.ndarray, answers: np.ndarray) -> np.ndarray:
    """(B,) errors in the operation's measure: inf for a malformed answer, NaN where the operation has no result."""
    truth = operation.solve(inputs)
    solved = np.isfinite(truth).all((1, 2))
    return np.where(solved, operation.errors(inputs, truth, answers), np.nan)


class Audit:
    """A running account of a stream of answers, in bounded memory."""

    def __init__(self, operation: Operation, tolerance: float, first_index: int = 0) -> None:
        if not 0 < tolerance < math.inf:
            raise UserError(f"--tolerance must be a positive number, not {tolerance}")
        self.operation = operation
        self.tolerance = tolerance
        self.first_index = first_index
        self.count = 0
        self.rejected = 0
        self._examples: list[str] = []  # of rejected answers: which, and why
        self._error_sum = 0.0  # these two are over the answers that passed
        self._largest_error = 0.0

    def reject(self, inputs: np.ndarray, answers: np.ndarray, errors: np.ndarray | None = None) -> np.ndarray:
        """The mask of the answers that must be withheld. `errors` saves solving again."""
        if errors is None:
            errors = errors_against_solver(self.operation, inputs, answers)
        passed = errors < self.tolerance
        for row in np.flatnonzero(~passed)[: LISTED - len(self._examples)]:
            number = self.first_index + self.count + row + 1
            self._examples.append(f"matrix {number}: {self._reason(inputs[row], answers[row], errors[row])}")
        self.count += len(errors)
        self.rejected += int((~passed).sum())
        self._error_sum += float(errors[passed].sum())
        self._largest_error = float(errors[passed].max(initial=self._largest_error))
        return ~passed

    def _reason(self, matrix: np.ndarray, answer: np.ndarray, error: float) -> str:
        if np.isnan(error):
            # The solver's advice on flags is for training: a trained model cannot follow it.
            return "there is no result, as " + self.operation.explain(matrix).partition(": --")[0]
        if not np.isfinite(answer).all():
            return "the model gave no valid answer"
        return f"error {100 * error:.3g}%" if np.isfinite(error) else "the true result is zero, and the answer is not"

    def summary(self) -> str:
        passed = self.count - self.rejected
        line = f"{passed:,} of {self.count:,} answers within {100 * self.tolerance:g}% of the solver's"
        if not passed:
            return line
        return f"{line}: mean error {100 * self._error_sum / passed:.2g}%, largest {100 * self._largest_error:.2g}%"

    def complaint(self) -> str:
        examples = "; ".join(self._examples) + ("; ..." if self.rejected > LISTED else "")
        share = f"{self.rejected:,} of {self.count:,} answers"
        return f"{share} not within {100 * self.tolerance:g}% of the solver's, and left as NaN ({examples})"

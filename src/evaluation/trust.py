"""A running account of how far a stream of answers can be trusted, in bounded memory."""

from collections import Counter, defaultdict
from typing import TextIO

import numpy as np

SUSPECT = 0.05  # a residual above this marks an answer as doubtful
LISTED = 10  # a file this short has each matrix reported
RANGE = "outside_training_range"


class TrustReport:
    def __init__(self, table: TextIO | None = None) -> None:
        """Each answer's row also goes to `table`, as CSV."""
        self.table, self.count = table, 0
        self._lines: list[str] = []
        self._worst: dict[str, float] = {}
        self._flagged: Counter[str] = Counter()
        self._examples: dict[str, list[int]] = defaultdict(list)

    def add(self, answers: np.ndarray, checks: dict[str, np.ndarray]) -> None:
        numbers = self.count + 1 + np.arange(len(answers))
        residuals = {name: values for name, values in checks.items() if name != RANGE}
        valid = np.isfinite(answers).all((1, 2))
        marks = {"got no valid answer (NaN)": ~valid, "outside the training range": checks[RANGE]}
        for name, values in residuals.items():
            marks[f"doubtful, with a residual in '{name}' above {SUSPECT}"] = valid & (values > SUSPECT)
            self._worst[name] = float(np.fmax.reduce(values[valid], initial=self._worst.get(name, np.nan)))
        for mark, mask in marks.items():
            self._flagged[mark] += int(mask.sum())
            self._examples[mark] = [*self._examples[mark], *numbers[mask][:5].tolist()][:5]
        for row in range(min(len(answers), LISTED - self.count) if residuals else 0):
            listed = ", ".join(f"{name} {values[row]:.2g}" for name, values in residuals.items())
            self._lines.append(f"matrix {numbers[row]} residuals: {listed}")
        if self.table:
            header = "" if self.count else ",".join(["matrix", *checks])
            rows = np.column_stack([numbers, *checks.values()])
            np.savetxt(self.table, rows, ["%d", *["%.4g"] * len(checks)], ",", header=header, comments="")
        self.count += len(answers)

    def __str__(self) -> str:
        worst = ", ".join(f"{name} {value:.2g}" for name, value in self._worst.items())
        lines = self._lines if self.count <= LISTED else [f"largest residuals: {worst}"] * bool(worst)
        warnings = [
            f"warning: {count:,} of {self.count:,} {mark}: matrix {', '.join(map(str, self._examples[mark]))}"
            + ", ..." * (count > 5)
            for mark, count in self._flagged.items()
            if count
        ]
        return "\n".join([*lines, *warnings]) or "this operation has no identity to check"

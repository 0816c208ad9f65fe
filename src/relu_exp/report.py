"""The table and the plot of `relu-exp`."""

import contextlib
from pathlib import Path
from typing import Any

from tabulate import tabulate

from ..utils import UserError, atomic_write
from .approximation import plan as make_plan
from .problem import Plan, ReluProblem, rounded_up
from .theorem import stated_rates

_CONSTRUCTIONS = {False: "theorem", True: "recursive"}
_PLOTTED = {"n": (1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 20), "eps": tuple(10.0**-k for k in range(1, 13))}


def summary(plan: Plan, measured: dict[str, tuple[int, float]] | None = None) -> dict[str, Any]:
    """The facts about a plan, and what `Approximation.measure` found, ready for JSON."""
    problem = plan.problem
    facts = {
        **vars(problem),
        "construction": _CONSTRUCTIONS[plan.recursive],
        "K": plan.degree,
        "scalings": plan.scalings,
        **plan.size._asdict(),
        "guaranteed_error": plan.error,
        "measured": {kind: {"matrices": count, "error": error} for kind, (count, error) in (measured or {}).items()},
    }
    degree, width, depth = stated_rates(problem)
    # Most JSON readers hold no number past 1e308.
    return facts | {"theorem": {"K": degree, "width": width if width < 10**308 else None, "depth": depth}}


def table(facts: dict[str, Any]) -> str:
    """A `summary` as text."""

    def count(value: int | None) -> str:
        if value is None:
            return "over 1e+308"
        return f"{value:,}" if value < 10**12 else rounded_up(value)

    rows = [[key, count(facts[key]), count(facts["theorem"][key])] for key in ("K", "width", "depth")]
    rows += [
        ["scalings", count(facts["scalings"])],
        ["non-zero weights", count(facts["weights"])],
        ["guaranteed error", rounded_up(facts["guaranteed_error"])],
    ]
    for kind, found in facts["measured"].items():
        rows.append([f"largest error, {found['matrices']:,} {kind} matrices", rounded_up(found["error"])])
    title = "{function} on [-{bound:g}, {bound:g}]^({n}×{n}) within {eps:g}, {construction} construction"
    headers = ["", "this network", "Theorem 4.3.1, C₁ = C₂ = 1"]
    body = tabulate(rows, headers, disable_numparse=True, colalign=("left", "right", "right"))
    return f"{title.format(**facts)}\n{body}"


def plot_sizes(problem: ReluProblem, path: str | Path) -> None:
    """Plot both constructions' sizes against n and against eps, with the rest of `problem` fixed. Nothing is built.

    A curve ends where float64 can no longer guarantee eps.
    """
    from matplotlib.figure import Figure
    from matplotlib.ticker import NullFormatter

    if Path(path).suffix.lower() not in (".png", ".pdf", ".svg"):
        raise UserError(f"cannot plot to {path}: the name must end in .png, .pdf or .svg")
    figure = Figure(figsize=(11, 6), layout="constrained")
    titles = {"weights": "non-zero weights", "width": "width", "depth": "depth"}
    for row, (name, values) in zip(figure.subplots(2, 3), _PLOTTED.items(), strict=True):
        for recursive, label in _CONSTRUCTIONS.items():
            sizes = {}
            for value in sorted({*values, getattr(problem, name)}):
                varied: dict[str, Any] = {**vars(problem), name: value}
                with contextlib.suppress(UserError):
                    sizes[value] = make_plan(**varied, recursive=recursive).size
            for axes, key in zip(row, titles, strict=True):
                axes.plot(list(sizes), [float(getattr(size, key)) for size in sizes.values()], "o-", ms=4, label=label)
        for axes, key in zip(row, titles, strict=True):
            axes.set(xscale="log", yscale="linear" if key == "depth" else "log", ylabel=titles[key])
            axes.grid(alpha=0.3)
            if name == "n":
                axes.set_xticks([1, 2, 4, 8, 16], ["1", "2", "4", "8", "16"])
                axes.xaxis.set_minor_formatter(NullFormatter())
                axes.set_xlabel(f"n  (ε = {problem.eps:g})")
            else:
                axes.invert_xaxis()
                axes.set_xlabel(f"ε  (n = {problem.n})")
    figure.axes[0].legend()
    figure.suptitle(f"ReLU networks for {problem.function}(A), entries in [-{problem.bound:g}, {problem.bound:g}]")
    with atomic_write(path) as partial:
        figure.savefig(partial, dpi=100)

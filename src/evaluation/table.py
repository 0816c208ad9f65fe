"""A score as text."""

from tabulate import tabulate

from .summary import Score


def format_score(score: Score, title: str = "test") -> str:
    tolerances = list(score["accuracy"])

    def row(name: str, shares: dict[str, float]) -> list[str]:
        return [name, *(f"{shares[tolerance]:.2f}" for tolerance in tolerances)]

    rows = [row("accuracy (%)", score["accuracy"])]
    rows.append(["95% interval", *("{:.1f}-{:.1f}".format(*score["interval"][t]) for t in tolerances)])
    if score["beam_size"] > 1:
        rows.append(row(f"any of {score['beam_size']} in the beam", score["any_in_beam"]))
    for key, name in (("floor", "floor: best constant"), ("ceiling", "ceiling: solver on rounded input")):
        rows += [row(name, score[key])] if key in score else []
    rows += [row(f"in norm {norm}", shares) for norm, shares in score["by_norm"].items() if norm != score["norm"]]
    for key, prefix in (("by_size", "size"), ("by_condition", "condition")):
        if len(parts := score.get(key, {})) > 1:
            for name, part in parts.items():
                label = f"task {name}" if name.isalpha() else f"{prefix} {name.replace('-', '×')}"
                rows.append(row(f"{label} ({part['count']:,})", part["accuracy"]))

    headers = [
        f"{title}: {score['count']:,} matrices, norm {score['norm']}",
        *(f"{100 * float(t):g}%" for t in tolerances),
    ]
    lines = [tabulate(rows, headers, disable_numparse=True, colalign=["left", *["right"] * len(tolerances)])]
    floor = f" (best constant {score['mse_floor']:.3g})" if "mse_floor" in score else ""
    lines.append(
        f"well formed {score['well_formed']:.2f}%; relative Frobenius error {score['frobenius']['mean']:.3g} "
        f"(geometric mean {score['frobenius']['geometric_mean']:.3g}); mean squared error {score['mse']:.3g}{floor}"
    )
    if score.get("checks"):
        areas = ", ".join(f"{name} {area:.2f}" for name, area in score["checks"].items())
        lines.append(f"how well each identity tells wrong answers from right (ROC area): {areas}")
    others = (format_score(other, name) for name, other in score.get("other_sets", {}).items())
    return "\n\n".join(["\n".join(lines), *others])

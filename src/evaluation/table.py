"""A score as text."""

from tabulate import tabulate

from .summary import Score, Shares


def _rows(score: Score) -> dict[str, Shares]:
    """Those under the accuracy and its interval."""
    rows = {}
    if score.beam_size > 1:
        rows[f"any of {score.beam_size} in the beam"] = score.any_in_beam
    if score.floor:
        rows["floor: best constant"] = score.floor
    if score.ceiling:
        rows["ceiling: solver on rounded input"] = score.ceiling
    rows |= {f"in norm {norm}": shares for norm, shares in score.by_norm.items() if norm != score.norm}
    for kind, parts in (("size", score.by_size), ("condition", score.by_condition or {})):
        for name, part in parts.items() if len(parts) > 1 else ():
            label = f"task {name}" if name.isalpha() else f"{kind} {name.replace('-', '×')}"
            rows[f"{label} ({part['count']:,})"] = part["accuracy"]
    return rows


def _table(score: Score, title: str) -> str:
    def cells(shares: Shares) -> list[str]:
        return [f"{shares[tolerance]:.2f}" for tolerance in score.accuracy]

    headers = [f"{title}: {score.count:,} matrices, norm {score.norm}"]
    headers += [f"{100 * float(tolerance):g}%" for tolerance in score.accuracy]
    rows = [
        ["accuracy (%)", *cells(score.accuracy)],
        ["95% interval", *(f"{low:.1f}-{high:.1f}" for low, high in score.interval.values())],
        *([label, *cells(shares)] for label, shares in _rows(score).items()),
    ]
    return tabulate(rows, headers, disable_numparse=True, colalign=["left", *["right"] * len(score.accuracy)])


def _remarks(score: Score) -> list[str]:
    floor = "" if score.mse_floor is None else f" (best constant {score.mse_floor:.3g})"
    remarks = [
        f"well formed {score.well_formed:.2f}%; relative Frobenius error {score.frobenius['mean']:.3g} "
        f"(geometric mean {score.frobenius['geometric_mean']:.3g}); mean squared error {score.mse:.3g}{floor}"
    ]
    if score.redrawn:
        remarks.append(f"{score.redrawn:.3g}% of the matrices drawn had no usable result, and were redrawn")
    if score.checks:
        areas = ", ".join(f"{name} {area:.2f}" for name, area in score.checks.items())
        remarks.append(f"how well each identity tells wrong answers from right (ROC area): {areas}")
    if not score.beats_floor:
        remarks.append("at these tolerances the model is no better than a constant answer")
    return remarks


def format_score(score: Score, title: str = "test") -> str:
    own = "\n".join([_table(score, title), *_remarks(score)])
    others = [format_score(other, name) for name, other in (score.other_sets or {}).items()]
    return "\n\n".join([own, *others])

"""The report: its text, its sections and its files."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from ...utils import UserError, atomic_write
from . import spreadsheet, tables, thesis
from .charts import KINDS, Chart, charts_of, eigenvalue_laws, law_tables
from .document import Block, Heading, Image, latex, markdown
from .grid import Row, grouped, rows_of
from .labels import Labels
from .reading import Reader
from .settings import LAWT

FIGURES = "report-figures"


@dataclass(frozen=True)
class Report:
    files: list[Path]
    finished: int  # runs
    unfinished: int
    missing: int  # cells
    faults: list[str]  # files that could not be read


def _legend(rows: Sequence[Row]) -> Iterator[str]:
    """Only what this report's rows need."""
    envs, kinships = {row.flags["env_name"] for row in rows}, {thesis.kinship(row.flags) for row in rows}
    compared = [row for row in rows if thesis.best_encoding(row.flags)]
    yield (
        "Made by matfun report. A cell is the percentage of test matrices whose top answer is within the column's "
        "tolerance: a single run's with its [95% interval], or the mean over seeds with their (range). Bold is the "
        "best of the rows that took the same test. The floor is the best constant answer's score, and the ceiling "
        "is that of an exact solver given the same rounded input."
    )
    yield (
        f"The thesis is {thesis.CITATION}. Each of its runs trained {tables.count(thesis.WEIGHTS)} parameters on "
        f"{tables.count(thesis.SAMPLES)} samples, on one GPU. Compute is a run's parameters × samples as a share of "
        "that product, which ignores sequence length. Time is one run's training time by the wall clock."
    )
    if "different" in kinships:
        yield "† A different model from the token transformer of those tables, so not a reproduction of them."
    if "resized" in kinships:
        yield "‡ The thesis's token transformer, but with another width, depth or number of heads."
    if compared:
        yield (
            "The thesis's figures stand only beside runs with its protocol: general matrices, uniform in [-5, 5] as "
            "its code drew them, rounded to three digits, and scored in norm d1. Its best encoding is chosen for each "
            "cell."
            + " Its logarithms compare only roughly, since it wrote complex values as real ones in ways that differ by "
            "encoding." * any(thesis.is_rough(row.flags) for row in compared)
        )
    if LAWT in envs:
        yield (
            "LAWT rows come from its logs. They are the last validation, not a test, and count an answer as right if "
            "any hypothesis in the beam is."
        )
    if envs.intersection(tables.BASELINES):
        yield "Error is the mean relative Frobenius error, and MSE the mean squared error of an entry."


def _stems(charts: Sequence[tuple[str, Chart]]) -> list[str]:
    """File names that are safe in links and in LaTeX, and distinct on any file system."""
    stems: list[str] = []
    for name, chart in charts:
        stem = re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")[:60] or "runs"
        while f"{stem}-{chart.kind}" in stems:
            stem += f"-{len(stems)}"
        stems.append(f"{stem}-{chart.kind}")
    return stems


def _draw(root: Path, charts: Sequence[tuple[str, Chart]]) -> tuple[list[tuple[str, Image]], list[Path]]:
    images, files = [], []
    for (name, chart), stem in zip(charts, _stems(charts), strict=True):
        from .drawing import draw  # matplotlib takes longer to import than the tables take to make

        (root / FIGURES).mkdir(exist_ok=True)
        files += draw(chart, root / FIGURES / stem)
        images.append((name, Image(f"{FIGURES}/{stem}", chart.caption)))
    for path in (root / FIGURES).glob("*"):
        if path not in files and re.fullmatch(rf"[a-z0-9-]+-({'|'.join(KINDS)})\.(png|pdf)", path.name):
            path.unlink()  # drawn by an earlier report, from runs that have changed
    return images, files


def write_report(folder: str | Path, *, together: bool = False, max_plots: int = 20) -> Report:
    """Write report.md, report.tex, report.csv and the plots into `folder`, from the runs under it.

    The runs of each folder are one experiment, with its own tables; `together` makes them all one.
    """
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise UserError(f"{folder} is not a folder")
    if max_plots < 0:
        raise UserError(f"--max_plots must be at least 0, not {max_plots}")
    reader = Reader(root)
    if not (records := reader.records()):
        raise UserError(f"no readable run under {folder}: a run is a folder with a config.json, or LAWT's train.log")
    by_folder = grouped(records, lambda record: "." if together else str(PurePosixPath(record.name).parent))
    experiments = {name: rows_of(group) for name, group in by_folder.items()}
    labels = {name: Labels([row.flags for row in rows]) for name, rows in experiments.items()}
    # Tables come first, so that their notes are numbered in reading order.
    accuracies = {name: tables.accuracy_table(rows, labels[name]) for name, rows in experiments.items()}
    charts = [(name, c) for name, rows in experiments.items() if max_plots for c in charts_of(rows, labels[name])]
    charts.sort(key=lambda pair: KINDS.index(pair[1].kind))
    images, files = _draw(root, charts[:max_plots])

    every = [row for rows in experiments.values() for row in rows]
    page: list[Block] = [Heading("Results", 1), *_legend(every)]
    if len(charts) > max_plots:
        page.append(f"Plots left out: {len(charts) - max_plots}. A larger --max_plots draws them.")
    for name, rows in experiments.items():
        page += [Heading("Runs" if name == "." else name), accuracies[name], *labels[name].notes()]
        page += [*tables.cost_table(rows), *law_tables(eigenvalue_laws(rows, labels[name]))]
        page += [image for owner, image in images if owner == name]
    if reader.faults:
        page += [Heading("Damaged files"), f"Left out, since they could not be read: {', '.join(reader.faults)}"]
    lines = [line for name, rows in experiments.items() for line in spreadsheet.lines_of(name, rows, labels[name])]
    texts = {root / "report.md": markdown(page), root / "report.tex": latex(page)}
    texts[root / "report.csv"] = spreadsheet.to_csv(lines)
    for path, text in texts.items():
        with atomic_write(path) as partial:
            partial.write_bytes(text.encode(errors="replace"))
    return Report(
        [*texts, *files],
        finished=sum(len(row.results) for row in every),
        unfinished=sum(not (record.result or record.damaged) for record in records),
        missing=sum(not row.records for row in every),
        faults=reader.faults,
    )

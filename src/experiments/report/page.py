"""The report: its text, its sections and its files."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path, PurePosixPath
from typing import Any

import pandas as pd

from ...utils import UserError, atomic_write
from .. import words
from . import tables, thesis
from .charts import KINDS, Chart, charts_of
from .document import SIGNATURE, Block, Heading, Image, Table, fragment, latex, markdown
from .experiment import Experiment
from .options import ReportOptions
from .pivots import pivot, transfer_table, transfers
from .records import Reader
from .settings import LAWT
lazy from .drawing import draw

FIGURES, FRAGMENTS = "report-figures", "report-tables"
SPREADS = {
    "range": "a single run's with its [95% interval], or the mean over seeds with their (range)",
    "deviation": "a single run's with its [95% interval], or the mean ± standard deviation over seeds",
    "none": "the mean over seeds",
}


@dataclass(frozen=True)
class Report:
    files: list[Path]
    finished: int  # runs
    unfinished: int
    missing: int
    faults: list[str]  # files that could not be read


class _Names:
    """File names that are safe in links and in LaTeX, and distinct on any file system."""

    def __init__(self) -> None:
        self.taken: set[str] = set()

    def __call__(self, experiment: str, kind: str) -> str:
        stem = re.sub(r"[^a-z0-9]+", "-", experiment.lower()).strip("-")[:60] or "runs"
        names = (f"{stem}-{number}-{kind}" if number > 1 else f"{stem}-{kind}" for number in count(1))
        name = next(name for name in names if name not in self.taken)
        self.taken.add(name)
        return name


def _legend(experiments: Sequence[Experiment], options: ReportOptions) -> Iterator[str]:
    """Only what this report's rows need."""
    settings = [setting for experiment in experiments for setting in experiment.settings]
    environments = {setting["env_name"] for setting in settings}
    yield (
        f"{SIGNATURE}. A cell is the percentage of test matrices whose top answer is within the tolerance: "
        f"{SPREADS[options.spread]}. Bold is the best of the rows that took the same test. The floor is the best "
        "constant answer's score, and the ceiling is that of an exact solver given the same rounded input. "
        "Time is one run's training time by the wall clock."
    )
    yield from thesis.notes([setting for setting in settings if thesis.figures(setting)])
    if LAWT in environments:
        yield (
            "LAWT rows come from its logs. They are the last validation, not a test, and count an answer as right if "
            "any hypothesis in the beam is."
        )
    if environments.intersection(tables.BASELINES):
        yield "Error is the mean relative Frobenius error, and MSE the mean squared error of an entry."


def _chosen_layout(experiment: Experiment, names: _Names) -> Iterator[Block]:
    options = experiment.options
    rows = list(options.rows or ["operation"])
    columns = list(options.columns or ["tolerance"])
    cells = tables.cell_texts(experiment, intervals=False)
    caption = "Accuracy (%)."
    if "tolerance" not in (*rows, *columns):
        if len(options.tolerance) > 1:
            columns.append("tolerance")
        else:
            cells = cells[cells.index.isin(experiment.tolerances[:1], "tolerance")]
            caption = f"Accuracy (%) within {words.percent(experiment.tolerances[0])}."
    if not any(axis.startswith("test_") for axis in (*rows, *columns)):
        cells = cells[cells.index.isin(experiment.rows.index[experiment.rows["own"]], "row")]
    yield caption
    yield Table(names(experiment.name, "table"), pivot(experiment, cells, rows, columns))


def _section(experiment: Experiment, names: _Names) -> Iterator[Block]:
    yield Heading("Runs" if experiment.name == "." else experiment.name)
    if experiment.options.axes and experiment.tolerances:
        yield from _chosen_layout(experiment, names)
    found = list(transfers(experiment))
    in_transfers = experiment.rows.index.isin([row for transfer in found for row in transfer.rows])
    rows = experiment.rows[experiment.rows["own"] | ~in_transfers]
    yield Table(names(experiment.name, "accuracy"), tables.accuracy_table(experiment, rows))
    yield from experiment.notes
    shared, costs = tables.cost_table(experiment, rows)
    yield from [shared] if shared else []
    yield Table(names(experiment.name, "cost"), costs)
    for transfer in found:
        within = words.percent(experiment.tolerances[0])
        yield f"Accuracy (%) within {within}, by {transfer.axis} in training (rows) and in the test: {transfer.title}."
        cells = transfer_table(experiment, transfer, tables.cell_texts(experiment, intervals=False).map(str))
        yield Table(names(experiment.name, "transfer"), cells)


def _is_ours(path: Path) -> bool:
    start = path.read_bytes()[:2000]
    return SIGNATURE.encode() in start or start.startswith(",".join(tables.CSV_COLUMNS[:3]).encode())


def _remove_outdated(root: Path, current: list[Path]) -> None:
    """What an earlier report made, from runs that have since changed."""
    figure = re.compile(rf"[a-z0-9-]+-({'|'.join(KINDS)}|laws)\.(png|pdf)")
    figures = [path for path in (root / FIGURES).glob("*") if figure.fullmatch(path.name)]
    for path in {*figures, *filter(_is_ours, (root / FRAGMENTS).glob("*.tex"))}.difference(current):
        path.unlink()


def write_report(folder: str | Path, **choices: Any) -> Report:
    """Write report.md, report.tex, report.csv, LaTeX fragments and plots into `folder`, from the runs under it.

    `choices` are the flags of `matfun report`. The runs of each folder are one experiment, unless `together` is true.
    """
    options = ReportOptions(**choices)
    root = Path(folder).expanduser()
    if not root.is_dir():
        raise UserError(f"{folder} is not a folder")
    reader = Reader(root)
    if not (records := reader.records()):
        raise UserError(f"no readable run under {folder}: a run is a folder with a config.json, or LAWT's train.log")
    by_folder = defaultdict(list)
    for record in records:
        by_folder["." if options.together else str(PurePosixPath(record.run).parent)].append(record)
    experiments = [Experiment.of(name, group, options) for name, group in by_folder.items()]

    names = _Names()
    charts: list[tuple[Experiment, Chart]] = []
    if options.max_plots:
        charts = [(experiment, chart) for experiment in experiments for chart in charts_of(experiment)]
        charts.sort(key=lambda pair: KINDS.index(pair[1].kind))
    page: list[Block] = [Heading("Results", 1), *_legend(experiments, options)]
    if len(charts) > options.max_plots:
        page.append(f"Plots left out: {len(charts) - options.max_plots}. A larger --max_plots draws them.")
    plots = {}
    plot_names = _Names()
    for experiment in experiments:
        page += _section(experiment, names)
        for chart in (chart for owner, chart in charts[: options.max_plots] if owner is experiment):
            stem = f"{FIGURES}/{plot_names(experiment.name, chart.kind)}"
            plots[root / stem] = chart
            page.append(Image(stem, chart.caption))
    if reader.faults:
        page += [Heading("Damaged files"), f"Left out, since they could not be read: {', '.join(reader.faults)}"]

    texts = {
        root / "report.md": markdown(page),
        root / "report.tex": latex(page),
        root / "report.csv": tables.to_csv(pd.concat(map(tables.spreadsheet_lines, experiments))),
        **{root / FRAGMENTS / f"{block.name}.tex": fragment(block) for block in page if isinstance(block, Table)},
    }
    files = _write(texts, plots)
    _remove_outdated(root, files)
    states = Counter(record.status for record in records)
    return Report(files, states["finished"], states["unfinished"], states["missing"], reader.faults)


def _write(texts: dict[Path, str], plots: dict[Path, Chart]) -> list[Path]:
    for path in texts:
        if path.exists() and not _is_ours(path):
            raise UserError(f"{path} was not made by matfun report, which would replace it; rename or move it")
    for path in (*texts, *plots):
        path.parent.mkdir(exist_ok=True)
    for path, text in texts.items():
        with atomic_write(path) as partial:
            partial.write_bytes(text.encode(errors="replace"))
    return [*texts, *(file for stem, chart in plots.items() for file in draw(chart, stem))]

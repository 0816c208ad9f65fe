import csv
import json
import re
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest
from scipy import stats

from src.api.settings import resolve
from src.commands import main
from src.experiments.report import ReportOptions, write_report
from src.experiments.report.charts import charts_of
from src.experiments.report.experiment import Experiment
from src.experiments.report.records import Reader
from src.experiments.sweep.grid import expand
from src.experiments.sweep.jobs import write_plans

ROOT = Path(__file__).parents[2]
TOLERANCES = ("0.05", "0.02", "0.01", "0.005")
ENCODINGS = ("P10", "P1000", "B1999", "FP15")
HOSTILE = '=a_1 % b & c | d ^ {e} $f$ #g ~ \\input{x} <i> *h* `j` [k](l) "m" é π\nn'


def add(folder, accuracy=50.0, *, score=None, stored=None, epochs=0, **flags):
    """Write a run in the stored format. No `accuracy` leaves it unfinished; `stored` flags skip the checks."""
    folder.mkdir(parents=True)
    flags = (
        resolve(flags).config.flags() | {"dump_path": str(folder.parent.parent), "exp_id": folder.name} | (stored or {})
    )
    (folder / "config.json").write_text(json.dumps({"format": 1, "flags": flags}))
    shares = dict.fromkeys(TOLERANCES, accuracy or 0)
    if accuracy is not None:
        scores = {"count": 1000, "accuracy": shares, "any_in_beam": shares, "beam_size": 1}
        scores |= {"floor": dict.fromkeys(TOLERANCES, 11.0), "ceiling": dict.fromkeys(TOLERANCES, 99.0)}
        scores |= {"mse": 0.1, "mse_floor": 0.7} | frobenius(0.1)
        facts = {"samples": 3e6, "seconds": 300, "hardware": "cpu (x86_64)", "weights": 290_000}
        facts["precision"] = flags["precision"].replace("auto", "fp32")
        (folder / "result.json").write_text(json.dumps(facts | {"score": scores | (score or {})}))
    for epoch in range(epochs):
        line = {
            "epoch": epoch,
            "samples": 1000 * (epoch + 1),
            "seconds": 60 * (epoch + 1),
            "loss": -epoch,
            "scores": {
                "valid": {"accuracy": {t: s * (epoch + 1) / epochs for t, s in shares.items()}, "mse": 0.5**epoch}
            },
        }
        with (folder / "metrics.jsonl").open("a") as file:
            print(json.dumps(line), file=file)


def frobenius(mean):
    return {"frobenius": {"mean": mean, "geometric_mean": mean / 2, "geometric_deviation": 3.0}}


def report(root, tolerances=("0.05", ""), **options):
    write_report(root, **{"max_plots": 0} | options)
    with (root / "report.csv").open(encoding="utf-8", newline="") as file:
        return [line for line in csv.DictReader(file) if line["tolerance"] in tolerances]


def page(root):
    return (root / "report.md").read_text(encoding="utf-8")


def cells(root):
    lines = (line for line in page(root).splitlines() if line.startswith("| "))
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in lines]


def charts(root):
    return {chart.kind: chart for chart in charts_of(Experiment.of("x", Reader(root).records(), ReportOptions()))}


def test_one_run_has_its_interval_bounds_and_cost(tmp_path):
    add(tmp_path / "x/a", 80.0)
    (line,) = report(tmp_path)
    interval = stats.binomtest(800, 1000).proportion_ci(method="wilson")
    assert [float(line["low"]), float(line["high"])] == pytest.approx([100 * end for end in interval], abs=1e-3)
    assert [line[0:4] for line in cells(tmp_path)[1:6]] == [
        ["1", "sign 3×3", "matrix_function P1000†", "80.00 [77.4, 82.4]"],
        ["", "", "thesis, P1000", "97.52"],
        ["", "", "thesis, best encoding", "97.52"],
        ["", "", "floor", "11.00"],
        ["", "", "ceiling", "99.00"],
    ]
    assert cells(tmp_path)[-1] == ["1", "sign 3×3", "0", "290k", "3M", "1/1,000", "5.0 min"]
    for fact in ("general, uniform in [-5, 5]", "cpu (x86_64), fp32", "29M × 30M", "† A different model"):
        assert fact in page(tmp_path)


def test_repeats_give_a_mean_and_a_range(tmp_path):
    add(tmp_path / "x/a", 60.0, seed=0)
    add(tmp_path / "x/b", 70.0, seed=1, threads=2, save_minutes=9)
    add(tmp_path / "x/c", 95.0, seed=2, encoding="float,2,1000")
    add(tmp_path / "x/d", None, seed=3)
    assert len(report(tmp_path)) == 1
    assert cells(tmp_path)[1][3] == "75.00 (60.0–95.0)"
    assert cells(tmp_path)[-1][2] == "0, 1, 2 (+1 unfinished)"


@pytest.mark.parametrize(
    ("change", "shown", "ranked"),
    [
        ({"n_poly_layers": 0}, "n_poly_layers=0", True),
        ({"max_minutes": 2}, "max_minutes=2", True),
        ({"encoding": "FP15"}, "FP15", True),
        ({"precision": "bf16"}, "precision=bf16", True),
        ({"stored": {"a_later_flag": 3}}, "a_later_flag=3", True),
        ({"env_name": "equivariant"}, "equivariant", False),
        ({"matrix_type": "symmetric"}, "symmetric", False),
        ({"generator": "truncated_gaussian"}, "truncated_gaussian", False),
        ({"max_input_coeff": 2}, "[-2, 2]", False),
        ({"eval_norm": "max"}, "eval_norm=max", False),
        ({"eval_seed": 4}, "eval_seed=4", False),
    ],
)
def test_other_flags_split_rows_and_only_equal_tests_are_ranked(tmp_path, change, shown, ranked):
    add(tmp_path / "x/a", 60.0)
    add(tmp_path / "x/b", 70.0, seed=1, **change)
    assert sorted(line["accuracy"] for line in report(tmp_path)) == ["60", "70"]
    (first,), (second,) = ([line for line in cells(tmp_path) if f"{share}.00 [" in line[3]] for share in (60, 70))
    assert shown in " ".join(second) and shown not in " ".join(first)
    assert (first[3].startswith("**"), second[3].startswith("**")) == (False, ranked)


def test_folders_are_experiments_unless_taken_together(tmp_path):
    add(tmp_path / "x/a", 60.0)
    add(tmp_path / "y/a", 70.0, seed=1)
    assert [(line["experiment"], line["accuracy"]) for line in report(tmp_path)] == [("x", "60"), ("y", "70")]
    assert [line["accuracy"] for line in report(tmp_path, together=True)] == ["65"]
    assert [line["accuracy"] for line in report(tmp_path / "y/a")] == ["70"]


def test_a_sweeps_record_shows_what_is_missing(tmp_path):
    (tmp_path / "x.json").write_text(json.dumps({"dimension": [3, 5], "encoding": ["P10", "FP15"]}))
    jobs = expand(tmp_path / "x.json", {"dump_path": str(tmp_path)})
    write_plans(jobs)
    add(jobs[0].path, **jobs[0].flags | {"stored": {"poly_degree": 8}})
    add(jobs[3].path, None, **jobs[3].flags | {"stored": {"poly_degree": 8}})
    assert [(line["size"], line["encoding"], line["status"], line["flags"]) for line in report(tmp_path)] == [
        ("3x3", "P10", "finished", ""),
        ("3x3", "FP15", "missing", ""),
        ("5x5", "P10", "missing", ""),
        ("5x5", "FP15", "unfinished", ""),
    ]


def table(root, *words):
    assert main(["report", str(root), "--max_plots", "0", *words]) == 0
    lines = (root / "report-tables/x-table.tex").read_text().splitlines()
    return [[cell.strip() for cell in line.removesuffix("\\\\").split("&")] for line in lines if "&" in line]


def test_any_flags_lay_out_a_table(tmp_path):
    for index, (size, encoding, seed) in enumerate(product((10, 5), ("FP15", "P10"), (0, 1))):
        add(tmp_path / f"x/{index}", 10.0 * index, dimension=size, encoding=encoding, seed=seed)
    layout = ["--rows", "dimension", "--columns", "encoding", "--digits", "1"]
    assert table(tmp_path, *layout, "--spread", "deviation", "--rename", "FP15:one token") == [
        ["dimension", "P10", "one token"],
        [r"5$\times$5", r"\textbf{65.0 $\pm$ 7.1}", r"45.0 $\pm$ 7.1"],
        [r"10$\times$10", r"\textbf{25.0 $\pm$ 7.1}", r"5.0 $\pm$ 7.1"],
    ]
    head, first, *_ = table(tmp_path, "--rows", "dimension,encoding", "--spread", "none")
    assert head == ["dimension", "encoding", r"5\%", r"2\%", r"1\%", r"0.5\%"] and first[2] == r"\textbf{65.00}"
    assert len(table(tmp_path, "--rows", "dimension")) == 5  # encodings are not averaged as if they were seeds
    assert len(table(tmp_path, "--rows", "dimension,encoding", "--columns", "seed")[0]) == 4
    assert main(["report", str(tmp_path), "--rows", "dimensoin"]) == 2


def test_curves_have_bands_and_give_the_samples_to_an_accuracy(tmp_path):
    add(tmp_path / "x/a", 60.0, epochs=4)
    add(tmp_path / "x/b", 100.0, epochs=4, seed=1)
    found = charts(tmp_path)
    ((series,),) = found["curves-time"].panels.values()
    assert [list(part) for part in (series.x, series.y, series.high)] == [
        [1, 2, 3, 4],
        [20, 40, 60, 80],
        [25, 50, 75, 100],
    ]
    assert list(found["loss"].panels["sign 3×3"][0].y) == [0, -1, -2, -3]
    assert report(tmp_path, reach=45)[0]["samples_to_reach"] == "2500"
    report(tmp_path, reach=90)
    assert cells(tmp_path)[1][-1] == "not reached"


@pytest.mark.parametrize("name", ["report.md", "report.tex", "report.csv"])
def test_a_users_own_file_is_never_replaced(tmp_path, capsys, name):
    add(tmp_path / "x/a", score={"redrawn": 66.1})
    (tmp_path / name).write_text("mine")
    assert main(["report", str(tmp_path)]) == 2
    assert name in capsys.readouterr().err and (tmp_path / name).read_text() == "mine"
    (tmp_path / name).unlink()
    assert report(tmp_path) == report(tmp_path) and "66.1%" in page(tmp_path)


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ({"operation": "matrix_exponential", "encoding": "P10"}, ("93.63", "98.52", "direct")),
        ({"dimension": 5, "output_encoding": "FP15"}, ("", "97.77", "direct")),
        ({"operation": "matrix_logarithm", "complex_targets": "real_part"}, ("92.89", "92.89", "rough")),
        ({"operation": "matrix_logarithm"}, None),
        ({"dimension": 4}, None),
        ({"min_dimension": 2}, None),
        ({"matrix_type": "symmetric"}, None),
        ({"generator": "gaussian"}, None),
        ({"max_input_coeff": 1}, None),
        ({"min_input_coeff": 1}, None),
        ({"noisy_input": True}, None),
        ({"eval_norm": "d2"}, None),
        ({"encoding": "float,5,1000"}, None),
        ({"env_name": "equivariant"}, None),
        ({"stored": {"data": "mine.npy"}}, None),
    ],
)
def test_the_thesis_stands_only_beside_its_own_protocol(tmp_path, flags, expected):
    add(tmp_path / "x/a", **flags)
    (line,) = report(tmp_path)
    found = line["thesis_same_encoding"], line["thesis_best_encoding"], line["thesis_comparison"]
    assert found == (expected or ("", "", ""))
    assert ("thesis, best encoding" in page(tmp_path)) == bool(expected)
    assert ("Padmanabhan" in page(tmp_path)) == bool(expected)
    assert ("(rough)" in page(tmp_path)) == (found[2] == "rough")


def test_every_thesis_figure_matches_its_source(tmp_path):
    if not (source := ROOT.parent / "shared/thesis_tables.csv").exists():
        pytest.skip("the thesis's tables are absent")
    expected = {}
    for index, cell in enumerate(csv.DictReader(source.read_text().splitlines())):
        size, operation, encoding = cell["dimension"], cell["operation"], cell["encoding"]
        stored = {"complex_targets": "real_part"}
        add(tmp_path / f"x/{index}", stored=stored, operation=operation, dimension=size, encoding=encoding)
        expected |= {(size, operation, encoding, t): float(cell[f"tol_{t}"]) for t in TOLERANCES}
    lines = report(tmp_path, TOLERANCES)
    assert len(lines) == len(expected)
    for line in lines:
        peers = {name: expected[line["size"][0], line["operation"], name, line["tolerance"]] for name in ENCODINGS}
        assert float(line["thesis_same_encoding"]) == peers[line["encoding"]]
        assert float(line["thesis_best_encoding"]) == max(peers.values())


def test_the_beam_is_a_separate_line(tmp_path):
    add(tmp_path / "x/a", 60.0, beam_size=5, score={"beam_size": 5, "any_in_beam": dict.fromkeys(TOLERANCES, 90.0)})
    assert report(tmp_path)[0]["accuracy"] == "60"
    assert cells(tmp_path)[2][2:4] == ["any of 5 in the beam", "90.00"]


@pytest.mark.parametrize("name", ["config.json", "result.json"])
@pytest.mark.parametrize("content", [b"{\n", b"[1]\n", b"\xff\n", b'{"format": 99}\n', b'{"flags": 1, "score": 1}\n'])
def test_a_damaged_run_is_named_and_stops_nothing(tmp_path, name, content):
    add(tmp_path / "x/good", 60.0)
    add(tmp_path / "x/bad", 70.0, dimension=4, epochs=2)
    (tmp_path / "x/bad" / name).write_bytes(content)
    assert [line["status"] for line in report(tmp_path)] == ["finished", *["damaged"] * (name == "result.json")]
    assert f"x/bad/{name}" in page(tmp_path) and str(tmp_path) not in page(tmp_path)


def test_data_files_are_told_apart_without_their_folders(tmp_path):
    for name in "ab":
        add(tmp_path / "x" / name, stored={"data": f"/private/{name}/k.npy", "reload_model": "/private/start"})
    assert [line["distribution"] for line in report(tmp_path)] == ["from k.npy", "from k.npy (2)"]
    for path in tmp_path.glob("report.*"):
        assert b"private" not in path.read_bytes() and bytes(tmp_path) not in path.read_bytes()


def lawt_start(**changes):
    params = {"amp": 2, "beam_size": 1, "command": "python train.py --x 'y: z'", "dump_path": "/private/x"}
    params |= {"enc_emb_dim": 512, "dec_emb_dim": 512, "n_enc_layers": 8, "n_dec_layers": 1, "env_name": "numeric"}
    params |= {"epoch_size": 300000, "eval_size": 10000, "float_tolerance": 0.05, "more_tolerance": "0.02,0.01"}
    params |= {"generator": "gaussian", "max_input_coeff": 5, "min_dimension": 3, "max_dimension": 3, "reload_data": ""}
    params |= {"input_encoding": "floatsymbol,2", "output_encoding": "floatsymbol,2", "operation": "matrix_sign"}
    prefix = "INFO - 03/01/25 10:00:00 - 0:00:00 - "
    listed = f"\n{' ' * len(prefix)}".join(f"{name}: {value}" for name, value in sorted((params | changes).items()))
    weights = "".join(f"{prefix}Number of parameters ({part}): 1500000\n" for part in ("encoder", "decoder"))
    return f"{prefix}============ Initialized logger ============\n{prefix}{listed}\n\n{weights}"


def lawt_epoch(epoch, clock, share):
    keys = ("beam_acc", "additional_1", "additional_2")
    scores = {f"valid_numeric_{key}": share - index for index, key in enumerate(keys)}
    return f"INFO - 03/02/25 11:00:00 - {clock} - __log__:{json.dumps({'epoch': epoch} | scores)}\n"


def test_lawt_logs(tmp_path):
    resumed = lawt_start() + lawt_epoch(0, "1 day, 1:00:00", 40) + lawt_start() + lawt_epoch(1, "2:00:00", 80)
    logs = {
        "a": resumed + lawt_epoch(2, "4:00:00", 90)[:-20],
        "b": lawt_start(beam_size=4, world_size=2) + lawt_epoch(0, "0:01:00", 10),
        "c": lawt_start(),
        "d": "INFO - 2025-03-01 10:00:00,000 - writing samples\n",
    }
    for name, text in logs.items():
        (tmp_path / name / "1").mkdir(parents=True)
        (tmp_path / name / "1/train.log").write_text(text)
    a, b, c = report(tmp_path, ("0.01", ""))
    assert (a["accuracy"], a["samples"], a["seconds"], a["weights"]) == ("78", "600000", str(27 * 3600), "3000000")
    assert (a["distribution"], a["thesis_same_encoding"]) == ("general, uniform in [-5, 5]", "62.39")
    assert (a["scored_on"], a["thesis_model"]) == ("validation, any in beam", "same")
    assert (b["samples"], b["thesis_best_encoding"], c["status"]) == ("300000", "", "unfinished")
    assert cells(tmp_path)[1][2] == "LAWT B1999, validation, any in beam"
    assert list(charts(tmp_path / "a")["curves"].panels["sign 3×3"][0].y) == [38, 78]


def test_training_size_bands(tmp_path):
    errors = {32: (0.5, 0.1, 0.3), 64: (0.04, 0.01, 0.02)}
    for size, seed in product(errors, range(3)):
        flags = {"env_name": "mlp", "train_size": size, "max_epoch": 640 // size, "seed": seed}
        add(tmp_path / f"x/{size}-{seed}", score=frobenius(errors[size][seed]), **flags)
        if not seed:
            add(tmp_path / f"x/{size}-one", score=frobenius(0.6), dimension=4, **flags)
    (kind, chart), *others = charts(tmp_path).items()
    seeds, single = chart.panels["sign"]
    assert (kind, others, list(seeds.x)) == ("size", [], [32, 64])
    assert seeds.label.endswith("over seeds") and single.label.endswith("over test matrices")
    assert seeds.y == pytest.approx([stats.gmean(trials) for trials in errors.values()])
    assert seeds.high == pytest.approx([stats.gmean(trials) * stats.gstd(trials) for trials in errors.values()])
    assert (single.low[0], single.y[0], single.high[0]) == pytest.approx((0.1, 0.3, 0.9))


def add_laws(folder):
    flags = {"operation": "eigenvalues", "eigen_test_distribution": "semicircle"}
    for law, own, other in (("laplace", 10.0, 20.0), ("semicircle", 30.0, 40.0)):
        score = {"other_sets": {"laplace": {"count": 1000, "accuracy": {"0.05": other}}}}
        add(folder / law, own, score=score, eigen_distribution=law, additional_test_distributions="laplace", **flags)


def test_the_heat_map_is_training_law_by_test_law(tmp_path):
    add_laws(tmp_path / "x")
    chart = charts(tmp_path)["transfer"]
    (panel,) = chart.panels.values()
    assert chart.ticks == ["laplace", "semicircle"]
    assert {series.label: series.y for series in panel} == {"laplace": [20, 10], "semicircle": [40, 30]}


def test_mean_squared_error_by_epoch_has_its_floor(tmp_path):
    add(tmp_path / "x/a", env_name="cnn", epochs=3)
    ((series,),) = charts(tmp_path)["mse"].panels.values()
    assert (list(series.x), list(series.y), series.floor) == ([1, 2, 3], [1, 0.5, 0.25], 0.7)


@pytest.fixture(scope="module")
def drawn(tmp_path_factory):
    """Every kind of plot, and hostile text in a formula and in a folder's name."""
    root = tmp_path_factory.mktemp("report")
    for name, encoding in enumerate(ENCODINGS[:2]):
        stored = {"operation": "matrix_function", "function": HOSTILE}
        add(root / f"@_50% & $x^$/{name}", 50.0 + name, stored=stored, epochs=2, encoding=encoding)
        add(root / f"mlp/{name}", env_name="mlp", train_size=32 << name)
    add(root / "cnn/a", env_name="cnn", epochs=2)
    add_laws(root / "laws")
    write_report(root, rows=["operation"], columns=["encoding", "tolerance"])
    return root


def test_plots_are_linked_and_stale_ones_are_removed(drawn, tmp_path):
    links = re.findall(r"!\[.*?\]\((.*?)\)", page(drawn))
    assert {link.rsplit("-", 1)[1] for link in links} == {
        f"{kind}.png" for kind in ("accuracy", "curves", "loss", "time", "transfer", "mse", "size")
    }
    for link in links:
        assert (drawn / link).read_bytes().startswith(b"\x89PNG")
        assert (drawn / link).with_suffix(".pdf").read_bytes().startswith(b"%PDF")
    copy = shutil.copytree(drawn, tmp_path / "copy")
    (copy / "report-figures/mine.png").touch()
    write_report(copy, max_plots=1)
    kept = sorted(path.name for path in (copy / "report-figures").iterdir())
    assert kept == ["mine.png", "mlp-size.pdf", "mlp-size.png"] and f"Plots left out: {len(links) - 1}" in page(copy)
    assert (copy / "report-figures/mlp-size.pdf").read_bytes() == (drawn / "report-figures/mlp-size.pdf").read_bytes()


def test_hostile_text_stays_text_in_csv(drawn):
    with (drawn / "report.csv").open(encoding="utf-8", newline="") as file:
        lines = list(csv.reader(file))
    assert f"'{HOSTILE}" in lines[1]
    assert not any(cell.startswith(("=", "+", "-", "@")) for line in lines for cell in line)


def test_hostile_text_stays_text_in_markdown(drawn):
    from xml.etree import ElementTree

    html = pytest.importorskip("markdown").markdown(page(drawn), extensions=["tables"])
    tree = ElementTree.fromstring(f"<body>{html}</body>")
    assert tree.find("h2").text == "@_50% & $x^$"
    first = tree.findall("table")[1].find("tbody/tr")
    assert first[1].text.startswith(HOSTILE.replace("\n", " ")) and first[3].text.startswith("50.00")


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="pdflatex is absent")
def test_the_latex_compiles_with_hostile_text(drawn):
    fragments = "".join(rf"\input{{report-tables/{path.stem}}}\par" for path in drawn.glob("report-tables/*"))
    document = (drawn / "report.tex").read_text(encoding="utf-8")
    (drawn / "paper.tex").write_text(document.replace(r"\end{document}", rf"{fragments} \end{{document}}"), "utf-8")
    command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=drawn, capture_output=True, text=True, errors="replace", timeout=120)
    assert done.returncode == 0, done.stdout[-2000:]
    assert r"1 \% b \& c \textbar{} d" in (drawn / "report.tex").read_text(encoding="utf-8")


def test_the_command_needs_no_torch(tmp_path):
    add(tmp_path / "x/a")
    code = "import sys; from src.commands import main; sys.exit(main(sys.argv[1:]) or 'torch' in sys.modules)"
    done = subprocess.run([sys.executable, "-c", code, "report", tmp_path], cwd=ROOT, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert [Path(line).name for line in done.stdout.splitlines()[:3]] == ["report.md", "report.tex", "report.csv"]


@pytest.mark.parametrize(("name", "cause"), [("", "no readable run"), ("absent", "is not a folder")])
def test_a_folder_without_runs_is_refused(tmp_path, capsys, name, cause):
    assert main(["report", str(tmp_path / name)]) == 2
    assert cause in capsys.readouterr().err and not list(tmp_path.iterdir())

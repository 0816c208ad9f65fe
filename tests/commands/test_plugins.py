"""The example plug-in, through the commands as a user runs them: each in a process of its own."""

import json
import subprocess
import sys

import pytest


@pytest.fixture
def matfun(root):
    def run(*arguments, status=0):
        done = subprocess.run(
            [sys.executable, "-m", "src", *map(str, arguments)], cwd=root, capture_output=True, text=True
        )
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    return run


def test_all_five_registrations_work_in_a_sweep_and_only_when_asked_for(matfun, tiny, tmp_path):
    plugin = ["--plugin", "examples/plugin.py"]
    task = {"operation": "gram", "matrix_type": "integer", "dimension": 2, "eval_size": 100, "max_epoch": 1}
    runs = [
        task | {"env_name": "square", "epoch_size": 30_000, "batch_size": 64},
        task | {"env_name": "robust", "train_size": 64},
        {name: value for name, value in tiny("numeric").items() if name != "dump_path"} | task | {"encoding": "hex"},
    ]
    (tmp_path / "mine.json").write_text(json.dumps([{name: [value] for name, value in run.items()} for run in runs]))
    matfun("sweep", tmp_path / "mine.json", *plugin, "--dump_path", tmp_path, "--jobs", 1)

    by_env = {
        json.loads(path.read_text())["flags"]["env_name"]: path.parent for path in tmp_path.glob("*/*/config.json")
    }
    assert by_env.keys() == {"square", "robust", "numeric"}
    assert "pass --plugin" in matfun("evaluate", by_env["square"], status=2)
    score = json.loads(matfun("evaluate", by_env["square"], *plugin, "--json").splitlines()[0])
    assert score["accuracy"]["0.05"] > 90 > score["floor"]["0.05"]

    matfun("report", tmp_path, "--max_plots", 0)
    assert all(word in (tmp_path / "report.md").read_text() for word in ("gram", "square", "robust", "hex"))

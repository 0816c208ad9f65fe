"""What a command adds to the Python call that it makes: starting, reading, checking and writing."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from ...api.evaluation import evaluate
from ...api.loading import load
from ...api.training import train
from ..sweep.worker import MODULE, python_path
from . import Row, seconds
from .setup import silenced


def _python(*words: object) -> None:
    environment = os.environ | {"PYTHONPATH": python_path()}
    subprocess.run([sys.executable, "-P", *map(str, words)], env=environment, check=True, capture_output=True)


def _cases(folder: Path, quick: bool) -> Iterator[Row]:
    start = seconds(lambda: _python("-c", "import torch"), quick)

    def case(name: str, words: list[object], call: Callable[[], object]) -> Row:
        ours = seconds(lambda: _python("-m", MODULE.partition(".")[0], *words), quick)
        with silenced():
            return name, ours, start + seconds(call, quick)

    def prediction(model: str, n: int, count: int) -> Row:
        np.save(folder / "x.npy", x := np.random.default_rng(0).uniform(-5, 5, (count, n, n)))
        words: list[object] = ["predict", f"{model}-{n}x{n}", folder / "x.npy", "--raw"]
        words += ["--output", folder / "y.npy"]
        return case(f"predict {words[1]}, {count}", words, lambda: load(f"{model}-{n}x{n}").predict(x, raw=True))

    yield prediction("exp", 3, 1)
    if quick:
        return
    for model, n in ("exp", 3), ("sign", 3), ("sign", 5), ("log", 5):
        yield prediction(model, n, 10**6)
    yield case("evaluate sign-5x5", ["evaluate", "sign-5x5"], lambda: evaluate("sign-5x5"))
    flags = {"dump_path": str(folder), "epoch_size": 51_200, "max_epoch": 1}
    words = [word for name, value in flags.items() for word in (f"--{name}", value)]
    yield case("train 100 updates", ["train", *words], lambda: train(progress=False, **flags))


def measure(quick: bool) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        yield from _cases(Path(folder), quick)

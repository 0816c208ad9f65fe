"""Untrained models to time."""

from pathlib import Path
from typing import Any

from ...api.model import Model, build
from ...api.settings import resolve
from ...runtime.machine import Machine
from ...training.datasets import Synthetic


def fresh(**flags: Any) -> tuple[Model, Synthetic]:
    config = resolve({"seed": 0} | flags)
    dataset, machine = Synthetic(config), Machine.choose(config.machine, config.run.env_name == "numeric")
    return Model(*build(config, dataset.domain(), machine, None), machine, Path()), dataset

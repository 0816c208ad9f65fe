"""One update: what it skips, what it waits for, and its compiled form."""

import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from src.experiments.bench.setup import fresh
from src.model.mixture import Mixture
from src.training.updater import Updater

needs_compiler = pytest.mark.skipif(not shutil.which(os.environ.get("CXX", "g++")), reason="there is no C++ compiler")


def prepared(flags):
    model, dataset = fresh(**flags, device="cpu")
    batch = model.env.encode(dataset.problem.draw(np.random.default_rng(0), flags["batch_size"])[0])
    return Updater(model.env, model.network, model.machine), batch


def flat(updater):
    return torch.nn.utils.parameters_to_vector(updater.parameters).detach()


@pytest.mark.parametrize("optimizer", ["adam", "matrix", "sgd"])
def test_an_update_that_overflows_leaves_no_trace(tiny, optimizer):
    flags = tiny("mlp", optimizer=optimizer, clip_grad_norm=1)
    (hit, batch), (spared, _) = prepared(flags), prepared(flags)
    start, wild = flat(hit), batch._replace(tensors=(batch.tensors[0] * 1e38, batch.tensors[1]))
    for updater in (hit, spared):
        updater([batch], 500, 0)
    assert not hit([wild], 500, 0).isfinite()
    for updater in (hit, spared):
        assert updater([batch], 500, 0).isfinite()
    assert torch.equal(flat(hit), flat(spared))
    assert not torch.equal(flat(hit), start)


class Waits(TorchDispatchMode):
    """Records the operators that would wait for a GPU, apart from reads of a plain Python number."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags):
            masks = func is torch.ops.aten.index.Tensor and any(i.dtype == torch.bool for i in args[1])
            self.seen += [func] * (masks or func is not torch.ops.aten.index.Tensor)
        return func(*args, **(kwargs or {}))


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize(("optimizer", "waits"), [("adam_warmup", False), ("sgd", True)])
def test_the_token_transformer_with_adam_never_waits_for_the_device(tiny, precision, optimizer, waits):
    updater, batch = prepared(tiny("numeric", dimension=2, precision=precision, optimizer=optimizer))
    updater([batch], 0, 0)
    with Waits() as record:
        updater([batch], 1, 0)
    assert bool(record.seen) == waits


@pytest.mark.parametrize("env", ["matrix_function", "numeric", "tokens", "equivariant"])
def test_each_loss_compiles_as_one_graph_and_trains_as_it_does_eagerly(tiny, monkeypatch, env):
    """The backend is one that needs no C++ compiler."""
    compile_, flags = torch.compile, tiny(env, dimension=2, optimizer="sgd,lr=0.1")
    monkeypatch.setattr(torch, "compile", lambda f, dynamic, mode: compile_(f, backend="eager", fullgraph=True))
    (compiled, batch), (eager, _) = prepared(flags | {"compile": True}), prepared(flags)
    for step, part in enumerate([batch, batch.take(slice(5)), batch]):
        torch.testing.assert_close(compiled([part], step, 0), eager([part], step, 0))
    torch.testing.assert_close(flat(compiled), flat(eager))


@needs_compiler
def test_the_compiled_mixture_keeps_the_mass_of_a_narrow_interval():
    one = torch.ones(3, 64)
    mixture, half = Mixture((one / 3).log(), 0 * one, one, -99 * one[:1]), torch.logspace(-20, -3, 64)[None]
    mass = torch.compile(Mixture.log_mass)(mixture, half, half, half)
    torch.testing.assert_close(mass, (half / 2).log())  # the logistic density is 1/4 at its centre


@pytest.mark.parametrize("compiler", [pytest.param("present", marks=needs_compiler), "missing"])
def test_compiling_from_the_command_line(tiny, words, root, tmp_path, compiler):
    missing = {"CXX": str(tmp_path / "none"), "TORCHINDUCTOR_CACHE_DIR": str(tmp_path)} if compiler == "missing" else {}
    command = [sys.executable, root / "train.py", *words(tiny("mlp", compile=True, device="cpu"))]
    done = subprocess.run(command, env=os.environ | missing, capture_output=True, text=True)
    assert done.returncode == (2 if missing else 0)
    assert done.stderr.endswith("give --compile false\n") == bool(missing)

"""`model.module` is a plain module, and using a model leaves the process as it was."""

import subprocess
import sys

import numpy as np
import pytest
import torch
from onnx.reference import ReferenceEvaluator

import src

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")  # from inside torch

CASES = {
    "function": ("equivariant", {"operation": "matrix_sine"}),
    "values": ("equivariant", {"operation": "singularvalues"}),
    "mlp": ("mlp", {}),
    "fourier": ("fourier", {}),
    "cnn": ("cnn", {"dimension": 3}),
}


@pytest.fixture(params=CASES)
def model(request, tiny):
    env, flags = CASES[request.param]
    return src.train(**tiny(env, **flags, device="cpu"))


def matrices(*batch):
    return torch.tensor(np.random.default_rng(0).uniform(-1, 1, (*batch, 3, 3)), dtype=torch.float)


def test_it_works_under_torch_func(model):
    module = model.module.double()
    a = matrices(2, 3).double()
    answers = module(a)
    torch.testing.assert_close(torch.func.vmap(torch.func.vmap(module))(a), answers)

    point, direction, step = a[0, 0], a[0, 1], 1e-6
    difference = (module(point + step * direction) - module(point - step * direction)) / (2 * step)
    assert difference.abs().max() > 1e-4
    torch.testing.assert_close(torch.func.jvp(module, (point,), (direction,))[1], difference, atol=1e-6, rtol=1e-5)
    jacobian = torch.func.jacrev(module)(point)
    torch.testing.assert_close((jacobian * direction).sum((2, 3)), difference, atol=1e-6, rtol=1e-5)
    torch.testing.assert_close(torch.func.grad(lambda x: module(x).sum())(point), jacobian.sum((0, 1)))


def test_it_compiles_whole_and_exports_with_a_dynamic_batch(model):
    a = matrices(7)
    expected = torch.tensor(model.predict(a.numpy(), raw=True), dtype=torch.float)
    close = {"atol": 1e-4, "rtol": 1e-3}
    torch.testing.assert_close(torch.compile(model.module, fullgraph=True, backend="eager")(a), expected, **close)
    program = torch.export.export(model.module, (matrices(4),), dynamic_shapes=[{0: torch.export.Dim.DYNAMIC}])
    torch.testing.assert_close(program.module()(a), expected, **close)
    onnx = ReferenceEvaluator(torch.onnx.export(program, verbose=False).model_proto)
    np.testing.assert_allclose(onnx.run(None, {"matrices": a.numpy()})[0], expected, **close)


def test_loading_and_predicting_leave_the_process_alone(root):
    script = """
import ctypes, numpy as np, torch, src
torch.set_num_threads(3)
before = torch.get_rng_state(), np.random.get_state()[1].copy()
opened = []
ctypes.CDLL.__getattr__ = lambda self, name, find=ctypes.CDLL.__getattr__: opened.append(name) or find(self, name)
for name, n in (("exp-3x3", 3), ("tests/stored/format-1", 2)):
    src.load(name, device="cpu").predict(np.eye(n), raw=True)
assert torch.get_num_threads() == 3 and "mallopt" not in opened
assert torch.get_rng_state().equal(before[0]) and (np.random.get_state()[1] == before[1]).all()
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=root, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

"""What only a GPU can show. The CPU, which the other tests hold to outside references, is the reference here."""

import numpy as np
import pytest
import scipy.linalg
import torch

import src
from src.storage.runs import Run

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA device")

MATRICES = np.random.default_rng(0).uniform(-5, 5, (500, 3, 3))


@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("env", ["matrix_function", "numeric", "tokens", "mlp", "fourier", "cnn"])
def test_a_run_learns_on_the_gpu_and_goes_on_on_the_cpu(tiny, env, precision):
    flags = tiny(env, dimension=2, exp_id="a", epoch_size=1600, max_epoch=2, eval_every=1, precision=precision)
    flags |= {"optimizer": "adam,lr=0.003", "anneal": False}
    model = src.train(**flags, device="cuda")
    assert model.machine.precision == precision and next(model.network.parameters()).is_cuda
    src.train(**flags | {"max_epoch": 3, "precision": "fp32"}, device="cpu")
    first, second, third = (record["loss"] for record in Run(model.path).read_metrics())
    assert second < first and third < first


@pytest.mark.parametrize("name", ["exp-3x3", "sin-3x3"])
def test_shipped_models_keep_their_digits_when_the_user_has_tf32_on(name, tf32):
    on_gpu, on_cpu = (src.load(name, device=device).predict(MATRICES, raw=True) for device in ("cuda", "cpu"))
    assert np.median(np.abs(on_gpu - on_cpu).sum((1, 2)) / np.abs(on_cpu).sum((1, 2))) < 1e-5
    assert torch.backends.cuda.matmul.fp32_precision == "tf32"


@pytest.mark.parametrize("env", ["matrix_function", "tokens"])
def test_beams_find_what_the_cpu_finds(tiny, env):
    run = src.train(**tiny(env, encoding="B1999", epoch_size=3200, device="cuda")).path
    on_gpu, on_cpu = (src.load(run, device=d).predict(MATRICES[:50], beam_size=3, raw=True) for d in ("cuda", "cpu"))
    assert np.isclose(on_gpu, on_cpu, rtol=0.02).mean() > 0.8


@pytest.mark.parametrize("n", [3, 40])
def test_a_surrogate_keeps_its_bound_and_its_check_with_tf32_on(n, tf32):
    exp = src.load_surrogate("exp-disc")
    a = np.random.default_rng(n).normal(size=(64, n, n))
    a *= 3 / np.linalg.norm(a, 2, axis=(1, 2), keepdims=True)
    a[0] *= 2
    with pytest.warns(RuntimeWarning):
        answers = exp(torch.tensor(a, dtype=torch.float, device="cuda"))
    assert answers.is_cuda and exp.fallbacks == 1
    truth = scipy.linalg.expm(a)
    errors = np.linalg.norm(answers.cpu().numpy() - truth, 2, axis=(1, 2)) / np.linalg.norm(truth, 2, axis=(1, 2))
    assert errors.max() < 1e-4

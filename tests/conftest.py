from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parent.parent

TINY_TRANSFORMER = {
    "enc_emb_dim": 16,
    "dec_emb_dim": 16,
    "n_enc_layers": 1,
    "n_dec_layers": 1,
    "n_enc_heads": 2,
    "n_dec_heads": 2,
}
TINY_POLYNOMIAL = {"poly_width": 16, "n_poly_layers": 1}
TINY = {
    "matrix_function": TINY_TRANSFORMER | TINY_POLYNOMIAL,
    "numeric": TINY_TRANSFORMER,
    "tokens": TINY_TRANSFORMER,
    "equivariant": TINY_POLYNOMIAL,
    "mlp": {"train_size": 32},
    "fourier": {"train_size": 32},
    "cnn": {"train_size": 32},
}


@pytest.fixture
def root():
    return ROOT


@pytest.fixture
def lawt():
    """Files that LAWT wrote. They are not part of the repository."""
    folder = ROOT.parent / "shared" / "lawt"
    if not folder.is_dir():
        pytest.skip("LAWT's sample files are absent")
    return folder


@pytest.fixture
def tiny(tmp_path):
    """Flags for a run that takes a moment."""

    def flags(env_name="matrix_function", **more):
        small = {
            "batch_size": 16,
            "epoch_size": 32,
            "max_epoch": 1,
            "eval_size": 24,
            "seed": 1,
            "dump_path": str(tmp_path),
        }
        return {"env_name": env_name} | small | TINY[env_name] | more

    return flags


@pytest.fixture
def tf32():
    """As a user who has switched TF32 on."""
    before = torch.backends.cuda.matmul.fp32_precision
    torch.backends.cuda.matmul.fp32_precision = "tf32"
    yield
    torch.backends.cuda.matmul.fp32_precision = before


@pytest.fixture
def words():
    """Flags as a command line."""
    return lambda flags: [word for name, value in flags.items() for word in (f"--{name}", str(value))]

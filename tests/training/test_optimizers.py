import pytest
import torch

from src.config.optimizer import OPTIMIZERS, OptimizerSpec
from src.training.optimizers import build_optimizer, learning_rate
from src.utils import UserError

COSINE = "lr=1,min_lr=0.1,warmup_updates=10,init_period=100,lr_shrink=0.5,lr_shrink_min=0.5"


@pytest.mark.parametrize(
    ("text", "step", "rate"),
    [
        ("adam,lr=1e-4", 0, 1e-4),
        ("adam_warmup,lr=1,warmup_updates=10,warmup_init_lr=0", 4, 0.4),
        ("adam_warmup,lr=1,warmup_updates=10", 4000, 1),
        ("adam_inverse_sqrt,lr=1,warmup_updates=10", 40, 0.5),
        ("matrix,lr=1,warmup_updates=10", 40, 1),
        ("matrix,lr=1,warmup_updates=10,exp_factor=0.25", 160, 0.5),
        (f"adam_cosine,{COSINE}", 60, 0.55),
        (f"adam_cosine,{COSINE}", 110, 0.5),
        (f"adam_cosine,{COSINE},period_mult=2", 210, 0.275),
        (f"adam_smooth_cosine,{COSINE}", 60, 0.1),
        (f"adam_smooth_cosine,{COSINE}", 110, 1),
        (f"adam_smooth_cosine,{COSINE}", 160, 0.05),
    ],
)
def test_schedules(text, step, rate):
    assert learning_rate(OptimizerSpec.parse(text), step) == pytest.approx(rate)


@pytest.mark.parametrize("name", OPTIMIZERS)
def test_each_optimiser_descends(name):
    torch.manual_seed(0)
    model, x = torch.nn.Linear(3, 2), torch.randn(20, 3)
    optimizer, losses = build_optimizer(OptimizerSpec.parse(f"{name},lr=1e-2"), model), []
    for _ in range(10):
        optimizer.zero_grad()
        losses.append(model(x).square().mean())
        losses[-1].backward()
        optimizer.step()
    assert losses[-1] < losses[0]


@pytest.mark.parametrize("text", ["adamm", "adam,rate=1", "adam,lr=fast", "adam,lr=-1", "adam,beta1=1", "adam,lr=nan"])
def test_a_bad_string_is_refused(text):
    with pytest.raises(UserError, match="--optimizer"):
        OptimizerSpec.parse(text)

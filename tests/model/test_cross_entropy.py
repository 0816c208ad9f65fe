import pytest
import torch
import torch.nn.functional as F

from src.model.cross_entropy import log_prob


def case(words, gain=1.0):
    torch.manual_seed(0)
    return torch.nn.Linear(8, words), (gain * torch.randn(7, 8)).requires_grad_(), torch.randint(words, (7,))


@pytest.mark.parametrize("gain", [1, 300])
def test_the_fused_output_layer_has_cross_entropys_value_and_gradients(gain):
    (layer, hidden, targets), weights = case(50, gain), torch.rand(7)
    fused, plain = -log_prob(layer, hidden, targets), F.cross_entropy(layer(hidden), targets, reduction="none")
    torch.testing.assert_close(fused, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss @ weights, [hidden, layer.weight, layer.bias]) for loss in (fused, plain))
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_holds_a_flat_distribution_over_many_words(dtype):
    layer, hidden, targets = case(300_000, 0.01)
    with torch.autocast("cpu", dtype):
        fused = -log_prob(layer, hidden, targets)
    plain = F.cross_entropy(layer(hidden), targets, reduction="none")
    torch.testing.assert_close(fused, plain, atol=0.05, rtol=0)
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), hidden) for x in (fused, plain)), atol=0.02, rtol=0)


def test_half_precision_keeps_the_loss_and_gradient_of_a_nearly_certain_word():
    layer, hidden, _ = case(50, 0.01)
    layer.bias.detach()[3] = 12
    targets = torch.full((7,), 3)
    with torch.autocast("cpu", torch.bfloat16):
        fused = -log_prob(layer, hidden, targets)
    plain = F.cross_entropy(layer(hidden).double(), targets, reduction="none").float()
    assert plain.max() < 1e-3
    torch.testing.assert_close(fused, plain, atol=0, rtol=0.1)  # bf16 holds a logit of 17 bits to 1/16 bit, twice
    torch.testing.assert_close(*(torch.autograd.grad(x.sum(), layer.bias) for x in (fused, plain)), atol=0, rtol=0.1)

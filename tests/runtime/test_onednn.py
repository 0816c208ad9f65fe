import copy

import pytest
import torch
import torch.nn.functional as F

from src.model.cross_entropy import log_prob
from src.runtime import onednn

pytestmark = pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="this torch has no oneDNN")


@pytest.fixture(autouse=True)
def products(monkeypatch):
    """The calls that reach oneDNN, on any CPU."""
    calls, product = [], onednn.product
    monkeypatch.setattr(onednn, "suits_this_cpu", lambda: True)
    monkeypatch.setattr(onednn, "product", lambda *args: calls.append(args) or product(*args))
    return calls


def twins(inputs, bias=True):
    torch.manual_seed(0)
    ours = torch.nn.Sequential(onednn.Linear(inputs, 96, bias), torch.nn.SiLU(inplace=True), onednn.Linear(96, 40))
    return copy.deepcopy(ours).double(), ours


@pytest.mark.parametrize(("inputs", "bias"), [(48, True), (81, False)])
@pytest.mark.parametrize("layout", ["rows", "grid", "transposed", "strided"])
def test_layers_have_the_values_and_gradients_of_double_precision(products, inputs, bias, layout):
    exact, network = twins(inputs, bias)
    x = {
        "rows": torch.randn(2700, inputs),
        "grid": torch.randn(300, 9, inputs),
        "transposed": torch.randn(300, inputs, 9).mT,
        "strided": torch.randn(2700, 2 * inputs)[:, :inputs],
    }[layout].requires_grad_()
    with onednn.enabled():
        ours, theirs = network(x), exact(x.double())
    torch.testing.assert_close(ours, theirs.float())
    gradients = [
        torch.autograd.grad(y.sin().sum(), [x, *net.parameters()]) for y, net in ((ours, network), (theirs, exact))
    ]
    torch.testing.assert_close(*gradients, check_dtype=False, atol=1e-3, rtol=1e-4)
    assert len(products) == 6


def test_the_output_layer_has_cross_entropys_value_and_gradients(products):
    torch.manual_seed(0)
    layer, hidden, targets = torch.nn.Linear(40, 500), torch.randn(300, 40).requires_grad_(), torch.randint(500, (300,))
    with onednn.enabled():
        ours = log_prob(layer, hidden, targets)
    theirs = -F.cross_entropy(layer(hidden), targets, reduction="none")
    torch.testing.assert_close(ours, theirs)
    torch.testing.assert_close(*(torch.autograd.grad(y.sum(), [hidden, *layer.parameters()]) for y in (ours, theirs)))
    assert len(products) == 3


def test_outside_the_block_a_layer_is_torchs_own(products):
    with onednn.enabled():
        _, network = twins(48)
    network(torch.randn(2700, 48))
    assert not products

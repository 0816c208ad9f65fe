import numpy as np
import pytest
import sympy
import torch

from src.model.equivariant import EquivariantNet, characteristic_terms
from src.training.soap import Soap

OUTPUTS = ["matrix", "values", "roots"]


def network(output):
    """Perturbed, so that the layers that start at zero take part."""
    torch.manual_seed(0)
    net = EquivariantNet(output, width=16, layers=2, scale=1.0)
    for parameter in net.parameters():
        parameter.data += 0.05 * torch.randn_like(parameter)
    return net


def valid_input(output, a):
    return {"matrix": a, "values": (a + a.mT) / 2, "roots": a.mT @ a}[output]


def test_characteristic_terms_match_sympy():
    a = sympy.Matrix(np.random.default_rng(0).integers(-3, 4, (5, 5)))
    c, basis = characteristic_terms(torch.tensor(np.array(a, dtype=float))[None])
    assert c[0].tolist() == [int(x) for x in a.charpoly().all_coeffs()]
    assert basis[0, -1].tolist() == np.array(a.adjugate(), dtype=float).tolist()


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("n", [1, 2, 5, 8, 12])
def test_commutes_with_similarity_and_transposition(output, n):
    net = network(output).double()
    a, x = torch.randn(2, 6, n, n, dtype=torch.float64)
    a = valid_input(output, a * torch.tensor([0.1, 0.5, 1, 1, 2, 8])[:, None, None])
    x = x + n**0.5 * 2 * torch.eye(n)
    plain = net(a)
    for move in (lambda m: x @ m @ x.inverse(), lambda m: m.mT):
        moved = net(move(a))
        expected = move(plain.answer) if output == "matrix" else plain.answer
        channels = move(plain.channels.transpose(0, 1)).transpose(0, 1)
        for got, want in zip(moved, (expected, channels, plain.summary), strict=True):
            error, size = (got - want).flatten(1).abs().amax(1), want.flatten(1).abs().amax(1)
            assert (error <= 1e-7 * size + 1e-12).all()


@pytest.mark.parametrize("output", OUTPUTS)
@pytest.mark.parametrize("n", [1, 3, 9, 100])
def test_is_finite_on_degenerate_and_extreme_input(output, n):
    net = network(output)
    eye, a = torch.eye(n), torch.randn(n, n)
    tame = [0 * eye, eye, -5 * eye, torch.ones(n, n), a.triu(1), eye.roll(1, 0), a]
    inputs = valid_input(output, torch.stack([*tame, 1e-12 * a, 1e6 * a, 1e6 * eye, 1e6 * a.triu(1)]))
    features = net(inputs.requires_grad_())
    assert features.answer.shape == (inputs.shape if output == "matrix" else (len(inputs), n))
    assert features.channels.shape == (len(inputs), net.n_channels, n, n)
    assert features.summary.shape == (len(inputs), 16)
    assert all(part.isfinite().all() for part in features)
    features.answer[: len(tame)].sum().backward()
    assert inputs.grad[: len(tame)].isfinite().all()


@pytest.mark.parametrize("output", OUTPUTS)
def test_gradient_matches_finite_differences(output):
    net = network(output).double()
    a = torch.randn(2, 3, 3, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda m: net(valid_input(output, m)).answer, a)


@pytest.mark.parametrize("output", ["values", "roots"])
def test_spectra_ascend_and_scale_with_the_matrix(output):
    net = network(output).double()
    a = torch.randn(8, 6, 6, dtype=torch.float64)
    values = net(valid_input(output, a)).answer
    assert (values.diff() >= 0).all()
    torch.testing.assert_close(net(valid_input(output, 300 * a)).answer, 300 * values)


@pytest.mark.parametrize(
    ("output", "reference"),
    [
        ("matrix", torch.linalg.matrix_exp),
        ("values", lambda a: torch.linalg.eigvalsh(a + a.mT) / 2),
        ("roots", lambda a: torch.linalg.svdvals(a).flip(1)),
    ],
)
def test_learns(output, reference):
    def errors(count):
        a = torch.randn(count, 3, 3)
        target = reference(a).flatten(1)
        return (net(valid_input(output, a)).answer.flatten(1) - target).abs().sum(1) / target.abs().sum(1)

    torch.manual_seed(0)
    net, steps = EquivariantNet(output, width=24, layers=2, scale=1.0, points=8), 300
    optimizer = Soap(net.parameters(), lr=0.01)
    for step in range(steps):
        optimizer.param_groups[0]["lr"] = 0.01 * min(step / 20, 1 - step / steps)
        optimizer.zero_grad()
        (errors(128) + 0.02).log().mean().backward()
        optimizer.step()
    assert errors(1000).median() < 0.015

import torch
import torch.nn.functional as F

from src.model.token_transformer import Stack, TokenTransformer


def test_the_fused_output_layer_has_cross_entropys_value_and_gradients():
    torch.manual_seed(0)
    model = TokenTransformer(Stack(50, 8, 1, 2, 0, 0, False), Stack(50, 8, 1, 2, 0, 0, False, 8), tied=True)
    hidden, targets, weights = torch.randn(7, 8, requires_grad=True), torch.randint(50, (7,)), torch.rand(7)
    proj = model.decoder.proj
    fused, plain = model.surprise(hidden, targets), F.cross_entropy(proj(hidden), targets, reduction="none")
    torch.testing.assert_close(fused, plain)
    torch.testing.assert_close(
        *(torch.autograd.grad(loss @ weights, [hidden, proj.weight, proj.bias]) for loss in (fused, plain))
    )


def test_sinusoidal_positions_follow_the_formula_and_are_fixed():
    table = Stack(5, 4, 1, 2, 0, 0, True).position_embeddings.weight
    three = torch.tensor(3.0)
    torch.testing.assert_close(
        table[3], torch.stack([three.sin(), three.cos(), (three / 100).sin(), (three / 100).cos()])
    )
    assert not table.requires_grad

import io

import torch

from src.training.soap import MAX_SIDE, Soap

SHAPES = [(6, 4), (6, 4), (4, 6), (3, 2, 2, 2), (1, 5), (MAX_SIDE + 1, 2), (5,), (5,), ()]


def parameters(shapes=SHAPES):
    generator = torch.Generator().manual_seed(0)
    return [torch.randn(shape, generator=generator, dtype=torch.float64).requires_grad_() for shape in shapes]


def descend(optimizers, params, steps):
    for step in steps:
        generator = torch.Generator().manual_seed(step)
        for p in params:
            p.grad = p.detach() + torch.randn(p.shape, generator=generator, dtype=p.dtype)
        for optimizer in optimizers:
            optimizer.step()


def test_vectors_and_plain_groups_follow_adam_and_do_not_decay():
    ours, theirs = parameters([(6, 4), (5,), ()]), parameters([(6, 4), (5,), ()])
    settings = {"lr": 0.01, "betas": (0.9, 0.99), "eps": 1e-12, "weight_decay": 0.1}
    groups = [{"params": ours[:1], "matrix": False}, {"params": ours[1:]}]
    descend([Soap(groups, **settings)], ours, range(30))
    descend([torch.optim.Adam(theirs, **settings | {"weight_decay": 0})], theirs, range(30))
    torch.testing.assert_close(ours, theirs)


def test_a_matrix_decays_by_the_rate_times_the_weight_decay():
    (matrix,), (start,) = parameters([(6, 4)]), parameters([(6, 4)])
    matrix.grad = torch.zeros_like(matrix)
    Soap([matrix], lr=0.1, weight_decay=0.5).step()
    torch.testing.assert_close(matrix, 0.95 * start)


def test_stacking_does_not_couple_parameters():
    together, apart = parameters([(4, 4)] * 3), parameters([(4, 4)] * 3)
    descend([Soap(together, 0.01)], together, range(45))
    descend([Soap([p], 0.01) for p in apart], apart, range(45))
    torch.testing.assert_close(together, apart)


def test_resumes_bit_for_bit():
    straight, first = parameters(), parameters()
    descend([Soap(straight, 0.01)], straight, range(50))
    optimizer, file = Soap(first, 0.01), io.BytesIO()
    descend([optimizer], first, range(27))
    torch.save(optimizer.state_dict(), file)
    file.seek(0)
    second = [p.detach().clone().requires_grad_() for p in first]
    optimizer = Soap(second, 0.01)
    optimizer.load_state_dict(torch.load(file, weights_only=True))
    descend([optimizer], second, range(27, 50))
    torch.testing.assert_close(second, straight, rtol=0, atol=0)


def test_missing_gradients_zero_gradients_and_a_zero_rate_move_nothing():
    params = parameters([(6, 4)] * 3 + [(5,)])
    optimizer = Soap(params, 0.01)
    params[1].grad = torch.zeros_like(params[1])
    descend([optimizer], params[2:3], range(25))
    unmoved = [torch.equal(p, start) for p, start in zip(params, parameters([(6, 4)] * 3 + [(5,)]), strict=True)]
    assert unmoved == [True, True, False, True]
    before = [p.detach().clone() for p in params]
    optimizer.param_groups[0]["lr"] = 0.0
    descend([optimizer], params, range(3))
    torch.testing.assert_close(params, before, rtol=0, atol=0)


def test_beats_adam_on_an_ill_conditioned_regression():
    def final_loss(kind):
        torch.manual_seed(0)
        left, right = torch.linalg.qr(torch.randn(2, 12, 12)).Q * torch.logspace(0, -2, 12)[:, None]
        target, weight = torch.randn(12, 12), torch.zeros(12, 12, requires_grad=True)
        optimizer = kind([weight], lr=0.1)
        for step in range(300):
            optimizer.param_groups[0]["lr"] = 0.1 * (1 - step / 300)
            optimizer.zero_grad()
            loss = (left @ (weight - target) @ right.T).square().sum()
            loss.backward()
            optimizer.step()
        return loss.item()

    assert final_loss(Soap) < final_loss(torch.optim.Adam) / 10

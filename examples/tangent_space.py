"""Classifying covariances by their logarithms, with a spatial filter that is trained through the logarithm."""

import matfun
import torch
import torch.nn.functional as F

CHANNELS, FILTERS, STEPS_IN_TIME = 8, 3, 60
torch.manual_seed(0)
source = F.normalize(torch.randn(CHANNELS, 1), dim=0)


def recordings(count):
    """Covariances of white noise. In class 1, one hidden source is added to it."""
    labels = torch.randint(2, (count,))
    signals = torch.randn(count, CHANNELS, STEPS_IN_TIME)
    signals += 1.5 * labels[:, None, None] * source * torch.randn(count, 1, STEPS_IN_TIME)
    return signals @ signals.mT / STEPS_IN_TIME, labels


log = matfun.load_surrogate("log-100")  # for any scale, up to a condition number of about 100
filters = torch.nn.utils.parametrizations.orthogonal(torch.nn.Linear(CHANNELS, FILTERS, bias=False))
classifier = torch.nn.Linear(FILTERS * FILTERS, 2)


def logits(covariances):
    return classifier(log(filters.weight @ covariances @ filters.weight.T).flatten(1))


optimizer = torch.optim.Adam([*filters.parameters(), *classifier.parameters()], lr=0.05)
for _ in range(80):
    covariances, labels = recordings(128)
    optimizer.zero_grad()
    F.cross_entropy(logits(covariances), labels).backward()
    optimizer.step()

covariances, labels = recordings(1000)
accuracy = (logits(covariances).argmax(1) == labels).float().mean()
print(f"accuracy {accuracy:.1%}; {log.fallbacks} matrices needed the exact solver")
assert accuracy > 0.95

"""One of each thing that a plug-in can register. For example:

python train.py --plugin examples/plugin.py --env_name square --operation gram --matrix_type integer
"""

import matfun
import numpy as np
from matfun.envs import MlpEnvironment
from torch import nn

# An operation takes a stack of matrices (count, r, c), and gives a stack of results.
matfun.register_operation("gram", lambda a: a.mT @ a)

# A family draws `count` matrices of size n, from `rng` alone.
matfun.register_family("integer", lambda rng, count, n: rng.integers(-3, 4, (count, n, n)))


class Square(nn.Module):
    """Squares of linear forms, which can express any quadratic map."""

    def __init__(self, input_shape, output_shape):
        super().__init__()
        self.forms = nn.Sequential(nn.Flatten(), nn.Linear(np.prod(input_shape), 64))
        self.sums = nn.Sequential(nn.Linear(64, np.prod(output_shape)), nn.Unflatten(1, output_shape))

    def forward(self, matrices):
        return self.sums(self.forms(matrices).square())


matfun.register_model("square", Square)


class Hex(matfun.PlaceEncoding):
    """A sign, two hexadecimal digits and a power of two: 3.14 is `+ c 9 p2`."""

    places = [["+", "-"], "0123456789abcdef", "0123456789abcdef", [f"p{power}" for power in range(-32, 32)]]

    def write(self, values):
        fractions, powers = np.frexp(abs(values))
        mantissas = np.minimum(np.rint(256 * fractions), 255)
        return values < 0, mantissas // 16, mantissas % 16, powers + 32

    def read(self, negative, high, low, power):
        return (-1) ** negative * np.ldexp((16 * high + low) / 256, power - 32)


matfun.register_encoding("hex", Hex())


@matfun.register_environment
class Robust(MlpEnvironment):
    """The perceptron, with an absolute loss in place of the squared one."""

    name = "robust"

    def loss(self, model, batch, spent):
        inputs, targets = batch.tensors
        return (self.apply(model, batch.shape[0], inputs) - targets).abs().mean()

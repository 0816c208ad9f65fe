"""The Lyapunov equation A X + X Aᵀ + Q = 0, for stable A, through the matrix sign function:

sign([[A, Q], [0, -Aᵀ]]) = [[-I, 2X], [0, I]].
"""

import tempfile

import matfun
import numpy as np


def block(a, q):
    return np.block([[a, q], [np.zeros_like(a), -a.mT]])


rng = np.random.default_rng(0)
systems = rng.uniform(-1, 1, (5000, 2, 2)) - 2.5 * np.eye(2)
noise = rng.uniform(-1, 1, (5000, 2, 2))
with tempfile.TemporaryDirectory() as folder:
    model = matfun.train(
        env_name="equivariant",
        operation="matrix_sign",
        data=block(systems, noise @ noise.mT),
        epoch_size=40_000,
        max_epoch=1,
        batch_size=128,
        dump_path=folder,
        progress=False,
    )

a, q = np.array([[-2.0, 0.8], [-0.3, -3.0]]), np.array([[1.0, 0.2], [0.2, 0.5]])
for name, sign, limit in (
    ("learned", model.predict(block(a, q)), 0.05),
    ("exact", matfun.compute(block(a, q), "matrix_sign"), 1e-12),
):
    x = sign[:2, 2:] / 2
    residual = np.abs(a @ x + x @ a.T + q).max()
    print(f"X, {name} (residual {residual:.1e}):", x.round(4), sep="\n")
    assert residual < limit

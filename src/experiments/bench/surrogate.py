"""Shipped surrogates with their checks on, in single precision on one thread, against the fastest exact route."""

import warnings
from collections.abc import Callable, Iterator
from functools import partial
from itertools import product

import numpy as np
import scipy.linalg
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from ...api.surrogates import load_surrogate
from ...config import MachineConfig
from ...runtime.machine import Machine
from ...surrogate.domains import Domain, Interval
from . import Row, seconds

SIZES = (3, 4, 8, 12, 16, 32, 64, 128, 256, 1024)
OTHER_SIZES = (3, 16, 64, 256)  # for single matrices, and with gradients
ENTRIES = {"cpu": 2**17, "cuda": 2**22}  # of a batch
SCIPY_ENTRIES = 2**12  # its functions loop over a batch, so a part of one shows their rate
# A shipped surrogate, whether the input is complex, and the function's name in each library.
CASES = [
    ("log-100", False, "log"),
    ("invsqrt-100", False, "rsqrt"),
    ("invsqrt-1000", False, "rsqrt"),
    ("exp-disc", False, "exp"),
    ("exp-disc", True, "exp"),
    ("log-disc", False, "log"),
    ("sqrt-disc", False, "sqrt"),
]
NUMPY: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "log": np.log,
    "sqrt": np.sqrt,
    "rsqrt": lambda values: values**-0.5,
}


def matrices(domain: Domain, count: int, n: int, is_complex: bool) -> Tensor:
    """Eigenvalues spread evenly in their logarithm over an interval, or Gaussian matrices that fill a disc."""
    rng = np.random.default_rng(n)
    a = rng.normal(size=(count, n, n)) + (1j * rng.normal(size=(count, n, n)) if is_complex else 0)
    if isinstance(domain, Interval):
        bases = np.linalg.qr(a).Q
        a = bases * np.exp(rng.uniform(np.log(domain.low), np.log(domain.high), (count, 1, n))) @ bases.mT
    else:
        a *= rng.uniform(0.5, 1, (count, 1, 1)) * domain.radius / np.linalg.norm(a, 2, axis=(1, 2), keepdims=True)
        a += domain.center * np.eye(n)
    return torch.from_numpy(a).to(torch.cfloat if is_complex else torch.float)


def by_torch(name: str, hermitian: bool, a: Tensor) -> Tensor:
    if name == "exp":
        return torch.linalg.matrix_exp(a)
    if hermitian:
        values, vectors = torch.linalg.eigh(a)
        return vectors * getattr(values, name)()[..., None, :] @ vectors.mH
    values, vectors = torch.linalg.eig(a)
    return torch.linalg.solve(vectors, vectors * getattr(values, name)()[..., None, :], left=False).real


def by_numpy(name: str, hermitian: bool, a: np.ndarray) -> np.ndarray:
    if hermitian:
        values, vectors = np.linalg.eigh(a)
        return vectors * NUMPY[name](values)[..., None, :] @ vectors.mT
    return getattr(scipy.linalg, f"{name}m")(a)


def _time(work: Callable[[Tensor], Tensor], a: Tensor, gradient: bool, quick: bool) -> float:
    def call() -> None:
        if gradient:
            torch.autograd.grad(work(leaf := a.detach().requires_grad_()), leaf, a)
        else:
            work(a)
        if a.is_cuda:
            torch.cuda.synchronize()

    return seconds(call, quick, len(a))


def _case(case: tuple[str, bool, str], n: int, mode: str, device: torch.device, quick: bool) -> Row:
    shipped, is_complex, name = case
    surrogate = load_surrogate(shipped)
    hermitian = isinstance(surrogate.domain, Interval)
    count = 1 if mode == "single" else max(1, (2**10 if quick else ENTRIES[device.type]) // n**2)
    a = matrices(surrogate.domain, count, n, is_complex).to(device)
    gradient = mode == "gradient"
    ours = _time(surrogate, a, gradient, quick)
    assert not surrogate.fallbacks
    routes = {"torch": _time(partial(by_torch, name, hermitian), a, gradient, quick)}
    if a.is_cpu and not gradient and (hermitian or name != "log" or n < max(SIZES)):  # logm takes minutes there
        part = a.numpy() if hermitian or name != "log" else a.numpy()[: max(1, SCIPY_ENTRIES // n**2 // 16)]
        with warnings.catch_warnings(action="ignore"):
            routes["NumPy" if hermitian else "SciPy"] = seconds(
                partial(by_numpy, name, hermitian, part), quick, len(part)
            )
    fastest = min(routes, key=routes.__getitem__)
    return f"{shipped}{' complex' * is_complex} n={n} {mode}: {fastest}", ours, routes[fastest]


def measure(quick: bool) -> Iterator[Row]:
    machine = Machine.choose(MachineConfig(threads=1), supports_bf16=False)
    cells = [*product(SIZES, ["batched"]), *product(OTHER_SIZES, ["gradient", "single"])]
    with machine.settings(), threadpool_limits(1):
        for case, (n, mode) in product(CASES, cells[:1] if quick else cells):
            yield _case(case, n, mode, machine.device, quick)

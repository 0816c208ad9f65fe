"""Random inputs: laws of entries, laws of eigenvalues, and noise."""

from collections.abc import Callable
from math import ceil, floor, sqrt

import numpy as np
from numpy.random import Generator

from ..config.data import DataConfig
from ..utils import UserError
from .batch import Array, mirror
from .families import FAMILIES, SYMMETRIC_FAMILIES, Source
from .names import require_known

Law = Callable[[Generator, tuple[int, ...]], Array]

DEVIATION = 1 / sqrt(3)  # of the uniform law on [-1, 1]


def _normal(rng: Generator, shape: tuple[int, ...]) -> Array:
    return rng.normal(0, DEVIATION, shape)


def _truncated_normal(rng: Generator, shape: tuple[int, ...]) -> Array:
    x = _normal(rng, shape)
    while (outside := np.abs(x) > 1).any():
        x[outside] = _normal(rng, (outside.sum(),))
    return x


def _uniform(rng: Generator, shape: tuple[int, ...]) -> Array:
    return rng.uniform(-1, 1, shape)


def _laplace(rng: Generator, shape: tuple[int, ...]) -> Array:
    return rng.laplace(0, DEVIATION / sqrt(2), shape)


GENERATORS: dict[str, Law] = {
    "uniform": _uniform,
    "gaussian": _normal,
    "normal": _normal,
    "truncated_gaussian": _truncated_normal,
}


def _with_spectrum(change: Callable[[Generator, Array], Array]) -> Callable[[Generator, Array], Array]:
    """Keep the eigenvectors of a plain symmetric matrix, and change its eigenvalues."""

    def build(rng: Generator, entries: Array) -> Array:
        values, q = np.linalg.eigh(entries)
        return (q * change(rng, values)[:, None]) @ q.mT

    return build


def _redrawn(law: Law) -> Callable[[Generator, Array], Array]:
    """Independent eigenvalues with the semicircle's deviation."""
    return _with_spectrum(lambda rng, values: law(rng, values.shape) * sqrt(values.shape[1]))


# Each maps entries with c = 1 to matrices of which the lower triangle counts.
EIGEN_DISTRIBUTIONS: dict[str, Callable[[Generator, Array], Array]] = {
    "semicircle": lambda rng, entries: entries,
    "positive": _with_spectrum(lambda rng, values: np.abs(values)),
    "uniform": _redrawn(_uniform),
    "gaussian": _redrawn(_normal),
    "laplace": _redrawn(_laplace),
    "positive2": _redrawn(lambda rng, shape: np.abs(_laplace(rng, shape))),
    "marcenko": lambda rng, entries: entries.mT @ entries,
}


class Distribution:
    """The configured law of the inputs."""

    def __init__(self, config: DataConfig) -> None:
        self.config = config
        self.spectra = [name.strip() for name in config.eigen_distribution.split(",")]
        require_known("generator", config.generator, GENERATORS)
        require_known("matrix_type", config.matrix_type, FAMILIES)
        for name in self.spectra:
            require_known("eigen_distribution", name, EIGEN_DISTRIBUTIONS)
        low, high = config.min_input_coeff, config.max_input_coeff
        self._scales = (ceil(low), floor(high)) if 0 < low < high else None
        if self._scales and (ceil(low) > floor(high) or high > 1e15):
            raise UserError("--min_input_coeff and --max_input_coeff must enclose a whole number and stay below 1e15")

    def draw(self, rng: Generator, shape: tuple[int, int, int], symmetric: bool) -> Array:
        """Clean inputs of shape (B, r, c). `symmetric` is the operation's demand."""
        config, law = self.config, GENERATORS[self.config.generator]
        scale = np.full((1, 1, 1), config.max_input_coeff)
        if self._scales:
            scale = rng.integers(*self._scales, (shape[0], 1, 1), endpoint=True).astype(float)
        entries = law(rng, shape)
        if config.complex_input:
            return scale * (entries + 1j * law(rng, shape))
        if config.matrix_type == "symmetric" or (symmetric and config.matrix_type == "general"):
            choice = rng.integers(len(self.spectra), size=shape[0])
            for index, name in enumerate(self.spectra):
                entries[choice == index] = EIGEN_DISTRIBUTIONS[name](rng, entries[choice == index])
            return scale * mirror(entries)
        return FAMILIES[config.matrix_type](Source(rng, scale * entries, scale, config.bandwidth))

    def add_noise(self, rng: Generator, x: Array, symmetric: bool) -> Array:
        """x as the model sees it. A symmetric problem stays symmetric."""
        config = self.config
        if not config.noisy_input:
            return x
        noise = _normal(rng, x.shape)
        if config.complex_input:
            noise = noise + 1j * _normal(rng, x.shape)
        if symmetric or config.matrix_type in SYMMETRIC_FAMILIES:
            noise = mirror(noise)
        return x + config.sigma * config.max_input_coeff * noise

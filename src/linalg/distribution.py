"""Random inputs: a family at a scale, and noise."""

from math import ceil, floor

import numpy as np
from numpy.random import Generator

from ..config.data import DataConfig
from ..utils import UserError
from .batch import Array, mirror
from .laws import EIGEN_DISTRIBUTIONS, GENERATORS, normal
from .names import require_known
from .registry import FAMILIES, Family


def family_of(matrix_type: str, symmetric: bool) -> Family:
    """The family to draw from. For an operation that demands symmetric input, general means symmetric."""
    require_known("matrix_type", matrix_type, FAMILIES)
    return FAMILIES["symmetric" if symmetric and matrix_type == "general" else matrix_type]


class Distribution:
    """The configured law of the inputs."""

    def __init__(self, config: DataConfig) -> None:
        self.config = config
        require_known("generator", config.generator, GENERATORS)
        require_known("matrix_type", config.matrix_type, FAMILIES)
        for name in config.eigen_distribution.split(","):
            require_known("eigen_distribution", name.strip(), EIGEN_DISTRIBUTIONS)
        low, high = config.min_input_coeff, config.max_input_coeff
        self._scales = (ceil(low), floor(high)) if 0 < low < high else None
        if self._scales and (ceil(low) > floor(high) or high > 1e15):
            raise UserError("--min_input_coeff and --max_input_coeff must enclose a whole number and stay below 1e15")

    def draw(self, rng: Generator, shape: tuple[int, int, int], symmetric: bool) -> Array:
        """Clean inputs of shape (B, r, c). `symmetric` is the operation's demand."""
        config = self.config
        count, rows, columns = shape
        scale = np.array(config.max_input_coeff)
        if self._scales:
            scale = rng.integers(*self._scales, (count, 1, 1), endpoint=True)
        law = GENERATORS[config.generator]
        if config.complex_input:
            return scale * (law(rng, shape) + 1j * law(rng, shape))
        if rows != columns:
            return scale * law(rng, shape)
        family = family_of(config.matrix_type, symmetric)
        x = family.sample(rng, count, rows, config)
        return scale * x if family.scaled else x

    def add_noise(self, rng: Generator, x: Array, symmetric: bool) -> Array:
        """x as the model sees it. A symmetric problem stays symmetric."""
        config = self.config
        if not config.noisy_input:
            return x
        noise = normal(rng, x.shape)
        if config.complex_input:
            noise = noise + 1j * normal(rng, x.shape)
        if family_of(config.matrix_type, symmetric).symmetric:
            noise = mirror(noise)
        return x + config.sigma * config.max_input_coeff * noise

"""`--env_name equivariant`: one network, for any size, that commutes with changes of basis."""

from collections.abc import Set

lazy from torch import nn

from ..config import Config
from ..linalg import Problem
from ..utils import UserError
from .base import Domain
from .regression import RegressionEnvironment
lazy from ..model.batched import Answer
lazy from ..model.spectral import SpectralNet

POLYNOMIAL_FLAGS = frozenset({"poly_width", "n_poly_layers", "poly_degree"})
LEAST_DEGREE, MOST_DEGREE = 8, 32
# The usual rate fails where gradients are noisier: on batches that differ in size or task, and on large matrices.
MIXED_RATE = 0.003
LARGE_RATE, LARGE_SIZE = 0.005, 6


def fit_polynomials(config: Config, domain: Domain, chosen: Set[str]) -> Config:
    """Suit the polynomials' degree and the learning rate to the sizes in the data."""
    if not config.model.poly_degree:
        config = config.replace(poly_degree=min(max(domain.size, LEAST_DEGREE), MOST_DEGREE))
    mixed = len(domain.shapes) > 1
    if "optimizer" in chosen or not (mixed or domain.size >= LARGE_SIZE):
        return config
    return config.replace(optimizer=f"matrix,lr={MIXED_RATE if mixed else LARGE_RATE},warmup_updates=200")


class EquivariantEnvironment(RegressionEnvironment):
    name = "equivariant"
    description = "similarity-equivariant network"
    flags = POLYNOMIAL_FLAGS  # always in float32
    defaults = {
        "validation_metrics": "_valid_numeric_error",
        "epoch_size": 1_400_000,
        "more_tolerance": "0.02,0.01,0.005,0.001",
    }
    any_shape = True
    logarithmic_loss = True

    @classmethod
    def problem(cls, config: Config) -> Problem:
        problem = super().problem(config)
        operation, *others = problem.operations.values()
        if others or operation.spectral is None:
            raise UserError(
                "--env_name equivariant learns one function of a square matrix, a spectrum or eigenvectors; "
                f"use --env_name matrix_function for {config.data.operation}"
            )
        if not config.model.n_poly_layers:
            raise UserError("--env_name equivariant needs --n_poly_layers of at least 1")
        return problem

    @classmethod
    def fit(cls, config: Config, domain: Domain, chosen: Set[str]) -> Config:
        return fit_polynomials(config, domain, chosen)

    def build(self) -> nn.Module:
        (operation,) = self.operations.values()
        assert operation.spectral
        model = self.config.model
        return SpectralNet(
            operation.spectral,
            model.poly_width,
            model.n_poly_layers,
            model.poly_degree,
            self.domain.deviation,
            self.domain.size,
        )

    def head(self) -> nn.Module:
        return Answer()

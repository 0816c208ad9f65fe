"""A run's flags, environment and problem, each resolved once."""

from dataclasses import dataclass
from typing import Any

from ..config import Config
from ..linalg import Problem
from ..utils import UserError
from .base import Domain, Environment
from .registry import environment_class

MAX_SET_ENTRIES = 2**28  # 2 GB of inputs
MAX_UPDATE_ENTRIES = 2**25  # a signal is heeded only between updates, and labelling this many takes up to a minute


@dataclass(frozen=True)
class Setup:
    config: Config
    environment: type[Environment]
    problem: Problem

    @classmethod
    def of(cls, config: Config) -> Setup:
        """This checks every name and combination in the configuration."""
        environment = environment_class(config.run.env_name)
        setup = cls(config, environment, environment.problem(config))
        if not config.source.from_files:
            _check_sizes(config, setup.problem)
        for law in config.eval.eigen_laws:
            setup.problem_with_law(law)
        return setup

    def __reduce__(self) -> tuple[object, tuple[Config]]:
        """Another rank resolves the flags with its own registries."""
        return Setup.of, (self.config,)

    def replace(self, **flags: Any) -> Setup:
        """With other values for flags that do not change the problem."""
        return Setup(self.config.replace(**flags), self.environment, self.problem)

    def problem_with_law(self, law: str) -> Problem:
        """The problem under another eigenvalue law. An empty name means that of training."""
        if law in ("", self.config.data.eigen_distribution):
            return self.problem
        return self.environment.problem(self.config.replace(eigen_distribution=law))

    def build(self, domain: Domain) -> Environment:
        return self.environment(self.config, self.problem.operations, domain)


def _check_sizes(config: Config, problem: Problem) -> None:
    """Refuse drawn sets and batches that are too large for memory."""
    entries = max(rows * columns for _, rows, columns in problem.shapes())
    limits = {"train_size": MAX_SET_ENTRIES // entries, "eval_size": MAX_SET_ENTRIES // entries}
    if not config.source.train_size:  # or the set bounds the batch
        limits["batch_size"] = MAX_UPDATE_ENTRIES // entries // config.train.accumulate_gradients
    flags = config.flags()
    for name, limit in limits.items():
        if flags[name] > limit:
            raise UserError(f"--{name} {flags[name]} is held in memory, so at this size its limit is {limit}")

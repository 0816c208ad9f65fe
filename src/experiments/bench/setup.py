"""Untrained models, and the conditions under which to time them."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from ...api.loading import untrained
from ...api.model import Model
from ...api.settings import resolve
from ...data.datasets import Synthetic
from ...envs.tokens.vocabulary import END
from ...model.token_transformer import TokenTransformer
from ...utils import log


def fresh(**flags: Any) -> tuple[Model, Synthetic]:
    setup = resolve({"seed": 0} | flags)
    return untrained(setup), Synthetic(setup)


@contextmanager
def writing_to_the_limit(network: nn.Module) -> Iterator[None]:
    """An untrained token transformer closes its answer at once, which would leave no decoding to time."""
    bias = network.decoder.proj.bias.detach()[END] if isinstance(network, TokenTransformer) else torch.zeros(())
    kept = bias.clone()
    bias.fill_(-1e4)
    yield
    bias.copy_(kept)


@contextmanager
def silenced() -> Iterator[None]:
    log.disabled = True
    try:
        yield
    finally:
        log.disabled = False

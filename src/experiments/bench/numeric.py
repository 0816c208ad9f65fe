"""The token transformer with LAWT's recipe, against the same layers trained and scored the plain way in float32."""

import copy
from collections.abc import Iterator
from itertools import product

import numpy as np
import torch

from ...config import MachineConfig
from ...data.sources import Lanes, Position
from ...envs.numeric import SLACK, TokenEnvironment
from ...evaluation.scoring import judge
from ...evaluation.summary import summarise
from ...model.token_transformer import TokenTransformer
from ...runtime.machine import Machine
from ...training.updater import Updater
from . import Row, plain, seconds
from .setup import fresh, writing_to_the_limit

BATCH, EVAL_BATCH = 64, 128


def _cases(layers: int, width: int, encoding: str, precision: str, quick: bool) -> Iterator[Row]:
    model, dataset = fresh(
        env_name="numeric",
        operation="matrix_sign",
        dimension=3,
        max_input_coeff=5,
        matrix_type="general",
        encoding=encoding,
        n_enc_layers=layers,
        n_dec_layers=1,
        enc_emb_dim=width,
        dec_emb_dim=width,
        batch_size=BATCH,
        precision=precision,
    )
    env = model.env
    machine = model.machine
    twin = copy.deepcopy(model.network)
    assert isinstance(env, TokenEnvironment) and isinstance(twin, TokenTransformer)
    rng = np.random.default_rng(0)
    vocabulary = env.tokens.vocabulary
    name = f"{layers}/1 × {width} {encoding} {precision}"

    def plain_batch(count: int) -> list[torch.Tensor]:
        return [side.to(machine.device) for side in plain.batch(rng, "matrix_sign", 3, count, encoding, vocabulary.ids)]

    def score() -> None:
        groups = dataset.problem.draw(rng, EVAL_BATCH)
        summarise(judge(env, model.network, machine, groups, env.config.eval), env.config.eval)

    steps = env.tokens.longest(env.tokens.target, (3, 3)) + SLACK

    def plain_score() -> None:
        inputs, targets = plain_batch(EVAL_BATCH)
        plain.evaluate(twin, inputs, targets, steps, vocabulary.words, encoding)

    with writing_to_the_limit(model.network):
        ours = seconds(score, quick, EVAL_BATCH)
    yield f"evaluate {name}", ours, seconds(plain_score, quick, EVAL_BATCH)

    updater = Updater(env, model.network, machine)
    optimizer = torch.optim.Adam(twin.parameters(), 1e-4, foreach=False)
    updates = dataset.training(env, Lanes(range(1), 1)).updates(Position(), workers=1)
    ours = seconds(lambda: float(updater(next(updates)[0].batches, 0, 0.0)), quick, BATCH)
    updates.close()
    yield f"train {name}", ours, seconds(lambda: plain.update(twin, optimizer, *plain_batch(BATCH)), quick, BATCH)


def measure(quick: bool) -> Iterator[Row]:
    sizes, encodings = ([(1, 32)], ["P1000"]) if quick else ([(4, 128), (8, 512)], ["P1000", "FP15"])
    precisions = {"fp32", Machine.choose(MachineConfig(), supports_bf16=True).precision}
    for precision, (layers, width), encoding in product(sorted(precisions), sizes, encodings):
        yield from _cases(layers, width, encoding, precision, quick)

"""The modes of `train.py` that train nothing, as in LAWT: exporting data, and scoring a stored model."""

import json
from contextlib import ExitStack
from itertools import takewhile

from ..config import Flags, pick
from ..data.token_files import write_samples
from ..envs.setup import Setup
from ..envs.tokens.presentation import Presentation
from ..evaluation.metrics import flat_metrics
from ..evaluation.summary import Score
from ..runtime.ranks import Ranks
from ..runtime.signals import Signals
from ..storage.checkpoints import is_lawt_run
from ..storage.runs import Run
from ..utils import UserError, log, stream
from .evaluation import score_model
from .launch import locate, run_at
from .loading import open_model
from .model import Model
from .settings import evaluation_flags

EXPORT_ENTRIES = 2**18  # drawn at a time


def export(setup: Setup, run: Run) -> None:
    """Write --max_epoch × --epoch_size samples, or as many as there is time for before a signal."""
    config = setup.config
    problem = setup.problem
    path = run.path / "data.prefix"
    if path.exists():
        raise UserError(f"{path} exists; give another --exp_id")
    tokens = Presentation(config, problem.operations)
    rng = stream(config.run.env_base_seed, "export")
    total = config.train.max_epoch * config.train.epoch_size
    if not total:
        raise UserError("--export_data writes --max_epoch × --epoch_size samples, so neither can be 0")
    for note in problem.notes():
        log.info("note: %s", note)
    log.info("writing %s samples (--max_epoch × --epoch_size) to %s; Ctrl-C keeps those so far", f"{total:,}", path)
    size = max(1, EXPORT_ENTRIES // max(r * c for _, r, c in problem.shapes()))
    with Signals() as signals:
        starts = takewhile(lambda _: not signals.received, range(0, total, size))
        chunks = (problem.draw(rng, min(size, total - start), accept=tokens.accept) for start in starts)
        write_samples(path, tokens, chunks, rng)


def score_only(flags: Flags, ranks: Ranks) -> tuple[Model, Score]:
    """--eval_only and --eval_from_exp score the validation sets, and log to the folder that the flags name."""
    run = run_at(locate(flags))
    name = flags.get("eval_from_exp") or flags.get("reload_model") or flags.get("reload_checkpoint")
    if not (name or run.latest()):
        raise UserError("--eval_only needs --reload_model, --reload_checkpoint or the --exp_id of a run")
    model = open_model(name or run.path, pick(flags, "machine"), ranks)
    given = {key: value for key, value in evaluation_flags(flags).items() if key not in pick(flags, "machine")}
    if "operation" in flags:
        given["operation"] = flags["operation"]
    if not run.config.exists() and is_lawt_run(run):
        run = Run(f"{run.path}-matfun")
    with ExitStack() as stack:
        if ranks.leader:
            stack.enter_context(run.locked())
            stack.enter_context(run.logging())
        cases = run.path / "eval.valid.jsonl" if flags.get("eval_verbose") and ranks.leader else None
        score = score_model(model, given, failures=cases, split="valid")
        if cases and flags.get("eval_verbose_print"):
            log.info("%s", cases.read_text())
        settings = model.config.replace(**pick(given, "eval")).eval
        metrics = flat_metrics({"valid": score} | (score.other_sets or {}), settings)
        log.info("__log__:%s", json.dumps({"epoch": 0} | metrics))
    return model, score

"""The training loop, for every environment."""

import math
import time
from collections.abc import Iterator
from contextlib import closing
from dataclasses import asdict, dataclass, field

import numpy as np
import torch
from torch import Tensor, nn

from ..data.datasets import Sets
from ..data.sources import Position, Source, Update
from ..envs.base import Environment
from ..evaluation.metrics import flat_metrics
from ..evaluation.scoring import judge
from ..evaluation.summary import summarise
from ..runtime.machine import Machine
from ..runtime.ranks import cores
from ..runtime.signals import Interrupted, Signals
from ..storage.checkpoints import Checkpoint
from ..storage.runs import Run
from ..utils import UserError, log
from .monitor import Monitor
from .optimizers import restore_optimizer
from .updater import Updater

WINDOW = 50  # updates between looks at the loss, each of which waits for the device


@dataclass
class Progress:
    """How far a run has come. It is stored in each checkpoint."""

    epoch: int = 0
    step: int = 0
    samples: int = 0
    epoch_samples: int = 0
    seconds: float = 0.0
    position: tuple[int, float] = (0, 0.0)
    first_loss: float | None = None
    best: dict[str, float] = field(default_factory=dict)  # signed, so that more is better
    stale: int = 0  # validations since the stopping metric improved


class Trainer:
    def __init__(
        self, env: Environment, model: nn.Module, machine: Machine, source: Source, validation: Sets, run: Run
    ) -> None:
        self.env, self.model, self.machine, self.source = env, model, machine, source
        self.validation, self.run, self.settings = validation, run, env.config.train
        self.epoch_size = self.settings.epoch_size or source.size
        if not self.epoch_size:
            raise UserError("--epoch_size 0 means one pass of a fixed set; give a size, or --train_size or --data")
        self.updater, self.progress = Updater(env, model, machine), Progress()
        self._losses: list[Tensor] = []
        self._loss = math.nan

    def restore(self, checkpoint: Checkpoint, same_run: bool) -> None:
        """Go on from a checkpoint. A new run has no best files yet, so it starts its own records."""
        self.progress = Progress(**checkpoint.progress)
        if not same_run:
            self.progress.best, self.progress.stale = {}, 0
        if self.finished and not same_run:
            raise UserError("that checkpoint has used the whole budget; raise --max_epoch or --max_minutes")
        if checkpoint.optimizer:
            restore_optimizer(self.updater.optimizer, checkpoint.optimizer)
        if checkpoint.scaler and self.updater.scaler.is_enabled():
            self.updater.scaler.load_state_dict(checkpoint.scaler)

    @property
    def spent(self) -> float:
        """The share of the budget that is used."""
        p, s = self.progress, self.settings
        epochs = (p.epoch + min(p.epoch_samples / self.epoch_size, 1)) / s.max_epoch if s.max_epoch else 0.0
        return min(1.0, max(epochs, p.seconds / (60 * s.max_minutes) if s.max_minutes else 0.0))

    @property
    def finished(self) -> bool:
        patience = self.settings.stopping_criterion.partition(",")[2]
        stopped = bool(patience) and self.progress.stale > int(patience)
        return stopped or (self.spent >= 1 and not self.progress.epoch_samples and self.progress.step > 0)

    def train(self, show_progress: bool) -> None:
        """Train to the end of the budget. On a stop signal, save and raise `Interrupted`."""
        ranks, p = self.machine.ranks, self.progress
        workers = min(self.env.config.machine.num_workers, max(1, cores() // ranks.local_size - 1))
        self._started, self._saved = time.monotonic() - p.seconds, p.seconds
        with (
            Signals() as signals,
            closing(self.source.updates(Position(*p.position), workers)) as updates,
            closing(Monitor(self.run, ranks.leader, show_progress, p.epoch, p.samples, self.spent)) as self.monitor,
        ):
            while not self.finished:
                self._train_epoch(updates, signals)
                self._close_epoch(signals)
            self._tick(signals)  # one may have come during the last save

    def _tick(self, signals: Signals) -> None:
        """Agree with the other ranks on the time and on whether to stop."""
        received, self.progress.seconds = self.machine.ranks.largest(signals.received, time.monotonic() - self._started)
        if received:
            self._save()
            self.machine.ranks.gather(None)  # SLURM repeats SIGTERM, and kills the saving leader if a rank dies of it
            raise Interrupted(int(received))

    def _train_epoch(self, updates: Iterator[tuple[Update, Position]], signals: Signals) -> None:
        p = self.progress
        while p.epoch_samples < self.epoch_size and (self.spent < 1 or not p.epoch_samples):
            update, position = next(updates)
            self._losses.append(self.updater(update.batches, p.step, self.spent))
            p.step, p.position = p.step + 1, (position.chunk, position.done)
            p.samples, p.epoch_samples = p.samples + update.samples, p.epoch_samples + update.samples
            if p.step % WINDOW == 0 or p.step == 1:
                self._look_at_loss()
            self._tick(signals)
            if p.seconds - self._saved >= 60 * self.settings.save_minutes:
                self._save()
            self.monitor.advance(self.spent)

    def _look_at_loss(self) -> None:
        if not self._losses:
            return
        losses, p = torch.stack(self._losses).float().cpu().numpy(), self.progress
        self._losses, finite = [], losses[np.isfinite(losses)]
        if p.first_loss is None and len(finite):
            p.first_loss = float(finite[0])
        first = p.first_loss or 0.0
        # A logarithmic loss stays small when it diverges. It also swings at the start, so only a long stretch counts.
        strict = self.env.logarithmic_loss and len(losses) >= WINDOW / 2 and p.step > 2 * WINDOW
        exploded = finite > (first + 5 if strict else 1000 * (abs(first) + 1))
        # A lone outlier is not divergence; a majority of a few updates is.
        bad = len(losses) - len(finite) + exploded.sum()
        if self.machine.ranks.largest(float(bad >= 3 and bad > len(losses) / 2))[0]:
            raise self._diverged(f"the loss reached {losses[-1]:.3g}")
        if len(finite):
            self._loss = float(finite.mean())
            self.monitor.loss(p.epoch, p.step, p.samples, self._loss, self.updater.rate)

    def _diverged(self, symptom: str) -> UserError:
        kept = f"{self.run.latest()} is the last good state" if self.run.latest() else "nothing was saved"
        return UserError(
            f"training diverged by update {self.progress.step} ({symptom}) and {kept}; "
            "try a lower lr in --optimizer, with another --exp_id"
        )

    def _close_epoch(self, signals: Signals) -> None:
        p, s = self.progress, self.settings
        validating = (p.epoch + 1) % s.eval_every == 0 or self.spent >= 1
        periodic = s.save_periodic and p.epoch % s.save_periodic == 0
        if validating or periodic:
            self._require_health()
        improved = self._validate(signals) if validating else []
        p.epoch, p.epoch_samples = p.epoch + 1, 0
        if self.machine.ranks.leader:
            for metric in improved:
                self._checkpoint().save(self.run.best(metric))
            if periodic:
                self._checkpoint().save(self.run.path / f"periodic-{p.epoch - 1}.pth")
        if validating or periodic:
            self._save()

    def _validate(self, signals: Signals) -> list[str]:
        """Score and record the model. Returns the metrics for which it is the best so far."""
        p, s, config = self.progress, self.settings, self.env.config
        scores = {}
        for name, groups in self.validation.items():
            cases = judge(self.env, self.model, self.machine, groups, config.eval, True, lambda: signals.received)
            self._tick(signals)  # a signal cuts the cases short, and this raises before they are used
            scores[name] = summarise(cases, config.eval)
            self.monitor.cases(config.eval, name, p.epoch, cases)
        metrics = flat_metrics(scores, config.eval)
        self.monitor.validation(p.epoch, p.samples, p.seconds, self._loss, scores, metrics)

        improved, watched = [], s.stopping_criterion.partition(",")[0]
        for metric in dict.fromkeys(filter(None, [*s.best_metrics, watched])):
            if metric.lstrip("_") not in metrics:
                raise UserError(f"there is no metric {metric}; this run has {', '.join(metrics)}")
            value = -metrics[metric[1:]] if metric.startswith("_") else metrics[metric]
            best = p.best.get(metric, -math.inf)
            if metric == watched:
                p.stale = 0 if value > best else p.stale + 1
            if value >= best:  # of equals, the later has trained longer
                p.best[metric] = value
                improved += [metric] * (metric in s.best_metrics)
        return improved

    def _require_health(self) -> None:
        self._look_at_loss()
        if not all(parameter.isfinite().all() for parameter in self.model.parameters()):
            raise self._diverged("some weights are not finite")

    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(
            self.env.config.flags(),
            self.model.state_dict(),
            asdict(self.env.domain),
            asdict(self.progress),
            self.updater.optimizer.state_dict(),
            self.updater.scaler.state_dict(),
        )

    def _save(self) -> None:
        self._require_health()
        if self.machine.ranks.leader:
            self._checkpoint().save(self.run.checkpoint, keep=self.run.previous)
            log.debug("saved update %d", self.progress.step)
        self._saved = self.progress.seconds

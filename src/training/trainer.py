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
FEWEST_BAD_LOSSES = 3  # a lone outlier is not divergence
LOGARITHMIC_RISE = 5  # a loss has diverged once it is this far above the first one,
PLAIN_RISE = 1000  # or this many times as large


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
        self,
        env: Environment,
        model: nn.Module,
        machine: Machine,
        source: Source,
        validation: Sets,
        run: Run,
        trained_on: np.ndarray,
    ) -> None:
        """`trained_on` holds the digests of the user's training matrices, for the checkpoints."""
        self.env = env
        self.model = model
        self.machine = machine
        self.source = source
        self.validation = validation
        self.run = run
        self.trained_on = trained_on
        self.settings = env.config.train
        self.epoch_size = self.settings.epoch_size or source.size
        if not self.epoch_size:
            raise UserError("--epoch_size 0 means one pass of a fixed set; give a size, or --train_size or --data")
        self.updater = Updater(env, model, machine)
        self.progress = Progress()
        self._unread_losses: list[Tensor] = []
        self._recent_loss = math.nan

    def restore(self, checkpoint: Checkpoint, same_run: bool) -> None:
        """Go on from a checkpoint. A new run has no best files yet, so it starts its own records."""
        self.progress = Progress(**checkpoint.progress)
        if not same_run:
            self.progress.best = {}
            self.progress.stale = 0
            if self.finished:
                raise UserError("that checkpoint has used the whole budget; raise --max_epoch or --max_minutes")
        if checkpoint.optimizer:
            restore_optimizer(self.updater.optimizer, checkpoint.optimizer)
        if checkpoint.scaler and self.updater.scaler.is_enabled():
            self.updater.scaler.load_state_dict(checkpoint.scaler)

    @property
    def spent(self) -> float:
        """The share of the budget that is used."""
        progress = self.progress
        epochs = progress.epoch + min(progress.epoch_samples / self.epoch_size, 1)
        of_epochs = epochs / (self.settings.max_epoch or math.inf)
        of_time = progress.seconds / (60 * self.settings.max_minutes or math.inf)
        return min(1.0, max(of_epochs, of_time))

    @property
    def finished(self) -> bool:
        between_epochs = self.progress.step > 0 and not self.progress.epoch_samples
        return self.progress.stale > self.settings.patience or (self.spent >= 1 and between_epochs)

    def train(self, show_progress: bool) -> None:
        """Train to the end of the budget. On a stop signal, save and raise `Interrupted`."""
        ranks = self.machine.ranks
        progress = self.progress
        spare_cores = cores() // ranks.local_size - 1
        workers = min(self.env.config.machine.num_workers, max(1, spare_cores))
        self._started = time.monotonic() - progress.seconds
        self._saved = progress.seconds
        self.monitor = Monitor(self.run, ranks.leader, show_progress, progress.epoch, progress.samples, self.spent)
        with (
            closing(self.monitor),
            Signals() as signals,
            self.machine.settings(),
            torch.random.fork_rng([self.machine.device] if self.machine.device.type == "cuda" else []),
            closing(self.source.updates(Position(*progress.position), workers)) as updates,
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
        progress = self.progress
        while progress.epoch_samples < self.epoch_size and (self.spent < 1 or not progress.epoch_samples):
            update, position = next(updates)
            self._unread_losses.append(self.updater(update.batches, progress.step, self.spent))
            progress.step += 1
            progress.position = position.chunk, position.done
            progress.samples += update.samples
            progress.epoch_samples += update.samples
            if progress.step % WINDOW == 0 or progress.step == 1:
                self._look_at_loss()
            self._tick(signals)
            if progress.seconds - self._saved >= 60 * self.settings.save_minutes:
                self._save()
            self.monitor.advance(self.spent)

    def _look_at_loss(self) -> None:
        if not self._unread_losses:
            return
        progress = self.progress
        losses = torch.stack(self._unread_losses).float().cpu().numpy()
        self._unread_losses = []
        finite = losses[np.isfinite(losses)]
        if progress.first_loss is None and len(finite):
            progress.first_loss = float(finite[0])
        bad = len(losses) - (finite <= self._loss_limit(len(losses))).sum()
        diverged = bad >= FEWEST_BAD_LOSSES and bad > len(losses) / 2
        if self.machine.ranks.largest(float(diverged))[0]:
            raise self._diverged(f"the loss reached {losses[-1]:.3g}")
        if len(finite):
            self._recent_loss = float(finite.mean())
            self.monitor.loss(progress.epoch, progress.step, progress.samples, self._recent_loss, self.updater.rate)

    def _loss_limit(self, updates: int) -> float:
        """A logarithmic loss stays small when it diverges. It also swings at first, so only a long stretch counts."""
        first = self.progress.first_loss or 0.0
        settled = updates >= WINDOW / 2 and self.progress.step > 2 * WINDOW
        return first + LOGARITHMIC_RISE if self.env.logarithmic_loss and settled else PLAIN_RISE * (abs(first) + 1)

    def _diverged(self, symptom: str) -> UserError:
        kept = f"{self.run.latest()} is the last good state" if self.run.latest() else "nothing was saved"
        return UserError(
            f"training diverged by update {self.progress.step} ({symptom}) and {kept}; "
            "try a lower lr in --optimizer, with another --exp_id"
        )

    def _close_epoch(self, signals: Signals) -> None:
        epoch = self.progress.epoch
        validating = (epoch + 1) % self.settings.eval_every == 0 or self.spent >= 1
        periodic = self.settings.save_periodic and epoch % self.settings.save_periodic == 0
        if validating or periodic:
            self._require_health()
        copies = [self.run.path / f"periodic-{epoch}.pth"] if periodic else []
        if validating:
            copies += map(self.run.best, self._note_records(self._validate(signals)))
        self.progress.epoch += 1
        self.progress.epoch_samples = 0
        for path in copies if self.machine.ranks.leader else []:
            self._checkpoint().save(path)
        if validating or periodic:
            self._save()

    def _validate(self, signals: Signals) -> dict[str, float]:
        """Score the model, and record that."""
        progress = self.progress
        settings = self.env.config.eval
        model = self.env.for_inference(self.model)
        scores = {}
        for name, held_out in self.validation.items():
            cases = judge(self.env, model, self.machine, held_out.groups, settings, True, lambda: signals.received)
            self._tick(signals)  # a signal cuts the cases short, and this raises before they are used
            scores[name] = summarise(cases, settings)
            self.monitor.cases(settings, name, progress.epoch, cases)
        metrics = flat_metrics(scores, settings)
        self.monitor.validation(progress.epoch, progress.samples, progress.seconds, self._recent_loss, scores, metrics)
        return metrics

    def _note_records(self, metrics: dict[str, float]) -> list[str]:
        """Returns those of --validation_metrics for which the model is the best so far."""
        records = []
        for metric in self.settings.watched_metrics:
            if metric.lstrip("_") not in metrics:
                raise UserError(f"there is no metric {metric}; this run has {', '.join(metrics)}")
            value = -metrics[metric[1:]] if metric.startswith("_") else metrics[metric]
            best = self.progress.best.get(metric, -math.inf)
            if metric == self.settings.stopping_metric:
                self.progress.stale = 0 if value > best else self.progress.stale + 1
            if value >= best:  # of equals, the later has trained longer
                self.progress.best[metric] = value
                records.append(metric)
        return [metric for metric in records if metric in self.settings.best_metrics]

    def _require_health(self) -> None:
        self._look_at_loss()
        if not all(parameter.isfinite().all() for parameter in self.model.parameters()):
            raise self._diverged("some weights are not finite")

    def _checkpoint(self) -> Checkpoint:
        return Checkpoint(
            flags=self.env.config.flags(),
            model=self.model.state_dict(),
            domain=asdict(self.env.domain),
            progress=asdict(self.progress),
            optimizer=self.updater.optimizer.state_dict(),
            scaler=self.updater.scaler.state_dict(),
            trained_on=torch.from_numpy(self.trained_on),
        )

    def _save(self) -> None:
        self._require_health()
        if self.machine.ranks.leader:
            self._checkpoint().save(self.run.checkpoint, keep=self.run.previous)
            log.debug("saved update %d", self.progress.step)
        self._saved = self.progress.seconds

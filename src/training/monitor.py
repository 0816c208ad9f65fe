"""What training shows and records: the progress bar, the log, metrics.jsonl and TensorBoard events."""

import json
import logging
import sys
import time
from contextlib import ExitStack

from tensorboard.summary import Writer
from tqdm import tqdm

from ..config import EvalConfig
from ..evaluation.failures import write_cases
from ..evaluation.scoring import Cases
from ..evaluation.summary import Score
from ..storage.runs import Run
from ..utils import log

LOG_SECONDS = 20


class Monitor:
    """Does nothing on any rank but the leader."""

    def __init__(self, run: Run, leader: bool, show_progress: bool, epoch: int, samples: int, spent: float) -> None:
        self.run = run
        self.leader = leader
        self._exit = ExitStack()
        self._logged = time.monotonic()
        self._samples = samples
        self._bar = self._exit.enter_context(
            tqdm(
                total=1000,
                initial=int(1000 * spent),
                disable=not (leader and show_progress),
                mininterval=0.2 if sys.stderr.isatty() else 15,
                maxinterval=60,
                smoothing=0.02,
                bar_format="training {percentage:3.0f}%|{bar}| {elapsed}<{remaining}{postfix}",
            )
        )
        if leader:
            run.rewind_metrics(epoch)
            self._events = Writer(str(run.path / "tensorboard"))
            self._exit.callback(self._events.close)

    def close(self) -> None:
        self._exit.close()

    def _say(self, message: str, level: int = logging.INFO) -> None:
        with self._bar.external_write_mode(sys.stderr):
            log.log(level, "%s", message)

    def advance(self, spent: float) -> None:
        if (ticks := int(1000 * spent) - self._bar.n) > 0:
            self._bar.update(ticks)

    def loss(self, epoch: int, step: int, samples: int, loss: float, rate: float) -> None:
        self._bar.set_postfix_str(f"epoch {epoch}, {samples:,} samples, loss {loss:.3f}", refresh=False)
        if self.leader and (elapsed := time.monotonic() - self._logged) > LOG_SECONDS:
            speed = (samples - self._samples) / elapsed
            log.debug("update %d - %.0f samples/s - loss %.4f - lr %.3e", step, speed, loss, rate)
            for tag, value in (("loss", loss), ("lr", rate), ("samples_per_second", speed)):
                self._events.add_scalar(f"train/{tag}", value, samples)
            self._logged = time.monotonic()
            self._samples = samples

    def cases(self, settings: EvalConfig, name: str, epoch: int, cases: list[Cases]) -> None:
        if self.leader and settings.eval_verbose:
            path = self.run.path / f"eval.{name}.{epoch}.jsonl"
            write_cases(path, cases, settings, failures_only=settings.eval_verbose == 1)
            if settings.eval_verbose_print:
                self._say(path.read_text())

    def validation(
        self, epoch: int, samples: int, seconds: float, loss: float, scores: dict[str, Score], metrics: dict[str, float]
    ) -> None:
        if not self.leader:
            return
        valid = scores["valid"]
        cells = " / ".join(f"{share:.1f}" for share in valid.accuracy.values())
        self._say(f"epoch {epoch}: validation {cells}, mean squared error {valid.mse:.3g}")
        # LAWT's scripts look for this line in a job's output too, so it is hidden from a terminal only.
        self._say(
            f"__log__:{json.dumps({'epoch': epoch} | metrics)}", logging.DEBUG if sys.stderr.isatty() else logging.INFO
        )
        record = {"epoch": epoch, "samples": samples, "seconds": seconds, "loss": loss}
        self.run.append_metrics(record | {"scores": {name: score.as_dict() for name, score in scores.items()}})
        for name, value in metrics.items():
            self._events.add_scalar(name, value, samples)
        self._events.flush()

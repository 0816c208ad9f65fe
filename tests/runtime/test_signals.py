import signal

import pytest

from src.api import training
from src.runtime import signals
from src.runtime.signals import Signals


def test_a_later_warning_does_not_turn_a_cancellation_into_a_requeue():
    before = signal.getsignal(signal.SIGTERM)
    for order in ((signal.SIGTERM, signal.SIGUSR1), (signal.SIGUSR1, signal.SIGTERM)):
        with Signals() as noted:
            for signum in order:
                signal.raise_signal(signum)
        assert noted.received == signal.SIGTERM
    assert signal.getsignal(signal.SIGTERM) == before


def test_a_second_ctrl_c_does_not_wait():
    with Signals():
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)


def test_a_warning_during_the_final_scoring_requeues(tmp_path, monkeypatch):
    requeued, score_own_test = [], training.score_own_test

    def warned(*args, **keywords):
        assert callable(signal.getsignal(signal.SIGUSR1))
        signal.raise_signal(signal.SIGUSR1)
        return score_own_test(*args, **keywords)

    monkeypatch.setattr(signals, "requeue", requeued.append)
    monkeypatch.setattr(training, "score_own_test", warned)
    training.train(progress=False, env_name="mlp", train_size=8, max_epoch=1, eval_size=8, dump_path=tmp_path)
    assert requeued == [signal.SIGUSR1]

"""No wrong answer passes for a right one."""

import numpy as np
import pytest
import scipy.linalg
import torch

import src
from src.commands import main

GOOD = np.array([[1.0, 2, 0], [0, -1, 3], [2, 0, 1]])
UNANSWERABLE = [
    ("cos-5x5", np.full((5, 5), 3.6) + 0.4 * np.eye(5)),
    ("exp-3x3", 20 * np.eye(3)),
    ("exp-3x3", 1e35 * np.eye(3)),
    ("log-3x3", np.diag([-1.0, 1, -1])),
]


@pytest.mark.parametrize("kind", [np.asarray, torch.tensor])
@pytest.mark.parametrize(("name", "matrix"), UNANSWERABLE)
def test_a_wrong_answer_is_nan_with_a_warning(name, matrix, kind):
    with pytest.warns(RuntimeWarning, match="1 of 1 answers not within 5%"):
        assert np.isnan(src.load(name).predict(kind(matrix)).tolist()).all()


def test_a_right_answer_is_the_networks_own_and_a_finer_tolerance_withholds_it():
    model = src.load("exp-3x3")
    answer = model.predict(GOOD)
    np.testing.assert_array_equal(answer, model.predict(GOOD, raw=True))
    error = np.abs(answer - scipy.linalg.expm(GOOD)).sum() / np.abs(scipy.linalg.expm(GOOD)).sum()
    assert 1e-6 < error < 0.05
    assert np.isfinite(model.predict(GOOD, tolerance=1.01 * error)).all()
    with pytest.warns(RuntimeWarning):
        assert np.isnan(model.predict(GOOD, tolerance=0.99 * error)).all()


def test_a_matrix_with_no_real_logarithm_gets_no_answer(tiny):
    model = src.train(**tiny("equivariant", operation="matrix_logarithm"))
    with pytest.warns(RuntimeWarning, match="there is no result"):
        assert np.isnan(model.predict(np.diag([-2.0, 1, 3]), tolerance=1e9)).all()


def test_the_command_keeps_the_good_answers_and_exits_1(tmp_path, capsys):
    np.save(tmp_path / "a.npy", [GOOD, 20 * np.eye(3)])
    command = ["predict", "exp-3x3", str(tmp_path / "a.npy"), "--output", str(tmp_path / "b.npy")]
    assert main(command) == 1
    assert "matrix 2: error 100%" in capsys.readouterr().err
    assert np.isnan(np.load(tmp_path / "b.npy")).all((1, 2)).tolist() == [False, True]
    assert main([*command, "--raw"]) == 0
    assert np.isfinite(np.load(tmp_path / "b.npy")).all()

"""LAWT's flags, checkpoints and data files."""

import csv
import json
import logging
import os
import shutil

import numpy as np
import pytest
import torch

import src
from src.api.settings import resolve
from src.api.training import run_training
from src.commands import main
from src.config import NEEDLESS
from src.data import token_files
from src.data.datasets import read_tokens
from src.envs.tokens.presentation import Presentation
from src.evaluation.scoring import inference
from src.linalg import Samples
from src.storage.checkpoints import Checkpoint
from src.utils import UserError

THESIS = """
--fp16 true --amp 2 --accumulate_gradients 1 --clip_grad_norm 5 --n_enc_layers 8 --n_dec_layers 1 --n_enc_heads 8
--n_dec_heads 8 --dropout 0 --attention_dropout 0 --share_inout_emb true --sinusoidal_embeddings false --optimizer
adam_warmup,warmup_updates=10000,lr=0.0001 --batch_size 64 --batch_size_eval 128 --max_len 200 --num_workers 10
--export_data false --reload_data= --reload_size -1 --batch_load false --env_name numeric --tasks numeric
--env_base_seed -1 --min_dimension 5 --max_dimension 5 --max_input_coeff 5 --generator gaussian --rectangular false
--output_encoding floatsymbol,2 --input_encoding floatsymbol,2 --max_output_len 80 --float_tolerance 0.05
--more_tolerance 0.02,0.01,0.005 --eval_norm d1 --eval_verbose 0 --beam_eval 1 --stopping_criterion
valid_numeric_beam_acc,60 --validation_metrics valid_numeric_beam_acc --save_periodic 0 --enc_emb_dim 16
--dec_emb_dim 16 --epoch_size 64 --max_epoch 1 --eval_size 8 --exp_id 7
"""


def test_the_thesis_command_runs_and_resumes(tmp_path, capsys):
    command = ["train", *THESIS.split(), "--dump_path", str(tmp_path), "--operation"]
    assert main([*command, "matrix_logarithm"]) == 2
    assert "--complex_targets" in capsys.readouterr().err.splitlines()[-1]
    assert main([*command, "matrix_sign"]) == main([*command, "matrix_sign"]) == 0
    assert "gaussian draws normal" in capsys.readouterr().err
    assert (tmp_path / "debug/7/train.log").read_text().count("valid_numeric_additional_3") == 1


def test_every_flag_is_accepted_and_has_lawts_default(lawt):
    defaults = {
        row["flag"][2:]: row["default"] for row in csv.DictReader((lawt / "flags.csv").read_text().splitlines())
    }
    spelled, bare = (
        resolve(defaults | {"dump_path": "runs", "operation": "matrix_sign"}).config,
        resolve({"env_name": "numeric", "operation": "matrix_sign"}).config,
    )
    assert defaults.keys() - NEEDLESS.keys() <= bare.flags().keys()
    assert spelled == bare.replace(input_encoding="float,2,1000", output_encoding="float,2,1000")


def test_a_flag_that_lawt_ignores_gets_a_note(caplog):
    with caplog.at_level(logging.INFO, "matfun"):
        assert (
            resolve(
                {"env_name": "numeric", "operation": "transpose", "p": 3, "matrix_type": "band"}
            ).config.data.matrix_type
            == "general"
        )
    assert "--p has no effect" in caplog.text


def test_max_len_leaves_out_the_sizes_that_reach_it():
    setup = resolve({"env_name": "numeric", "min_dimension": 2, "max_dimension": 6, "max_len": 50})
    assert [shape[1] for shape in setup.problem.shapes()] == [2, 3]


@pytest.mark.parametrize("name", ["transpose", "mixed"])
def test_a_checkpoint_gives_lawts_own_outputs(lawt, name):
    model = src.load(lawt / f"{name}_run")
    env, task = model.env, model.config.data.operation
    vocabulary = env.tokens.vocabulary
    for case in map(json.loads, (lawt / f"{name}_cases.jsonl").read_text().splitlines()):
        x = np.array([case["matrix"]])
        assert vocabulary.text(env.tokens.input_ids(task, x)) == [case["input"]]
        ids = np.array([[*map(vocabulary.ids.get, case["target"].split()), 0]])
        y = vocabulary.target.read(ids, env.operations[task].output_shape(*x.shape[1:]))
        with inference(model.network, model.machine):
            assert env.log_probs(model.network, Samples(task, x, y))[0] == pytest.approx(
                case["target_log_prob"], abs=1e-3
            )
            assert vocabulary.text(env.decode(model.network, task, x, model.config.eval).ids[:, 0]) == [case["greedy"]]


def test_a_lawt_run_continues_with_its_optimiser_and_keeps_its_files(lawt, tmp_path):
    folder = shutil.copytree(lawt / "transpose_run", tmp_path / "old" / "1")
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    model = src.train(
        env_name="numeric",
        dump_path=str(tmp_path),
        exp_name="old",
        exp_id="1",
        max_epoch=2,
        epoch_size=128,
        eval_size=50,
    )
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before
    assert Checkpoint.load(model.path / "checkpoint.pth").optimizer["state"][0]["step"] == 2344 + 2
    assert src.evaluate(model)["accuracy"]["0.1"] > 80


def test_eval_only_and_reload_model(lawt, tmp_path):
    for flags in (
        {"eval_from_exp": lawt / "transpose_run"},
        {"eval_only": True, "reload_model": lawt / "transpose_run/checkpoint.pth"},
    ):
        assert run_training(flags | {"eval_size": 50, "dump_path": tmp_path, "exp_id": "e"}).score.accuracy["0.1"] > 90
    assert (tmp_path / "debug/e/train.log").read_text().count("__log__:") == 2
    flags = {
        "reload_model": lawt / "transpose_run",
        "dump_path": tmp_path,
        "epoch_size": 32,
        "max_epoch": 1,
        "eval_size": 50,
    }
    assert src.evaluate(src.train(**flags))["accuracy"]["0.1"] > 90
    with pytest.raises(UserError, match="trained with --enc_emb_dim 32"):
        src.train(**flags, enc_emb_dim=64)


def test_numpy_scalars_and_ddp_names_load_but_code_does_not(lawt, tmp_path):
    content = torch.load(lawt / "transpose_run/checkpoint.pth", weights_only=True)
    content["encoder"] = {f"module.{name}": tensor for name, tensor in content["encoder"].items()}
    torch.save(content | {"best_metrics": {"acc": np.float64(1)}}, tmp_path / "a.pth")
    np.testing.assert_array_equal(
        src.load(tmp_path / "a.pth").predict([[1.5, 2.5], [3.5, 4.5]]), [[1.5, 3.5], [2.5, 4.5]]
    )


def test_a_checkpoint_cannot_run_code(tmp_path):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"params": Trap()}, tmp_path / "a.pth")
    with pytest.raises(UserError, match="not safe"):
        src.load(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


def presentation(**flags):
    setup = resolve({"env_name": "numeric"} | flags)
    return Presentation(setup.config, setup.problem.operations)


def test_lawts_exported_file_reads(lawt):
    groups = read_tokens(lawt / "matrix_sign.prefix", presentation(operation="matrix_sign"))
    assert sum(map(len, groups)) == len((lawt / "matrix_sign.prefix").read_text().splitlines())
    for group in groups:
        np.testing.assert_allclose(
            group.targets @ group.targets, np.eye(group.targets.shape[1]) + 0 * group.targets, atol=0.02
        )


@pytest.mark.parametrize("env", ["numeric", "matrix_function"])
def test_exported_data_reloads_block_by_block(tiny, tmp_path, monkeypatch, env):
    monkeypatch.setattr(token_files, "BLOCK_BYTES", 1000)
    task = {
        "operation": "cotraining",
        "cotraining_tasks": "TAE",
        "min_dimension": 2,
        "max_dimension": 3,
        "encoding": "P10",
    }
    run_training(tiny(env, **task, export_data=True, exp_id="data", epoch_size=100))
    path = tmp_path / "debug/data/data.prefix"
    tokens, lines = presentation(**task), path.read_text().splitlines()
    token_files.write_samples(tmp_path / "again", tokens, [read_tokens(path, tokens)], np.random.default_rng(0))
    assert len(lines) == 100 and sorted((tmp_path / "again").read_text().splitlines()) == sorted(lines)
    (tmp_path / "counted").write_bytes("".join(f"1|{line}\r\n" for line in lines).encode("utf-8-sig"))
    model = src.train(**tiny(env, **task, reload_data=f"numeric,{tmp_path / 'counted'},{path},{path}", reload_size=60))
    assert src.evaluate(model, eval_data=path)["count"] == 100


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("V1 V1 + 1 E0", "no output"),
        ("V1 V1 + 1 E0\tV1 V1 + x E0", "output is not"),
        ("V1 V1 N1 E0\tV1 V1 + 1 E0", "--input_encoding"),
        ("hello", "should start"),
    ],
)
def test_a_malformed_line_is_named(tmp_path, monkeypatch, line, cause):
    monkeypatch.setattr(token_files, "BLOCK_BYTES", 100)
    (tmp_path / "data").write_text("V1 V1 + 1 E0\tV1 V1 + 1 E0\n" * 41 + line + "\n")
    with pytest.raises(UserError, match=f"line 42: .*{cause}"):
        read_tokens(tmp_path / "data", presentation(operation="transpose"))

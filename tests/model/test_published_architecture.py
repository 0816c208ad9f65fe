"""An exported file, run by NumPy from the architecture's description. This needs none of LAWT's own files."""

import numpy as np
import pytest
import torch
from scipy.special import log_softmax, softmax

import src
from src.commands import main

HEADS = 2
END = 0


def linear(weights, name, x):
    return x @ weights[f"{name}.weight"].T + weights[f"{name}.bias"]


def norm(weights, name, x):
    standard = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-12)
    return standard * weights[f"{name}.weight"] + weights[f"{name}.bias"]


def attention(weights, name, x, source, causal=False):
    parts = (
        np.hsplit(linear(weights, f"{name}.{s}_lin", y), HEADS) for s, y in zip("qkv", (x, source, source), strict=True)
    )
    hidden = np.where(np.tri(len(x), len(source)) + (not causal), 0, -np.inf)
    heads = [softmax(q @ k.T / q.shape[1] ** 0.5 + hidden, axis=1) @ v for q, k, v in zip(*parts, strict=True)]
    return linear(weights, f"{name}.out_lin", np.hstack(heads))


def stack(weights, ids, memory=None):
    x = weights["embeddings.weight"][ids] + weights["position_embeddings.weight"][: len(ids)]
    x = norm(weights, "layer_norm_emb", x)
    h = x + attention(weights, "layers.0.self_attention", x, x, causal=memory is not None)
    h = norm(weights, "layers.0.layer_norm1", h)
    if memory is not None:
        h = norm(weights, "layers.0.layer_norm15", h + attention(weights, "layers.0.cross_attention", x, memory))
    wide = linear(weights, "layers.0.ffn.lin1", h).clip(0)
    return norm(weights, "layers.0.layer_norm2", h + linear(weights, "layers.0.ffn.lin2", wide))


@pytest.mark.parametrize("env", ["numeric", "tokens"])
def test_an_export_needs_only_token_ids_and_a_softmax_over_the_whole_vocabulary(tiny, tmp_path, env):
    flags = {"operation": "transpose", "dimension": 1, "encoding": "P1000", "optimizer": "adam,lr=0.01"}
    model = src.train(**tiny(env, **flags, epoch_size=1600, precision="fp32"))
    assert main(["export", str(model.path), "--output", str(tmp_path / "plain.pth")]) == 0
    content = torch.load(tmp_path / "plain.pth", weights_only=True)
    encoder, decoder = ({k: v.double().numpy() for k, v in content[part].items()} for part in ("encoder", "decoder"))

    ids = model.env.tokens.vocabulary.ids
    memory = stack(encoder, [END, *(ids[word] for word in ("V1", "V1", "+", "314", "E-2")), END])
    ((ours,),) = model.generate([[3.14]])
    written = [END, *(ids[word] for word in ours.tokens.split()), END]
    log_probs = log_softmax(linear(decoder, "proj", stack(decoder, written[:-1], memory)), axis=1)
    assert log_probs.argmax(1).tolist() == written[1:]
    assert log_probs.max(1).sum() == pytest.approx(ours.log_prob, abs=1e-3)

"""`matfun export`: a token transformer as LAWT's own checkpoint."""

import argparse
from pathlib import Path

from ..config.lawt import params_for_checkpoint
from ..envs.numeric import SLACK, TokenEnvironment
from ..envs.tokens.encodings import long_form
from ..envs.tokens.vocabulary import END, PAD
from ..storage.runs import check_model_name
from ..utils import UserError, guard_outputs, log
lazy from ..api.evaluation import files_behind
lazy from ..api.loading import load
lazy from ..storage.checkpoints import save_for_lawt


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="RUN", help="a run or checkpoint of --env_name tokens or numeric")
    parser.add_argument("--output", type=Path, required=True, metavar="FILE.pth")


def run(args: argparse.Namespace) -> None:
    check_model_name(args.model)
    model = load(args.model, device="cpu")
    env = model.env
    if not isinstance(env, TokenEnvironment):
        raise UserError(f"LAWT has no model like --env_name {env.name}; export takes --env_name tokens or numeric")
    guard_outputs([args.output], files_behind(model))

    params = params_for_checkpoint(model.config.flags())
    for side in ("input_encoding", "output_encoding"):
        params[side] = long_form(params[side])
        if "," not in params[side]:
            raise UserError(f"LAWT has no encoding {params[side]}")
    length = max(env.tokens.length(*shape) for shape in env.domain.shapes) + SLACK
    params |= {name: length for name in ("max_len", "max_output_len") if params[name] < 0}
    params |= {"n_words": len(env.tokens.vocabulary.words), "eos_index": END, "pad_index": PAD}
    save_for_lawt(args.output, params, model.network.get_submodule("encoder"), model.network.get_submodule("decoder"))
    log.info("wrote %s", args.output)

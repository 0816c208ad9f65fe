"""`matfun inspect`: pictures of what a transformer has learned."""

import argparse
from pathlib import Path

from ..storage.matrices import read_matrix
from ..storage.runs import check_model_name
from ..utils import UserError, guard_outputs, log
lazy from ..api.evaluation import files_behind
lazy from ..api.loading import load
lazy from ..api.pictures import attention_picture, embedding_picture
lazy from ..evaluation.plots import check_picture_name, save_picture


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A picture's name ends in .png, .pdf or .svg."
    add = parser.add_argument
    add("model", metavar="RUN", help="a run's folder, a .pth file or a shipped model such as tokens-exp-3x3")
    add("--attention", type=Path, metavar="PICTURE", help="draw each head's attention as the model answers --matrix")
    add("--matrix", type=Path, metavar="FILE", help="a file of one matrix")
    add("--task", help="for a co-trained model, the operation or its letter")
    add("--layer", default="", metavar="NAME", help="only the layers whose names hold this, such as encoder.layers.1")
    add("--embeddings", type=Path, metavar="PICTURE", help="draw the encoder's vectors of the number tokens")


def run(args: argparse.Namespace) -> None:
    pictures = [path for path in (args.attention, args.embeddings) if path]
    if not pictures or bool(args.attention) != bool(args.matrix):
        raise UserError("give --embeddings PICTURE, or --attention PICTURE with --matrix FILE")
    check_model_name(args.model)
    for path in pictures:
        check_picture_name(path)
    model = load(args.model, device="cpu")
    guard_outputs(pictures, [args.matrix, *files_behind(model)])
    if args.attention:
        save_picture(attention_picture(model, read_matrix(args.matrix), args.task, args.layer), args.attention)
    if args.embeddings:
        save_picture(embedding_picture(model), args.embeddings)
    log.info("wrote %s", " and ".join(map(str, pictures)))

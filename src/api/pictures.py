"""Pictures of the inside of a transformer."""

import numpy as np
from matplotlib.figure import Figure

from ..envs.numeric import TokenEnvironment
from ..envs.tokens.encodings import Kind
from ..utils import UserError
from .model import Model

MOST_TOKENS = 130  # whose labels can be read
INCHES_PER_TOKEN = 0.11
COMPONENTS = 4


def _labels(model: Model, matrix: np.ndarray, task: str, lengths: set[int]) -> tuple[list[str], list[str]]:
    """What the encoder and the decoder hold at each position: tokens, or else the entries' row and column."""
    env = model.env
    answer = np.nan_to_num(model.predict(matrix, task=task, raw=True))
    if isinstance(env, TokenEnvironment):
        words = env.tokens.vocabulary.words
        source = [words[index] for index in env.tokens.input_ids(task, matrix[None])[0]]
        target = [words[index] for index in env.tokens.target_ids(task, answer[None])[0]]
        return ["<s>", *source], target
    side = round(max(lengths) ** 0.5)
    return [f"{i + 1},{j + 1}" for i, j in np.ndindex(side, side)], [f"{value:.3g}" for value in answer.flat]


def attention_picture(model: Model, matrix: np.ndarray, task: str | None = None, layer: str = "") -> Figure:
    """A row of heads for each layer. A decoder's row is labelled with the token that it writes there."""
    task = model.task_named(task)
    matrix = np.asarray(matrix, float)
    every = {name: weights[0] for name, weights in model.attention(matrix, task=task).items()}
    maps = {name: weights for name, weights in every.items() if layer in name}
    if not maps:
        raise UserError(f"no layer's name holds {layer!r}; they are {', '.join(every)}")
    source, target = _labels(
        model, matrix, task, {weights.shape[2] for name, weights in every.items() if "encoder" in name}
    )
    if (length := max(len(source), len(target))) > MOST_TOKENS:
        raise UserError(f"{length} tokens are too many to draw; `predict --attention` writes the maps as arrays")

    heads = max(map(len, maps.values()))
    columns = min(heads, 4) if len(maps) == 1 else heads
    side = max(2.0, INCHES_PER_TOKEN * length + 0.5)
    figure = Figure((side * columns, side * len(maps) * -(-heads // columns) + 0.3), layout="constrained")
    parts = figure.subfigures(len(maps), squeeze=False)[:, 0]
    for part, (name, weights) in zip(parts, maps.items(), strict=True):
        queries = source if "encoder" in name else target
        keys = ["<s>", *target[:-1]] if "decoder" in name and "self" in name else source
        part.suptitle(name)
        for head, of_head in enumerate(weights):
            axes = part.add_subplot(-(-heads // columns), columns, head + 1)
            axes.imshow(of_head, cmap="Blues", vmin=0, vmax=1)
            axes.set_title(f"head {head + 1}", fontsize=8)
            axes.set_xticks(range(len(keys)), keys, rotation=90, fontsize=6, parse_math=False)
            axes.set_yticks(range(len(queries)), queries, fontsize=6, parse_math=False)
    return figure


def embedding_picture(model: Model) -> Figure:
    """The principal components of the vectors of the tokens that hold digits, against the tokens' values."""
    env = model.env
    if not isinstance(env, TokenEnvironment):
        raise UserError(f"--env_name {env.name} reads numbers as values; tokens and numeric have embeddings of them")
    words = [word for word in env.tokens.source.words() if word.kind in (Kind.DIGIT, Kind.MANTISSA, Kind.WHOLE)]
    values = np.array([word.digit * 10.0**word.exponent for word in words])
    seen = np.abs(values) <= (env.domain.largest if env.tokens.source.width == 1 else np.inf)
    if not seen.any():  # a user's encoding does not say what its tokens are worth
        raise UserError(f"the tokens of --input_encoding {model.config.sequence.input_encoding} have no known values")
    table = model.network.get_parameter("encoder.embeddings.weight").numpy(force=True)
    vectors = table[[env.tokens.vocabulary.ids[word.text] for word in words]][seen]
    values = values[seen]
    left, singular_values, _ = np.linalg.svd(vectors - vectors.mean(0), full_matrices=False)
    components = (left * singular_values).T[:COMPONENTS]
    shares = singular_values**2 / (singular_values**2).sum()

    figure = Figure((10, 4), layout="constrained")
    plane, curves = figure.subplots(1, 2)
    points = plane.scatter(components[0], components[1], c=values, s=8, cmap="coolwarm", rasterized=True)
    plane.set(xlabel="component 1", ylabel="component 2")
    figure.colorbar(points, label="token's value")
    for index, component in enumerate(components):
        curves.plot(values, component, ".", markersize=3, label=f"{index + 1} ({shares[index]:.0%})", rasterized=True)
    curves.set(xlabel="token's value", ylabel="component")
    curves.legend(title="share of variance", markerscale=3)
    figure.suptitle(f"The encoder's embeddings in {model.config.sequence.input_encoding}", parse_math=False)
    return figure

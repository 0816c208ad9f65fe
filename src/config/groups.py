"""Every flag but the problem's. The defaults here are those of the default environment."""

import re
from dataclasses import dataclass
from pathlib import PurePath

from ..utils import UserError
from .flag import Affects, Group, convert, flag
from .optimizer import OptimizerSpec


@dataclass(frozen=True)
class RunConfig(Group):
    """Run"""

    env_name: str = flag("matrix_function", "presentation, model and recipe")
    plugin: str = flag("", "your .py files or modules to load first, as a comma list", affects=Affects.NOTHING)
    dump_path: str = flag("runs", "the run goes in DUMP_PATH/EXP_NAME/EXP_ID", affects=Affects.NOTHING)
    exp_name: str = flag("debug", "see --dump_path", affects=Affects.NOTHING)
    exp_id: str = flag(
        "", "resumes the run if it exists; by default SLURM's job id, else a new one", affects=Affects.NOTHING
    )
    env_base_seed: int = flag(0, "seed of the weights and the training data; -1 draws one", low=-1, high=2**63 - 1)
    debug: bool = flag(False, "use the name 'debug' and a new id", affects=Affects.NOTHING)
    reload_model: str = flag("", "start from the weights in this run or checkpoint", resumable=True)
    reload_checkpoint: str = flag("", "continue this checkpoint, optimiser included, in a new run", resumable=True)
    eval_only: bool = flag(False, "score the reloaded or resumed model and stop", affects=Affects.NOTHING)
    eval_from_exp: str = flag("", "score the best checkpoint of this run and stop", affects=Affects.NOTHING)

    def check(self) -> None:
        for name, value in (("exp_name", self.exp_name), ("exp_id", self.exp_id)):
            if PurePath(value).is_absolute() or ".." in PurePath(value).parts:
                raise UserError(f"--{name} must name a folder under --dump_path, not {value!r}")


@dataclass(frozen=True)
class MachineConfig(Group):
    """Machine"""

    device: str = flag("auto", "where the model runs", choices=("auto", "cpu", "cuda", "mps"), affects=Affects.NOTHING)
    cpu: bool = flag(False, "same as --device cpu", affects=Affects.NOTHING)
    metals: bool = flag(False, "same as --device mps", affects=Affects.NOTHING)
    precision: str = flag(
        "auto",
        "auto is bf16 where that is native and the model loses nothing by it, else fp32",
        choices=("auto", "fp32", "bf16", "fp16"),
        optional=True,
        resumable=True,
    )
    fp16: bool = flag(False, "on a GPU, same as --precision fp16", optional=True, resumable=True)
    amp: int = flag(-1, "on a GPU, any level from 1 is --precision fp16", low=-1, high=3, optional=True, resumable=True)
    threads: int = flag(0, "torch threads; 0 chooses by the size of the work", low=0, affects=Affects.NOTHING)
    num_workers: int = flag(
        10, "most threads that prepare data ahead of training; 0 prepares it in line", low=0, affects=Affects.NOTHING
    )
    master_port: int = flag(
        -1, "port of rank 0 under srun; -1 derives it from the job id", low=-1, high=65535, affects=Affects.NOTHING
    )


@dataclass(frozen=True)
class SequenceConfig(Group):
    """Sequences"""

    input_encoding: str = flag("P1000", "P10, P1000, B1999, FP15, or a long form such as float,5,1000", optional=True)
    output_encoding: str = flag("P1000", "as --input_encoding", optional=True)
    max_encoder_dimension: int = flag(100, "largest V<n> token", low=1, high=1000, optional=True)
    max_len: int = flag(-1, "redraw samples that reach this many tokens; -1 never does", low=-1, optional=True)
    max_output_len: int = flag(-1, "cut decoding at this many tokens; -1 fits the answer", low=-1, optional=True)


@dataclass(frozen=True)
class ModelConfig(Group):
    """Model"""

    enc_emb_dim: int = flag(32, "encoder width", low=2, high=16384, optional=True)
    dec_emb_dim: int = flag(32, "decoder width", low=2, high=16384, optional=True)
    n_enc_layers: int = flag(1, "encoder layers", low=1, high=256, optional=True)
    n_dec_layers: int = flag(1, "decoder layers", low=1, high=256, optional=True)
    n_enc_heads: int = flag(2, "encoder attention heads", low=1, optional=True)
    n_dec_heads: int = flag(2, "decoder attention heads", low=1, optional=True)
    dropout: float = flag(0.0, "dropout rate", low=0, high=0.99, optional=True)
    attention_dropout: float = flag(0.0, "dropout rate of attention weights", low=0, high=0.99, optional=True)
    share_inout_emb: bool = flag(True, "tie the decoder's embeddings to its output layer", optional=True)
    sinusoidal_embeddings: bool = flag(False, "fixed position embeddings", optional=True)
    product_layers: bool = flag(True, "a matrix-product sublayer in each encoder layer", optional=True)
    poly_width: int = flag(64, "width of the equivariant layers' gates", low=1, high=16384, optional=True)
    n_poly_layers: int = flag(4, "equivariant layers; 0 leaves them out", low=0, high=256, optional=True)
    poly_degree: int = flag(0, "terms of their polynomials; 0 is the size, from 8", low=0, high=32, optional=True)
    mlp: str = flag("shallow", "three hidden layers, or seven", choices=("shallow", "deep"), optional=True)
    fourier_features: bool = flag(True, "false feeds the encoder the raw entries", optional=True)
    fourier_sigma: float = flag(0.1, "deviation of the random frequencies", low=1e-12, optional=True)

    def check(self) -> None:
        for part in ("enc", "dec"):
            width, heads = getattr(self, f"{part}_emb_dim"), getattr(self, f"n_{part}_heads")
            if width % heads:
                raise UserError(f"--{part}_emb_dim {width} is not a multiple of --n_{part}_heads {heads}")


@dataclass(frozen=True)
class SourceConfig(Group):
    """Data"""

    train_size: int = flag(0, "train on a fixed set of this many matrices; 0 is an endless stream", low=0)
    echo: int = flag(1, "times that each matrix of the stream is used, when labels cost more than steps", low=1)
    data: str = flag("", "file of your own matrices, to be labelled by the reference solver")
    data_key: str = flag("", "variable to read from --data, if it holds several")
    data_shape: str = flag("", "ROWS,COLS if each row of --data is a flattened matrix")
    export_data: bool = flag(False, "write the samples to RUN/data.prefix and train nothing", optional=True)
    reload_data: str = flag("", "token files: numeric,TRAIN,VALID,TEST", optional=True)
    reload_size: int = flag(-1, "lines of the training file to use; -1 is all", low=-1, optional=True)
    eval_data: str = flag("", "token file to score on", optional=True, affects=Affects.TEST)

    def check(self) -> None:
        given = [name for name in ("train_size", "data", "reload_data") if getattr(self, name)]
        if len(given) > 1:
            raise UserError(f"--{given[0]} and --{given[1]} both choose the training set; give one")
        if self.reload_data and len(self.reload_data.split(",")) not in (3, 4):
            raise UserError(f"--reload_data takes numeric,TRAIN,VALID,TEST, not {self.reload_data!r}")
        if self.export_data and given:
            raise UserError(f"--export_data writes newly drawn samples, so it cannot go with --{given[0]}")
        if not re.fullmatch(r"([1-9]\d*[,x][1-9]\d*)?", self.data_shape):
            raise UserError(f"--data_shape takes ROWS,COLS, not {self.data_shape!r}")

    @property
    def from_files(self) -> bool:
        return bool(self.data or self.reload_data)

    @property
    def files(self) -> list[str]:
        """The training file, then any for validation and test."""
        return list(filter(None, [self.data, *self.reload_data.split(",")[1:]]))

    @property
    def shape(self) -> tuple[int, int] | None:
        sizes = [int(size) for size in re.findall(r"\d+", self.data_shape)]
        return (sizes[0], sizes[1]) if sizes else None


@dataclass(frozen=True)
class TrainConfig(Group):
    """Training"""

    optimizer: str = flag("matrix,lr=0.012,warmup_updates=200", "name,key=value,...")
    anneal: bool = flag(True, "lower the rate linearly to zero over the budget")
    batch_size: int = flag(512, "samples per rank and accumulated batch", low=1)
    accumulate_gradients: int = flag(1, "batches per update", low=1)
    clip_grad_norm: float = flag(1.0, "largest gradient norm; 0 does not clip", low=0)
    compile: bool = flag(
        False,
        "compile the model, in about a minute for each shape; on a CPU this needs a C++ compiler",
        affects=Affects.NOTHING,
    )
    decoder_share: float = flag(
        0.0625, "share of each batch that trains the token likelihood", low=1e-3, high=1, optional=True
    )
    epoch_size: int = flag(1_000_000, "samples per epoch over all ranks; 0 is one pass of a fixed set", low=0)
    max_epoch: int = flag(9, "the budget in epochs; 0 is no limit", low=0)
    max_minutes: float = flag(0.0, "a wall-clock budget, over which the rate is annealed", low=0)
    eval_every: int = flag(1, "epochs between validations", low=1)
    validation_metrics: str = flag("", "keep best-METRIC.pth for each; a leading _ minimises")
    stopping_criterion: str = flag(
        "", "METRIC,N stops after more than N validations without improvement", resumable=True
    )
    save_periodic: int = flag(0, "keep periodic-EPOCH.pth every this many epochs", low=0, affects=Affects.NOTHING)
    save_minutes: float = flag(2.0, "longest time between checkpoints", low=0, affects=Affects.NOTHING)

    def check(self) -> None:
        OptimizerSpec.parse(self.optimizer)
        if not re.fullmatch(r"([^,]+,\d+)?", self.stopping_criterion):
            raise UserError(f"--stopping_criterion takes METRIC,N, not {self.stopping_criterion!r}")
        if self.anneal and not (self.max_epoch or self.max_minutes):
            raise UserError("--anneal needs a budget: give --max_epoch or --max_minutes")

    @property
    def stopping_metric(self) -> str:
        return self.stopping_criterion.partition(",")[0]

    @property
    def patience(self) -> float:
        """The validations without improvement that a run survives."""
        return float(self.stopping_criterion.partition(",")[2] or "inf")

    @property
    def watched_metrics(self) -> list[str]:
        """Those whose best value the run keeps track of."""
        return list(dict.fromkeys(filter(None, [*self.best_metrics, self.stopping_metric])))

    @property
    def best_metrics(self) -> list[str]:
        return [name for name in self.validation_metrics.split(",") if name]


@dataclass(frozen=True)
class EvalConfig(Group):
    """Evaluation"""

    eval_size: int = flag(
        10_000, "matrices in each validation and test set", low=1, high=10_000_000, affects=Affects.TEST
    )
    eval_seed: int = flag(0, "seed of those sets", low=0, affects=Affects.TEST)
    batch_size_eval: int = flag(0, "matrices decoded at once; 0 fits it to their size", low=0, affects=Affects.NOTHING)
    float_tolerance: float = flag(0.05, "main tolerance", low=1e-15, affects=Affects.TEST)
    more_tolerance: str = flag("0.02,0.01,0.005", "further tolerances", affects=Affects.TEST)
    coeff_tolerance: float = flag(0.01, "tolerance for single entries", low=0, affects=Affects.TEST)
    eval_norm: str = flag(
        "d1", "sum of absolute values, sum of squares, or largest", choices=("d1", "d2", "max"), affects=Affects.TEST
    )
    eigen_test_distribution: str = flag(
        "", "eigenvalue law of validation and test; by default that of training", affects=Affects.TEST
    )
    additional_test_distributions: str = flag(
        "", "further eigenvalue laws to score on, separated by ;", affects=Affects.TEST
    )
    eval_distrib: str = flag("", "both of the above as one comma list", affects=Affects.TEST)
    include_training: bool = flag(False, "also score matrices that the model was trained on", affects=Affects.TEST)
    beam_eval: bool = flag(
        True, "false decodes greedily and logs acc for beam_acc", optional=True, affects=Affects.TEST
    )
    beam_size: int = flag(1, "hypotheses kept in decoding", low=1, high=1000, optional=True, affects=Affects.TEST)
    beam_length_penalty: float = flag(
        1.0, "a hypothesis scores log-probability / length**this", optional=True, affects=Affects.TEST
    )
    beam_early_stopping: bool = flag(
        True, "stop once --beam_size hypotheses have ended", optional=True, affects=Affects.TEST
    )
    beam_eval_train: int = flag(
        0, "also score this many training samples at each validation", low=-1, affects=Affects.TEST
    )
    eval_verbose: int = flag(
        0,
        "write the failures (1) or all cases (2) of each validation to the run",
        low=0,
        high=2,
        affects=Affects.NOTHING,
    )
    eval_verbose_print: bool = flag(False, "log those cases too", affects=Affects.NOTHING)

    def check(self) -> None:
        if not all(0 < tolerance < float("inf") for tolerance in self.tolerances):
            raise UserError(f"--more_tolerance must be positive, not {self.more_tolerance}")

    @property
    def tolerances(self) -> list[float]:
        more = [convert("more_tolerance", float, text) for text in self.more_tolerance.split(",") if text.strip()]
        return [self.float_tolerance, *more]

    @property
    def eigen_laws(self) -> list[str]:
        """The eigenvalue law of the validation set, empty for that of training, then those of further sets."""
        if self.eval_distrib:
            return self.eval_distrib.split(",")
        return [self.eigen_test_distribution, *filter(None, self.additional_test_distributions.split(";"))]

    @property
    def beam(self) -> int:
        return self.beam_size if self.beam_eval else 1

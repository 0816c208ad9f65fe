"""Short names for the rows of one experiment, which between them show every flag that differs."""

from collections import Counter
from collections.abc import Collection, Sequence
from typing import Any

from ...config import FLAGS, Flags
from . import thesis
from .grid import grouped, varying
from .settings import DATA_FILES, ENCODINGS, LAWT, PROBLEM, TEST, defaults_for

FLAG_WIDTH = 40  # characters of flags in a cell; the rest go in a note
MARKS = {"different": "†", "resized": "‡", "same": ""}

_SYMMETRIC = ("eigenvalues", "eigenvectors", "syminverse")
_NAMES = {"matrix_exponential": "exp", "matrix_logarithm": "log", "matrix_sign": "sign"}
_NAMES |= {"matrix_sine": "sin", "matrix_cosine": "cos", "matrix_sqrt": "sqrt"}
_TARGETS = {"real_part": " (real part)", "reject": " (where real)"}
_IN_WORDS = {  # the flags that `operation`, `size` and `distribution` spell out
    *("operation", "function", "complex_targets", "min_dimension", "max_dimension", "matrix_type", "generator"),
    *("max_input_coeff", "eigen_distribution", "eigen_test_distribution", "noisy_input", *DATA_FILES),
    *("p", "force_dim", "first_dimension", "second_dimension"),
}


def percent(tolerance: float) -> str:
    return f"{100 * tolerance:g}%"


def setting(name: str, value: Any) -> str:
    text = str(value).lower() if isinstance(value, bool) else f"{value:.12g}" if isinstance(value, float) else value
    return f"{name}={'unset' if value in (None, '') else text}"


def operation(flags: Flags) -> str:
    name = flags["function"] or _NAMES.get(flags["operation"], flags["operation"])
    if name == "matrix_fractional_power":
        name = f"power {flags['p']:.12g}"
    return str(name) + _TARGETS.get(flags.get("complex_targets", ""), "")


def _files(flags: Flags) -> str:
    return str(flags["data"] or flags.get("reload_data", ""))


def size(flags: Flags) -> str:
    if _files(flags):
        return ""
    if flags["force_dim"]:
        return f"{flags['first_dimension']}×{flags['second_dimension']}"
    return " to ".join(f"{n}×{n}" for n in dict.fromkeys([flags["min_dimension"], flags["max_dimension"]]))


def encoding(flags: Flags) -> str:
    return " to ".join(dict.fromkeys(flags[name] for name in ENCODINGS if name in flags))


def _distribution(flags: Flags) -> dict[str, str]:
    scored = {"scored": f"scored on {flags['eval_data']}"} if flags.get("eval_data") else {}
    if _files(flags):
        return {"family": f"from {_files(flags)}"} | scored
    c, law, tested = flags["max_input_coeff"], flags["eigen_distribution"], flags["eigen_test_distribution"]
    symmetric = flags["operation"] in _SYMMETRIC and flags["matrix_type"] == "general"
    extent = f"of deviation {c / 3**0.5:.4g}" if flags["generator"] == "gaussian" else f"in [-{c:g}, {c:g}]"
    return scored | {
        "family": "symmetric" if symmetric else flags["matrix_type"],
        "entries": f"{flags['generator']} {extent}",
        "law": f"{law} eigenvalues" * (law != "semicircle"),
        "tested": f"tested on {tested}" * (tested != law),
        "noise": "noisy input" * flags["noisy_input"],
    }


def join(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def distribution(flags: Flags) -> str:
    return join(*_distribution(flags).values())


def _usual(cells: Sequence[Flags], names: Sequence[str]) -> Flags:
    """When many flags vary, as in an ablation, a row leaves out the values that most rows share."""
    usual, defaults = {}, defaults_for(cells[0])
    for name in names if len(names) > 2 else ():
        counts = Counter(cell.get(name) for cell in cells)
        count, _, value = max(((n, v == defaults.get(name), v) for v, n in counts.items()), key=lambda item: item[:2])
        if 2 * count >= len(cells):
            usual[name] = value
    return usual


class Labels:
    def __init__(self, cells: Sequence[Flags]) -> None:
        self._parts = varying([_distribution(cell) for cell in cells])
        self._test = [name for name in varying(cells) if name in PROBLEM and name not in _IN_WORDS]
        self._overflow: dict[str, int] = {}
        self._shown: dict[str, list[str]] = {}
        self._usual: dict[str, Flags] = {}
        self._common: list[str] = []
        for env, group in grouped(cells, lambda cell: cell["env_name"]).items():
            own = [name for name in group[0] if name not in (*PROBLEM, *ENCODINGS, "env_name")]
            shown = self._shown[env] = [name for name in varying(group) if name not in (*PROBLEM, *ENCODINGS)]
            self._usual[env], defaults = _usual(group, shown), defaults_for(group[0])
            fixed = [*own, *(name for name in TEST if name not in self._test)]
            common = {n: group[0][n] for n in fixed if n not in shown and group[0][n] != defaults.get(n)}
            if common := common | self._usual[env]:
                listed = " ".join(setting(name, value) for name, value in common.items())
                self._common.append(f"Flags of the {env} rows, unless a row says otherwise: {listed}")

    def conditions(self, flags: Flags, without: Collection[str] = ()) -> str:
        """What sets this row's matrices and scoring apart, besides their size."""
        parts = _distribution(flags)
        if parts["family"] == "symmetric":
            parts["law"] = f"{flags['eigen_distribution']} eigenvalues"
        unusual = [
            setting(name, flags[name])
            for name in PROBLEM
            if name in flags
            and name not in _IN_WORDS
            and (name in self._test if name in TEST else flags[name] != FLAGS[name].default)
        ]
        return join(*(parts.get(part, "") for part in self._parts if part not in without), *unusual)

    def problem(self, flags: Flags, without: Collection[str] = ()) -> str:
        return join(f"{operation(flags)} {size(flags)}".strip(), self.conditions(flags, without))

    def settings(self, flags: Flags, without: Collection[str] = (), in_full: bool = False) -> list[str]:
        """The flags that tell this model from the others of its environment; `in_full` keeps the usual values too."""
        usual, implied = {} if in_full else self._usual[flags["env_name"]], defaults_for(flags, flags)
        names = [name for name in self._shown[flags["env_name"]] if name not in without]
        names = [name for name in names if flags.get(name) != usual.get(name)]
        plain = defaults_for(flags)
        names.sort(key=lambda name: flags.get(name) == implied.get(name) != plain.get(name))  # choices before effects
        return [setting(name, flags.get(name)) for name in names]

    def model(self, flags: Flags, without: Collection[str] = ()) -> str:
        settings = self.settings(flags, without)
        kept = sum(len(" ".join(settings[: index + 1])) <= FLAG_WIDTH for index in range(len(settings)))
        words = [flags["env_name"] + MARKS[thesis.kinship(flags)], encoding(flags), *settings[:kept]]
        if rest := " ".join(settings[kept:]):
            words.append(f"(note {self._overflow.setdefault(rest, len(self._overflow) + 1)})")
        return join(" ".join(filter(None, words)), "validation, any in beam" * (flags["env_name"] == LAWT))

    def notes(self) -> list[str]:
        """What the labels made so far leave out."""
        return [*(f"Note {number}: {rest}" for rest, number in self._overflow.items()), *self._common]

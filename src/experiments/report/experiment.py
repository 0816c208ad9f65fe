"""The runs of one experiment as tables. A *row* is a setting: runs that differ only in their seed and machine."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import pandas as pd

from ...config import EvalConfig, Flags, pick
from ...evaluation.summary import wilson
from .labels import PROBLEM, axis_order, model_labels, problem_labels
from .options import ReportOptions
from .records import MEASURES, Json, Record, cost, figures
from .settings import ENCODINGS, LAWT, SEED, TESTED, comparable, identity, with_test

COSTS = ("samples", "seconds", "weights")
ORDER = ("dimension", "operation")  # of the rows, before all else


def _tests(record: Record, kept: Sequence[str]) -> Iterator[tuple[Flags, Json | None]]:
    """A setting and a score for each test that the run has taken, its own first."""
    trained = comparable(record.flags | {"precision": record.precision}, kept)
    own: Json = {"flags": {}, "score": record.result.get("score")}
    for test in (own, *record.evaluations):
        flags = record.flags | test["flags"]
        first_law = EvalConfig(**pick(flags, "eval")).eigen_laws[0] or flags["eigen_distribution"]
        other_laws = (test["score"] or {}).get("other_sets", {})
        for law, score in ({first_law: test["score"]} | other_laws).items():
            setting = with_test(trained, comparable(flags | {"eigen_distribution": law}))
            if test["flags"].get("precision", record.precision) != record.precision:
                setting[TESTED + "precision"] = test["flags"]["precision"]
            yield setting, score


@dataclass
class Experiment:
    name: str
    options: ReportOptions
    settings: list[Flags]  # by row
    runs: pd.DataFrame  # a line for each row and run
    scores: pd.DataFrame  # a line for each row, finished run and tolerance
    validations: pd.DataFrame  # a line for each row, run and epoch, with a column of accuracy for each tolerance

    @classmethod
    def of(cls, name: str, records: Sequence[Record], options: ReportOptions) -> Experiment:
        kept = [SEED if axis == "seed" else axis for axis in options.axes]
        tests = [
            (setting, record, score, place == 0)
            for record in records
            for place, (setting, score) in enumerate(_tests(record, kept))
        ]
        settings = _in_order(list({identity(setting): setting for setting, *_ in tests}.values()))
        rows = {identity(setting): row for row, setting in enumerate(settings)}
        runs, scores, validations = [], [], []
        for setting, record, score, own in tests:
            key = {"row": rows[identity(setting)], "run": record.run}
            spent = cost(record.result) if record.result else {}
            runs.append(key | {"seed": record.flags[SEED], "status": record.status, "own": own} | spent)
            scores += [key | line for line in figures(score)] if score else []
            validations += [key | line | line["accuracy"] for line in record.validations] if own else []
        run_columns = ["row", "run", "seed", "status", "own", *COSTS, "hardware"]
        return cls(
            name,
            options,
            settings,
            pd.DataFrame(runs, columns=run_columns).drop_duplicates(["row", "run"]),
            pd.DataFrame(scores, columns=["row", "run", *MEASURES]).drop_duplicates(["row", "run", "tolerance"]),
            pd.DataFrame(validations) if validations else pd.DataFrame(columns=["row", "run"]),
        )

    @cached_property
    def _models(self) -> tuple[pd.DataFrame, list[str]]:
        return model_labels(self.settings)

    @property
    def notes(self) -> list[str]:
        return self._models[1]

    @cached_property
    def rows(self) -> pd.DataFrame:
        """Each row's labels, state and cost. Rows of one `protocol` took the same test, so they can be ranked."""
        by_row = self.runs.groupby("row")
        finished = self.runs[self.runs["status"] == "finished"].groupby("row")
        table = problem_labels(self.settings).join(self._models[0])
        for label in ("task", "problem", "model"):
            table[label] = table[label].map(self.options.renamed)
        table["protocol"] = pd.factorize(pd.Series(map(_protocol, self.settings)))[0]
        table["own"] = by_row["own"].any()
        table["status"] = by_row["status"].agg(lambda states: min(states, key=Record.STATES.index))
        table["finished"] = finished.size().reindex(table.index, fill_value=0)
        table["runs"] = by_row["run"].agg("; ".join)
        table["hardware"] = finished["hardware"].agg(lambda names: "; ".join(sorted(set(names))))
        return table.join(finished[list(COSTS)].mean().astype(float))

    @cached_property
    def tolerances(self) -> list[float]:
        """Those to show, the main one first."""
        found = dict.fromkeys(self.scores["tolerance"])
        return list(self.options.tolerance) or [*list(found)[:1], *sorted(list(found)[1:], reverse=True)]

    @cached_property
    def cells(self) -> pd.DataFrame:
        """By row and tolerance, the means over repeats. `low` and `high` are their range, or one run's interval."""
        repeats = self.scores.astype(dict.fromkeys(MEASURES, float)).groupby(["row", "tolerance"], sort=False)
        cells = repeats[[name for name in MEASURES if name != "tolerance"]].mean()
        cells[["low", "high", "deviation", "repeats"]] = repeats["accuracy"].agg(["min", "max", "std", "size"])
        for place, cell in cells[cells["repeats"] == 1].iterrows():
            cells.loc[place, ["low", "high"]] = wilson(cell["accuracy"], cell["count"])
        protocols = self.rows["protocol"][cells.index.get_level_values("row")].to_numpy()
        rivals = cells["accuracy"].groupby([protocols, cells.index.get_level_values("tolerance")])
        cells["best"] = (cells["accuracy"] == rivals.transform("max")) & (cells["accuracy"] > rivals.transform("min"))
        return cells

    @cached_property
    def reach(self) -> pd.Series:
        """By row, the mean samples at the first validation that had --reach; infinite if a run never did."""
        lines = self.validations
        if self.options.reach is None or not self.tolerances or self.tolerances[0] not in lines:
            return pd.Series(math.nan, self.rows.index)
        samples = lines["samples"].where(lines[self.tolerances[0]] >= self.options.reach, math.inf)
        first = samples.groupby([lines["row"], lines["run"]]).min()
        return first.groupby("row").agg(lambda runs: sum(runs) / len(runs)).reindex(self.rows.index)


def _protocol(setting: Flags) -> tuple[Any, ...]:
    return *map(setting.get, PROBLEM), "output_encoding" in setting, setting["env_name"] == LAWT


def _in_order(settings: list[Flags]) -> list[Flags]:
    """By problem and then by model, so that the rows of a protocol stand together."""
    names = list(dict.fromkeys(name for setting in settings for name in setting))
    varied = [name for name in names if len({setting.get(name) for setting in settings}) > 1]
    problem = [*ORDER, *(name for name in varied if name in PROBLEM)]
    axes = [*problem, "env_name", *ENCODINGS, *varied]
    settings = sorted(settings, key=lambda setting: [axis_order(setting, axis) for axis in axes])
    protocols = list(dict.fromkeys(map(_protocol, settings)))
    places = {protocol: place for place, protocol in enumerate(protocols)}
    return sorted(settings, key=lambda setting: places[_protocol(setting)])

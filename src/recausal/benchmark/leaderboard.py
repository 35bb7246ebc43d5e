"""What a benchmark found, and how it is told."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from recausal.benchmark.entrants import AUTO, NOT_CORRECTIONS
from recausal.benchmark.splits import Scoring
from recausal.benchmark.standings import Record, Standing, rank
from recausal.data.files import together
from recausal.data.formats import write_table
from recausal.errors import InputError, suggestion
from recausal.evaluation.metrics import Metric
from recausal.report.blocks import Block, Cell, Grid, Heading, Intervals, Notes
from recausal.report.latex import render_latex
from recausal.report.result import Result, written
from recausal.report.wording import counted
from recausal.stats.estimate import Estimate

FILES = tuple(f"leaderboard.{ending}" for ending in ("csv", "json", "tex", "html"))
_NAMED = 8  # in a sentence


@dataclass(frozen=True)
class Setting:
    """The terms and the data of a benchmark. Counts are those of the last seed."""

    name: str
    kind: str
    goal: str
    seeds: list[int]
    trials: int
    folds: int
    scoring: Scoring
    rows: int
    random_rows: int
    test_rows: int
    test_users: int
    repeats: int
    notes: list[str]


class Leaderboard(Result):
    """`standings` has the best first, and `board["ips"]` is one of them."""

    def __init__(
        self,
        setting: Setting,
        records: Sequence[Record],
        plains: Mapping[Any, Record],
        failures: Mapping[str, str],
        left_out: Mapping[str, str],
    ) -> None:
        """The first record is the plain model's. `left_out` are the methods that do not apply."""
        self.setting, self.failures, self.left_out = setting, dict(failures), dict(left_out)
        self.plain, self.metrics = records[0].entrant.name, list(setting.scoring.metrics)
        self.standings = rank(records, plains, self.metrics)
        self._records = {each.entrant.name: each for each in records}
        self._lead = Metric.parse(self.metrics[0])

    def __getitem__(self, name: str) -> Standing:
        for each in self.standings:
            if each.name == name:
                return each
        why = self.failures.get(name) or self.left_out.get(name) or suggestion(str(name), self._records)
        raise KeyError(f"{name!r} is not on the leaderboard. {why}")

    def difference(self, first: str, second: str, metric: str | None = None) -> Estimate:
        """`first` less `second`, paired by user and seed. The interval is for this one question."""
        chosen = str(Metric.parse(metric)) if metric else self.metrics[0]
        if chosen not in self.metrics:
            raise InputError(f"The benchmark did not measure {chosen}. {suggestion(chosen, self.metrics)}")
        return self._records[self[first].name].less(self._records[self[second].name], chosen)

    @property
    def title(self) -> str:
        return f"Leaderboard: {self.setting.name}"

    def conclusion(self) -> str:
        first, lead = self.standings[0], self.metrics[0]
        if first.metrics[lead].value is None:
            return f"The {self._lead.label} cannot be told: {first.metrics[lead].reason}."
        level = [each.name for each in self.standings[1:] if each.level_with_first]
        said = [f"{first.name} is first, with {self._lead.label} {first.metrics[lead]}."]
        if level:
            said.append(f"Within its interval: {_listed(level)}.")
        corrections = [each for each in self.standings if each.family not in NOT_CORRECTIONS]
        better, worse = (
            [each.name for each in corrections if each.verdict == v] for v in ("better", "worse")
        )
        if corrections:
            said.append(
                f"Of {counted(len(corrections), 'correction')}, {len(better) or 'none'} "
                f"beat{'s' * (len(better) < 2)} the tuned plain model"
                + (f": {_listed(better)}." if better else ".")
                + f" {len(worse)} lose{'s' * (len(worse) == 1)} to it." * bool(worse)
            )
        if others := [
            e.name for e in self.standings if e.family in NOT_CORRECTIONS and e.verdict == "better"
        ]:
            said.append(f"{'Also better' if better else 'Better'} than the plain model: {_listed(others)}.")
        if self.failures:
            said.append(f"Failed: {_listed(list(self.failures))}.")
        return " ".join(said)

    def blocks(self) -> list[Block]:
        gaps = {each.name: each.less_plain for each in self.standings if each.verdict != "plain"}
        better = "lower" if self._lead.lower_is_better else "higher"
        blocks: list[Block] = [self._ranking()]
        if gaps := {name: gap for name, gap in gaps.items() if gap.value is not None}:
            label = f"{self._lead.label} less the plain model's; {better} is better"
            blocks.insert(0, Intervals("Beside the tuned plain model", gaps, label, reference=0))
        if others := self.metrics[1:]:
            rows = [[each.name, *(_short(each.metrics[name]) for name in others)] for each in self.standings]
            columns = ["Method", *(Metric.parse(name).label for name in others)]
            caption = "A method that only orders items has no error." * any(None in row for row in rows)
            blocks += [Heading("Other metrics"), Grid(columns, rows, caption, decimals=3)]
        blocks += [Heading("Exposure and cost"), self._costs()]
        if self.failures:
            blocks += [Heading("Failed"), Notes([f"{name}: {why}" for name, why in self.failures.items()])]
        return [*blocks, Heading("Protocol"), Notes(self._protocol())]

    def _ranking(self) -> Grid:
        rows: list[list[Cell]] = [
            [
                place,
                each.name,
                _short(each.metrics[self.metrics[0]]),
                None if each.verdict == "plain" else _short(each.less_plain),
                each.verdict + f" (beside {each.plain})" * (each.plain != self.plain),
                "yes" if each.level_with_first else "no",
            ]
            for place, each in enumerate(self.standings, 1)
        ]
        columns = ["#", "Method", self._lead.label, "Less the plain model", "Verdict", "Level with first"]
        caption = (
            "95% intervals, over test users and seeds. Differences are paired, and their intervals hold "
            "together, so that no method wins by luck among many."
        )
        return Grid(columns, rows, caption, decimals=3)

    def _costs(self) -> Grid:
        rows: list[list[Cell]] = [
            [
                each.name,
                each.long_tail,
                each.trials,
                each.seconds,
                each.cost,
                each.fit_seconds,
                round(each.megabytes),
            ]
            for each in self.standings
        ]
        columns = ["Method", "Long tail", "Trials", "Seconds", f"Times {self.plain}", "Last fit", "MB"]
        caption = (
            "The long tail is the share of the top 10 outside the most popular fifth of the items. Seconds "
            "are "
            "one processor's, to tune and fit for one seed. MB is what the last fit added to its process."
        )
        return Grid(columns, rows, caption, decimals=2)

    def _protocol(self) -> list[str]:
        setting, scoring = self.setting, self.setting.scoring
        random = f" and {setting.random_rows:,} random ones" * bool(setting.random_rows)
        among = "each user's own test items" if scoring.among == "test" else "the whole catalogue"
        repeats = "stay, as the protocol asks" if scoring.keep_repeats else "were removed"
        said = [
            f"Every method got the same {setting.rows:,} rows of {setting.kind}{random}, with "
            f"{counted(len(setting.seeds), 'paired seed')}. Each was tuned alone, in up to "
            f"{counted(setting.trials, 'trial')} on up to {counted(setting.folds, 'fold')} of those rows, "
            f'judged as correct="{setting.goal}" asks.',
            f"The test has {setting.test_rows:,} rows of {setting.test_users:,} users, and no choice saw it. "
            f"Rankings are of {among}."
            + (f" A positive is {scoring.positive:g} or more." if scoring.positive is not None else "")
            + f" {setting.repeats:,} test rows whose pair is in training {repeats}." * bool(setting.repeats),
        ]
        judged = Counter(each.trials[0].facts.validation_metric for each in self._records.values())
        if measures := [
            f"{metric} ({counted(count, 'method')})" for metric, count in judged.items() if metric
        ]:
            said.append(f"The plain model is {self.plain}. Tuning aimed at {' or '.join(measures)}.")
        for name, record in self._records.items():
            if record.entrant.family == AUTO:
                chosen = Counter(trial.facts.fitted for trial in record.trials).most_common()
                times = ", ".join(f"{method} on {counted(count, 'seed')}" for method, count in chosen)
                said.append(f"{name} is `train` itself, which tunes several methods. It chose {times}.")
        if self.left_out:
            said.append(f"These do not apply here: {', '.join(self.left_out)}.")
        return said + setting.notes

    def to_frame(self) -> pl.DataFrame:
        rows = []
        for place, each in enumerate(self.standings, 1):
            row: dict[str, Any] = {"rank": place, "method": each.name, "family": each.family}
            estimates = {
                "less_plain": each.less_plain,
                "less_first": each.less_first,
                "long_tail": each.long_tail,
            }
            for name, estimate in (each.metrics | estimates).items():
                row |= {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
            facts = ("plain", "verdict", "seconds", "fit_seconds", "cost", "megabytes", "trials")
            rows.append(row | {name: getattr(each, name) for name in facts})
        rows += [{"method": name, "failure": why} for name, why in self.failures.items()]
        return pl.from_dicts(rows, infer_schema_length=None).cast({pl.Null: pl.Float64})

    def to_dict(self) -> dict[str, Any]:
        return {
            "setting": asdict(self.setting),
            "plain": self.plain,
            "standings": [
                vars(each) | {"seeds": [trial.facts for trial in self._records[each.name].trials]}
                for each in self.standings
            ],
            "failures": self.failures,
            "left_out": self.left_out,
        }

    def to_latex(self, path: str | PathLike[str] | None = None) -> str:
        """The ranking as a table for the `booktabs` package. Also written to `path`, if given."""
        return written(render_latex(self._ranking(), self.title), path)

    def save(self, folder: str | PathLike[str]) -> None:
        """Write leaderboard.csv, .json, .tex and .html."""
        table, json, latex, page = (Path(folder, name) for name in FILES)
        with together():
            write_table(self.to_frame(), table)
            self.to_json(json)
            self.to_latex(latex)
            self.to_html(page)


def _short(estimate: Estimate) -> Estimate | None:
    return None if estimate.value is None else estimate


def _listed(names: Sequence[str]) -> str:
    more = len(names) - _NAMED
    return ", ".join(names) if more < 2 else f"{', '.join(names[:_NAMED])} and {more} more"

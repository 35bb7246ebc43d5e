"""Several models on one test, compared user by user."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
import polars as pl

from recausal.errors import suggestion
from recausal.evaluation.metrics import Metric
from recausal.evaluation.result import Evaluation
from recausal.evaluation.sensitivity import Stakes
from recausal.report.blocks import Block, Grid, Heading, Intervals, Lines, Notes, Series, Text
from recausal.report.result import Result
from recausal.report.wording import counted
from recausal.stats.estimate import Estimate


@dataclass(frozen=True)
class Difference:
    """`first` less `second`. Each odds ratio is that of the weakest hidden confounder that does so."""

    metric: Metric
    first: str
    second: str
    estimate: Estimate
    winner: str | None = None
    doubtful_at: float | None = None  # the interval, at its present width, would reach 0
    reversed_at: float | None = None
    lead: Stakes | None = None

    @property
    def verdict(self) -> str:
        if self.winner is None:
            return "cannot tell" if self.estimate.value is None else "no clear difference"
        return f"{self.winner} beats {self.second if self.winner == self.first else self.first}"

    def to_dict(self) -> dict[str, Any]:
        names = ("first", "second", "winner", "verdict", "doubtful_at", "reversed_at")
        return (
            {"metric": str(self.metric)}
            | {key: getattr(self, key) for key in names}
            | self.estimate.to_dict()
        )


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """`result["a"]` is one model's evaluation; `result.difference("a", "b", "ndcg@5")` compares two."""

    evaluations: dict[str, Evaluation]

    def __getitem__(self, name: str) -> Evaluation:
        if name not in self.evaluations:
            raise KeyError(f"No model is called {name!r}. {suggestion(str(name), self)}")
        return self.evaluations[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.evaluations)

    def difference(self, first: str, second: str, metric: str | None = None) -> Difference:
        """By default of the first metric. The intervals of all pairs and metrics hold together."""
        chosen = Metric.parse(metric) if metric else self._metrics[0]
        ours, theirs = (self[name].measurement(str(chosen)) for name in (first, second))
        if ours.influence is None or theirs.influence is None:
            reason = ours.estimate.reason or theirs.estimate.reason or "an interval needs at least two users"
            return Difference(chosen, first, second, Estimate.cannot_tell(reason))
        if chosen.predicts and not np.array_equal(self[first].unscored, self[second].unscored):
            reason = "the models score different test rows; keep only the rows that both score"
            return Difference(chosen, first, second, Estimate.cannot_tell(reason))
        span = chosen.bounds[1] - chosen.bounds[0]
        gap = (ours.influence - theirs.influence).estimate((-span, span), family=self._family)
        if gap.value is None or gap.low is None or gap.high is None or not gap.excludes(0):
            return Difference(chosen, first, second, gap)
        winner = first if (gap.value < 0) == chosen.lower_is_better else second
        if ours.stakes is None or theirs.stakes is None:
            return Difference(chosen, first, second, gap, winner)
        lead = ours.stakes.minus(theirs.stakes) if gap.value > 0 else theirs.stakes.minus(ours.stakes)
        margin = min(abs(gap.low), abs(gap.high)) / abs(gap.value)
        return Difference(
            chosen, first, second, gap, winner, lead.odds_ratio(margin), lead.odds_ratio(), lead
        )

    @cached_property
    def differences(self) -> list[Difference]:
        return [
            self.difference(*pair, str(metric)) for metric in self._metrics for pair in combinations(self, 2)
        ]

    @property
    def _any(self) -> Evaluation:
        return next(iter(self.evaluations.values()))

    @property
    def _metrics(self) -> list[Metric]:
        return list(self._any.measurements)

    @property
    def _family(self) -> int:
        return len(self._metrics) * math.comb(len(self.evaluations), 2)

    @property
    def _leading(self) -> list[Difference]:
        """The differences in the first metric that can be told."""
        metric = min(self.differences, key=lambda each: each.estimate.value is None).metric
        return [each for each in self.differences if each.metric == metric]

    @property
    def title(self) -> str:
        return f"Comparison of {len(self.evaluations)} models on {counted(self._any.counts['users'], 'user')}"

    def conclusion(self) -> str:
        leading = self._leading
        metric, wins = leading[0].metric, [each for each in leading if each.winner]
        if all(each.estimate.value is None for each in leading):
            text = f"Cannot tell which is better in {metric.label}: {leading[0].estimate.reason}."
        elif not wins:
            text = f"No model is clearly better in {metric.label}."
        else:
            best = max(self, key=lambda name: sum(each.winner == name for each in wins))
            wins = [each for each in wins if each.winner == best]
            beaten = [each.second if each.first == best else each.first for each in wins]
            close = [name for name in self if name not in (best, *beaten)]
            text = f"In {metric.label}, {best} beats {' and '.join(beaten)}"
            if len(wins) == 1:
                text += f" by {wins[0].estimate.map(abs)}"
            text += f", but not clearly {' or '.join(close)}." if close else "."
            ratios = [each.reversed_at for each in wins if each.reversed_at is not None]
            if ratios and math.isfinite(min(ratios)):
                text += f" A hidden confounder with an odds ratio of {min(ratios):.2f} could reverse that."
            elif ratios:
                text += " No hidden confounder of the weights could reverse that."
        met: dict[int, list[str]] = {}
        for name in self:
            if overlap := self[name].counts.get("pairs_in_training"):
                met.setdefault(overlap, []).append(name)
        flattered = [
            f"{' and '.join(names)} already met {counted(overlap, 'test pair')} in training."
            for overlap, names in met.items()
        ]
        return " ".join([text, self._any.caveat(metric), *flattered])

    def blocks(self) -> list[Block]:
        rows: list[list[Any]] = []
        for metric in self._metrics:
            found = [each.measurements[metric] for each in self.evaluations.values()]
            labels = dict.fromkeys(each.row_label(metric) for each in self.evaluations.values())
            rows.append([" / ".join(labels), *(each.estimate for each in found)])
            if any(each.estimator for each in found):
                rows.append([f"{metric.label}, naive", *(each.estimates.get("naive") for each in found)])
        blocks: list[Block] = [Grid(["Metric", *self], rows, "With 95% intervals over users.")]
        sensitive = any(each.lead for each in self.differences)
        caption = "Paired by user."
        if self._family > 1:
            caption += f" These {self._family} intervals hold together at 95% (Bonferroni)."
        if sensitive:
            caption += (
                " The odds ratios are of the weakest hidden confounder that would leave the verdict in doubt,"
                " and that would reverse it; 1 is no confounding."
            )
        columns = ["Metric", "Difference", "Value", "Verdict", "In doubt at", "Reversed at"][
            : 6 if sensitive else 4
        ]
        rows = [
            [
                *(each.metric.label, f"{each.first} - {each.second}", each.estimate, each.verdict),
                *("never" if ratio == math.inf else ratio for ratio in (each.doubtful_at, each.reversed_at)),
            ][: len(columns)]
            for each in self.differences
        ]
        if len(self.evaluations) == 2:  # Every row has the same pair, so it heads the column.
            columns[1:3] = [rows[0][1]]
            rows = [[row[0], *row[2:]] for row in rows]
        blocks.append(Grid(columns, rows, caption))
        metric = self._leading[0].metric
        gaps = {f"{each.first} - {each.second}": each.estimate for each in self._leading}
        better = "lower" if metric.lower_is_better else "higher"
        blocks.append(Intervals(f"Differences in {metric.label}", gaps, f"{better} favours the first", 0))
        blocks += self._sensitivity()
        for name, each in self.evaluations.items():
            if details := each.breakdown_blocks():
                blocks += [Heading(f"Breakdowns of {name}"), *details]
        protocols = {each.protocol: None for each in self.evaluations.values()}
        notes = {note: None for each in self.evaluations.values() for note in each.notes}
        counts = [dict(each.count_rows()) for each in self.evaluations.values()]
        labels = dict.fromkeys(label for each in counts for label in each)
        return [
            *blocks,
            Heading("Protocol"),
            *map(Text, protocols),
            Notes(list(notes)),
            Grid(
                ["What was counted", *self],
                [[label, *(each.get(label) for each in counts)] for label in labels],
            ),
        ]

    def _sensitivity(self) -> list[Block]:
        leads = [each for each in self._leading if each.lead is not None and each.lead.value > 0]
        if not leads:
            return []
        ratios = np.linspace(1, 1 + 1.25 * min(max(each.reversed_at or 1 for each in leads) - 1, 8), 40)
        series = {
            each.verdict: Series(ratios, np.maximum(100 * each.lead.worst(ratios) / each.lead.value, 0))
            for each in leads
            if each.lead is not None
        }
        caption = "The worst case, if something unlogged changes each pair's odds by up to this factor."
        return [
            Lines(
                "Sensitivity to hidden confounding",
                series,
                "odds ratio",
                "% of the lead left",
                caption=caption,
            )
        ]

    def to_frame(self) -> pl.DataFrame:
        """The differences."""
        texts = dict.fromkeys(["metric", "first", "second", "winner", "verdict"], pl.String)
        numbers = dict.fromkeys(["value", "low", "high", "doubtful_at", "reversed_at"], pl.Float64)
        return pl.DataFrame(
            [each.to_dict() for each in self.differences], {**texts, **numbers, "reason": pl.String}
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "differences": [each.to_dict() for each in self.differences],
            "models": {name: each.to_dict() for name, each in self.evaluations.items()},
        }

"""What `evaluate` found, and how it is told."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import polars as pl

from recausal.errors import suggestion
from recausal.evaluation.metrics import ERRORS, Metric
from recausal.report.blocks import Block, Grid, Heading, Intervals, Notes, Text
from recausal.report.result import Result
from recausal.report.wording import cell_text, counted
from recausal.stats.estimate import Estimate

# Each count that is not zero gets a row, so that nothing is dropped or patched silently.
COUNTS = {
    "rows": "Test rows",
    "users": "Test users",
    "items": "Test items",
    "positive_pairs": "Pairs with a positive outcome",
    "users_without_positives": "Users with no positive, left out of per-user metrics",
    "users_without_negatives": "Users with only positives, left out of per-user AUC",
    "users_without_list": "Users with no list, counted as misses",
    "unscored_pairs": "Test pairs with no score, ranked last and never a hit",
    "listed_outside_test": "Scored pairs of test users that are not in the test",
    "unknown_users": "Users whom the model does not know, served by its fallback",
    "unknown_items": "Items that the model does not know",
    "pairs_in_training": "Test pairs that also occur in training",
    "unreachable_positives": "Positives that cannot be recommended (seen or unknown), counted as misses",
}


@dataclass(frozen=True)
class Measurement:
    """One metric. `baseline` is what guessing scores, and `gain` the paired improvement on it."""

    estimate: Estimate
    users: int = 0
    baseline: float | None = None
    gain: Estimate | None = None


@dataclass(frozen=True, repr=False)
class Evaluation(Result):
    """Metrics with 95% intervals over users. `result["ndcg@5"]` is an `Estimate`."""

    measurements: dict[Metric, Measurement]
    among: str
    protocol: str
    positive: float | None
    test_is_random: bool
    counts: dict[str, int]
    notes: list[str]
    plots: list[Block]

    def __getitem__(self, name: str) -> Estimate:
        if (found := self.measurements.get(Metric.parse(name))) is None:
            raise KeyError(f"{name} was not computed; add it to metrics=. {suggestion(name, self)}")
        return found.estimate

    def __iter__(self) -> Iterator[str]:
        return map(str, self.measurements)

    @property
    def title(self) -> str:
        return f"Evaluation on {counted(self.counts['users'], 'user')}"

    def conclusion(self) -> str:
        sentences = [self._headline()]
        if self.test_is_random:
            sentences.append("The test's items were shown at random, so the log's bias does not affect this.")
        else:
            sentences.append(
                "The test is not known to be random, so these figures inherit the bias of the log."
            )
        if overlap := self.counts.get("pairs_in_training"):
            sentences.append(f"The model already met {counted(overlap, 'test pair')} in training.")
        return " ".join(sentences)

    def _headline(self) -> str:
        metric, found = min(self.measurements.items(), key=lambda each: each[1].estimate.value is None)
        if found.estimate.value is None:
            return f"Cannot tell {metric.label}: {found.estimate.reason}."
        figure = f"{metric.label} is {found.estimate}"
        if found.gain is None:
            return f"On this test, {figure}."
        verdict = "not clearly better than"
        if found.gain.excludes(0):
            verdict = "better than" if float(found.gain) > 0 else "worse than"
        guess = "always predicting the test's average" if metric.family in ERRORS else "a random order"
        return f"The scores are {verdict} {guess}: {figure}, against {cell_text(found.baseline)}."

    def blocks(self) -> list[Block]:
        grid = Grid(
            ["Metric", "Value (95% interval)", "Guessing", "Users"],
            [
                [metric.label, found.estimate, found.baseline, found.users or None]
                for metric, found in self.measurements.items()
            ],
            "Intervals are over users. Guessing is a random order, or for errors the test's average outcome.",
        )
        charts = []
        for title, axis, errors in [
            ("Ranking quality", "higher is better", False),
            ("Prediction error", "in the outcome's units; lower is better", True),
        ]:
            estimates = {
                metric.label: found.estimate
                for metric, found in self.measurements.items()
                if (metric.family in ERRORS) == errors and found.estimate.value is not None
            }
            if estimates:
                charts.append(Intervals(title, estimates, axis))
        return [
            grid,
            *charts,
            *self.plots,
            Heading("Protocol"),
            Text(self.protocol),
            Notes(self.notes),
            Grid(["What was counted", "Number"], [[COUNTS[key], n] for key, n in self._counts() if n]),
        ]

    def _counts(self) -> list[tuple[str, int]]:
        return [(key, self.counts[key]) for key in COUNTS if key in self.counts]

    def to_frame(self) -> pl.DataFrame:
        rows = [{"metric": name, **fields} for name, fields in self._metrics().items()]
        numbers = dict.fromkeys(["value", "low", "high", "baseline"], pl.Float64)
        return pl.DataFrame(rows, {"metric": pl.String, **numbers, "users": pl.Int64, "reason": pl.String})

    def to_dict(self) -> dict[str, Any]:
        return {
            "metrics": self._metrics(),
            "among": self.among,
            "protocol": self.protocol,
            "positive": self.positive,
            "test_is_random": self.test_is_random,
            "counts": dict(self._counts()),
            "notes": self.notes,
        }

    def _metrics(self) -> dict[str, dict[str, Any]]:
        return {
            str(metric): {**found.estimate.to_dict(), "baseline": found.baseline, "users": found.users}
            for metric, found in self.measurements.items()
        }

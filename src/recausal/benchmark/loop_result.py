"""What became of each recommender in a feedback loop."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from scipy.special import stdtrit

from recausal.benchmark.loop_rounds import OPENING_ROUNDS, ORACLE, RANDOM, Rules
from recausal.data.files import together
from recausal.data.formats import write_table
from recausal.errors import InputError, suggestion
from recausal.models.container import Arrays
from recausal.report.blocks import MOST_SERIES, Block, Cell, Grid, Heading, Lines, Notes, Series
from recausal.report.result import Result
from recausal.report.wording import counted
from recausal.stats.estimate import Estimate
from recausal.stats.intervals import TAIL


@dataclass(frozen=True)
class Measure:
    title: str
    meaning: str
    so_far: bool = False  # a round's value covers the earlier rounds too
    most: float = 1.0


MEASURES = {
    "utility": Measure("Utility", "The true chance of a like, over the items shown in a round."),
    "regret": Measure("Regret", "The likes that a user has lost so far, beside the oracle.", True, math.inf),
    "long_tail": Measure(
        "Long tail", "The share of a round's slots outside the most clicked fifth of the items."
    ),
    "gini": Measure("Gini", "How unevenly a round's slots fall on the items."),
    "homogenisation": Measure(
        "Homogenisation", "The share of a user's items so far that another also got.", True
    ),
}
_SPREAD = ("long_tail", "gini", "homogenisation")


class Loop(Result):
    """`methods` has the least regret first. Intervals are over worlds."""

    def __init__(
        self,
        rules: Rules,
        seeds: list[int],
        lives: Mapping[str, Sequence[Arrays]],
        failures: Mapping[str, str],
        left_out: Mapping[str, str],
    ) -> None:
        """`lives` has one entry for each seed, under each name. The first name is the plain model's."""
        self.rules, self.seeds, self.failures, self.left_out = rules, seeds, dict(failures), dict(left_out)
        self.plain = next(iter(lives))
        self._runs = {
            name: {key: np.array([each[key] for each in row]) for key in row[0]}
            for name, row in lives.items()
        }
        for runs in self._runs.values():
            runs["regret"] = rules.slots * (self._runs[ORACLE]["utility"] - runs["utility"]).cumsum(axis=1)
        self.methods = sorted(lives, key=lambda name: self._runs[name]["regret"][:, -1].mean())
        self._rivals = [name for name in self.methods if name not in (self.plain, ORACLE, RANDOM)]

    def curve(self, method: str, measure: str = "utility", *, less_plain: bool = False) -> list[Estimate]:
        """In each round: utility, regret, long_tail, gini or homogenisation.

        `less_plain` gives paired differences from the plain model. All methods' intervals then hold together.
        """
        return [self._mean(each, measure, less_plain) for each in self._values(method, measure, less_plain).T]

    def overall(self, method: str, measure: str = "regret", *, less_plain: bool = False) -> Estimate:
        """Regret or homogenisation at the end, or another measure's mean over the rounds."""
        values = self._values(method, measure, less_plain)
        return self._mean(
            values[:, -1] if MEASURES[measure].so_far else values.mean(axis=1), measure, less_plain
        )

    def _values(self, method: str, measure: str, less_plain: bool) -> np.ndarray:
        if method not in self._runs:
            why = (
                self.failures.get(method) or self.left_out.get(method) or suggestion(str(method), self._runs)
            )
            raise InputError(f"The loop has no result for {method!r}. {why}")
        if measure not in MEASURES:
            raise InputError(f"There is no measure {measure!r}. {suggestion(str(measure), MEASURES)}")
        return self._runs[method][measure] - less_plain * self._runs[self.plain][measure]

    def _mean(self, by_world: np.ndarray, measure: str, less_plain: bool) -> Estimate:
        """Student's interval, as each world's figure is already a mean over its users."""
        if (worlds := len(by_world)) < 2:
            return Estimate.cannot_tell("one world")
        mean, most = by_world.mean(), MEASURES[measure].most
        least, family = (-most, max(len(self._rivals), 1)) if less_plain else (0, 1)
        half = stdtrit(worlds - 1, 1 - TAIL / family) * by_world.std(ddof=1) / math.sqrt(worlds)
        low, value, high = np.clip([mean - half, mean, mean + half], least, most)
        return Estimate(value=value, low=low, high=high)

    @property
    def title(self) -> str:
        return "Feedback loop"

    def conclusion(self) -> str:
        said = ["One world cannot tell the methods apart: give more seeds."]
        if len(self.seeds) > 1:
            alike = [float(self.overall(name, "homogenisation")) for name in (self.plain, ORACLE)]
            said = [
                f"In {counted(self.rules.rounds, 'round')}, the plain model ({self.plain}) cost a user "
                f"{self.overall(self.plain):.1f} likes beside the oracle, and random lists "
                f"{self.overall(RANDOM):.1f}.",
                f"Under it two users share {alike[0]:.0%} of their items, and under the oracle "
                f"{alike[1]:.0%}.",
            ]
            for verdict in ("better", "worse") if self._rivals else ():
                names = [name for name in self._rivals if self._verdict(name) == verdict]
                said.append(f"Clearly {verdict} than {self.plain}: {', '.join(names) or 'none'}.")
        return " ".join(said + [f"Failed: {', '.join(self.failures)}."] * bool(self.failures))

    def _verdict(self, name: str) -> str:
        gap = self.overall(name, less_plain=True)
        return "cannot tell" if not gap.excludes(0) else "better" if float(gap) < 0 else "worse"

    def blocks(self) -> list[Block]:
        rows: list[list[Cell]] = []
        for name in self.methods:
            rival = name in self._rivals
            beside = (self.overall(name, less_plain=True), self._verdict(name)) if rival else (None, None)
            rows.append([name, self.overall(name, "utility"), self.overall(name), *beside])
        columns = ["Method", "Utility", "Regret", f"Regret less {self.plain}'s", "Verdict"]
        caption = "95% intervals, over worlds. Differences are paired, and those of a column hold together."
        blocks: list[Block] = [
            Grid(columns, rows, caption, decimals=2),
            self._plot("utility"),
            self._plot("regret"),
        ]
        if self._rivals:
            blocks.append(self._plot("utility", less_plain=True))
        blocks += [Heading("What was shown"), self._spread(self.methods, less_plain=False)]
        if self._rivals:
            blocks.append(self._spread(self._rivals, less_plain=True))
        blocks += map(self._plot, _SPREAD)
        if self.failures:
            blocks += [Heading("Failed"), Notes([f"{name}: {why}" for name, why in self.failures.items()])]
        return [*blocks, Heading("Protocol"), Notes(self._protocol())]

    def _spread(self, methods: Sequence[str], *, less_plain: bool) -> Grid:
        rows: list[list[Cell]] = [
            [name, *(self.overall(name, each, less_plain=less_plain) for each in _SPREAD)] for name in methods
        ]
        caption = (
            f"The same, less {self.plain}."
            if less_plain
            else "Means over the rounds; homogenisation at the end."
        )
        return Grid(["Method", *(MEASURES[each].title for each in _SPREAD)], rows, caption, decimals=2)

    def _plot(self, measure: str, *, less_plain: bool = False) -> Lines:
        """Of the methods with the least regret. Each keeps its colour, so the references come last."""
        shown = [self.plain, *self._rivals][: MOST_SERIES - 2] + [ORACLE, RANDOM] * (not less_plain)
        rounds, about = range(1, self.rules.rounds + 1), MEASURES[measure]
        series = {name: Series.of(rounds, self.curve(name, measure, less_plain=less_plain)) for name in shown}
        title = about.title + f" less that of {self.plain}" * less_plain
        return Lines(title, series, "Round", title, caption=about.meaning)

    def _protocol(self) -> list[str]:
        rules = self.rules
        return [
            f"{counted(len(self.seeds), 'world')} of {rules.users:,} users and {rules.items:,} items, with "
            f"position={rules.position:g} and conformity={rules.conformity:g}. All methods meet the same "
            f"users, luck and {OPENING_ROUNDS} opening lists of random items.",
            f"In each round a method is tuned on its own log, in up to {counted(rules.trials, 'trial')} on "
            "up to "
            f"{counted(rules.folds, 'fold')}, and shows each user {counted(rules.slots, 'new item')}. "
            f"{100 * rules.explore:g}% of the slots are explored at random; the oracle explores none.",
            *(f"{each.title}. {each.meaning}" for each in MEASURES.values()),
            "A user sees an item once, so even the oracle's utility falls as the best are used up.",
            *[f"These do not apply here: {', '.join(self.left_out)}."] * bool(self.left_out),
        ]

    def to_frame(self) -> pl.DataFrame:
        """One row for each method, measure and round: its value and `less_plain`, with their intervals."""
        rows = []
        for name in self.methods:
            for measure in MEASURES:
                curves = zip(
                    self.curve(name, measure), self.curve(name, measure, less_plain=True), strict=True
                )
                for number, (own, gap) in enumerate(curves, 1):
                    rows.append(
                        (name, measure, number, own.value, own.low, own.high, gap.value, gap.low, gap.high)
                    )
        figures = ["value", "low", "high", "less_plain", "less_plain_low", "less_plain_high"]
        keys = {"method": pl.String, "measure": pl.String, "round": pl.Int64}
        return pl.DataFrame(rows, {**keys, **dict.fromkeys(figures, pl.Float64)}, orient="row")

    def to_dict(self) -> dict[str, Any]:
        overall = {
            key: {
                name: {each: self.overall(name, each, less_plain=less) for each in MEASURES}
                for name in self.methods
            }
            for key, less in (("overall", False), ("less_plain", True))
        }
        return {
            "setting": asdict(self.rules) | {"seeds": self.seeds},
            "plain": self.plain,
            **overall,
            "rounds": self.to_frame().to_dicts(),
            "failures": self.failures,
            "left_out": self.left_out,
        }

    def save(self, folder: str | PathLike[str]) -> None:
        """Write loop.csv, .json and .html."""
        with together():
            write_table(self.to_frame(), Path(folder, "loop.csv"))
            self.to_json(Path(folder, "loop.json"))
            self.to_html(Path(folder, "loop.html"))

"""What `audit fit` found: the weights, and all that is worked out from them when asked."""

import re
from collections.abc import Iterable
from functools import cached_property, partial
from operator import mul
from typing import Any

import numpy as np
import polars as pl
from scipy.special import fdtrc

from recausal.audit.explanation import report
from recausal.audit.explanation.gains import Gain, gain
from recausal.audit.explanation.shape import MOST_ROWS, Group, Shape
from recausal.audit.explanation.steps import Exchange, Step, best_unit, exchange
from recausal.audit.folder.survey import Survey
from recausal.audit.reading.columns import Column, find_column
from recausal.audit.reading.panel import Panel, codes
from recausal.audit.reading.request import Request
from recausal.audit.reading.sightings import LIST, Sightings
from recausal.audit.result import AuditResult, check_number
from recausal.audit.surrogate.linear import Linear, approximation
from recausal.data.ids import Vocabulary, id_series
from recausal.data.roles import ITEM, option
from recausal.errors import InputError
from recausal.parallel.local import workers
from recausal.report.blocks import Block
from recausal.report.progress import progress
from recausal.report.wording import counted
from recausal.stats.estimate import Estimate


class Weights(dict[str, Estimate]):
    """By feature, or "feature=level". A feature with one column also answers to its text as typed."""

    def __init__(self, columns: list[Column], estimates: Iterable[Estimate]) -> None:
        super().__init__(zip((column.name for column in columns), estimates, strict=True))
        self._columns = columns

    def __missing__(self, name: str) -> Estimate:
        try:
            return self[self._columns[find_column(self._columns, name)].name]
        except InputError as error:
            raise KeyError(str(error)) from None


class RankerFit(AuditResult):
    """`weights` holds the log-odds for one unit of each feature.

    The rest is computed when asked for.
    """

    _row = "row"

    def __init__(
        self, request: Request, sightings: Sightings, panel: Panel, linear: Linear, sides: dict[int, str]
    ) -> None:
        super().__init__(request, sightings, panel)
        self._lists, self.columns, self._linear = panel, panel.columns, linear
        self.weights = Weights(self.columns, map(linear.sandwich.estimate, linear.units))
        self.separated = linear.separated
        if self.separated:
            self.notes.append(
                "Perfect separation: the features explain (nearly) every list exactly. The weights' ratios "
                "are meaningful, but their common size is set by the ridge."
            )
        for number, side in sides.items():
            if self.separated and not (self.columns[number].is_flag and len(self.columns) > 1):
                continue
            reason = (
                f"perfect separation: items with it are always placed {side} the others, so its weight has "
                "no bound"
            )
            self.weights[self.columns[number].name] = Estimate.cannot_tell(reason)
        unit = request.options.get("unit")
        self._unit = best_unit(linear, self.columns) if unit is None else find_column(self.columns, unit)
        self.climbs = {move: self._move(move) for move in request.options["climb"]}

    @cached_property
    def p_value(self) -> float | None:
        """Of the ranker being indifferent to all these features."""
        sandwich, count = self._linear.sandwich, len(self.columns)
        if sandwich.clusters <= count + 2:
            return None
        statistic = sandwich.weights @ np.linalg.lstsq(sandwich.covariance, sandwich.weights)[0]
        return float(
            fdtrc(
                count,
                freedom := sandwich.clusters - count,
                statistic * freedom / count / (sandwich.clusters - 1),
            )
        )

    @cached_property
    def extreme(self) -> list[str]:
        """Features whose spread comes from a few far-out values, which then decide a straight line."""
        design = self._lists.design
        low, high = np.quantile(design[:: max(1, len(design) // 5000)], [0.1, 0.9], axis=0)
        return [
            c.name for c, usual in zip(self.columns, high - low, strict=True) if 0 < 10 * usual < c.spread
        ]

    def ratio(self, feature: str, per: str) -> Estimate:
        """One weight divided by another.

        Unlike the weights, it does not depend on how noisy the ranker is.
        """
        above, below = (find_column(self.columns, name) for name in (feature, per))
        for weight in (self.weights[self.columns[number].name] for number in (above, below)):
            if weight.value is None:
                return weight
        return self._linear.sandwich.ratio(self._linear.units[above], self._linear.units[below])

    @cached_property
    def importance(self) -> dict[str, Estimate]:
        """The effect of one standard deviation of each feature, as a share of the spread of scores."""
        return {
            c.name: self.weights[c.name].map(partial(mul, c.spread / (self._linear.spread or 1)))
            for c in self.columns
        }

    @cached_property
    def exchange_rates(self) -> dict[str, Exchange]:
        known = [self.weights[column.name].value is not None for column in self.columns]
        numbers = [
            number
            for number in range(len(known))
            if known[number] and known[self._unit] and number != self._unit
        ]
        return {
            self.columns[number].name: exchange(self._linear, self.columns, number, self._unit)
            for number in numbers
        }

    @cached_property
    def gains(self) -> dict[str, Gain]:
        """What a natural step in each feature gains the average item."""
        return {column.name: self.climb(column.name, Step.of(column).size) for column in self.columns}

    @workers()
    def climb(
        self, feature: str, by: float | None = None, *, times: float | None = None, item: Any = None
    ) -> Gain:
        """What the average item, or `item`, would gain if `feature` rose `by` an amount and all else stayed.

        For a logarithm such as ln(votes), `times=2` doubles the votes.
        """
        panel, linear, number = self._lists, self._linear, find_column(self.columns, feature)
        column, step = self.columns[number], Step.of(self.columns[number])
        check_number("times", times, 1e-12, 1e12)
        check_number("by", by, -1e100, 1e100)
        if (by is None) == (times is None) or (times is not None and step.inner is None):
            raise InputError("Give either `by`, or `times` for a feature that is a logarithm.")
        by = np.log(times) / np.log(step.base) if times is not None else by
        movable = np.ones(panel.lists.rows, bool)
        if column.is_flag:
            values = panel.design[:, number]
            movable = values == (values.min() if (by or 0) > 0 else values.max())
            for other, sibling in enumerate(self.columns):  # a level is gained from the reference level
                if sibling.feature == column.feature and other != number:
                    movable &= panel.design[:, other] == 0
        if item is not None:
            if ITEM not in self._sightings.frame:
                raise InputError(f"The lists have no item column. Name it with {option(ITEM)}.")
            ids = self._sightings.frame[ITEM].gather(panel.source)
            movable &= ids.is_not_null().to_numpy()
            movable[movable] = Vocabulary.of(id_series(item)).rows(ids.filter(movable)) >= 0
        if not movable.any():
            raise InputError(
                f"No {self._row}{'' if item is None else f' of the item {item!r}'} can move that way in "
                f"{feature!r}."
            )
        return gain(
            panel.lists, linear.terms, linear.sandwich, linear.units[number] * by, np.flatnonzero(movable)
        )

    def _move(self, text: str) -> Gain:
        if not (found := re.fullmatch(r"(?s)\s*(.+?)\s*([-+*])\s*(\d*\.?\d+(?:[eE][-+]?\d+)?)\s*", text)):
            raise InputError(
                f"climb={text!r} must be a feature and a move, as in 'price-5' or 'ln(votes)*2'."
            )
        feature, sign, amount = found.groups()
        return (
            self.climb(feature, times=float(amount))
            if sign == "*"
            else self.climb(feature, float(sign + amount))
        )

    @cached_property
    @workers()
    def _shape(self) -> Shape:
        with progress(1) as work:
            work.stage("Fitting the non-linear surrogate")
            frame = self._sightings.frame
            return Shape(
                self._sample(), frame[ITEM].gather(self._lists.source).n_unique() if ITEM in frame else None
            )

    def _sample(self) -> Panel:
        return self._lists.sample(MOST_ROWS)

    @cached_property
    @workers()
    def agreement(self) -> dict[str, Estimate]:
        """The share of held-out pairs that the "linear" and "non-linear" surrogates order rightly."""
        return self._shape.agreement()

    @cached_property
    @workers()
    def groups(self) -> dict[str, Group]:
        """For each flag or level: does it get more exposure than other features explain?"""
        return self._shape.groups() if any(column.is_flag for column in self.columns) else {}

    @cached_property
    @workers()
    def curves(self) -> dict[str, pl.DataFrame]:
        """For each number, the non-linear surrogate along it: value, score, low, high."""
        return {c.name: self._shape.curve(number) for number, c in enumerate(self.columns) if not c.is_flag}

    @property
    def rules(self) -> dict[str, float]:
        """Features at which the ranker seems to switch rules, and the value."""
        return self._shape.rules()

    @cached_property
    @workers()
    def approximation(self) -> dict[str, float] | None:
        """The median list's distance between the soft and the hard top m, and the paper's bound on it."""
        return approximation(self._lists, self._linear)

    @cached_property
    @workers()
    def _surprises(self) -> pl.DataFrame:
        panel, frame = self._lists, self._sightings.frame
        label = frame[ITEM if ITEM in frame else LIST].gather(panel.source)
        rows = pl.DataFrame([label, pl.Series("surprise", self._shape.surprises(panel))])
        if ITEM not in frame:
            return rows.with_columns(place=panel.lists.place + 1).sort(
                pl.col("surprise").abs(), descending=True, maintain_order=True
            )
        items = (
            rows.filter(codes(label) >= 0)
            .group_by(ITEM)
            .agg(pl.col("surprise").mean().round(9), lists=pl.len())
        )
        return items.sort(-pl.col("surprise").abs() * pl.col("lists").sqrt(), ITEM)

    def worst_explained(self, count: int = 10) -> Any:
        """The items that stood furthest from where the non-linear surrogate expects them, most often.

        `surprise` is places higher than expected or, without an order, shown less the chance of it.
        """
        return self._as_given(self._surprises.head(count))

    @property
    def title(self) -> str:
        return "What the ranker favours"

    def conclusion(self) -> str:
        return report.conclusion(self)

    def blocks(self) -> list[Block]:
        limits = (
            "Moving a feature gains what is shown only if the ranker uses that feature itself, and "
            "rivals stay as they are.",
        )
        return [*report.blocks(self, self._surprises.head(10), self._lists.lists), *self._closing(limits)]

    def to_frame(self) -> Any:
        rows = [
            (name, each.value, each.low, each.high, self.importance[name].value)
            for name, each in self.weights.items()
        ]
        frame = pl.DataFrame(
            rows,
            {"feature": str} | dict.fromkeys(["weight", "low", "high", "importance"], float),
            orient="row",
        )
        return self._as_given(frame)

    def to_dict(self) -> dict[str, Any]:
        names = ("weights", "importance", "p_value", "separated", "agreement", "rules", "approximation")
        return {name: getattr(self, name) for name in names} | {
            "exchange_rates": {name: vars(each) for name, each in self.exchange_rates.items()},
            "gains": {name: vars(each) for name, each in self.gains.items()},
            "climbs": {name: vars(each) for name, each in self.climbs.items()},
            "groups": {name: vars(each) | {"gain": vars(each.gain)} for name, each in self.groups.items()},
            "curves": {name: curve.to_dicts() for name, curve in self.curves.items()},
            "worst_explained": self._surprises.head(10).to_dicts(),
            **self._provenance(),
        }


class FolderFit(RankerFit):
    """The weights come from all of a folder's lists, and what needs rows from a sample of them."""

    def __init__(self, request: Request, log: Survey, linear: Linear, sides: dict[int, str]) -> None:
        if (size := len(log.sample.lists)) < log.extent.lists:
            self._row = "sampled row"
            log.sightings.notes.append(
                "Weights, importance, exchange rates and the p-value use all lists. Climbs, groups, "
                "agreement, curves, rules, worst-explained items, the approximation and the check for "
                f"extreme values use a random sample of {counted(size, 'list')}."
            )
        super().__init__(request, log.sightings, log.sample, linear, sides)
        self._extent, self._collected = log.extent, log.moments

    def _sample(self) -> Panel:
        return self._lists

    def _moments(self) -> np.ndarray:
        return self._collected

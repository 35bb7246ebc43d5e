"""A natural step in each feature, and what it is worth in another."""

import math
import re
from dataclasses import dataclass

import numpy as np

from recausal.audit.reading.columns import Column
from recausal.audit.reading.expressions import logarithm
from recausal.audit.surrogate.linear import Linear
from recausal.stats.estimate import Estimate

_BASES = {"log2": 2.0, "log10": 10.0}
_LARGEST_FACTOR = 1e15


@dataclass(frozen=True)
class Step:
    """`size` is in the column's own units. For a logarithm, `inner` is what it is taken of."""

    size: float
    words: str
    inner: str | None = None
    base: float = math.e

    @classmethod
    def of(cls, column: Column) -> "Step":
        if column.against is not None:
            return cls(1.0, f"{column.name} instead of {column.against}")
        if found := logarithm(column.feature):
            base, inner = _BASES.get(found[0], math.e), f"1 + {found[1]}" if found[0] == "log1p" else found[1]
            inner = inner if re.fullmatch(r"\w+", inner) else f"({inner})"
            inner = inner if column.name == column.feature else column.name
            times = 10 if column.spread * math.log(base) > 0.6 else 2
            return cls(math.log(times, base), f"{times}x the {inner}", inner, base)
        if column.is_flag and column.step == 1:
            return cls(1.0, column.name)
        size = column.step if column.is_flag else _round(2 * column.spread)
        return cls(size, f"{size:,.6g} more {column.name}")


@dataclass(frozen=True)
class Exchange:
    """A step in one feature does as much as `worth` more of another; or, if `times`, as that factor."""

    feature: str
    step: str
    worth: Estimate
    unit: str
    times: bool
    unit_is_flag: bool = False

    def __str__(self) -> str:
        worth = self.worth
        if worth.value is None:
            return f"What {self.step} is worth in {self.unit}: {worth}"
        if self.unit_is_flag:
            return f"{self.step} counts {_short(worth)} times as much as {self.unit}"
        if self.times and not 0.1 < worth.value < 2:
            return f"{self.step} is worth {_short(worth)} times the {self.unit}"
        worth = worth.map(lambda factor: 100 * (factor - 1)) if self.times else worth
        sign = math.copysign(1, float(worth))
        amount = _short(worth.map(lambda x: sign * x))
        amount = re.sub(r"(?<=\d)(?=[ )])", "%", amount) if self.times else amount
        return f"{self.step} is worth {amount} {'more' if sign > 0 else 'less'} {self.unit}"


def exchange(linear: Linear, columns: list[Column], number: int, unit: int) -> Exchange:
    step, currency = Step.of(columns[number]), Step.of(columns[unit])
    worth = linear.sandwich.ratio(step.size * linear.units[number], linear.units[unit])
    if currency.inner is not None:
        if max(abs(worth.low or 0), abs(worth.high or 0)) > math.log(_LARGEST_FACTOR, currency.base):
            worth = Estimate.cannot_tell("it may be more than any real difference could make up for")
        worth = worth.map(lambda amount: currency.base**amount)
    return Exchange(
        columns[number].name,
        step.words,
        worth,
        currency.inner or columns[unit].name,
        currency.inner is not None,
        currency.inner is None and columns[unit].is_flag and columns[unit].step == 1,
    )


def best_unit(linear: Linear, columns: list[Column]) -> int:
    """The clearest feature to count in: a plain number if one matters, else a logarithm, else a flag."""
    sandwich = linear.sandwich
    clear = np.abs(sandwich.weights) > 4 * np.sqrt(np.diag(sandwich.covariance))
    plainness = [0 if column.is_flag else 1 if Step.of(column).inner else 2 for column in columns]
    return max(
        range(len(columns)), key=lambda at: (clear[at], plainness[at] * clear[at], abs(sandwich.weights[at]))
    )


def _round(size: float) -> float:
    power = 10.0 ** math.floor(math.log10(size))
    return power * min((1, 2, 5, 10), key=lambda digit: abs(math.log(digit * power / size)))


def _short(estimate: Estimate) -> str:
    return f"{estimate:,.0f}" if 100 <= abs(float(estimate)) < 1e9 else f"{estimate:.3g}"

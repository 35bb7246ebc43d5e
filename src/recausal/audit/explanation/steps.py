"""A natural step in each feature, and what it is worth in another."""

import math
import re
from dataclasses import dataclass

import numpy as np

from recausal.audit.reading.columns import Column
from recausal.audit.reading.expressions import split_alias
from recausal.audit.surrogate.linear import Linear
from recausal.stats.estimate import Estimate

_LOGARITHM = re.compile(r"(?is)\s*(ln|log|log1p|log2|log10)\s*\(((?:[^(),]|\((?:[^()]|\([^()]*\))*\))*)\)\s*")
_BASES = {"log2": 2.0, "log10": 10.0}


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
        if found := _LOGARITHM.fullmatch(split_alias(column.feature)[0]):
            base, inner = _BASES.get(found[1].lower(), math.e), found[2].strip()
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

    def __str__(self) -> str:
        if self.worth.value is None:
            return f"What {self.step} is worth in {self.unit}: {self.worth}"
        if self.times:
            return f"{self.step} is worth {_short(self.worth)} times the {self.unit}"
        sign = math.copysign(1, self.worth.value)
        return (
            f"{self.step} is worth {_short(self.worth.map(lambda x: sign * x))} "
            f"{'more' if sign > 0 else 'less'} {self.unit}"
        )


def exchange(linear: Linear, columns: list[Column], number: int, unit: int) -> Exchange:
    step, currency = Step.of(columns[number]), Step.of(columns[unit])
    worth = linear.sandwich.ratio(step.size * linear.units[number], linear.units[unit])
    if currency.inner is not None:
        worth = worth.map(lambda amount: currency.base ** min(amount, 250))
    return Exchange(
        columns[number].name,
        step.words,
        worth,
        currency.inner or columns[unit].name,
        currency.inner is not None,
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

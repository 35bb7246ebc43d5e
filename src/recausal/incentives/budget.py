"""Choosing an offer, or none, for each row so that the gain is greatest within a budget."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from recausal.data.roles import option
from recausal.errors import InputError, number_within, suggestion
from recausal.incentives.outlook import Outlook
from recausal.incentives.terms import Terms

_CHOICES = {"spend": ("worst", "expected"), "harm": ("any", "correlated")}
_TOP_UPS = 20


@dataclass(frozen=True)
class Limits:
    """See `Policy.allocate`."""

    share: float | None = None
    budget: float | None = None
    spend: str = "worst"
    max_harm: float | None = None
    harm: str = "any"

    def checked(self, terms: Terms) -> "Limits":
        for name, most in (("share", 1), ("budget", math.inf), ("max_harm", 1)):
            if getattr(self, name) is not None:
                number_within(option(name), getattr(self, name), 0, most)
        for name, choices in _CHOICES.items():
            if (given := getattr(self, name)) not in choices:
                raise InputError(f"{option(name)} cannot be {given!r}. {suggestion(str(given), choices)}")
        if self.share is not None and self.budget is not None:
            raise InputError(f"Give {option('share')} or {option('budget')}, not both.")
        if self.budget is not None and not any(terms.costs):
            raise InputError(
                f"A budget of money needs what an offer costs. Fit with {option('cost')}, or give a share."
            )
        if self.max_harm is not None and not terms.binary:
            raise InputError(
                f"Harm is a purchase lost, so {option('max_harm')} needs an outcome of 0 or 1, which "
                f"{terms.outcome!r} is not. Fit on whether the customer bought."
            )
        return self

    @property
    def has_budget(self) -> bool:
        return self.share is not None or self.budget is not None

    def prices(self, forecast: Outlook) -> np.ndarray:
        """What each offer takes from the budget."""
        price: Any = 1.0 if self.budget is None else forecast.stakes.cost
        if self.budget is not None and self.spend == "expected":
            price = price * forecast.paid
        return np.broadcast_to(price, forecast.paid.shape)

    def total(self, rows: int) -> float:
        return (
            self.budget if self.budget is not None else math.inf if self.share is None else self.share * rows
        )


def choose(gain: np.ndarray, price: np.ndarray, total: float) -> np.ndarray:
    """Each row's arm, where 0 is none. Ties go to the earlier row, and a gain of 0 or less is never taken.

    A row can step from no offer to ever dearer ones, each step gaining less for its price than the last.
    Steps are taken in that order, which is best but for the part of one step that the budget cannot buy.
    """
    arm, total = np.zeros(gain.shape[1], np.int8), total * (1 + 1e-12)
    row, source, target, cost = _steps(np.where(price <= total, gain, 0), price)
    for _ in range(_TOP_UPS):  # What is left after a step that does not fit may still buy smaller ones.
        taken = int(cost.cumsum().searchsorted(total, side="right"))
        arm[row[:taken]] = target[:taken]  # Of a row's steps, the last one stays.
        total -= cost[:taken].sum()
        rest = taken + np.flatnonzero((cost[taken:] <= total) & (arm[row[taken:]] == source[taken:]))
        if not len(rest):
            break
        row, source, target, cost = row[rest], source[rest], target[rest], cost[rest]
    return arm


def _steps(gain: np.ndarray, price: np.ndarray) -> tuple[np.ndarray, ...]:
    row, steps = np.arange(gain.shape[1]), []
    arm, rate = np.zeros(len(row), np.int8), np.full(len(row), np.inf)
    for _ in range(len(gain)):
        with np.errstate(divide="ignore", invalid="ignore"):
            rates = np.where(gain > 0, gain / np.maximum(price, 0), 0)
        best = np.where(rates == rates.max(axis=0), gain, -np.inf).argmax(axis=0)
        going = np.flatnonzero(rates.max(axis=0) > 0)
        best, row = best[going], row[going]
        rate = np.minimum(rate[going], rates[best, going])
        steps.append((rate, row, arm[going], arm := (best + 1).astype(np.int8), price[best, going]))
        gain, price = gain[:, going] - gain[best, going], price[:, going] - price[best, going]
    rate, *parts = (np.concatenate(part) for part in zip(*steps, strict=True))
    order = np.argsort(-rate, kind="stable")
    return tuple(part[order] for part in parts)


def least_penalty(is_safe: Callable[[float], bool], gain: np.ndarray, harm: np.ndarray) -> float:
    """The least price on harm at which `is_safe`, by bisection. At the highest, no offer gains."""
    if is_safe(0.0):
        return 0.0
    high = 1.01 * float((gain / harm).max())
    low = high * 1e-9
    for _ in range(14):
        middle = math.sqrt(low * high)
        low, high = (low, middle) if is_safe(middle) else (middle, high)
    return high


def indicators(arm: np.ndarray, offers: int) -> np.ndarray:
    return (arm == np.arange(1, offers + 1)[:, None]).astype(np.float32)

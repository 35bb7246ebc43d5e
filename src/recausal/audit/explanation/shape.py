"""What the non-linear surrogate adds: curves, group effects, odd items and held-out agreement."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from recausal.audit.explanation.gains import Gain, gain
from recausal.audit.reading.panel import Panel
from recausal.audit.surrogate import kernels
from recausal.audit.surrogate.basis import LINEAR, Basis
from recausal.audit.surrogate.flexible import TOLERANCE, fit_flexible, with_rules
from recausal.audit.surrogate.newton import Likelihood, fit_surrogate
from recausal.audit.surrogate.sandwich import Sandwich
from recausal.parallel.local import spans
from recausal.stats.estimate import Estimate
from recausal.stats.intervals import mean_estimate

MOST_ROWS = 400_000  # a larger log is sampled for this part
FEWEST_ITEMS = 100
_FOLDS = 3


@dataclass(frozen=True)
class Group:
    """How a flag or level fares beyond what the other features explain, even through curves."""

    share_of_items: float
    share_of_exposure: float  # shown items count by 1 / log2(1 + position), or alike if there is no order
    gain: Gain
    verdict: str  # favoured, held back, no difference found, or cannot tell


class Shape:
    def __init__(self, panel: Panel, items: int | None) -> None:
        self.panel = panel
        basis = Basis.of(panel.design, flags_interact=False)
        if (
            items is not None
            and items < FEWEST_ITEMS
            and len(np.unique(panel.design[:5000], axis=0)) < FEWEST_ITEMS
        ):
            # Curves through a few unchanging items would only learn each item by heart.
            basis = replace(basis, polynomials=(), raw={})
        smooth = fit_flexible(panel.lists, panel.design, basis)
        self.model = with_rules(panel.lists, panel.design, smooth, least_share=0.02, flags_interact=False)

    @cached_property
    def sandwich(self) -> Sandwich:
        """With the doubt about the shrunken terms added."""
        fit = self.model.fit
        plain = Sandwich.of(fit, self.model.terms, self.panel.cluster)
        hidden = plain.inverse * (fit.penalty * (self.model.basis.groups != LINEAR)) @ plain.inverse
        return replace(plain, covariance=plain.covariance + hidden)

    def rules(self) -> dict[str, float]:
        """The feature and value at which each hard rule sets in."""
        return self.model.rule_cuts(self.panel.design, [column.name for column in self.panel.columns])

    def curve(self, number: int) -> pl.DataFrame:
        """The mean score as one feature moves and the others stay, from 0 at its median."""
        values = np.unique(
            np.quantile(self.panel.design[:, number], np.linspace(0.02, 0.98, 33), method="nearest")
        )
        others = self.panel.design[np.random.default_rng(0).integers(self.panel.lists.rows, size=300)]
        design = np.tile(others, (len(values), 1))
        design[:, number] = np.repeat(values, len(others))
        terms = self.model.basis.expand(design).reshape(len(values), len(others), -1).mean(axis=1)
        middle = terms[np.abs(values - np.median(self.panel.design[:, number])).argmin()]
        zero = Estimate(value=0, low=0, high=0)
        points = [self.sandwich.estimate(row - middle) if (row != middle).any() else zero for row in terms]
        rows = [
            (value, point.value, point.low, point.high) for value, point in zip(values, points, strict=True)
        ]
        return pl.DataFrame(rows, dict.fromkeys(["value", "score", "low", "high"], float), orient="row")

    def groups(self) -> dict[str, Group]:
        panel, lists = self.panel, self.panel.lists
        exposure = lists.is_shown / (np.log2(lists.place + 2) if lists.ranked else 1)
        flags = {number: column for number, column in enumerate(panel.columns) if column.is_flag}
        steps = {
            number: np.eye(len(self.model.fit.weights))[number] * np.ptp(self.model.warped[:, number])
            for number in flags
        }
        p_values = {number: self.sandwich.p_value(step) for number, step in steps.items()}
        groups, holm = {}, 0.0
        for place, number in enumerate(sorted(flags, key=p_values.__getitem__)):
            member = panel.design[:, number] == panel.design[:, number].max()
            holm = max(holm, p_values[number] * (len(flags) - place))
            verdict = "favoured" if self.model.fit.weights[number] > 0 else "held back"
            if self.sandwich.critical(steps[number]) is None:
                verdict = "cannot tell"
            elif holm > 0.05:
                verdict = "no difference found"
            gained = gain(
                lists, self.model.terms, self.sandwich, steps[number], np.flatnonzero(member), had=True
            )
            groups[number] = Group(
                float(member.mean()), float(exposure @ member / exposure.sum()), gained, verdict
            )
        return {flags[number].name: groups[number] for number in flags}

    def agreement(self) -> dict[str, Estimate]:
        """The share of pairs that each surrogate orders rightly, in clusters it was not fitted on."""
        panel, fit, features = self.panel, self.model.fit, len(self.panel.columns)
        unit = (
            panel.cluster
            if panel.cluster_count >= _FOLDS
            else np.arange(len(panel.lists)) * _FOLDS // len(panel.lists)
        )
        standard = (panel.design - panel.design.mean(axis=0)) / panel.spread
        found = {}
        for name, terms, penalty in (
            ("linear", standard, fit.penalty[:features]),
            ("non-linear", self.model.terms, fit.penalty),
        ):
            score = np.zeros(panel.lists.rows)
            for fold in np.unique(unit % _FOLDS) if len(panel.lists) >= _FOLDS else ():
                lists, rows = panel.lists.take(np.flatnonzero(unit % _FOLDS != fold))
                held = panel.lists.spread(unit % _FOLDS == fold)
                score[held] = (
                    terms[held] @ fit_surrogate(lists, terms[rows], penalty, tolerance=TOLERANCE).weights
                )
            agreeing, pairs = np.zeros((2, len(panel.lists)))
            kernels.agreeing_pairs(
                panel.lists.starts, panel.lists.shown, panel.lists.ranked, score, agreeing, pairs
            )
            found[name] = mean_estimate(
                agreeing / pairs, weights=pairs, clusters=panel.cluster, bounds=(0, 1)
            )
            if found[name].value is None:
                found[name] = Estimate.cannot_tell("there are too few independent clusters of lists")
        return found

    def surprises(self, panel: Panel) -> np.ndarray:
        """How many places higher each row stood than expected; without an order, shown less its chance."""
        lists, weights = panel.lists, self.model.fit.weights
        score = np.concatenate(
            [self.model.basis.expand(panel.design[span]) @ weights for span in spans(lists.rows, 1 << 16)]
        )
        if not lists.ranked or lists.shown.max() == 1:
            return Likelihood(lists, score).residual
        expected = np.empty(lists.rows)
        expected[np.lexsort((-score, lists.spread(np.arange(len(lists)))))] = lists.place
        # Nothing is known of the order below the last shown item.
        depth = lists.spread(lists.shown)
        return np.minimum(expected, depth) - np.minimum(lists.place, depth)

"""The default change test: did the ranker change, in which features, and by how much?"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
from scipy.special import ndtri

from recausal.audit.detection import guards
from recausal.audit.detection.shift import Shift, Splitter, family_p, largest_by_chance
from recausal.audit.reading.panel import Panel
from recausal.audit.surrogate.basis import Basis
from recausal.audit.surrogate.flexible import RIDGE, TOLERANCE, Flexible, fit_flexible, with_rules
from recausal.audit.surrogate.newton import fit_surrogate
from recausal.stats.estimate import Estimate

Outcome = TypeVar("Outcome")
_SIGNS = np.array([-1.0, 1.0])


@dataclass(frozen=True)
class FeatureChange:
    """`size` is how far the ranker's score turned towards the feature, as a share of the score's spread."""

    size: Estimate
    p_value: float | None  # corrected for the number of features
    smallest: float | None  # the size that would be found four times in five
    twins: tuple[str, ...] = ()  # features whose change would look the same


@dataclass(frozen=True)
class Finding:
    p_value: float | None
    reason: str | None = None  # why it cannot tell
    features: dict[str, FeatureChange] = field(default_factory=dict)
    indifferent: int | None = None  # an episode that ignores what the other favours
    overlap: float | None = None
    statistic: float | None = None
    model: Flexible | None = None

    def changed(self, alpha: float) -> list[str]:
        """The features that changed, clearest first."""
        p_values = {name: each.p_value for name, each in self.features.items() if each.p_value is not None}
        return sorted((name for name in p_values if p_values[name] <= alpha), key=p_values.__getitem__)


def confirmed(
    panel: Panel, test: Callable[[Flexible], tuple[float, Outcome]], alpha: float
) -> tuple[Flexible, float, Outcome]:
    """Run `test`. If it comes near an alarm, see whether a richer surrogate explains the lists better."""
    model = fit_flexible(panel.lists, panel.design, Basis.of(panel.design))
    p_value, outcome = test(model)
    if p_value > 2 * alpha:
        return model, p_value, outcome
    best = with_rules(panel.lists, panel.design, model)
    if best is model and len((basis := Basis.of(panel.design, pair_degree=7)).groups) > len(
        model.basis.groups
    ):
        richer = fit_flexible(panel.lists, panel.design, basis)
        best = richer if richer.evidence > model.evidence + 2 else model
    return (model, p_value, outcome) if best is model else (best, *test(best))


def robust_test(panel: Panel, alpha: float = 0.05, threshold: float = 0.0, *, sizes: bool = True) -> Finding:
    if reason := guards.too_few_clusters(panel):
        return Finding(None, reason)
    overlap, where = guards.overlap(panel)
    if overlap < guards.LEAST_OVERLAP:
        return Finding(
            None, f"the episodes' items hardly overlap: by {overlap:.0%} in {where}", overlap=overlap
        )

    def test(model: Flexible) -> tuple[float, Shift]:
        shift = Splitter(model.fit, model.terms, len(panel.columns), panel.cluster, panel.episode).shift(
            _SIGNS
        )
        return family_p(shift, largest_by_chance(shift), np.abs(shift.t).max()), shift

    model, p_value, shift = confirmed(panel, test, alpha)
    features = _attribute(panel, model, shift, alpha, threshold) if sizes else {}
    if threshold:
        p_value = min((each.p_value for each in features.values() if each.p_value is not None), default=1.0)
    p_indifferent, weak = guards.Adherence(panel, model.fit.likelihood.score).indifference(panel.episode)
    indifferent = weak if p_indifferent <= alpha else None
    p_value = min(p_value, p_indifferent)
    return Finding(p_value, None, features, indifferent, overlap, float(np.abs(shift.t).max()), model)


def _attribute(
    panel: Panel, model: Flexible, shift: Shift, alpha: float, threshold: float
) -> dict[str, FeatureChange]:
    """Take the feature with the clearest change into the surrogate, test the rest again, and so on."""
    lists, names = panel.lists, [column.name for column in panel.columns]
    sign = lists.spread(_SIGNS[panel.episode])[:, None]
    score = lists.centred(model.fit.likelihood.score)
    score /= score.std() or 1
    across = lists.centred(model.warped)
    across -= np.outer(score, score @ across / len(score))  # the part of each feature that is not the score
    width = np.maximum(across.std(axis=0), 1e-9)
    across /= width

    fit, first, floor = model.fit, shift, 0.0
    flagged: list[int] = []
    steps: dict[int, tuple[Shift, np.ndarray, float]] = {}
    while True:
        chance, strength = largest_by_chance(shift), np.abs(shift.t)
        strength[flagged] = 0
        steps |= {column: (shift, chance, floor) for column in range(len(names)) if column not in flagged}
        floor = max(floor, family_p(shift, chance, strength.max()))
        if floor > alpha or len(flagged) >= min(len(names) - 1, 8):
            break
        flagged.append(int(strength.argmax()))
        terms = np.hstack([model.terms, sign * score[:, None], sign * across[:, flagged]])
        extra = (0, terms.shape[1] - len(fit.weights))
        penalty = np.pad(fit.penalty, extra, constant_values=RIDGE)
        fit = fit_surrogate(lists, terms, penalty, np.pad(fit.weights, extra), tolerance=TOLERANCE)
        shift = Splitter(fit, terms, len(names), panel.cluster, panel.episode).shift(_SIGNS)

    common = lists.centred(model.terms @ fit.weights[: model.terms.shape[1]])
    alike = np.abs(first.directions.T @ first.directions) > 0.95
    changes = {}
    for column, name in enumerate(names):
        # More weight on one feature can be the very same thing as less on another. Both are then named.
        leader = (
            column if column in flagged else next((other for other in flagged if alike[column, other]), None)
        )
        shift, chance, floor = steps[column if leader is None else leader]
        if not shift.testable[column]:
            why = "its weight only sets the scale, or it varies in one episode only"
            changes[name] = FeatureChange(Estimate.cannot_tell(why), None, None)
            continue
        t = float(shift.t[column])
        error = (
            2
            * np.sqrt(shift.variance[column])
            / shift.information[column]
            * width[column]
            / max(common.std(), 0.1)
        )
        if leader is not None:  # one Newton step understates a large change, so measure it on the refit
            own = fit.weights[model.terms.shape[1] :]
            along = np.mean(common * score) + _SIGNS * own[0]
            aside = np.mean(common * across[:, leader]) + _SIGNS * own[1 + flagged.index(leader)]
            error = abs(np.diff(np.arctan2(aside, along))[0] / shift.t[leader])
        critical = float(np.quantile(chance, 1 - alpha / shift.caution, method="higher"))
        beyond = max(abs(t) - threshold / max(error, 1e-300), 0)
        changes[name] = FeatureChange(
            Estimate(value=t * error, low=(t - critical) * error, high=(t + critical) * error),
            max(floor, family_p(shift, chance, beyond)),
            threshold + float(critical + ndtri(0.8)) * error,
            tuple(
                names[twin] for twin in np.flatnonzero(alike[column]) if twin != column and leader is not None
            ),
        )
    return changes

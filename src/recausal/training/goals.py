"""What the scores are meant to estimate, and so which held-out rows, labels and weights can judge them."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from recausal.data.log import Log
from recausal.data.roles import CONFOUNDER, CONVERSION, DURATION, TREATED
from recausal.methods.exposure.dlce import effects
from recausal.methods.method import Target
from recausal.stats.ranks import length_groups, ranks_within
from recausal.training.evidence import Evidence
from recausal.training.folds import HeldOut

_LEAST_CHANCE = 0.02


class Goal:
    """What users would say to any item: rows count for as many cells as they were unlikely to be logged."""

    rows = "rows"
    name = "re-weighted {}"
    by_exposure = True
    per_user = True  # whether users count equally, however many events they have
    grades = False  # whether an order is judged by graded labels, not by hits

    def __init__(self, target: Target) -> None:
        self.target, self.predicts_outcome = target, target in ("outcome", "conversion")

    def outcome_range(self, evidence: Evidence) -> tuple[float, float]:
        return evidence.outcome_range

    def as_logged(self, evidence: Evidence, rows: np.ndarray) -> HeldOut | None:
        return HeldOut.of(evidence.log, rows)

    def corrected(
        self, evidence: Evidence, rows: np.ndarray, exposure_weight: Callable[[], np.ndarray]
    ) -> HeldOut:
        return HeldOut.of(evidence.log, rows, exposure_weight())

    def correction(self, evidence: Evidence) -> str:
        return f"weighted by {evidence.propensities.resolve('auto')} propensities"


class AnyRating(Goal):
    """The same for a method that only gives an order. A logged rating is no hit: it may be a low one."""

    grades = True


class AtAnyPosition(Goal):
    """The outcome at an average position. A row counts for as much as it was looked at."""

    def corrected(
        self, evidence: Evidence, rows: np.ndarray, exposure_weight: Callable[[], np.ndarray]
    ) -> HeldOut:
        held, examined = (
            super().corrected(evidence, rows, exposure_weight),
            evidence.propensities.examined[rows],
        )
        return replace(held, outcome=held.outcome / examined, weight=held.weight * examined)

    def correction(self, evidence: Evidence) -> str:
        return f"adjusted for their positions and {super().correction(evidence)}"


class Conversion(Goal):
    """Whether any impression would convert, were it clicked."""

    rows = "clicks"

    def outcome_range(self, evidence: Evidence) -> tuple[float, float]:
        return 0.0, 1.0

    def as_logged(self, evidence: Evidence, rows: np.ndarray) -> HeldOut:
        held = HeldOut.of(evidence.log, rows)
        return replace(held, outcome=evidence.log.extra[CONVERSION][rows].astype(float)).take(
            held.outcome > 0
        )

    def corrected(
        self, evidence: Evidence, rows: np.ndarray, exposure_weight: Callable[[], np.ndarray]
    ) -> HeldOut:
        held = self.as_logged(evidence, rows)
        return replace(held, weight=1 / evidence.propensities.click_chance[held.row])

    def correction(self, evidence: Evidence) -> str:
        return "weighted by how unlikely each click was"


class Uplift(Goal):
    """What recommending an item adds to the outcome."""

    def as_logged(self, evidence: Evidence, rows: np.ndarray) -> None:
        return None

    def corrected(
        self, evidence: Evidence, rows: np.ndarray, exposure_weight: Callable[[], np.ndarray]
    ) -> HeldOut:
        held, chance = HeldOut.of(evidence.log, rows), evidence.propensities.treatment_chance[rows]
        # Taking a constant from every outcome changes no effect, and makes the estimates steadier.
        centred = held.outcome - held.outcome.sum() / max(len(held), 1)
        return replace(
            held, outcome=effects(centred, evidence.log.extra[TREATED][rows], chance, _LEAST_CHANCE)
        )

    def correction(self, evidence: Evidence) -> str:
        return "weighted by their chance of being recommended or not"


class AsLogged(Goal):
    """The next rows, as they come."""

    name, by_exposure = "{} as logged", False

    def as_logged(self, evidence: Evidence, rows: np.ndarray) -> None:
        return None

    def corrected(
        self, evidence: Evidence, rows: np.ndarray, exposure_weight: Callable[[], np.ndarray]
    ) -> HeldOut:
        return HeldOut.of(evidence.log, rows)

    def correction(self, evidence: Evidence) -> str:
        return "as logged"


def events_of(log: Log) -> np.ndarray:
    return np.bincount(log.item, None if log.outcome is None else log.outcome > 0, len(log.items))


class EvenItems(Goal):
    """Events as they would be if no item were more popular than another."""

    name, by_exposure = "{}, all items counting the same", False
    per_user = False

    def corrected(
        self, evidence: Evidence, rows: np.ndarray, exposure_weight: Callable[[], np.ndarray]
    ) -> HeldOut:
        log = evidence.log
        events = events_of(log) if evidence.item_events is None else evidence.item_events
        return HeldOut.of(log, rows, 1 / np.maximum(events[log.item[rows]], 1))

    def correction(self, evidence: Evidence) -> str:
        return "weighted so that every item counts the same"


class AnyLength(Goal):
    """How long an item was watched, among items of its length."""

    name, by_exposure = "{}, ranked by length group", False
    grades = True

    def corrected(
        self, evidence: Evidence, rows: np.ndarray, exposure_weight: Callable[[], np.ndarray]
    ) -> HeldOut:
        held = HeldOut.of(evidence.log, rows)
        return replace(
            held, outcome=ranks_within(length_groups(evidence.log.extra[DURATION][rows]), held.outcome)
        )

    def correction(self, evidence: Evidence) -> str:
        return "with each watch time ranked among items of like length"


class Satisfaction(Goal):
    """Clicks that led to more."""

    name, by_exposure = "{} that converted", False

    def corrected(
        self, evidence: Evidence, rows: np.ndarray, exposure_weight: Callable[[], np.ndarray]
    ) -> HeldOut:
        held = HeldOut.of(evidence.log, rows)
        return replace(held, outcome=(held.outcome > 0) * evidence.log.extra[CONVERSION][rows] * 1.0)

    def correction(self, evidence: Evidence) -> str:
        return f"counting only clicks that led to {evidence.log.roles[CONVERSION]!r}"


class AnyGroup(Goal):
    """The outcome, less what it has in common with the other rows of its group."""

    name, by_exposure = "{}, less their groups' differences", False

    def corrected(
        self, evidence: Evidence, rows: np.ndarray, exposure_weight: Callable[[], np.ndarray]
    ) -> HeldOut:
        held, group = HeldOut.of(evidence.log, rows), evidence.log.extra[CONFOUNDER][rows]
        if self.target == "order":  # every group of events counts the same
            return replace(held, weight=1 / np.bincount(group)[group])
        means = np.bincount(group, held.outcome) / np.maximum(np.bincount(group), 1)
        return replace(held, outcome=held.outcome - means[group] + held.outcome.mean())

    def correction(self, evidence: Evidence) -> str:
        return f"with the differences between the groups of {evidence.log.roles[CONFOUNDER]!r} taken out"


_GOALS: dict[str | None, type[Goal]] = {
    "conversion": Conversion,
    "uplift": Uplift,
    "nothing": AsLogged,
    "popularity": EvenItems,
    "duration": AnyLength,
    "clickbait": Satisfaction,
    "confounder": AnyGroup,
}


def goal_of(target: Target, evidence: Evidence, *, models_position: bool, problem: str | None = None) -> Goal:
    if models_position and evidence.propensities.examination.matters:
        return AtAnyPosition(target)
    if problem == "selection" and target == "order" and evidence.log.kind == "ratings":
        return AnyRating(target)
    return (_GOALS.get(target) or _GOALS.get(problem, Goal))(target)

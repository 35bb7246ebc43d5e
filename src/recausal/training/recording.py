"""The record of a training run, from which its report is drawn."""

from typing import TYPE_CHECKING

import numpy as np

from recausal.data.roles import POSITION
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.record import OutcomeMix, TrainingRecord
from recausal.propensity.covariates import name_of
from recausal.propensity.naive_bayes import outcome_levels
from recausal.training import remarks
from recausal.training.candidates import LineUp
from recausal.training.choice import Choice
from recausal.training.evidence import Evidence

if TYPE_CHECKING:
    from recausal.data.features import Features


def record(
    evidence: Evidence,
    line_up: LineUp,
    choice: Choice,
    data: TrainingSet,
    fit: Fit,
    features: "list[Features | None]",
    *,
    tune: bool,
) -> TrainingRecord:
    log, random, propensities = evidence.log, evidence.random, evidence.propensities
    notes = [*log.notes, *(random.notes if random else ()), *remarks.notes(line_up, evidence)]
    notes += [note for table in features if table is not None for note in table.notes]
    given = evidence.user_matrix is not None or evidence.item_matrix is not None
    if given and not any(features) and not {"user_features", "item_features"} & set(choice.method.needs):
        notes.append(f"The features are not in the model: {choice.method.name} cannot use them.")
    low, high = (0, 1) if log.outcome is None else evidence.outcome_range
    settings, weights = choice.settings.recorded() | dict(fit.learned), fit.weights
    if settings.get("propensity_model") == "auto":
        settings["propensity_model"] = name_of(propensities.resolve("auto"))
    if not any(features):
        settings = {name: value for name, value in settings.items() if not name.startswith("feature_")}
    idle = POSITION in choice.method.needs and not propensities.examination.matters
    return TrainingRecord(
        method=choice.method.name,
        automatic=line_up.automatic,
        corrects=(choice.method.family != "baseline" and not idle) or choice.rescaling is not None,
        assumes=choice.method.assumes,
        settings=settings,
        seed=evidence.seed,
        kind=log.kind,
        rows=len(log),
        users=len(log.users),
        items=len(log.items),
        random_rows=len(random) if random else 0,
        logged_propensities="logged" in propensities.available(),
        tuning=choice.tuning,
        too_few_rows=tune and choice.tuning is None,
        rescaling=(choice.rescaling.slope, choice.rescaling.intercept) if choice.rescaling else None,
        weights=weights.summary(None if propensities.per_round else data.rows.cell_count)
        if weights
        else None,
        outcomes=_outcome_mix(evidence),
        concentration=concentration(np.bincount(log.item, minlength=len(log.items))),
        notes=notes,
        only_outcome=low if low == high and choice.method.predicts_outcome else None,
        backbone=choice.method.backbone.name if choice.method.backbone else None,
        solver=choice.method.solver if choice.method.backbone else None,
        target=choice.method.target,
        problem=line_up.problem,
        knob=choice.method.knob.setting if choice.method.knob else None,
        guards_features=choice.method.guards_features,
        caveats=remarks.caveats(line_up, evidence, choice.method),
        examination=propensities.examination.curves if line_up.models_position else [],
    )


def concentration(item_rows: np.ndarray) -> list[float]:
    """The share of rows held by the top 0%, 2%, ... of items."""
    shares = np.sort(item_rows)[::-1].cumsum() / item_rows.sum()
    return np.interp(np.linspace(0, len(shares), 51), np.arange(len(shares) + 1), [0, *shares]).tolist()


def _outcome_mix(evidence: Evidence) -> OutcomeMix | None:
    outcome = evidence.log.outcome
    if outcome is None:
        return None
    cuts, outcome = outcome_levels(outcome), outcome[:: max(1, len(outcome) // 200_000)]

    def shares(values: np.ndarray) -> list[float]:
        return (np.bincount(np.searchsorted(cuts, values), minlength=len(cuts) + 1) / len(values)).tolist()

    level = np.searchsorted(cuts, outcome)
    spans = [outcome[level == number] for number in range(len(cuts) + 1)]
    names = [
        " to ".join(dict.fromkeys([f"{span.min():.3g}", f"{span.max():.3g}"])) if len(span) else ""
        for span in spans
    ]
    random = evidence.random.outcome if evidence.random else None
    return OutcomeMix(levels=names, logged=shares(outcome), random=None if random is None else shares(random))

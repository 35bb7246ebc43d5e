"""Fits the chosen method to all the data and packs it as a `Recommender`."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from recausal.methods.method import Fit, TrainingSet
from recausal.models.factors import padded
from recausal.models.newcomers import with_features
from recausal.models.recommender import Recommender
from recausal.models.record import OutcomeMix, TrainingRecord
from recausal.models.row_loss import HistoryWeights
from recausal.models.seen import Seen
from recausal.models.state import Header, State
from recausal.propensity.naive_bayes import outcome_levels
from recausal.training.choice import Choice
from recausal.training.evidence import Evidence

if TYPE_CHECKING:
    from recausal.data.features import Features


def assemble(
    evidence: Evidence,
    choice: Choice,
    features: "tuple[Features | None, Features | None]",
    *,
    automatic: bool,
    tune: bool,
    repeat: bool,
) -> Recommender:
    log, data = evidence.log, evidence.training_set()
    fit = choice.method.fit(data, choice.settings)
    solution, rows = fit.solution, data.rows
    if choice.rescaling is not None:
        solution = solution.rescaled(choice.rescaling.slope, choice.rescaling.intercept)

    # A user whose only rows are non-clicks has told a model of events nothing.
    personal = np.ones(rows.user_count, bool)
    if fit.loss is not None and evidence.user_matrix is None:
        personal = np.diff(fit.loss.objective(rows, data.outcome).rows.by_user.indptr) > 0
    model = solution.factors
    users = _with_average(model.users, personal)
    users[:-1][~personal] = users[-1]
    items = _with_average(model.items, np.ones(rows.item_count, bool))
    if not choice.method.predicts_outcome:  # nobody has touched an unknown item
        items[-1] = 0

    history_weights = None
    if fit.weights is not None:
        outcome = log.outcome
        cuts = np.empty(0) if outcome is None else outcome_levels(outcome)
        history_weights = HistoryWeights.averaging(
            fit.weights.values, evidence.propensities.rows, outcome, cuts
        )
    used = [
        table if weights is not None else None
        for table, weights in zip(
            features, (solution.user_feature_weights, solution.item_feature_weights), strict=True
        )
    ]
    header = Header(
        kind=log.kind,
        roles=log.roles,
        backend=log.backend,
        repeat=repeat,
        outcome_range=evidence.outcome_range if choice.method.predicts_outcome else None,
        fitted_users=rows.user_count,
        fitted_items=rows.item_count,
        loss=fit.loss,
        user_encoder=used[0].encoder.model_dump(mode="json") if used[0] else None,
        item_encoder=used[1].encoder.model_dump(mode="json") if used[1] else None,
        record=_record(evidence, choice, data, fit, used, automatic, tune),
    )
    state = State(
        header,
        log.users,
        log.items,
        replace(solution, factors=replace(model, users=users, items=items)),
        np.append(personal, False),
        data.consumed.padded(rows.user_count + 1),
        Seen.of(rows.user, rows.item, rows.user_count + 1) if log.kind == "impressions" else None,
        history_weights,
    )
    return Recommender(with_features(state, *used))


def _with_average(vectors: np.ndarray, informed: np.ndarray) -> np.ndarray:
    """One more row, for unknown ids."""
    extended = padded(len(vectors) + 1, vectors.shape[1])
    extended[:-1], extended[-1] = vectors, vectors.mean(axis=0, where=informed[:, None], dtype=np.float64)
    return extended


def _record(
    evidence: Evidence,
    choice: Choice,
    data: TrainingSet,
    fit: Fit,
    features: "list[Features | None]",
    automatic: bool,
    tune: bool,
) -> TrainingRecord:
    log, random, propensities = evidence.log, evidence.random, evidence.propensities
    notes = [*log.notes, *(note for note in (random.notes if random else ()) if "as asked" not in note)]
    notes += [note for table in features if table is not None for note in table.notes]
    if not any(features) and (evidence.user_matrix is not None or evidence.item_matrix is not None):
        notes.append(f"The features are not in the model: {choice.method.name} cannot use them.")
    low, high = (0, 1) if log.outcome is None else evidence.outcome_range
    settings, weights = choice.settings.model_dump(), fit.weights
    if "propensity_model" in settings:
        settings["propensity_model"] = propensities.resolve(settings["propensity_model"])
    if not any(features):
        settings = {name: value for name, value in settings.items() if not name.startswith("feature_")}
    counts = np.sort(np.bincount(log.item, minlength=len(log.items)))[::-1].cumsum() / len(log)
    return TrainingRecord(
        method=choice.method.name,
        automatic=automatic,
        corrects=choice.method.family != "baseline" or choice.rescaling is not None,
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
        concentration=np.interp(
            np.linspace(0, len(counts), 51), np.arange(len(counts) + 1), [0, *counts]
        ).tolist(),
        notes=notes,
        only_outcome=low if low == high and choice.method.predicts_outcome else None,
    )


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

"""Fits the chosen method to all the data and packs it as a `Recommender`."""

from dataclasses import replace
from types import NoneType
from typing import TYPE_CHECKING, Any

import numpy as np

from recausal.methods.method import Method
from recausal.methods.training_set import Fit
from recausal.models.factors import padded
from recausal.models.fading import FadingLoss
from recausal.models.gates import Gates
from recausal.models.guesses import fit_feature_guess, fit_history_guess, informative
from recausal.models.heads import Layers
from recausal.models.inputs import Inputs, Ledger
from recausal.models.neighbours import Neighbours, reading
from recausal.models.newcomers import keeping, with_features
from recausal.models.objective import Rows
from recausal.models.recommender import Recommender
from recausal.models.row_loss import HistoryWeights
from recausal.models.seen import Seen
from recausal.models.solution import Solution
from recausal.models.state import Header, State
from recausal.propensity.naive_bayes import outcome_levels
from recausal.training.candidates import LineUp
from recausal.training.choice import Choice
from recausal.training.evidence import Evidence
from recausal.training.goals import goal_of
from recausal.training.recording import record

if TYPE_CHECKING:
    from recausal.data.features import Features

_HEADS: dict[type, Any] = {NoneType: "dot", Layers: "layers", Gates: "gates", Neighbours: "neighbours"}


def assemble(
    evidence: Evidence,
    line_up: LineUp,
    choice: Choice,
    features: "tuple[Features | None, Features | None]",
    *,
    tune: bool,
    repeat: bool,
) -> Recommender:
    log, data, method = evidence.log, evidence.training_set(), choice.method
    fit, rows = method.fit(data, choice.settings), data.rows
    solution = replace(fit.solution, progress=None)
    if choice.rescaling is not None:
        solution = solution.rescaled(choice.rescaling.slope, choice.rescaling.intercept)

    # A user whose only rows are non-clicks has told a model of events nothing.
    telling, outcome = informative(rows, data.outcome, log.kind, method.predicts_outcome)
    descended, personal = method.solver == "gradient", np.ones(rows.user_count, bool)
    head = _HEADS.get(type(solution.factors.head), "module")
    if descended or (fit.loss is None and head == "gates"):
        solution = _with_feature_guesses(solution, evidence, telling)
    if method.backbones and solution.user_feature_weights is None:
        personal = np.diff(telling.by_user.indptr) > 0
    model = solution.factors
    solution = with_fallbacks(solution, personal, method)

    loss, seen = None if descended else fit.loss, data.consumed.padded(rows.user_count + 1)
    needs_guess = method.backbones and loss is None and solution.history_guess is None
    if head == "neighbours":
        solution = replace(solution, factors=reading(solution.factors, seen, np.append(personal, False)))
    elif needs_guess and method.problem != "duration":  # raw watch times mislead
        width = solution.rank + 2 * model.biases
        solution = replace(
            solution, history_guess=fit_history_guess(solution.factors, width, telling, outcome)
        )
    learned = (solution.user_feature_weights, solution.item_feature_weights)
    used = [table if weights is not None else None for table, weights in zip(features, learned, strict=True)]
    header = Header(
        head=head,
        kind=log.kind,
        roles=log.roles,
        backend=log.backend,
        repeat=repeat,
        outcome_range=goal_of(method.target, evidence, models_position=False).outcome_range(evidence)
        if method.predicts_outcome
        else None,
        fitted_users=rows.user_count,
        fitted_items=rows.item_count,
        loss=loss,
        user_encoder=used[0].encoder.model_dump(mode="json") if used[0] else None,
        item_encoder=used[1].encoder.model_dump(mode="json") if used[1] else None,
        record=record(evidence, line_up, choice, data, fit, used, tune=tune),
        network=solution.network.blueprint if solution.network else None,
    )
    state = State(
        header,
        log.users,
        log.items,
        solution,
        np.append(personal, False),
        seen,
        Seen.of(rows.user, rows.item, rows.user_count + 1) if log.kind == "impressions" else None,
        None if loss is None else _history_weights(evidence, fit),
    )
    timed = header.network is not None and header.network.reads == "sequence"
    timed = timed or isinstance(loss, FadingLoss)
    if data.outcome is not None or timed or not rows.opens_cell.all():
        state = replace(state, inputs=Inputs(ledgers=(Ledger.of(rows, data.outcome, timed=timed),)))
    return Recommender(keeping(with_features(state, *used), *features))


def with_fallbacks(solution: Solution, personal: np.ndarray, method: Method) -> Solution:
    """With a vector for unknown users, which those who are not `personal` get too, and one for items."""
    model = solution.factors
    users = _with_average(model.users, personal)
    users[:-1][~personal] = users[-1]
    items = _with_average(model.items, np.ones(len(model.items), bool))
    if not (method.predicts_outcome or method.solver == "gradient" or model.biases) and model.head is None:
        items[-1] = 0  # nobody has touched an unknown item
    return replace(solution, factors=replace(model, users=users, items=items))


def _with_average(vectors: np.ndarray, informed: np.ndarray) -> np.ndarray:
    """One more row, for unknown ids."""
    extended = padded(len(vectors) + 1, vectors.shape[1])
    extended[:-1], extended[-1] = vectors, vectors.mean(axis=0, where=informed[:, None], dtype=np.float64)
    return extended


def _with_feature_guesses(solution: Solution, evidence: Evidence, rows: Rows) -> Solution:
    model, changes = solution.factors, dict[str, Any]()
    for side, matrix, vectors, owner in (
        ("user", evidence.user_matrix, model.users, rows.user),
        ("item", evidence.item_matrix, model.items, rows.item),
    ):
        if matrix is not None and getattr(solution, f"{side}_feature_base") is None:
            guess = fit_feature_guess(vectors, matrix, np.bincount(owner, minlength=len(vectors)))
            changes[f"{side}_feature_weights"], changes[f"{side}_feature_base"] = guess
    return replace(solution, **changes)


def _history_weights(evidence: Evidence, fit: Fit) -> HistoryWeights | None:
    if fit.weights is None:
        return None
    outcome = evidence.log.outcome
    cuts = np.empty(0) if outcome is None else outcome_levels(outcome)
    return HistoryWeights.averaging(fit.weights.values, evidence.propensities.rows, outcome, cuts)

"""Balancing: tilt a method's terms, as little as can be, until its loss equals the random sample's.

Corrects what the base method leaves, hidden confounding included. Li et al., WWW 2023. Their slides and
code reward uneven factors, by a slip of the entropy's sign; here they are penalised, as the text intends.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.baselines.naive import NAIVE
from recausal.methods.method import Method
from recausal.methods.random_sample import autodebias
from recausal.methods.settings import Tuned, TurnSettings, joined
from recausal.methods.training_set import Fit, TrainingSet
from recausal.methods.weighting import dr, ips
from recausal.methods.weighting.held_out import held_out
from recausal.methods.weighting.turns import Base
from recausal.models.cells import cell_errors, some_cells
from recausal.models.objective import Objective
from recausal.models.scorers import Scorer, scores_of
from recausal.propensity.naive_bayes import outcome_levels
from recausal.propensity.weights import Weights
from recausal.stats.tilting import Part, tilt

_PRIOR_ROWS = 10


class BalSettings(TurnSettings):
    turns: Annotated[int, Field(ge=0, le=1000)] = 1
    balance: Annotated[float, Field(ge=0, le=1e6), Tuned(0.03, 30)] = 1.0


def balanced(data: TrainingSet, objective: Objective, model: Scorer, balance: float) -> Objective:
    """A log factor is a multiple of the mean terms of its user, item and outcome, so no row takes over."""
    rows, count = data.rows.take(data.logged), data.logged_count
    error, imputed = objective.errors(model)
    # In this unit the loss is a mean error over the labels' variance, as the target is.
    variance = data.label.var() or 1.0
    unit = variance * (np.asarray(objective.weight)[data.logged].sum() + objective.imputed_weight)
    term = (objective.weight * error - objective.discount * imputed)[data.logged] * count / unit
    label = data.label[data.logged]
    direction = np.zeros(count)
    for group in (np.searchsorted(outcome_levels(label), label), rows.item, rows.user):
        left = term - term.mean() - direction
        direction += (np.bincount(group, left) / (np.bincount(group) + _PRIOR_ROWS))[group]
    parts = [Part(np.full(count, 1 / count), term, direction)]
    if objective.has_cells:
        (by_user, by_item), (cells, share) = objective.cell_weights, some_cells(rows)
        user, item = (sums * len(sums) / unit for sums in cell_errors(model, objective))
        gap = model.score(cells.user, cells.item) - scores_of(objective.pseudo_label, cells.user, cells.item)
        term = by_user[cells.user] * by_item[cells.item] * gap**2 * rows.cell_count / unit
        parts.append(Part(share, term, user[cells.user] + item[cells.item]))

    slope = tilt(parts, error[data.random].mean() / variance, balance)
    factor = data.per_row(parts[0].factors(slope))
    objective = replace(objective, weight=objective.weight * factor, discount=objective.discount * factor)
    if not objective.has_cells:
        return objective
    user, item = (Part(np.full(len(each), 1 / len(each)), each, each).factors(slope) for each in (user, item))
    return replace(objective, user_weight=by_user * user, item_weight=by_item * item)


def fit(data: TrainingSet, settings: Any, base_of: Callable[[TrainingSet, Any], Base]) -> Fit:
    base = base_of(data, settings)
    objective = base.objective
    for _ in range(settings.turns):
        objective = balanced(data, base.objective, held_out(data, settings, objective), settings.balance)
    weights = base.weights.changed(np.asarray(objective.weight)[data.logged])
    return Fit(data.solve(objective, settings), base.loss, weights)


def _unweighted(data: TrainingSet, _: Any) -> Base:
    even = Weights(
        np.ones(data.logged_count, np.float32), "even", 0.0, data.rows.cell_count / data.logged_count
    )
    return Base(Objective(data.rows, data.label, np.ones(len(data.rows))), even)


METHODS = tuple(
    Method(
        f"bal-{name}",
        "random sample",
        partial(fit, base_of=base_of),
        joined("BalancedSettings", (BalSettings, method.settings)),
        autodebias.ASSUMES,
        "Li et al., WWW 2023",
        idea=f"The terms of {method.name} are tilted until its loss equals the random sample's.",
        corrects="selection, with hidden confounding",
        fidelity=(
            "factors are a product of user, item and outcome effects; both losses are of held-out "
            "predictions; the base method's own parts are fitted first"
        ),
        needs=("random",),
        hints=method.hints,
    )
    for name, method, base_of in (
        ("mf", NAIVE, _unweighted),
        ("ips", ips.IPS, ips.base),
        ("dr", dr.DR, dr.base),
        ("autodebias", autodebias.AUTODEBIAS, autodebias.base),
    )
)

"""The deconfounded recommender: how much exposure a pair was due stands in for its hidden confounders.

That substitute is a function of the exposures, so an effect is not identified in general. Wang, Liang,
Charlin and Blei, RecSys 2020.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.methods.deconfounding.hidden.outcome import (
    SubstituteSettings,
    Term,
    exposures,
    fit_outcome,
)
from recausal.methods.deconfounding.hidden.poisson import factorise
from recausal.methods.method import Method
from recausal.methods.settings import Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.backbones.catalogue import DOT_PRODUCTS
from recausal.models.factors import Factors, stacked
from recausal.models.objective import Rows


class DcfSettings(SubstituteSettings):
    confounders: Annotated[int, Field(ge=1, le=256)] = 4
    confounder_regularization: Annotated[float, Field(ge=1e-6, le=1e12), Tuned(3, 3000)] = 30.0


def user_slopes(rows: Rows, users: np.ndarray, items: np.ndarray, ridge: float) -> Term:
    """`slope[u] * due[u, i]`, where `due` is `users[u] . items[i]` standardised. Slopes shrink together."""
    due = Factors(stacked(users), stacked(items)).score(rows.user, rows.item)
    mean, spread = due.mean(), due.std() if due.std() > 1e-4 * abs(due.mean()) else np.inf
    due = (due - mean) / spread
    users = np.column_stack([users, np.full(len(users), -mean)]) / spread
    items = np.column_stack([items, np.ones(len(items))])
    squares = np.bincount(rows.user, due**2, rows.user_count)

    def term(residual: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        products = np.bincount(rows.user, due * residual, rows.user_count)
        trust = ridge / (squares + ridge)
        common = trust @ products / (trust @ squares + ridge)
        slope = (products + ridge * common) / (squares + ridge)
        return users * slope[:, None], items, slope[rows.user] * due

    return term


def fit(data: TrainingSet, settings: DcfSettings) -> Fit:
    rank = settings.confounders
    both = data.remembered(("poisson", rank), lambda: factorise(exposures(data), rank, data.seed))
    users, items = np.split(both, [data.rows.user_count])
    users = users / (users @ items.mean(axis=0))[:, None]  # so that one slope suits light and heavy users
    return fit_outcome(
        data, settings, user_slopes(data.rows, users, items, settings.confounder_regularization)
    )


DCF = Method(
    "dcf",
    "hidden confounder",
    fit,
    DcfSettings,
    "What drives both exposure and outcomes acts on many of a user's items, so it shows in what they met.",
    "Wang et al., RecSys 2020",
    idea="A Poisson model of exposure stands in for the hidden confounder.",
    corrects="hidden confounders",
    fidelity="squared loss on the logged rows, not on all cells; biases; the substitute is relative to its "
    "user's mean, and users' slopes on it shrink to a common one",
    backbones=DOT_PRODUCTS,
    graph="hidden -> exposure -> outcome; hidden -> outcome",
)

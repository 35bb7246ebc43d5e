"""AutoDebias: learn the rows' weights, the missing cells' weights and their label from the random sample.

Corrects any bias that such weights can undo. Chen et al., SIGIR 2021.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.methods.method import Method
from recausal.methods.random_sample.look_ahead import Learned, LookAhead, LookAheadSettings, RowWeights
from recausal.methods.settings import BiasedSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.methods.weighting.turns import Base
from recausal.models.objective import Objective
from recausal.propensity.weights import Weights


class AutoDebiasSettings(LookAheadSettings, BiasedSettings):
    # Where the missing cells' share of all weight starts from.
    imputed_share: Annotated[float, Field(gt=0, lt=1), Tuned(0.02, 0.8)] = 0.15


def base(data: TrainingSet, settings: AutoDebiasSettings) -> Base:
    rows, personal = data.rows, settings.meta_rate * settings.personal_rate
    weights, level, label = (
        RowWeights(data, settings),
        Learned(1, settings.meta_rate),
        Learned(1, settings.meta_rate),
    )
    users, items = Learned(rows.user_count, personal), Learned(rows.item_count, personal)
    cell_weight = settings.imputed_share / (1 - settings.imputed_share) * data.logged_count / rows.cell_count
    centre, spread = data.label[data.random].mean(), data.label.std()
    logged_cell = data.per_row(rows.opens_cell[data.logged], random=0)

    def objective(random_weight: float) -> Objective:
        by_user, by_item = cell_weight * np.exp(level.values + users.values), np.exp(items.values)
        discount = logged_cell * by_user[rows.user] * by_item[rows.item]
        pseudo_label = float(centre + spread * label.values[0])
        return Objective(
            rows,
            data.label,
            data.per_row(weights.values, random_weight),
            discount,
            pseudo_label,
            by_user,
            by_item,
        )

    predictor = None
    for _ in range(settings.meta_steps):
        ahead = LookAhead.of(data, settings, objective(0), predictor)
        (of_weight, of_imputed), (of_user, of_item) = ahead.of_rows(), ahead.of_cells()
        discounted = ahead.objective.discount * of_imputed
        of_user -= np.bincount(rows.user, discounted, rows.user_count)
        weights.step(of_weight[data.logged])
        users.step(of_user)
        items.step(of_item - np.bincount(rows.item, discounted, rows.item_count))
        level.step(of_user.sum())
        label.step(ahead.of_pseudo_label())
        predictor = ahead.unpulled
    learned = Weights(weights.values.astype(np.float32), "learned", 0.0, rows.cell_count / data.logged_count)
    return Base(objective(1), learned, loss=None)


def fit(data: TrainingSet, settings: AutoDebiasSettings) -> Fit:
    own = base(data, settings)
    return own.fit(data.solve(own.objective, settings))


ASSUMES = "The random sample is uniformly random, and large enough to learn weights from."

AUTODEBIAS = Method(
    "autodebias",
    "random sample",
    fit,
    AutoDebiasSettings,
    ASSUMES,
    "Chen et al., SIGIR 2021",
    idea="The random sample teaches the rows' weights, and the missing cells' weights and label.",
    corrects="selection and exposure",
    fidelity=(
        "looks ahead by solver steps on all rows; logged cells get no pseudo-label; the last fit sees the "
        "random rows"
    ),
    needs=("random",),
    hints=({"meta_rate": 0.12},),
)
METHODS = (AUTODEBIAS,)

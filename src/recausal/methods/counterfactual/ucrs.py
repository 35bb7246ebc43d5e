"""A plain model with features, made to be steered: it also learns where users go from each category.

Asked for less of a category, `recommend` then shows more of the likeliest next one. The other controls
need no training, and are in `models/steering.py`. Wang et al., SIGIR 2022.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from recausal.errors import InputError
from recausal.methods.baselines.naive import NAIVE
from recausal.methods.baselines.wmf import METHODS as EVENT_METHODS
from recausal.methods.method import Method
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.histories import Histories

MOST_FEATURES = 10_000  # A number is kept for each pair of them.


def transitions(histories: Histories, features: Any, categories: Sequence[int]) -> np.ndarray:
    """A ridge regression of the categories' shares in each history's second half on those in its first."""
    features = sparse.csr_array(features)
    if features.shape[1] > MOST_FEATURES:
        raise InputError(
            f"The items have {features.shape[1]:,} features, counting each category's levels, and ucrs takes "
            f"{MOST_FEATURES:,}. Keep only the columns that you will steer by."
        )
    is_category = np.isin(np.arange(features.shape[1]), categories)
    lengths = np.diff(histories.indptr)
    user = np.repeat(np.arange(len(lengths)), lengths)
    late = np.arange(len(user)) - histories.indptr[user] >= lengths[user] // 2
    first, second = (
        sparse.csr_array(
            (1 / np.bincount(user[half])[user[half]], (user[half], histories.item[half])),
            (len(lengths), features.shape[0]),
        )
        @ (features * is_category)
        for half in (~late, late)
    )
    gram = (first.T @ first).toarray() + np.eye(len(is_category))
    return np.linalg.solve(gram, (first.T @ second).toarray()).astype(np.float32)


def _steerable(plain: Method, kinds: tuple[str, ...]) -> Method:
    def fit(data: TrainingSet, settings: Any) -> Fit:
        def learn() -> np.ndarray:
            outcome = None if data.outcome is None else data.outcome[data.logged]
            histories = Histories.of(data.rows.take(data.logged), outcome, data.kind, None)
            return transitions(histories, data.propensities.item_matrix, data.item_categories)

        fitted = plain.fit(data, settings)
        return replace(fitted, solution=replace(fitted.solution, transitions=data.remembered("ucrs", learn)))

    return replace(
        plain,
        name="ucrs",
        family="counterfactual",
        fit=fit,
        kinds=kinds,
        needs=("item_features",),
        automatic=False,
        idea="The plain model also learns where users go from each category, for steering.",
        corrects="filter bubbles, when steered",
        assumes="Users who leave a category move as earlier users did. Unsteered, it is the plain model.",
        reference="Wang et al., SIGIR 2022",
        fidelity="mf with features in place of FM; the next category comes from a ridge regression, not a "
        "network, and only the likeliest one is raised; a bonus is not averaged over categories",
    )


METHODS = (_steerable(NAIVE, NAIVE.kinds), _steerable(EVENT_METHODS[0], ("events",)))

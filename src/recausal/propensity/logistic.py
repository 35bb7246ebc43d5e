"""Exposure by logistic regression: on user and item effects, features, and optionally a low-rank term.

Cross-fitted. A cell's covariates and its coefficients both come from the other folds, for a model
that recognised its own training rows would call them certain and undo the weighting.
"""

from typing import Any

import numpy as np

from recausal.models.factors import Factors
from recausal.models.objective import Objective, Rows
from recausal.models.seen import Seen
from recausal.parallel.local import each, spans

_FOLDS = 5
_MOST_LOGGED = 20_000  # cells that the regression sees; it has at most about 170 coefficients
_UNLOGGED_PER_LOGGED = 3
_MOST_COMPONENTS = 12
_RANK = 16


def logistic(cells: Rows, user_matrix: Any, item_matrix: Any, *, low_rank: bool, seed: int) -> np.ndarray:
    """The propensity of each distinct logged cell. The feature matrices may be None."""
    from scipy.special import expit
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(seed)
    fold = rng.permutation(len(cells)) % _FOLDS
    logged = rng.choice(len(cells), min(len(cells), _MOST_LOGGED), replace=False)
    draws = max(_UNLOGGED_PER_LOGGED * len(logged), 1000)
    user, item = (
        rng.integers(count, size=draws, dtype=np.int32) for count in (cells.user_count, cells.item_count)
    )
    unlogged = ~Seen.of(cells.user, cells.item, cells.user_count).holds(user, item)
    if min(len(logged), unlogged.sum()) < 4 * _FOLDS:
        return np.full(len(cells), len(cells) / cells.cell_count)
    user = np.concatenate([cells.user[logged], user[unlogged]])
    item = np.concatenate([cells.item[logged], item[unlogged]])
    sample_fold = np.concatenate([fold[logged], np.arange(unlogged.sum()) % _FOLDS])
    is_logged = np.arange(len(user)) < len(logged)

    most = int(np.clip(np.sqrt(len(logged) / 40), 1, _MOST_COMPONENTS))
    components = (
        _components(user_matrix, cells.user_count, most),
        _components(item_matrix, cells.item_count, most),
    )
    views = [_Covariates(cells.take(fold != number), *components, low_rank, seed) for number in range(_FOLDS)]
    order = np.argsort(sample_fold, kind="stable")
    design = np.concatenate(
        [
            view.of(user[sample_fold == number], item[sample_fold == number])
            for number, view in enumerate(views)
        ]
    )
    sample_fold, is_logged = sample_fold[order], is_logged[order]

    # The regression saw logged and unlogged cells at different rates, which shifts only its intercept.
    correction = np.log(draws / cells.cell_count) - np.log(len(logged) / len(cells))
    regression = LogisticRegression(C=0.1, max_iter=500, warm_start=True)
    propensity = np.empty(len(cells))
    for number, view in enumerate(views):
        regression.fit(design[sample_fold != number], is_logged[sample_fold != number])
        own = np.flatnonzero(fold == number)

        def fill(span: slice, view: _Covariates = view, own: np.ndarray = own) -> None:
            covariates = view.of(cells.user[own[span]], cells.item[own[span]])
            propensity[own[span]] = expit(regression.decision_function(covariates) + correction)

        each(fill, spans(len(own), 1 << 15))
    return propensity


class _Covariates:
    """What the other folds' cells, and the features, say about any cell."""

    def __init__(self, others: Rows, users: np.ndarray, items: np.ndarray, low_rank: bool, seed: int) -> None:
        self.users, self.items = users, items
        self.user_effect = _log_share(others.user, others.user_count)
        self.item_effect = _log_share(others.item, others.item_count)
        self.density = len(others) / others.cell_count
        self.affinity: Factors | None = None
        if low_rank:
            from recausal.models.least_squares import solve

            logged_or_not = Objective(others, label=1.0, weight=1.0, discount=1.0, user_weight=1.0)
            self.affinity = solve(
                logged_or_not, factors=_RANK, iterations=6, regularization=0.9, seed=seed
            ).factors

    def of(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        users, items = self.users[user], self.items[item]
        crossed = (users[:, :, None] * items[:, None, :]).reshape(len(user), users.shape[1] * items.shape[1])
        columns = [self.user_effect[user], self.item_effect[item], users, items, crossed]
        if self.affinity is not None:
            columns.append(np.arcsinh(self.affinity.score(user, item) / self.density))
        return np.column_stack(columns).astype(np.float32)


def _log_share(owner: np.ndarray, count: int) -> np.ndarray:
    effect = np.log(np.bincount(owner, minlength=count) + 1, dtype=np.float32)
    return effect - effect.mean()


def _components(matrix: Any, count: int, most: int) -> np.ndarray:
    """The features' leading principal components, so that every product of two stays affordable."""
    if matrix is None:
        return np.empty((count, 0), np.float32)
    if matrix.shape[1] <= most or count <= most:
        dense = matrix[:, :most].toarray()
    else:
        from sklearn.decomposition import TruncatedSVD

        dense = TruncatedSVD(most, random_state=0).fit_transform(matrix)
    return (dense - dense.mean(axis=0)).astype(np.float32)

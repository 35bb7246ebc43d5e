"""Variational sample re-weighting: a user's features decide the whole bundle of items that they meet.

Bundles are encoded in a few numbers. A classifier tells real pairs of features and code from independent
ones, and users count for more, the less their bundle is like that of others like them.
Zou et al., NeurIPS 2020.
"""

from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse
from scipy.special import logsumexp

from recausal.methods.method import Method
from recausal.methods.settings import BiasedSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.objective import Rows
from recausal.models.row_loss import RowLoss
from recausal.propensity.covariates import components

_MOST_FEATURES = 8
_MOST_USERS = 5000  # that the classifier learns from
_DRAWS = 8


class VsrSettings(BiasedSettings):
    code_size: Annotated[int, Field(ge=1, le=16), Tuned(2, 8)] = 4
    clip: Annotated[float, Field(gt=0, le=1), Tuned(0.01, 1)] = 0.1


def encode(rows: Rows, size: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Each bundle's posterior mean, and their common spread, under a linear autoencoder with unit prior."""
    from sklearn.utils.extmath import randomized_svd

    cells, shape = rows.take(rows.opens_cell), (rows.user_count, rows.item_count)
    bundles = sparse.csr_array((np.ones(len(cells), np.float32), (cells.user, cells.item)), shape)
    axes, sizes, _ = randomized_svd(bundles, min(size, *shape), n_oversamples=4, n_iter=2, random_state=seed)
    codes, share = (axes - axes.mean(axis=0)) * sizes, rows.cells_per_item / rows.user_count
    variance = codes.var(axis=0)
    noise = max(share @ (1 - share) - variance.sum(), 0) / max(rows.item_count - len(sizes), 1)
    doubt = np.divide(noise, variance, out=np.ones_like(variance), where=variance > noise + 1e-9)
    return standardised(codes) * np.sqrt(1 - doubt), np.sqrt(doubt)


def standardised(table: np.ndarray) -> np.ndarray:
    spread = table.std(axis=0)
    return np.divide(table, spread, out=np.zeros_like(table), where=spread > 1e-5)


def log_odds(features: np.ndarray, mean: np.ndarray, spread: np.ndarray, seed: int) -> np.ndarray:
    """For draws by users, the log odds that a code is the user's own and not a stranger's."""
    from sklearn.linear_model import LogisticRegression

    rng = np.random.default_rng(seed)
    drawn = mean + spread * rng.standard_normal((_DRAWS, *mean.shape), np.float32)
    some = rng.permutation(len(mean))[:_MOST_USERS]
    left, right = np.triu_indices(1 + features.shape[1] + mean.shape[1])

    def products(who: np.ndarray, codes: np.ndarray) -> np.ndarray:
        """The log odds are quadratic where features and codes are normal."""
        joined = np.column_stack([np.ones(len(who)), who, codes])
        return joined[:, left] * joined[:, right]

    own, strangers = (products(features[some], drawn[0, each]) for each in (some, np.roll(some, 1)))
    classifier = LogisticRegression(C=0.1, solver="newton-cholesky", fit_intercept=False)
    classifier.fit(np.vstack([own, strangers]), np.repeat([1, 0], len(some)))
    form = np.zeros((left.max() + 1,) * 2)
    form[left, right] = classifier.coef_[0]
    joined = (np.column_stack([np.ones(len(mean)), features, codes]) for codes in drawn)
    return np.array([np.einsum("uf,uf->u", each @ form, each) for each in joined])


def weights_from(odds: np.ndarray, clip: float) -> np.ndarray:
    """One over the mean odds of a user's draws, kept between `clip` and its inverse."""
    return np.exp(np.clip(np.log(len(odds)) - logsumexp(odds, axis=0), np.log(clip), -np.log(clip)))


def fit(data: TrainingSet, settings: VsrSettings) -> Fit:
    logged, loss = data.rows.take(data.logged), RowLoss()
    features = standardised(components(data.propensities.user_matrix, logged.user_count, _MOST_FEATURES))
    odds = log_odds(features, *encode(logged, settings.code_size, data.seed), data.seed)
    weight = weights_from(odds, settings.clip)[logged.user]
    return Fit(
        data.solve(loss.objective(data.rows, data.label, data.per_row(weight / weight.mean())), settings),
        loss,
    )


VSR = Method(
    "vsr",
    "observed confounder",
    fit,
    VsrSettings,
    idea="Users are weighted so that their bundles of items are unrelated to their features.",
    assumes="The user features hold all that decides both bundle and outcome, and rule out no bundle.",
    reference="Zou et al., NeurIPS 2020",
    fidelity=(
        "a reduction, from the abstract, the reviews and memory, with no code seen: a bundle is all of a "
        "user's items, with an outcome for each and not one for all; the autoencoder is linear and the "
        "classifier quadratic; independent codes are other users', not the prior's; weights are clipped"
    ),
    needs=("user_features",),
    graph="user features -> bundle -> outcome; user features -> outcome",
)

"""Self-normalised IPS: weights are divided by their sum, so only their ratios matter.

Normalised over the whole log, as in Schnabel et al., ICML 2016, it trains the same model as `ips`,
whose regularisation is already relative to the mean weight. Normalised within each user, it also
stops one user's rare row from outweighing other users.
"""

from typing import Annotated, Literal

import numpy as np

from recausal.methods.method import Method
from recausal.methods.settings import Among
from recausal.methods.training_set import Fit, TrainingSet
from recausal.methods.weighting.ips import ASSUMES, IpsSettings
from recausal.models.row_loss import RowLoss


class SnipsSettings(IpsSettings):
    within: Annotated[Literal["log", "user"], Among(("log", "user"))] = "log"


def fit(data: TrainingSet, settings: SnipsSettings) -> Fit:
    weights = data.weights(settings)
    if settings.within == "user":
        user = data.rows.user[data.logged]
        mean = np.bincount(user, weights.values) / np.maximum(np.bincount(user), 1)
        weights = weights.changed(weights.values / mean[user])
    return data.fit(RowLoss(), settings, weights)


SNIPS = Method(
    "snips",
    "weighting",
    fit,
    SnipsSettings,
    ASSUMES,
    "Schnabel et al., ICML 2016",
    idea="Inverse propensities are divided by their sum, over the log or within each user.",
    fidelity="follows the paper with within='log', which gives the model of ips; within='user' is added",
    automatic=True,
    hints=({"within": "user"},),
)
METHODS = (SNIPS,)

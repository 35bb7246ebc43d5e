"""The same list for everyone: items by their number of events, clicks or ratings. Corrects nothing."""

import numpy as np

from recausal.methods.method import EVERY_KIND, Method
from recausal.methods.settings import Settings
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.factors import Factors, stacked
from recausal.models.solution import Solution


def by_counts(counts: np.ndarray, user_count: int) -> Solution:
    return Solution(
        Factors(stacked(np.ones((user_count, 1))), stacked(counts[:, None].astype(float))), rank=1
    )


def fit(data: TrainingSet, _: Settings) -> Fit:
    events = data.outcome if data.outcome is None or data.kind == "events" else data.outcome > 0
    return Fit(by_counts(np.bincount(data.rows.item, events, data.rows.item_count), data.rows.user_count))


POPULAR = Method(
    "popular",
    "baseline",
    fit,
    Settings,
    idea="Everyone gets the items with the most events, clicks or ratings.",
    assumes="Everyone likes what is logged most often.",
    reference="Cremonesi, Koren and Turrin, RecSys 2010",
    kinds=EVERY_KIND,
    target="order",
    corrects="nothing",
    backbones=(),
    automatic=True,
)
METHODS = (POPULAR,)

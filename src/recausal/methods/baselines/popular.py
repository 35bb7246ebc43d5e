"""The same list for everyone: items by their number of events, clicks or ratings. Corrects nothing."""

import numpy as np

from recausal.methods.method import OUTCOME_KINDS, Fit, Method, TrainingSet
from recausal.methods.settings import Settings
from recausal.models.factors import Factors, stacked
from recausal.models.solution import Solution


def fit(data: TrainingSet, _: Settings) -> Fit:
    events = data.outcome if data.outcome is None or data.kind == "events" else data.outcome > 0
    counts = np.bincount(data.rows.item, events, data.rows.item_count)
    factors = Factors(stacked(np.ones((data.rows.user_count, 1))), stacked(counts[:, None].astype(float)))
    return Fit(Solution(factors, rank=1), loss=None)


POPULAR = Method(
    "popular",
    "baseline",
    fit,
    Settings,
    assumes="Everyone likes what is logged most often.",
    reference="Cremonesi, Koren and Turrin, RecSys 2010",
    needs="user, item",
    kinds=("events", *OUTCOME_KINDS),
    predicts_outcome=False,
    backbones=(),
)

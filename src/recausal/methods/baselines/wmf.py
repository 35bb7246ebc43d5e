"""Weighted matrix factorisation: the plain model for events. Corrects nothing.

Every cell is fitted to 0, except that logged cells are fitted to 1 with weight
`1 + confidence * events`. Hu, Koren and Volinsky, ICDM 2008.
"""

from recausal.errors import InputError
from recausal.methods.method import OUTCOME_KINDS, Fit, Method, TrainingSet
from recausal.methods.settings import EventSettings
from recausal.models.row_loss import RowLoss


def fit(data: TrainingSet, settings: EventSettings) -> Fit:
    unit = 1.0
    if data.kind != "events" and data.outcome is not None:
        if data.outcome.max() <= 0:
            raise InputError("`wmf` learns from positive outcomes, and there are none. Try method='naive'.")
        unit = float(data.outcome.mean(where=data.outcome > 0))
    return data.fit(RowLoss(confidence=settings.confidence, outcome_unit=unit), settings)


WMF = Method(
    "wmf",
    "baseline",
    fit,
    EventSettings,
    assumes="What a user did not touch, they like less, whether or not they were shown it.",
    reference="Hu, Koren and Volinsky, ICDM 2008",
    needs="user, item",
    kinds=("events", *OUTCOME_KINDS),
    predicts_outcome=False,
    hints=({"factors": 12}, {"regularization": 0.9}),
)

"""Weighted matrix factorisation: the plain model for events. Corrects nothing.

Every cell is fitted to 0, except that logged cells are fitted to 1 with weight
`1 + confidence * events`. Hu, Koren and Volinsky, ICDM 2008.
"""

from recausal.methods.method import EVERY_KIND, Method
from recausal.methods.settings import EventSettings
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.row_loss import RowLoss


def event_loss(data: TrainingSet, settings: EventSettings) -> RowLoss:
    unit = 1.0
    if data.kind != "events" and data.outcome is not None:
        unit = float(data.outcome.mean(where=data.liked))
    return RowLoss(confidence=settings.confidence, outcome_unit=unit)


def fit(data: TrainingSet, settings: EventSettings) -> Fit:
    return data.fit(event_loss(data, settings), settings)


WMF = Method(
    "wmf",
    "baseline",
    fit,
    EventSettings,
    idea="All cells are fitted to 0, and logged ones to 1 with more confidence.",
    assumes="What a user did not touch, they like less, whether or not they were shown it.",
    reference="Hu, Koren and Volinsky, ICDM 2008",
    kinds=EVERY_KIND,
    target="order",
    corrects="nothing",
    automatic=True,
    hints=({"factors": 12}, {"regularization": 0.9}),
)
METHODS = (WMF,)

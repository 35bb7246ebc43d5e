"""Inverse propensity scoring: a row counts for as many cells as it was unlikely to be logged.

Corrects selection, if the propensities are right and no cell had none. Schnabel et al., ICML 2016;
for events, Saito et al., WSDM 2020.
"""

from dataclasses import replace

from recausal.evaluation import estimators
from recausal.methods.method import Method
from recausal.methods.settings import BiasedSettings, EventSettings, WeightingSettings
from recausal.methods.training_set import Fit, TrainingSet
from recausal.methods.weighting.turns import Base
from recausal.models.objective import Objective
from recausal.models.row_loss import RowLoss
from recausal.propensity.weights import Weights


class IpsSettings(WeightingSettings, BiasedSettings):
    pass


class EventIpsSettings(WeightingSettings, EventSettings):
    pass


def _row_weights(data: TrainingSet, settings: WeightingSettings) -> Weights:
    inverse = data.weights(settings)
    return replace(inverse, values=estimators.ips(inverse.values).weight)


def base(data: TrainingSet, settings: IpsSettings) -> Base:
    weights = _row_weights(data, settings)
    return Base(Objective(data.rows, data.label, data.per_row(weights.values)), weights)


def fit(data: TrainingSet, settings: IpsSettings) -> Fit:
    return data.fit(RowLoss(), settings, _row_weights(data, settings))


def fit_events(data: TrainingSet, settings: EventIpsSettings) -> Fit:
    return data.fit(RowLoss(confidence=settings.confidence), settings, _row_weights(data, settings))


ASSUMES = "The propensities are right, and every pair had some chance of being logged."
HINTS = ({"clip": 0.5},)

IPS = Method(
    "ips",
    "weighting",
    fit,
    IpsSettings,
    ASSUMES,
    "Schnabel et al., ICML 2016",
    idea="A row counts for as many cells as it was unlikely to be logged.",
    automatic=True,
    hints=HINTS,
)
EVENT_IPS = Method(
    "ips",
    "weighting",
    fit_events,
    EventIpsSettings,
    ASSUMES,
    "Saito et al., WSDM 2020",
    idea="An event counts for more, the less likely its item was to be seen.",
    fidelity="on events: squared loss, relative propensities, and the confidence weights of wmf",
    kinds=("events",),
    target="order",
    automatic=True,
    hints=HINTS,
)
METHODS = (IPS, EVENT_IPS)

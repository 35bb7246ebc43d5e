"""EASE: every item is predicted from the user's other items by one ridge regression. Corrects nothing.

For small catalogues, as it holds a weight for every two items. Steck, WWW 2019.
"""

from typing import Annotated

from pydantic import Field

from recausal.methods.baselines.wmf import WMF
from recausal.methods.method import EVERY_KIND, Method
from recausal.methods.settings import Settings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.neighbours import ease


class EaseSettings(Settings):
    ridge: Annotated[float, Field(ge=1e-3, le=1e6), Tuned(0.02, 30)] = 1.0  # in users of the average item


def fit(data: TrainingSet, settings: EaseSettings) -> Fit:
    history, items = data.consumed, data.rows.item_count
    return Fit(ease(history, items, settings.ridge * max(data.liked.sum() / items, 1)))


EASE = Method(
    "ease",
    "baseline",
    fit,
    EaseSettings,
    WMF.assumes,
    "Steck, WWW 2019",
    idea="Each item is regressed on the user's other items, in closed form.",
    corrects="nothing",
    kinds=EVERY_KIND,
    target="order",
    backbones=("ease",),
    hints=({"ridge": 0.2}, {"ridge": 5}),
)
METHODS = (EASE,)

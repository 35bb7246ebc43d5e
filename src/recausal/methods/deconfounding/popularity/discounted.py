"""Popularity deconfounding by least squares: the log is match times a power of popularity, so divide by that.

With one period of popularity, fitting the product and serving the match is fitting the plain model and
dividing its scores. So the power is a serving knob. Zhang et al., SIGIR 2021.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.baselines.ease import EASE
from recausal.methods.baselines.wmf import WMF
from recausal.methods.method import Dial
from recausal.methods.settings import Settings, joined
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.composing import with_item_gate

_PRIOR_EVENTS = 1


class DiscountSettings(Settings):
    discount: Annotated[float, Field(ge=-2, le=2)] = 0.3


def fit(data: TrainingSet, settings: Any, plain: Callable[[TrainingSet, Any], Fit]) -> Fit:
    fitted, events = plain(data, settings), np.bincount(data.consumed.indices, minlength=data.rows.item_count)
    rarity = np.log((events.mean() + _PRIOR_EVENTS) / (events + _PRIOR_EVENTS))
    return replace(
        fitted, solution=with_item_gate(fitted.solution, settings.discount, rarity, by_counts=True)
    )


METHODS = tuple(
    replace(
        plain,
        name="pd",
        family="popularity",
        fit=partial(fit, plain=plain.fit),
        settings=joined("DiscountedSettings", (DiscountSettings, plain.settings)),
        idea=f"The scores of {plain.name} are divided by a power of the item's popularity.",
        assumes="Popularity multiplies the chance of an event, and says nothing of how good an item is.",
        reference="Zhang et al., SIGIR 2021",
        corrects="popularity",
        fidelity="by least squares or on ease: one period, and the power is a serving knob",
        backbones=plain.backbones[:1],
        automatic=True,
        problem="popularity",
        knob=Dial(
            "discount",
            "the power of popularity that scores are divided by",
            (0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 1.0),
        ),
        graph="user -> click; item -> click; popularity -> click; popularity -> item",
    )
    for plain in (WMF, EASE)
)

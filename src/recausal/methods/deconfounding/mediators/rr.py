"""Re-ranking against clickbait: the click model's score, times how often an item's clicks led to more.

The chance of a liked click is that of a click times that of a like after it. Scores differ less than chances
do, so the ratio gets a power, which is a serving knob. Clicks with no like also give less confidence, which
makes the correction personal. After the baseline RR of Wang et al., SIGIR 2021.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.methods.baselines.ease import EASE, EaseSettings
from recausal.methods.baselines.wmf import WMF
from recausal.methods.method import Dial, Method
from recausal.methods.settings import EventSettings, Settings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.backbones.catalogue import DOT_PRODUCTS
from recausal.models.composing import with_item_gate

_FEWEST_PRIOR_CLICKS = 2.0


class RatioSettings(Settings):
    ratio_power: Annotated[float, Field(ge=0, le=8)] = 0.3


class RrSettings(RatioSettings, EventSettings):
    unliked_weight: Annotated[float, Field(ge=1e-3, le=1), Tuned(0.03, 1)] = 0.3  # relative to a liked click


class EaseRrSettings(RatioSettings, EaseSettings):
    pass


def relative_like_ratio(likes: np.ndarray, clicks: np.ndarray) -> np.ndarray:
    """Each item's likes per click over the log's, shrunk to 1 as far as chance explains their spread."""
    total, clicked = clicks.sum(), clicks > 0
    if not 0 < likes.sum() < total or clicked.sum() < 2:
        return np.ones(len(clicks))
    mean, degrees = likes.sum() / total, clicked.sum() - 1
    spread = np.sum((likes - mean * clicks)[clicked] ** 2 / clicks[clicked]) / (mean * (1 - mean))
    # The beta-binomial's moments: `spread` grows from `degrees` by `room`, as clicks on one item agree more.
    excess, room = spread - degrees, total - clicks @ clicks / total - degrees
    if min(excess, room) <= 0:
        return np.ones(len(clicks))
    prior_clicks = max(room / excess - 1, _FEWEST_PRIOR_CLICKS)
    return (likes / mean + prior_clicks) / (clicks + prior_clicks)


def reranked(fitted: Fit, data: TrainingSet, power: float) -> Fit:
    clicked = data.liked[data.logged]
    item, count = data.rows.item[data.logged][clicked], data.rows.item_count
    ratio = relative_like_ratio(
        np.bincount(item, data.column("conversion")[clicked], count), np.bincount(item, minlength=count)
    )
    return replace(fitted, solution=with_item_gate(fitted.solution, power, np.log(ratio)))


def fit(data: TrainingSet, settings: RrSettings) -> Fit:
    worth = data.per_row(np.where(data.column("conversion"), 1.0, settings.unliked_weight))
    # With mean 1, `confidence` means what it does to the plain model, and to a newcomer's bare clicks.
    worth /= worth.mean(where=data.liked)
    weighted = replace(data, outcome=worth if data.outcome is None else worth * data.outcome)
    return reranked(WMF.fit(weighted, settings), data, settings.ratio_power)


def fit_ease(data: TrainingSet, settings: EaseRrSettings) -> Fit:
    return reranked(EASE.fit(data, settings), data, settings.ratio_power)


RR = Method(
    "rr",
    "mediator",
    fit,
    RrSettings,
    idea="The click score is multiplied by a power of the item's likes per click.",
    assumes="A click that led to nothing was drawn by the cover, and some covers do that to everyone.",
    reference="Wang et al., SIGIR 2021",
    corrects="clickbait",
    fidelity="every score is multiplied by a power of the smoothed like/click ratio, where the paper "
    "reorders a top 20 by the raw ratio; except on ease, clicks with no like also count less, unless "
    "`unliked_weight` is 1",
    needs=("conversion",),
    kinds=("impressions", "events"),
    target="order",
    backbones=DOT_PRODUCTS,
    automatic=True,
    problem="clickbait",
    knob=Dial(
        "ratio_power",
        "the power of an item's like/click ratio that scores are multiplied by",
        (0, 0.15, 0.3, 0.5, 0.75, 1, 1.5, 2),
    ),
    graph="user -> click -> like; cover -> click; content -> click; content -> like",
    hints=({"unliked_weight": 1.0}, {"unliked_weight": 0.08}),
)
METHODS = (RR, replace(RR, fit=fit_ease, settings=EaseRrSettings, backbones=EASE.backbones, hints=EASE.hints))

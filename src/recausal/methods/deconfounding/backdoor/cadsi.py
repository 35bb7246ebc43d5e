"""Aspects, such as an item's publisher, steer what a user meets. Intent is what they leave unexplained.

Following the path user - item - aspect gives each user a context. Intent is fitted beside that context, and
served with the item's own aspects replaced by the average over all aspects. Wang et al., TKDE 2022.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.methods.method import EVERY_KIND, Dial, Method
from recausal.methods.settings import EventSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.composing import Dot, compose, vectors_of
from recausal.models.factors import Factors, stacked
from recausal.models.knobs import Knob
from recausal.models.objective import Objective
from recausal.models.row_loss import RowLoss
from recausal.models.solution import Ridge, Solution
from recausal.propensity.covariates import components

_MOST_ASPECTS = 31  # with a constant, they fill two packs of 16 floats


class CadsiSettings(EventSettings):
    context_regularization: Annotated[float, Field(ge=1e-6, le=1e9), Tuned(0.3, 30)] = 3.0
    keep_context: Annotated[float, Field(ge=-2, le=2)] = 0.0


def context_of(events: Objective, aspects: np.ndarray, ridge: float) -> np.ndarray:
    """Each user's pull towards each of the centred `aspects`, beyond how active they are."""
    from recausal.models.least_squares import solve_users

    items, width = stacked(aspects, np.ones((len(aspects), 1))), aspects.shape[1]
    blank = np.zeros((events.rows.user_count, items.shape[1]), np.float32)
    fixed = Solution(Factors(blank, items), width + 1, Ridge(ridge), unit=float(np.mean(events.weight)))
    return solve_users(events, fixed, blank)[:, :width]


def beside(events: Objective, context: Factors) -> Objective:
    """The same loss, for a model whose score is added to the context's."""
    explained = context.score(events.rows.user, events.rows.item)
    return replace(events, label=1 - explained, pseudo_label=replace(context, scale=-1.0))


def fit(data: TrainingSet, settings: CadsiSettings) -> Fit:
    liked = data.rows.take(data.liked)
    events = RowLoss(confidence=settings.confidence).objective(liked, None)
    # Centred, so that the average over the catalogue's aspects is 0, and averaging is leaving out.
    aspects = components(data.propensities.item_matrix, data.rows.item_count, _MOST_ASPECTS)
    context = context_of(events, aspects, settings.context_regularization)
    without_aspects = replace(data, item_features=None)
    intent = without_aspects.solve(beside(events, Factors(stacked(context), stacked(aspects))), settings)
    knob = Knob.on_users(settings.keep_context, 0, aspects.shape[1])
    return Fit(compose(data.counts, [[Dot(context, aspects)], [Dot(*vectors_of(intent))]], knob=knob))


CADSI = Method(
    "cadsi",
    "observed confounder",
    fit,
    CadsiSettings,
    idea="Each user's pull towards item aspects is averaged out.",
    assumes="The item features steer what each user meets, and a liking for them is no part of intent.",
    reference="Wang et al., TKDE 2022",
    corrects="item aspects",
    fidelity=(
        "a reduction, from the abstract and the authors' code: context is a ridge regression along user - "
        "item - aspect, not metapath embeddings; intent is one block of factors by least squares, not routed "
        "graph channels by BPR; context is averaged out when serving, where that code adds it as "
        "keep_context=1 does; every positive row counts the same"
    ),
    needs=("item_features",),
    kinds=EVERY_KIND,
    target="order",
    backbones=("mf",),
    knob=Dial(
        "keep_context", "the share of a user's pull towards aspects that is kept", (0, 0.25, 0.5, 0.75, 1)
    ),
    graph="aspects -> user; aspects -> item; aspects -> click; user -> click; item -> click",
)

"""Hidden confounder removal: recommend by the likes that come through a click and a match of features.

A like after a click is `match(user, features) * own(item)`. Whatever else lifts an item's likes lands in
`own`, which the front-door sum turns into a constant. So `click * match` is served. Zhu et al., 2022.
"""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.losses import (
    PAIR_NOISE,
    against_negatives,
    cross_entropy,
    log_loss,
    logit_of_mean,
    mean_where,
)
from recausal.methods.method import Method
from recausal.methods.settings import BiasedSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.backbones.catalogue import OF_IDS
from recausal.models.composing import Dot, compose
from recausal.models.solution import Solution
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor

Vectors = tuple[np.ndarray, np.ndarray]
_OWN_LEVEL = 1.0  # an ordinary item's logit, from which it can move either way
_CURVATURE = 0.1  # half the variance of a 0/1 label that is neither rare nor even


class HcrSettings(BiasedSettings):
    like_weight: Annotated[float, Field(gt=0, le=1e3), Tuned(0.3, 4)] = 1.0
    negatives: Annotated[int, Field(ge=1, le=1_000_000)] = 8  # for each click, in a log of events
    front_door: bool = True  # not tuned, since held-out likes are as confounded as the others


def like_loss(match: "Tensor", own: "Tensor", click: "Tensor", like: "Tensor") -> "Tensor":
    return click * cross_entropy(match.sigmoid() * own.sigmoid(), like)


def liked_click(click: Vectors, match: Vectors, own: np.ndarray | None) -> Solution:
    gates = [Dot(*click, "sigmoid"), Dot(*match, "sigmoid")]
    return compose(
        (len(click[0]), len(click[1])), [gates if own is None else [*gates, Dot(1.0, own, "sigmoid")]]
    )


def fit(data: TrainingSet, settings: HcrSettings) -> Fit:
    from recausal.methods.deconfounding.mediators.matching import ItemEffect, feature_tower

    click, like = data.liked[data.logged], data.column("conversion")
    shows_misses = data.kind == "impressions"

    def loss(towers: Any, batch: Any) -> "Tensor":
        if shows_misses:
            clicks = log_loss(towers["main"](batch), batch["click"])
        else:
            lists, unseen = batch.negatives(settings.negatives)
            clicked, others = against_negatives(towers["main"], batch, lists)
            clicks = log_loss(clicked[:, 0], 1.0) + mean_where(log_loss(others, 0.0), unseen)
        likes = like_loss(towers["match"](batch), towers["own"](batch.item), batch["click"], batch["like"])
        return (clicks + settings.like_weight * likes).mean()

    def parts(world: Any) -> dict[str, Any]:
        match = feature_tower(world, data.propensities.item_matrix, logit_of_mean(like[click]))
        return {"match": match, "own": ItemEffect(world, _OWN_LEVEL)}

    def serve(towers: Any, vectors: Any) -> Solution:
        own = None if settings.front_door else towers["own"].served()
        return liked_click(vectors("main"), vectors("match"), own)

    task = Task(
        data.rows.take(data.logged),
        loss,
        {"click": click * 1.0, "like": like * 1.0},
        {"main": logit_of_mean(click) if shows_misses else 0.0},
        noise=PAIR_NOISE,
        curvature=_CURVATURE,
        parts=parts,
        serve=serve,
    )
    return Fit(data.descend(task, settings))


HCR = Method(
    "hcr",
    "mediator",
    fit,
    HcrSettings,
    idea="Only the likes that come through a click and a match of features count.",
    assumes="What an item's features do not explain of its likes is confounding, and does not sway clicks.",
    reference="Zhu et al., 2022",
    corrects="a hidden cause of likes",
    fidelity="from the paper's description: the match sees no item ids, the confounded factor is one number "
    "an item, and the click model shares no vectors with them",
    needs=("conversion", "item_features"),
    kinds=("impressions", "events"),
    target="order",
    backbones=OF_IDS,
    solver="gradient",
    problem="clickbait",
    graph="hidden -> item -> click and match -> like; hidden -> like; user -> click and match; user -> like",
    gated=True,
)
METHODS = (HCR,)

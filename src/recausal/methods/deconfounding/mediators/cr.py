"""Counterfactual recommendation: subtract the clicks that an item's cover would draw whatever lay behind it.

A click is scored as `match * sigmoid(cover)`, where `cover` sees only what shows before the click. What is
served is that, less the same with the user's average match. Wang et al., SIGIR 2021.
"""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from recausal.errors import InputError
from recausal.methods.baselines.bpr import pairwise
from recausal.methods.feature_names import features_of, names_in
from recausal.methods.losses import PAIR_NOISE, against_negatives
from recausal.methods.method import Dial, Method
from recausal.methods.settings import FirmPairSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.backbones.catalogue import OF_IDS
from recausal.models.composing import Dot, compose
from recausal.models.knobs import Knob
from recausal.models.solution import Solution
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor

Vectors = tuple[np.ndarray, np.ndarray]
# Added to every match. Under a ridge the average match would be 0, and leave nothing to subtract. At 4 the
# gate moves a click's score as fast as it moves the cover's own, so the match need not learn the cover again.
LEVEL = 4.0


class CrSettings(FirmPairSettings):
    cover: str = ""  # the columns of the item features that show before a click, with commas between
    cover_weight: Annotated[float, Field(ge=0, le=1e3), Tuned(0.25, 4)] = 1.0
    subtraction: Annotated[float, Field(ge=-100, le=100)] = 1.0


def cover_features(cover: str, sources: list[str]) -> np.ndarray:
    """Which features come from the columns that `cover` names."""
    if not (named := names_in(cover)):
        raise InputError(
            "Method 'cr' needs the setting `cover`: the columns of the item features that a user sees before "
            f"clicking, with commas between. Choose from: {', '.join(dict.fromkeys(sources))}."
        )
    return np.unique(np.concatenate([features_of(name, sources, "cover", "item") for name in named]))


def cr_loss(match: "Tensor", cover: "Tensor", unseen: "Tensor", cover_weight: float) -> "Tensor":
    """The first column is the clicked item's, and the others are its negatives'."""
    click = (LEVEL + match) * cover.sigmoid()
    return pairwise(click[:, :1], click[:, 1:], unseen) + cover_weight * pairwise(
        cover[:, :1], cover[:, 1:], unseen
    )


def less_direct_effect(match: Vectors, cover: Vectors, subtraction: float) -> Solution:
    users, items = match
    average, ones = LEVEL + users @ items.mean(axis=0), np.ones(len(items))
    gap = Dot(
        np.column_stack([average, np.full(len(users), LEVEL), users]), np.column_stack([-ones, ones, items])
    )
    return compose(
        (len(users), len(items)), [[gap, Dot(*cover, "sigmoid")]], knob=Knob.on_users(subtraction, 0, 1)
    )


def fit(data: TrainingSet, settings: CrSettings) -> Fit:
    import torch

    from recausal.methods.deconfounding.mediators.matching import feature_tower

    covers = data.propensities.item_matrix[:, cover_features(settings.cover, data.feature_columns["item"])]

    def loss(towers: Any, batch: Any) -> "Tensor":
        lists, unseen = batch.negatives(settings.negatives)
        match = torch.cat(against_negatives(towers["main"], batch, lists), 1)
        cover = torch.cat(against_negatives(towers["cover"], batch, lists), 1)
        return cr_loss(match, cover, unseen, settings.cover_weight).mean()

    task = Task(
        data.rows.take(data.liked),
        loss,
        noise=PAIR_NOISE,
        parts=lambda world: {"cover": feature_tower(world, covers)},
        serve=lambda _, vectors: less_direct_effect(vectors("main"), vectors("cover"), settings.subtraction),
    )
    return Fit(data.descend(task, settings))


CR = Method(
    "cr",
    "mediator",
    fit,
    CrSettings,
    idea="The clicks that the features named in `cover` would draw on their own are subtracted.",
    assumes="The cover columns hold all that draws a click without earning a like.",
    reference="Wang et al., SIGIR 2021",
    corrects="clickbait",
    fidelity="factors of ids and features in place of MMGCN, with a constant added to the match; the share "
    "subtracted is a knob, 1 in the paper; likes only validate",
    needs=("item_features", "conversion"),
    check=lambda settings, columns: cover_features(settings.cover, columns["item"]),
    kinds=("impressions", "events"),
    target="order",
    backbones=OF_IDS,
    solver="gradient",
    problem="clickbait",
    knob=Dial("subtraction", "how much of the cover's direct effect is subtracted", (0, 0.5, 1, 1.5, 2, 3)),
    graph="cover -> item -> click; content -> item; user -> click; cover -> click",
    gated=True,
)
METHODS = (CR,)

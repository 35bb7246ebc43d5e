"""MiceRec: a user has several interests and one conformity, and categories help to tell them apart.

As in DICE, a click on the rarer item shows interest. A click on the more popular one shows it too if only its
category is in the user's past, and shows conformity if only the other's is. SDM 2022.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from recausal.errors import InputError, suggestion
from recausal.methods.baselines.bpr import liked_rows
from recausal.methods.deconfounding.conformity.contrasts import deficits, outscored
from recausal.methods.deconfounding.conformity.dependence import distance_correlation, some_distinct
from recausal.methods.deconfounding.conformity.dice import KEPT_CONFORMITY, CauseSettings
from recausal.methods.losses import PAIR_NOISE
from recausal.methods.method import EVERY_KIND, Method
from recausal.methods.settings import Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.composing import Dot, compose
from recausal.models.gates import Gates, Term
from recausal.models.knobs import Knob
from recausal.models.objective import Rows
from recausal.models.solution import Solution
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor


class MicerecSettings(CauseSettings):
    interests: Annotated[int, Field(ge=1, le=32), Tuned(2, 6)] = 3
    category: str | None = None  # a column of the item features; by default, the one with the most levels


def categories(data: TrainingSet, column: str | None) -> np.ndarray:
    """A code for each item, shared by those that are alike in that column."""
    sources = data.feature_columns["item"]
    column = column or max(dict.fromkeys(sources), key=sources.count)
    if column not in sources:
        raise InputError(f"category={column!r} is no item feature in use. {suggestion(column, set(sources))}")
    mixture = np.random.default_rng(0).random(len(sources)) * (np.array(sources) == column)
    return np.unique(data.propensities.item_matrix @ mixture, return_inverse=True)[1]


class Familiarity:
    """Whether a user had met an item's category strictly before some time."""

    def __init__(self, rows: Rows, category: np.ndarray) -> None:
        assert rows.time is not None
        self.category, self.moment = category, np.unique(rows.time, return_inverse=True)[1]
        order = np.argsort(self.moment)
        self._keys, first = np.unique(self._key(rows.user, rows.item)[order], return_index=True)
        self._since = self.moment[order[first]]

    def _key(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return user.astype(np.int64) << 32 | self.category[item]

    def __call__(self, user: np.ndarray, item: np.ndarray, moment: np.ndarray) -> np.ndarray:
        key = self._key(user, item)
        place = self._keys[:-1].searchsorted(key)
        return (self._keys[place] == key) & (self._since[place] < moment)


def lessons(events: np.ndarray, familiar: np.ndarray) -> np.ndarray:
    """From a row's item, then its negatives: those it leads and trails in interest, then in conformity."""
    rarer, own, others = events[:, :1] <= events[:, 1:], familiar[:, :1], familiar[:, 1:]
    return np.stack([rarer | own & ~others, ~rarer & others & ~own, ~rarer, rarer])


def micerec_loss(
    interest: "Tensor", conformity: "Tensor", unseen: "Tensor", taught: "Tensor", cause_weight: float
) -> "Tensor":
    import torch

    interest, conformity = deficits(interest), deficits(conformity)
    by_cause = outscored(torch.stack([interest, -interest, conformity, -conformity]), taught & unseen)
    return outscored(interest + conformity, unseen) + cause_weight * by_cause.sum(0)


def mixture(users: np.ndarray, items: np.ndarray, interests: int, width: int, conformity: float) -> Solution:
    """The sum of `exp(interest)` over a user's interests, times `exp(conformity)`."""
    edge, end = interests * width, users.shape[1]
    repeated = np.hstack([np.tile(items[:, :width], interests), items[:, edge:]])
    knob = Knob.on_users(conformity, edge, end)
    solution = compose((len(users), len(items)), [[Dot(users, repeated)]], knob=knob)
    terms = (
        Term(weight=1, blocks=[("exp", start, start + width), ("exp", edge, end)])
        for start in range(0, edge, width)
    )
    return replace(solution, factors=replace(solution.factors, head=Gates(tuple(terms))))


def fit(data: TrainingSet, settings: MicerecSettings) -> Fit:
    import torch

    from recausal.models.gradient.tower import list_scores

    rows, weight = liked_rows(data)
    events = np.bincount(rows.item, minlength=rows.item_count)
    familiarity = Familiarity(rows, categories(data, settings.category))
    # A user's lanes are the interests and then conformity. An item's first block answers every interest.
    interests = min(settings.interests, settings.factors - 1)
    width = settings.factors // (interests + 1)
    edge = interests * width

    def scores(users: "Tensor", own: "Tensor", others: "Tensor") -> "Tensor":
        return torch.cat([(users * own[:, None]).sum(2, keepdim=True), list_scores(users, others)], 2)

    def loss(towers: Any, batch: Any) -> "Tensor":
        tower, (lists, unseen) = towers["main"], batch.negatives(settings.negatives)
        users, items = tower.users_of(batch), tower.items(torch.cat([batch.item, lists.flatten()]))
        rest, sizes = users.shape[1] - edge, [len(batch), lists.numel()]
        tastes, herding = users.split([edge, rest], 1)
        traits, _, draws = items.split([width, edge - width, rest], 1)
        (own, others), (own_draw, other_draws) = traits.split(sizes), draws.split(sizes)
        interest = scores(tastes.unflatten(1, (-1, width)), own, others.unflatten(0, lists.shape)).logsumexp(
            1
        )
        conformity = scores(herding[:, None], own_draw, other_draws.unflatten(0, lists.shape))[:, 0]

        user, item, moment = (batch[name].cpu().numpy()[:, None] for name in ("user", "item", "moment"))
        shown = np.hstack([item, lists.cpu().numpy()[np.arange(len(batch)) % len(lists)]])
        taught = batch.sampler.world.tensor(lessons(events[shown], familiarity(user, shown, moment)))
        eased, some = settings.easing**batch.epoch, some_distinct(batch.item, batch)
        losses = micerec_loss(interest, conformity, unseen, taught, settings.cause_weight * eased)
        dependence = distance_correlation(own.index_select(0, some), own_draw.index_select(0, some))
        return (batch["weight"] * losses).mean() + settings.independence * eased * dependence

    def serve(_: Any, vectors: Any) -> Solution:
        users, items = vectors("main")
        return mixture(users, items, interests, width, settings.conformity)

    columns = {"weight": weight, "moment": familiarity.moment}
    return Fit(
        data.descend(Task(rows, loss, columns, weight=weight, noise=PAIR_NOISE, serve=serve), settings)
    )


MICEREC = Method(
    "micerec",
    "popularity",
    fit,
    MicerecSettings,
    idea="A user has several interests and one conformity, and categories tell them apart.",
    assumes="Interest and conformity add up to a click, and people stay interested in categories they know.",
    reference="MiceRec, SDM 2022",
    corrects="popularity",
    fidelity="a reduction, from the released code (mufusu21/MiceRec); the paper was not seen. Its four "
    "cause-specific losses are kept. Interests are blocks of the backbone's user vector (sasrec reads the "
    "order), not attention heads or capsules, and are joined by a soft maximum; negatives are "
    "uniform; the whole past counts, not a window; the items' blocks are kept apart by distance correlation, "
    "not cosine; the causes weigh 0.5, not 0.1; the code serves conformity=1",
    needs=("time", "item_features"),
    kinds=EVERY_KIND,
    target="order",
    backbones=("mf", "multvae", "sasrec"),
    solver="gradient",
    problem="popularity",
    knob=KEPT_CONFORMITY,
    graph="past categories -> interests -> click; popularity -> conformity -> click",
    gated=True,
)

"""DICE: a click has two causes, interest and conformity, and each gets half of every vector.

A click is their collider: whoever passed over a more popular item must have been more interested in their
own. So pairs far apart in popularity can teach each half alone. Zheng et al., WWW 2021.
"""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.baselines.bpr import liked_rows
from recausal.methods.deconfounding.conformity.dependence import distance_correlation, some_distinct
from recausal.methods.losses import PAIR_NOISE, mean_where, softplus
from recausal.methods.method import EVERY_KIND, Dial, Method
from recausal.methods.settings import MOST_FACTORS, FirmPairSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.backbones.catalogue import DOT_PRODUCTS
from recausal.models.composing import Dot, compose
from recausal.models.knobs import Knob
from recausal.models.solution import Solution
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor

KEPT_CONFORMITY = Dial(
    "conformity", "how much of the conformity score is kept", (-0.25, 0, 0.25, 0.5, 0.75, 1, 1.5, 2)
)
_LEAST_POOL = 0.01  # of the items; a smaller pool's few would be everyone's negatives


class CauseSettings(FirmPairSettings):
    factors: Annotated[int, Field(ge=2, le=MOST_FACTORS), Tuned(16, 128)] = 64
    conformity: Annotated[float, Field(ge=-10, le=10)] = 0.5
    cause_weight: Annotated[float, Field(ge=0, le=100), Tuned(0.03, 2)] = 0.5
    independence: Annotated[float, Field(ge=0, le=100), Tuned(0.001, 0.1)] = 0.01
    easing: Annotated[float, Field(gt=0, le=1)] = 0.9  # what each epoch leaves of the causes' weight


class DiceSettings(CauseSettings):
    negatives: Annotated[int, Field(ge=1, le=1000)] = 2
    margin: Annotated[float, Field(ge=0, le=1e6)] = 0.2  # times the average item's events; it eases too


def apart(events: np.ndarray, own: np.ndarray, margin: float, count: int, rng: Any) -> np.ndarray:
    """For each of `own`, places in the ascending `events` that lie more than `margin` above or below it.

    A fair coin picks the side, unless only one has enough items. If neither has, any item will do.
    """
    below, above = events.searchsorted(own - margin), events.searchsorted(own + margin, "right")
    has_below, has_above = (size > _LEAST_POOL * len(events) for size in (below, len(events) - above))
    upward = np.where(has_below, has_above / 2, 1)[:, None] > rng.random((len(own), count))
    start = np.where(upward, (above * has_above)[:, None], 0)
    return rng.integers(start, np.where(upward, len(events), below[:, None]))


def dice_loss(interest: "Tensor", conformity: "Tensor", rarer: "Tensor", cause_weight: float) -> "Tensor":
    """From the lead of a row's item over a negative by each cause, and 1 where that item is the rarer."""
    by_cause = rarer * softplus(-interest) + softplus((2 * rarer - 1) * conformity)
    return softplus(-interest - conformity) + cause_weight * by_cause


def fit(data: TrainingSet, settings: DiceSettings) -> Fit:
    rows, weight = liked_rows(data)
    events, half = np.bincount(rows.item, minlength=rows.item_count), settings.factors // 2
    order = np.argsort(events, kind="stable")
    ascending, margin = events[order], settings.margin * events.mean()

    def loss(towers: Any, batch: Any) -> "Tensor":
        eased, own, tensor = (
            settings.easing**batch.epoch,
            batch.item.cpu().numpy(),
            batch.sampler.world.tensor,
        )
        others = order[apart(ascending, events[own], margin * eased, settings.negatives, batch.rng)]
        users = towers["main"].users_of(batch)
        items = towers["main"].items(tensor(np.append(own, others.T))).unflatten(0, (-1, len(batch)))
        liked, passed = items.split([1, settings.negatives])
        leads = (users * (liked - passed)).split([users.shape[1] - half, half], 2)
        interest, conformity = (lead.sum(2) for lead in leads)
        rarer = tensor(events[own] < events[others.T]).to(users.dtype)
        pairs = dice_loss(interest, conformity, rarer, settings.cause_weight * eased)
        total = (batch["weight"] * mean_where(pairs.T, batch.unseen_among(others))).mean()
        if not settings.independence:
            return total
        # The sides take turns, at twice the weight and half the cost.
        if (batch.epoch + batch.number) % 2:
            some = users.index_select(0, some_distinct(batch.user, batch))
        else:
            some = towers["main"].items(batch.item[some_distinct(batch.item, batch)])
        return total + 2 * settings.independence * distance_correlation(some[:, :-half], some[:, -half:])

    def serve(_: Any, vectors: Any) -> Solution:
        users, items = vectors("main")
        knob = Knob.on_users(settings.conformity, users.shape[1] - half, users.shape[1])
        return compose(data.counts, [[Dot(users, items)]], knob=knob)

    task = Task(rows, loss, {"weight": weight}, weight=weight, noise=PAIR_NOISE, serve=serve)
    return Fit(data.descend(task, settings))


DICE = Method(
    "dice",
    "popularity",
    fit,
    DiceSettings,
    idea="Half of each vector learns interest, and half conformity.",
    assumes="Interest and conformity add up to a click, and a popular item draws more conformity.",
    reference="Zheng et al., WWW 2021",
    corrects="popularity",
    fidelity="the two blocks are halves of one backbone's vectors; the margin is relative to the average "
    "item's events; two negatives, not four; distance correlation on 64 ids a step, users and items in "
    "turn; the causes weigh 0.5, not 0.1; the paper serves conformity=1",
    kinds=EVERY_KIND,
    target="order",
    backbones=DOT_PRODUCTS,
    solver="gradient",
    automatic=True,
    problem="popularity",
    knob=KEPT_CONFORMITY,
    graph="interest -> click; popularity -> conformity -> click",
)

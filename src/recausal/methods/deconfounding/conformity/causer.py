"""CauSeR: popularity gets into a model twice, by people who conform and by the fit itself.

Conformity is a gate on each item, whose direct effect is subtracted. The fit drags every session towards the
popular items, so it is trained on cosines, and that common direction is taken out. Gupta et al., CIKM 2021.
"""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.baselines.bpr import liked_rows
from recausal.methods.deconfounding.conformity.contrasts import deficits, outscored, unit
from recausal.methods.deconfounding.popularity.pairs import dealt
from recausal.methods.losses import PAIR_NOISE
from recausal.methods.method import EVERY_KIND, Dial, Method
from recausal.methods.settings import PairSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.backbones.catalogue import DOT_PRODUCTS
from recausal.models.composing import Dot, compose
from recausal.models.knobs import Knob
from recausal.models.solution import Solution
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor


class CauserSettings(PairSettings):
    negatives: Annotated[int, Field(ge=1, le=1_000_000)] = 16
    temperature: Annotated[float, Field(ge=0.01, le=100), Tuned(0.05, 0.6)] = 0.2
    gate_weight: Annotated[float, Field(ge=0, le=100), Tuned(0.01, 1)] = 0.1
    drift: Annotated[float, Field(ge=0, le=2), Tuned(0, 1, log=False)] = 0.5  # the share that is taken out
    subtraction: Annotated[float, Field(ge=-10, le=10)] = 0.2


def causer_loss(cosine: "Tensor", appeal: "Tensor", unseen: "Tensor", settings: CauserSettings) -> "Tensor":
    """Both have a row's item and then its negatives. `appeal` is the logit of an item's gate."""
    gated = cosine * appeal.sigmoid() / settings.temperature
    return outscored(deficits(gated), unseen) + settings.gate_weight * outscored(deficits(appeal), unseen)


def counterfactual(
    users: "Tensor", items: "Tensor", gate: "Tensor", activity: "Tensor", settings: CauserSettings
) -> Solution:
    """`gate * (cosine - drift * the cosine along the common direction - subtraction)`, times a user's length.

    All but the last is done to the items, so that a new session's vector serves just as it is encoded.
    """
    common = unit(activity @ unit(users))
    direct = unit(items) - settings.drift * (unit(items) @ common).outer(common)
    sides = users, gate[:, None] * direct, users.norm(dim=1), -gate
    left, right, length, reference = (each.numpy() for each in sides)
    knob = Knob.on_users(settings.subtraction, left.shape[1], left.shape[1] + 1)
    return compose((len(left), len(right)), [[Dot(left, right)], [Dot(length, reference)]], knob=knob)


def fit(data: TrainingSet, settings: CauserSettings) -> Fit:
    import torch

    from recausal.models.gradient.inputs import Inputs
    from recausal.models.gradient.tower import list_scores

    rows, weight = liked_rows(data)
    activity = torch.tensor(np.bincount(rows.user, weight, rows.user_count), dtype=torch.float32)

    def loss(towers: Any, batch: Any) -> "Tensor":
        tower, (lists, unseen) = towers["main"], batch.negatives(settings.negatives)
        shown, sizes = torch.cat([batch.item, lists.flatten()]), [len(batch), lists.numel()]
        users, (own, others) = unit(tower.users_of(batch)), unit(tower.items(shown)).split(sizes)
        against = list_scores(users, others.unflatten(0, lists.shape))
        cosine = torch.cat([tower.score(users, own)[:, None], against], 1)
        own, others = towers["appeal"](Inputs(shown)).split(sizes)
        appeal = torch.cat([own, dealt(others.view(lists.shape), batch)], 1)
        return (batch["weight"] * causer_loss(cosine, appeal, unseen, settings)).mean()

    def serve(towers: Any, vectors: Any) -> Solution:
        users, items = map(torch.from_numpy, vectors("main"))
        return counterfactual(
            users, items, towers["appeal"].whole()[:, 0].sigmoid().cpu(), activity, settings
        )

    task = Task(
        rows,
        loss,
        {"weight": weight},
        weight=weight,
        noise=PAIR_NOISE,
        curvature=PAIR_NOISE,
        parts=lambda world: {"appeal": world.item_table(1, bias=True)},
        serve=serve,
    )
    return Fit(data.descend(task, settings))


CAUSER = Method(
    "causer",
    "popularity",
    fit,
    CauserSettings,
    idea="The users' common direction and each item's direct effect are removed.",
    assumes="What all sessions have in common, and what an item draws on its own, is popularity, not merit.",
    reference="Gupta et al., CIKM 2021",
    corrects="popularity",
    fidelity="a reduction: neither paper nor code was seen, only the abstract and some claims of a "
    "matching patent (US 12,175,520), so the formulas are from memory. A user's rows are one session, read "
    "by the backbone (sasrec for their order) and not by a session graph; a sampled softmax; a gate for each "
    "item and none for the session; the common direction is the final mean, not a moving average",
    kinds=EVERY_KIND,
    target="order",
    backbones=DOT_PRODUCTS,
    solver="gradient",
    problem="popularity",
    knob=Dial(
        "subtraction",
        "how much of an item's direct effect is subtracted, as a cosine",
        (-1, -0.5, -0.2, 0, 0.2, 0.4, 0.6, 0.8),
    ),
    graph="session -> match -> click; item -> match; item -> conformity -> click; "
    "momentum -> session; momentum -> drift -> click; session -> drift",
)

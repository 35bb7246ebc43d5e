"""Popularity is quality, which lasts, plus conformity, which follows recent events and fades.

Both gate the match. Serving keeps the quality and any share of the conformity. Zhao et al., TKDE 2022.
"""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.baselines.bpr import liked_rows, pairwise
from recausal.methods.deconfounding.popularity.pairs import dealt
from recausal.methods.deconfounding.popularity.tallies import Fading
from recausal.methods.losses import PAIR_NOISE, against_negatives, softplus
from recausal.methods.method import EVERY_KIND, Dial, Method
from recausal.methods.settings import FirmPairSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.backbones.catalogue import DOT_PRODUCTS
from recausal.models.composing import Dot, compose
from recausal.models.knobs import Knob
from recausal.models.solution import Solution
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor

_LEAST_CROWD = 0.1  # events


class TideSettings(FirmPairSettings):
    memory: Annotated[float, Field(ge=1e-4, le=100), Tuned(0.01, 0.5)] = 0.15  # a share of the log's span
    keep: Annotated[float, Field(ge=0, le=100)] = 1.0


def gated(match: "Tensor", quality: "Tensor", conformity: "Tensor") -> "Tensor":
    return (quality + conformity).tanh() * softplus(match)


def served(
    users: np.ndarray, items: np.ndarray, quality: np.ndarray, conformity: np.ndarray, keep: float
) -> Solution:
    gate = Dot(np.ones((len(users), 2)), np.column_stack([quality, conformity]), "tanh")
    knob = Knob.on_users(keep, users.shape[1] + 1, users.shape[1] + 2)
    return compose((len(users), len(items)), [[Dot(users, items, "softplus"), gate]], knob=knob)


def fit(data: TrainingSet, settings: TideSettings) -> Fit:
    import torch

    from recausal.methods.deconfounding.popularity.branches import Appeal

    rows, weight = liked_rows(data)
    fading = Fading(rows, settings.memory)
    crowd = fading.before(rows.item, fading.clock)
    # In units of the crowd that a typical event followed, the same start suits a log of any size.
    unit = max(float(crowd.mean()), _LEAST_CROWD)
    debut = torch.tensor(fading.debut)

    def loss(towers: Any, batch: Any) -> "Tensor":
        lists, unseen = batch.negatives(settings.negatives)
        own, others = against_negatives(towers["main"], batch, lists)
        quality, pull = towers["appeal"](batch.item[:, None])
        own = gated(own, quality, pull * batch["crowd"][:, None])
        quality, pull = (dealt(each, batch) for each in towers["appeal"](lists))
        theirs = batch.sampler.world.tensor(
            fading.of_lists(lists.cpu().numpy(), batch.index.cpu().numpy()) / unit
        )
        # Nobody passed over an item that was not out yet, and conformity must not be spent on saying so.
        unseen &= dealt(debut.to(lists.device)[lists], batch) <= batch["moment"][:, None]
        return (batch["weight"] * pairwise(own, gated(others, quality, pull * theirs), unseen)).mean()

    def serve(towers: Any, vectors: Any) -> Solution:
        quality, pull = (each.cpu().numpy() for each in towers["appeal"].of_all())
        users, items = vectors("main")
        return served(users, items, quality, pull * fading.next / unit, settings.keep)

    task = Task(
        rows,
        loss,
        {"weight": weight, "crowd": crowd / unit, "moment": fading.moment},
        weight=weight,
        noise=PAIR_NOISE / 2,  # the gate flattens the slope
        parts=lambda world: {"appeal": Appeal(world)},
        serve=serve,
    )
    return Fit(data.descend(task, settings))


TIDE = Method(
    "tide",
    "popularity",
    fit,
    TideSettings,
    idea="Popularity is split into lasting quality and fading conformity, which gate the match.",
    assumes="What lasts of an item's popularity is quality, and what follows recent events is conformity.",
    reference="Zhao et al., TKDE 2022",
    corrects="conformity",
    fidelity="an event counts only strictly earlier ones; quality and conformity shrink to a fixed level and "
    "share the backbone's learning rate; several negatives a row, none before its own first event",
    needs=("time",),
    kinds=EVERY_KIND,
    target="order",
    backbones=DOT_PRODUCTS,
    solver="gradient",
    problem="nothing",
    knob=Dial("keep", "how much of the present conformity is kept", (0, 0.25, 0.5, 1, 2, 4)),
    graph="item -> quality -> click; item -> conformity -> click; time -> conformity; "
    "user -> match -> click; item -> match",
    gated=True,
    hints=({"memory": 0.03},),
)
METHODS = (TIDE,)

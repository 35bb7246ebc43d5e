"""Counterfactual reasoning: take from a score what the item would get from a user it did not match.

Branches that see only the item or only the user gate the match in training. Wei et al., KDD 2021.
"""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.baselines.bpr import liked_rows
from recausal.methods.deconfounding.popularity.pairs import dealt
from recausal.methods.losses import PAIR_NOISE, mean_where, softplus
from recausal.methods.method import EVERY_KIND, Dial, Method
from recausal.methods.settings import FirmPairSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.backbones.catalogue import DOT_PRODUCTS
from recausal.models.composing import Dot, compose
from recausal.models.gates import LINKS
from recausal.models.knobs import Knob
from recausal.models.solution import Solution
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor

_SAMPLED_ROWS = 4096


class MacrSettings(FirmPairSettings):
    item_weight: Annotated[float, Field(ge=0, le=100), Tuned(0.02, 1)] = 0.1
    user_weight: Annotated[float, Field(ge=0, le=100)] = 0.001
    subtract: Annotated[float, Field(ge=0, le=1000)] = 3.0  # in matches of a typical logged pair


def macr_loss(match: "Tensor", item: "Tensor", user: "Tensor", sign: int, settings: MacrSettings) -> "Tensor":
    """`item` and `user` are the branches' logits. `sign` is 1 for an event and -1 for a negative."""
    fused = softplus(-sign * match * item.sigmoid() * user.sigmoid())
    return (
        fused + settings.item_weight * softplus(-sign * item) + settings.user_weight * softplus(-sign * user)
    )


def served(users: np.ndarray, items: np.ndarray, gate: np.ndarray, unit: float, subtract: float) -> Solution:
    """`(match - subtract * unit) * gate`. The user's gate changes no user's order, and is left out."""
    knob = Knob.on_users(subtract, users.shape[1], users.shape[1] + 1)
    terms = [[Dot(users, items * gate[:, None])], [Dot(1.0, -unit * gate)]]
    return compose((len(users), len(items)), terms, knob=knob)


def fit(data: TrainingSet, settings: Any) -> Fit:
    from recausal.methods.deconfounding.popularity.branches import alone_for

    rows, weight = liked_rows(data)
    sample = rows.take(np.random.default_rng(data.seed).permutation(len(rows))[:_SAMPLED_ROWS])

    def loss(towers: Any, batch: Any) -> "Tensor":
        main, (lists, unseen) = towers["main"], batch.negatives(settings.negatives)
        users, items = main.users_of(batch), main.items(batch.item)
        keen, theirs = towers["user"](users), towers["item"](main.items(lists.flatten())).view(lists.shape)
        own = macr_loss(main.score(users, items), towers["item"](items), keen, 1, settings)
        others = macr_loss(main.against(users, lists), dealt(theirs, batch), keen[:, None], -1, settings)
        return (batch["weight"] * (own + mean_where(others, unseen))).mean()

    def serve(towers: Any, vectors: Any) -> Solution:
        users, items = vectors("main")
        gate = LINKS["sigmoid"](items @ towers["item"].weight.detach().cpu().numpy())
        unit = np.abs((users[sample.user] * items[sample.item]).sum(axis=1)).mean()
        return served(users, items, gate, unit, settings.subtract)

    task = Task(
        rows,
        loss,
        {"weight": weight},
        weight=weight,
        noise=PAIR_NOISE,
        parts=lambda world: alone_for(settings.backbone, world),
        serve=serve,
    )
    return Fit(data.descend(task, settings))


MACR = Method(
    "macr",
    "popularity",
    fit,
    MacrSettings,
    idea="What an item draws from everyone alike is subtracted from its score.",
    assumes="What an item draws from everyone alike is popularity, and says nothing of how good it is.",
    reference="Wei et al., KDD 2021",
    corrects="popularity",
    fidelity="what is subtracted is measured in typical matches, and chosen on validation rows; the user's "
    "gate is not served, as it changes no order; several negatives a row",
    kinds=EVERY_KIND,
    target="order",
    backbones=DOT_PRODUCTS,
    solver="gradient",
    automatic=True,
    problem="popularity",
    knob=Dial("subtract", "how much of an item's own pull is subtracted", (0, 0.5, 1, 2, 3, 4, 6, 9)),
    graph="user -> match -> click; item -> match; item -> click; user -> click",
    hints=({"regularization": 0.07}, {"regularization": 0.07, "item_weight": 0.5}),
)
METHODS = (MACR,)

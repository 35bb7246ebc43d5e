"""Bayesian personalised ranking: a user's own items should outscore random others. Corrects nothing.

Rendle et al., UAI 2009. With `loss="softmax"` an item must beat all its negatives at once.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np

from recausal.methods.losses import PAIR_NOISE, against_negatives, mean_where, softplus
from recausal.methods.method import EVERY_KIND, Method
from recausal.methods.settings import Among, FirmPairSettings
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.objective import Rows
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor

_FAR = 1e4  # a score lowered by this has no share of a softmax


class BprSettings(FirmPairSettings):
    loss: Annotated[Literal["pairwise", "softmax"], Among(("pairwise", "softmax"))] = "pairwise"


def pairwise(own: "Tensor", others: "Tensor", unseen: "Tensor") -> "Tensor":
    return mean_where(softplus(others - own), unseen)


def softmax(own: "Tensor", others: "Tensor", unseen: "Tensor") -> "Tensor":
    import torch

    masked = others + (unseen.byte().to(own.dtype) - 1) * _FAR  # `masked_fill` is slow on a CPU
    return -torch.cat([own, masked], 1).log_softmax(1)[:, 0]


def liked_rows(data: TrainingSet) -> tuple[Rows, np.ndarray]:
    """And their weights. Higher ratings and counts say more, but a thousand plays are no thousand fans."""
    if data.outcome is None:
        return data.rows, np.ones(len(data.rows))
    rows, liked = data.rows.take(data.liked), data.outcome[data.liked]
    weight = np.log1p(liked / np.median(liked))
    return rows, weight / weight.mean()


def fit(data: TrainingSet, settings: BprSettings) -> Fit:
    rows, weight = liked_rows(data)
    contrast = pairwise if settings.loss == "pairwise" else softmax

    def loss(towers: Any, batch: Any) -> "Tensor":
        lists, unseen = batch.negatives(settings.negatives)
        own, others = against_negatives(towers["main"], batch, lists)
        return (batch["weight"] * contrast(own, others, unseen)).mean()

    return Fit(data.descend(Task(rows, loss, {"weight": weight}, weight=weight, noise=PAIR_NOISE), settings))


BPR = Method(
    "bpr",
    "baseline",
    fit,
    BprSettings,
    idea="A user's own items should outscore random others.",
    assumes="What a user did not touch, they like less, whether or not they were shown it.",
    reference="Rendle et al., UAI 2009",
    corrects="nothing",
    fidelity="several negatives a row, shared between rows; a softmax loss is offered too",
    kinds=EVERY_KIND,
    target="order",
    solver="gradient",
    hints=({"loss": "softmax"}, {"regularization": 0.8}),
)
METHODS = (BPR,)

"""Debiased information bottleneck: a second model holds what only the bias explains, and is dropped.

Together the two must fit the log, and the second must fail on its own. Liu et al., RecSys 2021.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from recausal.methods.losses import PAIR_NOISE, log_loss, logistic_task, mean_where
from recausal.methods.method import Method
from recausal.methods.settings import BiasedSettings, PairSettings, Settings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor


class BottleneckSettings(Settings):
    joint_share: Annotated[float, Field(ge=0, lt=1), Tuned(0.05, 0.5)] = 0.15
    # A share of `joint_share`. Near 1 the two blocks gain by cancelling, and only the ridge holds them.
    bias_penalty: Annotated[float, Field(ge=0, lt=1), Tuned(0.03, 0.7)] = 0.2


class DibSettings(BottleneckSettings, BiasedSettings):
    pass


class EventDibSettings(BottleneckSettings, PairSettings):
    pass


def dib_loss(
    kept: "Tensor",
    biased: "Tensor",
    label: "Tensor | float",
    settings: BottleneckSettings,
    level: float = 0.0,
) -> "Tensor":
    """On its own the bias starts from `level`, or it could fail by its mean and drag the kept block's off."""
    together = log_loss(kept + biased, label) - settings.bias_penalty * log_loss(level + biased, label)
    return (1 - settings.joint_share) * log_loss(kept, label) + settings.joint_share * together


def fit(data: TrainingSet, settings: DibSettings) -> Fit:
    def loss(towers: Any, batch: Any) -> "Tensor":
        # The intercept has no ridge, so the bias block gets none of its own.
        biased = towers["bias"](batch) - towers["bias"].level[0]
        return dib_loss(towers["main"](batch), biased, batch["label"], settings, task.towers["main"]).mean()

    task = logistic_task(data.rows, data.label, loss, others={"bias": 0.0})
    return Fit(data.descend(task, settings))


def fit_events(data: TrainingSet, settings: EventDibSettings) -> Fit:
    def loss(towers: Any, batch: Any) -> "Tensor":
        (lists, unseen), own, others = batch.negatives(settings.negatives), [], []
        for tower in towers.values():
            users = tower.users_of(batch)
            own.append(tower.score(users, tower.items(batch.item)))
            others.append(tower.against(users, lists))
        missing = mean_where(dib_loss(others[0], others[1], 0.0, settings), unseen)
        return (dib_loss(own[0], own[1], 1.0, settings) + missing).mean()

    return Fit(
        data.descend(Task(data.rows, loss, towers={"main": 0.0, "bias": 0.0}, noise=PAIR_NOISE), settings)
    )


DIB = Method(
    "dib",
    "information",
    fit,
    DibSettings,
    "The bias is a part of the score that adds to liking, and predicts nothing on its own.",
    "Liu et al., RecSys 2021",
    idea="A second model holds what only the bias explains, and is dropped.",
    fidelity="a ridge on both blocks; with outcomes, an intercept that the bias block cannot move",
    solver="gradient",
)
METHODS = (DIB, replace(DIB, fit=fit_events, settings=EventDibSettings, kinds=("events",), target="order"))

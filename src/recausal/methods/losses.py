"""Losses for the gradient solver. Importing them needs no PyTorch."""

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from recausal.models.objective import Rows
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor

    from recausal.models.gradient.sampler import Batch

_SURE = 1e-6
PAIR_NOISE = 0.25  # a pairwise loss starts with a slope of a half


def softplus(logit: "Tensor") -> "Tensor":
    from torch.nn import functional

    return functional.softplus(logit)


def log_loss(logit: "Tensor", label: "Tensor | float") -> "Tensor":
    """The cross-entropy of each `logit` with its `label`, which may be anywhere from 0 to 1."""
    return softplus(logit) - label * logit


def cross_entropy(chance: "Tensor", label: "Tensor") -> "Tensor":
    """Log loss, where only the probability is at hand."""
    chance = chance.clamp(_SURE, 1 - _SURE)
    return -label * chance.log() - (1 - label) * (-chance).log1p()


def logit_of_mean(label: np.ndarray) -> float:
    mean = (label.sum() + 0.5) / (len(label) + 1)
    return float(np.log(mean / (1 - mean)))


def logistic_task(
    rows: Rows,
    outcome: np.ndarray,
    loss: Callable[[Any, "Batch"], "Tensor"],
    columns: Mapping[str, np.ndarray] | None = None,
    others: Mapping[str, float] | None = None,
    **options: Any,
) -> Task:
    """A `Task` whose scores are logits of the outcome. `options` are further fields of that task.

    `batch["label"]` is the outcome stretched from 0 to 1, and a served score is stretched back.
    """
    low, span = float(outcome.min()), float(np.ptp(outcome)) or 1.0
    label = (outcome - low) / span
    mean = float(np.clip(label.mean(), 0.001, 0.999))
    defaults: dict[str, Any] = {
        "noise": max(float(label.std()), 0.03) / 2,
        "curvature": mean * (1 - mean) / 2,
    }
    return Task(
        rows,
        loss,
        {"label": label, **(columns or {})},
        {"main": logit_of_mean(label), **(others or {})},
        sigmoid=True,
        shift=low,
        scale=span,
        **defaults | options,
    )


def against_negatives(tower: Any, batch: "Batch", lists: "Tensor") -> tuple["Tensor", "Tensor"]:
    """Each row's score as a column, and its user's scores of its list from `Batch.negatives`."""
    users = tower.users_of(batch)
    return tower.score(users, tower.items(batch.item))[:, None], tower.against(users, lists)


def mean_where(values: "Tensor", counted: "Tensor") -> "Tensor":
    """Along each row."""
    counted = counted.byte().to(values.dtype)  # several times as fast as straight from booleans
    return (values * counted).sum(1) / counted.sum(1).clamp(min=1)

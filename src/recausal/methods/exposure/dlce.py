"""Learning to rank by causal effect: a purchase lifts its item if it was recommended, and lowers it if not.

Ranks by what recommending adds, so what users buy anyway comes last. Sato et al., RecSys 2020.
"""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from recausal.data.roles import TREATED
from recausal.methods.losses import PAIR_NOISE, against_negatives, softplus
from recausal.methods.method import Method
from recausal.methods.settings import BiasedSettings, PairSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor


class DlceSettings(PairSettings, BiasedSettings):
    """Effects are noisy, so factors are shrunk hard, and biases keep what an item does for everyone."""

    factors: Annotated[int, Field(ge=1, le=1024), Tuned(2, 64)] = 16
    regularization: Annotated[float, Field(ge=1e-6, le=1e6), Tuned(0.2, 3.0)] = 1.0
    user_bias_regularization: Annotated[float, Field(ge=1e-6, le=1e9)] = 3.0  # they cancel in the loss
    item_bias_regularization: Annotated[float, Field(ge=1e-6, le=1e9), Tuned(0.5, 50)] = 5.0
    least_chance: Annotated[float, Field(gt=0, le=1), Tuned(0.01, 0.5)] = 0.05


def effects(outcome: np.ndarray, treated: np.ndarray, chance: np.ndarray, least: float) -> np.ndarray:
    """For each row, an estimate of what recommending adds. Unbiased but for the floor on the chances."""
    return outcome * np.where(treated, 1, -1) / np.maximum(np.where(treated, chance, 1 - chance), least)


def dlce_loss(own: "Tensor", others: "Tensor", effect: "Tensor") -> "Tensor":
    return (effect.abs() * softplus(effect.sign()[:, None] * (others - own)).mean(1)).mean()


def fit(data: TrainingSet, settings: DlceSettings) -> Fit:
    chance, bought = data.propensities.treatment_chance[data.kept], data.liked
    effect = effects(data.label, data.column(TREATED), chance, settings.least_chance)[bought]
    effect /= np.abs(effect).mean()

    def loss(towers: Any, batch: Any) -> "Tensor":
        lists, _ = batch.negatives(settings.negatives)
        own, others = against_negatives(towers["main"], batch, lists)
        return dlce_loss(own, others, batch["effect"])

    task = Task(data.rows.take(bought), loss, {"effect": effect}, weight=np.abs(effect), noise=PAIR_NOISE)
    return Fit(data.descend(task, settings))


DLCE = Method(
    "dlce",
    "exposure",
    fit,
    DlceSettings,
    "Nothing but the propensity decided what was recommended, and unrecommended items are logged too.",
    "Sato et al., RecSys 2020",
    idea="A purchase lifts its item if it was recommended, and lowers it if not.",
    corrects="purchases that would happen anyway",
    fidelity="several other items a row, with item biases; the loss's steepness is left to the ridge",
    needs=(TREATED,),
    kinds=("impressions",),
    target="uplift",
    solver="gradient",
    automatic=True,
    hints=({"regularization": 0.5},),
)
METHODS = (DLCE,)

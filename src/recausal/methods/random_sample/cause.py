"""Causal embeddings: the log and the random sample each train item vectors of their own.

The log's are drawn to the sample's. Corrects selection, as far as the random sample reaches.
Bonner and Vasile, RecSys 2018.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from recausal.methods.losses import log_loss, logistic_task
from recausal.methods.method import Method
from recausal.methods.random_sample.autodebias import ASSUMES
from recausal.methods.settings import BiasedSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet

if TYPE_CHECKING:
    from torch import Tensor


class CauseSettings(BiasedSettings):
    tie: Annotated[float, Field(ge=0, le=1e6), Tuned(1e-4, 0.03)] = 0.001
    serve: Literal["logged", "random"] = "logged"


def discrepancy(logged: "Tensor", random: "Tensor") -> "Tensor":
    return (logged - random.detach()).abs().sum(1).mean()


def fit(data: TrainingSet, settings: CauseSettings) -> Fit:
    def loss(towers: Any, batch: Any) -> "Tensor":
        main = towers["main"]
        logged, random = main.items(batch.item), towers["random"].items(batch.item)
        score = main.score(main.users_of(batch), random.where(batch["is_random"][:, None], logged))
        return log_loss(score, batch["label"]).mean() + settings.tie * discrepancy(logged, random)

    is_random = np.arange(len(data.rows)) >= data.logged_count
    served = "random" if settings.serve == "random" else None
    task = logistic_task(
        data.rows, data.label, loss, {"is_random": is_random}, {"random": 0.0}, items_from=served
    )
    return Fit(data.descend(task, settings))


CAUSE = Method(
    "cause",
    "random sample",
    fit,
    CauseSettings,
    ASSUMES,
    "Bonner and Vasile, RecSys 2018",
    idea="The log's item vectors are drawn towards those of the random sample.",
    fidelity="no learned scale on the dot product; item biases are tied too",
    needs=("random",),
    solver="gradient",
)
METHODS = (CAUSE,)

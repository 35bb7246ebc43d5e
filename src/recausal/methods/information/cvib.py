"""Counterfactual variational information bottleneck.

Predictions on unlogged cells should resemble those on logged ones, and confidence is penalised.
The contrast also pushes the mean score away from the middle of the scale, so trust the order more than the
level. Wang et al., NeurIPS 2020.
"""

from typing import TYPE_CHECKING, Annotated, Any

from pydantic import Field

from recausal.methods.losses import cross_entropy, log_loss, logistic_task, softplus
from recausal.methods.method import Method
from recausal.methods.settings import BiasedSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet

if TYPE_CHECKING:
    from torch import Tensor


class CvibSettings(BiasedSettings):
    contrast: Annotated[float, Field(ge=0, le=1e3), Tuned(0.003, 1)] = 0.03
    confidence_penalty: Annotated[float, Field(ge=0, le=1e3), Tuned(1e-4, 0.3)] = 0.01


def cvib_loss(logged: "Tensor", label: "Tensor", uniform: "Tensor", settings: CvibSettings) -> "Tensor":
    """From the logits of logged rows and of as many uniform cells."""
    chance = logged.sigmoid()
    contrast = cross_entropy(uniform.sigmoid().mean(), chance.mean())
    confidence = -(chance * softplus(-logged)).mean()
    return (
        log_loss(logged, label).mean()
        + settings.contrast * contrast
        + settings.confidence_penalty * confidence
    )


def fit(data: TrainingSet, settings: CvibSettings) -> Fit:
    def loss(towers: Any, batch: Any) -> "Tensor":
        tower = towers["main"]
        # Encoding a history is dear, so those users are fewer, each with several items.
        repeats = 1 if tower.reads == "ids" else 16
        users = tower.users(batch.any_users(-(-len(batch) // repeats)))
        uniform = tower.score(users.repeat(repeats, 1), tower.items(batch.any_items(len(users) * repeats)))
        return cvib_loss(tower(batch), batch["label"], uniform, settings)

    return Fit(data.descend(logistic_task(data.rows, data.label, loss), settings))


CVIB = Method(
    "cvib",
    "information",
    fit,
    CvibSettings,
    "Unlogged pairs would get outcomes like those of logged pairs, on average.",
    "Wang et al., NeurIPS 2020",
    idea="Predictions on unlogged cells should resemble logged ones, and confidence is penalised.",
    fidelity="follows the paper; in its released code the sampled cells cancel",
    solver="gradient",
)
METHODS = (CVIB,)

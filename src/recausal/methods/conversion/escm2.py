"""Conversion over all impressions: towers for the click and the conversion share their embeddings.

Conversions are seen only after a click, and clickers are not everyone. Each method adds some of four terms:

    esmm        click + both          Ma et al., SIGIR 2018
    multi-ipw   click + ips           Zhang et al., WWW 2020
    multi-dr    click + dr            Zhang et al., WWW 2020
    escm2       click + both + either Wang et al., SIGIR 2022

`both` is the log loss of "clicked and converted"; `ips` and `dr` estimate the conversion's log loss over all
impressions. The served score is the chance of a conversion, were the item clicked.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from recausal.data.roles import CONVERSION
from recausal.methods.baselines.naive import NAIVE
from recausal.methods.losses import cross_entropy, log_loss, logit_of_mean
from recausal.methods.method import Method
from recausal.methods.settings import MOST_FACTORS, Among, BiasedSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.objective import Objective
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor


class ClickedSettings(BiasedSettings):
    """Conversions are rare, so a click tells little, and everything is shrunk harder than usual."""

    regularization: Annotated[float, Field(ge=1e-6, le=1e6), Tuned(0.2, 3.0)] = 1.5
    user_bias_regularization: Annotated[float, Field(ge=1e-6, le=1e9), Tuned(1, 300)] = 15.0
    item_bias_regularization: Annotated[float, Field(ge=1e-6, le=1e9), Tuned(2, 300)] = 40.0


class FunnelSettings(ClickedSettings):
    """The clicks support factors where the conversions alone would support none."""

    factors: Annotated[int, Field(ge=0, le=MOST_FACTORS), Tuned(2, 62)] = 14
    regularization: Annotated[float, Field(ge=1e-6, le=1e6), Tuned(0.2, 3.0)] = 0.7


class WeightedSettings(FunnelSettings):
    clip: Annotated[float, Field(gt=0, le=1), Tuned(0.05, 1)] = 0.2


class Escm2Settings(WeightedSettings):
    estimator: Annotated[Literal["ips", "dr"], Among(("ips", "dr"))] = "dr"
    joint_weight: Annotated[float, Field(ge=0, le=1e3), Tuned(0.1, 2)] = 0.5
    risk_weight: Annotated[float, Field(ge=0, le=1e3), Tuned(0.1, 2)] = 0.5


@dataclass(frozen=True)
class Mix:
    joint_weight: float = 0.0
    risk_weight: float = 0.0
    estimator: str = "ips"
    floor: float = 0.0  # of the chance of a click


def funnel_loss(logits: dict[str, "Tensor"], click: "Tensor", converted: "Tensor", mix: Mix) -> "Tensor":
    chance, conversion = logits["click"].sigmoid(), logits["main"]
    loss = log_loss(logits["click"], click) + mix.joint_weight * cross_entropy(
        chance * conversion.sigmoid(), converted
    )
    if not mix.risk_weight:
        return loss.mean()
    # With a gradient through the weights, the click tower would call every click certain.
    weight, error = click / chance.detach().clamp(min=mix.floor), log_loss(conversion, converted)
    risk = weight * error
    if mix.estimator == "dr":
        pseudo_label = logits["imputer"].sigmoid()
        risk = risk + (1 - weight) * log_loss(conversion, pseudo_label.detach())
        risk = risk + weight * (error.detach() - log_loss(conversion.detach(), pseudo_label)) ** 2
    return (loss + mix.risk_weight * risk).mean()


def _clicks(data: TrainingSet) -> tuple[np.ndarray, np.ndarray]:
    return data.liked, data.liked & data.column(CONVERSION)


def fit(data: TrainingSet, settings: Any, mix: Mix) -> Fit:
    (click, converted), given = _clicks(data), settings.model_dump(include=set(vars(mix)))
    clicks, rate = float(click.mean()), (converted.sum() + 0.5) / (click.sum() + 1)
    mix = replace(mix, floor=getattr(settings, "clip", 0.0) * clicks, **given)

    def loss(towers: Any, batch: Any) -> "Tensor":
        for tower in towers.values():  # or the factors would slip their ridge by shrinking as these grow
            tower.emphasis.data.clamp_(-1, 1)
        logits = {name: tower(batch) for name, tower in towers.items()}
        return funnel_loss(logits, batch["click"], batch["converted"], mix)

    towers = {"main": logit_of_mean(converted[click]), "click": logit_of_mean(click)}
    if mix.estimator == "dr" and mix.risk_weight:
        towers["imputer"] = towers["main"]
    # What one click weighs in the conversion's terms. The ridge on biases is then worth as many clicks as
    # the plain model's.
    worth, variance = mix.joint_weight + mix.risk_weight / clicks, rate * (1 - rate)
    noise = np.sqrt(click.var() + clicks * worth**2 * variance) / 2
    columns = {"click": click.astype(float), "converted": converted.astype(float)}
    task = Task(
        data.rows,
        loss,
        columns,
        towers,
        shared=True,
        sigmoid=True,
        noise=noise,
        curvature=worth * variance / 2,
    )
    return Fit(data.descend(task, settings))


def _fit_clicked(data: TrainingSet, settings: ClickedSettings) -> Fit:
    click, converted = _clicks(data)
    return Fit(data.solve(Objective(data.rows.take(click), converted[click].astype(float)), settings))


_FUNNEL: dict[str, Any] = {"needs": (CONVERSION,), "kinds": ("impressions",), "target": "conversion"}
_LOOSE = {"user_bias_regularization": 4, "item_bias_regularization": 12}
_FIRM = {"user_bias_regularization": 80, "item_bias_regularization": 100}
# The plain model, which the others are compared with.
ON_CLICKS = replace(
    NAIVE,
    fit=_fit_clicked,
    settings=ClickedSettings,
    hints=(_LOOSE, _FIRM, {"factors": 4, "regularization": 0.5}),
    **_FUNNEL,
)
_funnel: Any = partial(
    Method,
    family="conversion",
    settings=WeightedSettings,
    assumes="Given the user and the item, clicking says nothing more about converting.",
    corrects="selection by the click",
    fidelity="towers differ only in their biases and in a weight on each factor; weights get no gradient",
    solver="gradient",
    automatic=True,
    hints=(_LOOSE, {"regularization": 1.3}),
    **_FUNNEL,
)
METHODS = (
    _funnel(
        "esmm",
        idea="The chances of a click and of a conversion are multiplied, and fitted to all impressions.",
        fit=partial(fit, mix=Mix(joint_weight=1.0)),
        settings=FunnelSettings,
        reference="Ma et al., SIGIR 2018",
    ),
    _funnel(
        "multi-ipw",
        idea="Conversions are fitted on clicks, each weighted by how unlikely it was.",
        fit=partial(fit, mix=Mix(risk_weight=1.0)),
        reference="Zhang et al., WWW 2020",
    ),
    _funnel(
        "multi-dr",
        idea="As multi-ipw, with imputed errors for the impressions that got no click.",
        fit=partial(fit, mix=Mix(risk_weight=1.0, estimator="dr")),
        reference="Zhang et al., WWW 2020",
    ),
    _funnel(
        "escm2",
        idea="The loss of esmm is added to that of multi-ipw or multi-dr.",
        fit=partial(fit, mix=Mix()),
        settings=Escm2Settings,
        reference="Wang et al., SIGIR 2022",
    ),
)

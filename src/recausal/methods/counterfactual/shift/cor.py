"""Causal representations for a shift in user features: part of a taste follows them, and part does not.

A history and its user's features reveal hidden traits. With those held fixed, new features move the part
that follows them, and the rest stays. Wang et al., WWW 2022.
"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.baselines.bpr import liked_rows
from recausal.methods.counterfactual.shift.autoencoding import AutoencoderSettings, refuse_own_backbone
from recausal.methods.method import EVERY_KIND, Dial, Method
from recausal.methods.settings import MOST_FACTORS, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.composing import Dot, compose
from recausal.models.factors import stacked
from recausal.models.knobs import Knob
from recausal.models.solution import Solution
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor


class CorSettings(AutoencoderSettings):
    shifting_factors: Annotated[int, Field(ge=1, le=MOST_FACTORS), Tuned(1, 16)] = 4
    # The log cannot show what this is for, so it is not tuned.
    independence: Annotated[float, Field(ge=0, le=1e3)] = 1.0
    history_kept: Annotated[float, Field(ge=0, le=1)] = 1.0


def dependence(features: "Tensor", traits: "Tensor") -> "Tensor":
    """Their squared covariance, times the number of users. Pairs of different users leave it unbiased."""
    pairs = (features.T @ traits).square().sum() - features.square().sum(1) @ traits.square().sum(1)
    return pairs / max(len(features) - 1, 1) / features.shape[1] ** 0.5


def served(features: Any, effect: np.ndarray, traits: np.ndarray, items: np.ndarray, kept: float) -> Solution:
    """The taste that shifts is `features @ effect` plus the first lanes of `traits`. The rest are stable.

    The two summands have lanes of their own, so that new features move one and the knob the other.
    """
    width = effect.shape[1]
    solution = compose(
        (len(traits), len(items)),
        [[Dot(features @ effect, items[:, :width])], [Dot(traits, items[:, :-1])], [Dot(1.0, items[:, -1])]],
        knob=Knob.on_users(kept, width, 2 * width),
    )
    typical = np.concatenate([np.zeros(width), traits.mean(axis=0), [1.0]])
    return replace(
        solution,
        user_feature_weights=stacked(effect, np.zeros((len(effect), traits.shape[1] + 1))),
        user_feature_base=stacked(typical[None]),
    )


def fit(data: TrainingSet, settings: Any) -> Fit:
    import torch

    from recausal.methods.counterfactual import variational as vae
    from recausal.methods.counterfactual.shift.standardised import Standardised

    (rows, weight), features = liked_rows(data), data.propensities.user_matrix
    width, shifting = settings.factors, settings.shifting_factors
    blocks = {"hidden": (0, width), "shifting": (width, shifting), "stable": (width, width)}

    def parts(world: Any) -> dict[str, Any]:
        return {
            "model": vae.Autoencoder(world, rows, blocks, shifting + width, features),
            "effect": vae.FeatureMap(world, features, shifting),
            "features": Standardised(world, features, np.unique(rows.user)),
        }

    def traits(model: Any, user: "Tensor") -> tuple["Tensor", vae.Latent]:
        hidden = model["hidden"](model.read(user))
        tastes = [model[name](hidden.code).code for name in ("shifting", "stable")]
        return torch.cat(tastes, 1), hidden

    def loss(parts: Any, batch: Any) -> "Tensor":
        model, effect, (user, owner) = parts["model"], parts["effect"], vae.users_of(batch)
        code, hidden = traits(model, user)
        code = code + torch.nn.functional.pad(effect(user), (0, width))
        ridge = settings.feature_regularization * effect.weight.square().sum() / len(rows)
        # Or the history would carry the old features' effect, and new ones could not undo it.
        leak = settings.independence * dependence(parts["features"](user), hidden.mean) / len(batch)
        surprise = model.decoder.surprise(code, owner, batch)
        return vae.elbo(batch, surprise, hidden.divergence, settings.kl_weight) + ridge + leak

    def serve(parts: Any, _: object) -> Solution:
        model = parts["model"]
        codes = vae.for_everyone(model.world, lambda user: traits(model, user)[0])
        effect, items = vae.array_of(parts["effect"].weight), vae.array_of(model.decoder())
        return served(features, effect, codes, items, settings.history_kept)

    task = Task(rows, loss, {"weight": weight}, towers={}, weight=weight, parts=parts, serve=serve)
    return Fit(data.descend(task, settings))


COR = Method(
    "cor",
    "counterfactual",
    fit,
    CorSettings,
    idea="Part of a taste follows the user's features, so new features move only that part.",
    assumes="User features cause tastes, and hidden traits are independent of them and outlast a change.",
    reference="Wang et al., WWW 2022",
    corrects="changed user features",
    fidelity="features act on the shifting taste linearly, so `as_` is the model's exact intervention; "
    "hidden traits are inferred under the old features, not the new, and a penalty keeps them uncorrelated "
    "with those; the paper's second encoding of an empty history is `history_kept=0`, which zeroes their "
    "part in that taste, which tuning may choose; no fine-tuning",
    needs=("user_features",),
    check=refuse_own_backbone,
    kinds=EVERY_KIND,
    target="order",
    backbones=("multvae",),
    solver="gradient",
    knob=Dial("history_kept", "how much of the history stays in the taste that features move", (0, 0.5, 1)),
    graph="user features -> shifting taste -> click; hidden traits -> shifting taste; "
    "hidden traits -> stable taste -> click",
)

"""Causal preference learning: a sparse acyclic graph says which user features decide what is liked.

On liked rows, each item feature is predicted from its parents. What a user's features alone predict is their
preference, and items are ranked by their match to it. He et al., WWW 2022.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from recausal.errors import InputError
from recausal.methods.baselines.bpr import liked_rows
from recausal.methods.losses import softplus
from recausal.methods.method import EVERY_KIND, Method
from recausal.methods.settings import FirmPairSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.composing import Dot, compose
from recausal.models.factors import stacked
from recausal.models.solution import Solution
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor

MOST_FEATURES = 512  # of items: each step takes the exponential of a matrix of them
_ACYCLICITY = 10.0
_PARENTAGE = 1e-3


class CausprefSettings(FirmPairSettings):
    graph_weight: Annotated[float, Field(ge=0, le=1e6), Tuned(0.1, 10)] = 1.0
    sparsity: Annotated[float, Field(ge=0, le=1e6), Tuned(0.003, 0.3)] = 0.05
    # There are no vectors of ids for these to act on, so they are not tuned.
    regularization_exponent: float = 0.7
    feature_regularization: float = 0.3


def check(_settings: object, columns: Mapping[str, list[str]]) -> None:
    if (count := len(columns["item"])) > MOST_FEATURES:
        raise InputError(
            f"Method 'causpref' learns a graph over the item features, and takes {MOST_FEATURES}. These make "
            f"{count:,}, one for each level of a category. Group rare levels, or leave out a column."
        )


def graph_loss(
    items: "Tensor", preference: "Tensor", inward: "Tensor", among: "Tensor", sparsity: float
) -> "Tensor":
    """`inward` are the edges from user features, which gave `preference`; `among` join item features."""
    import torch

    error = (items - preference - items @ among).square().sum(1).mean()
    cycles = torch.linalg.matrix_exp(among.square()).trace() - len(among)
    edges = torch.cat([inward, among])
    orphaned = -(edges.square().sum(0) + 1e-8).log().sum() / 2  # the floor only bounds the reward
    return error + _ACYCLICITY * cycles**2 + sparsity * edges.abs().sum() + _PARENTAGE * orphaned


def against_unlike(scores: "Tensor", likeness: "Tensor", unseen: "Tensor") -> "Tensor":
    """BPR of the first column against the others, each as likely as it is unlike the preference."""
    chance = (-likeness.detach()).exp() * unseen
    return (chance * softplus(scores[:, 1:] - scores[:, :1])).sum(1) / chance.sum(1).clamp(min=1e-3)


def fit(data: TrainingSet, settings: CausprefSettings) -> Fit:
    import torch
    from torch.nn.functional import normalize

    from recausal.methods.counterfactual.shift.standardised import Standardised
    from recausal.models.gradient.tower import list_scores

    (rows, weight), sources = liked_rows(data), np.array(data.feature_columns["item"])
    matrices = data.propensities.user_matrix, data.propensities.item_matrix

    def parts(world: Any) -> dict[str, Any]:
        users, items = (
            Standardised(world, *each) for each in zip(matrices, (rows.user, rows.item), strict=True)
        )
        count, spread = len(sources), 0.3 / settings.factors**0.5
        weights = torch.nn.ParameterDict(
            {
                "inward": 0.01 * torch.randn(matrices[0].shape[1], count),
                "among": torch.zeros(count, count),
                "wants": spread * torch.randn(count, settings.factors),
                "offers": spread * torch.randn(count, settings.factors + 1),  # the last lane is a bias
            }
        )
        # The levels of one category would predict each other perfectly.
        weights.register_buffer("allowed", world.tensor(sources[:, None] != sources))
        return {"of_users": users, "of_items": items, "weights": weights}

    def loss(parts: Any, batch: Any) -> "Tensor":
        weights, (lists, unseen) = parts["weights"], batch.negatives(settings.negatives)
        preference, own = parts["of_users"](batch.user) @ weights["inward"], parts["of_items"](batch.item)
        others = parts["of_items"](lists.flatten()).unflatten(0, lists.shape)
        wanted = (
            torch.nn.functional.pad(preference @ weights["wants"], (0, 1), value=1.0) @ weights["offers"].T
        )
        scores = torch.cat([(wanted * own).sum(1, keepdim=True), list_scores(wanted, others)], 1)
        likeness = list_scores(normalize(preference.detach(), dim=-1), normalize(others, dim=-1))
        graph = graph_loss(
            own, preference, weights["inward"], weights["among"] * weights.allowed, settings.sparsity
        )
        size = weights["wants"].square().sum() + weights["offers"].square().sum()
        ranking = (batch["weight"] * against_unlike(scores, likeness, unseen)).mean()
        return ranking + settings.graph_weight * graph + settings.regularization * size / len(rows)

    def serve(parts: Any, _: object) -> Solution:
        weights = parts["weights"]
        of_users, user_base = parts["of_users"].folded(
            torch.nn.functional.pad(weights["inward"] @ weights["wants"], (0, 1))
        )
        of_items, item_base = parts["of_items"].folded(weights["offers"])
        user_base[:, -1] = 1
        dot = Dot(matrices[0] @ of_users + user_base, matrices[1] @ of_items + item_base)
        return replace(
            compose(data.counts, [[dot]]),
            user_feature_weights=stacked(of_users),
            user_feature_base=stacked(user_base),
            item_feature_weights=stacked(of_items),
            item_feature_base=stacked(item_base),
        )

    return Fit(
        data.descend(Task(rows, loss, {"weight": weight}, towers={}, parts=parts, serve=serve), settings)
    )


CAUSPREF = Method(
    "causpref",
    "counterfactual",
    fit,
    CausprefSettings,
    idea="A sparse graph predicts the features of liked items from those of their users.",
    assumes="Features say all that matters on both sides, and which item features a user likes, given "
    "theirs, does not change.",
    reference="He et al., WWW 2022",
    corrects="a changed population",
    fidelity="from a description of the paper; the equations are linear and the match is bilinear, not "
    "networks, so `as_` and newcomers' features are scored exactly; edges into user features are left out, "
    "not penalised; negatives are weighted by softmax(-cosine), not drawn",
    needs=("user_features", "item_features"),
    check=check,
    kinds=EVERY_KIND,
    target="order",
    backbones=("mf",),
    solver="gradient",
    graph="user features -> preference -> click; item features -> click",
)

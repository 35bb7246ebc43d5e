"""InvCF: taste should predict a click whatever the popularity, so that it lasts when popularity shifts.

A second set of vectors knows only how many events a user or item has. Taste must do its work beside anyone
else's popularity vector, and be independent of its own. Only taste is served. Zhang et al., WWW 2023.
"""

from typing import TYPE_CHECKING, Annotated, Any, Literal

import numpy as np
from pydantic import Field

from recausal.methods.baselines.bpr import liked_rows
from recausal.methods.deconfounding.conformity.contrasts import deficits, outscored, unit
from recausal.methods.deconfounding.conformity.dependence import distance_correlation, some_distinct
from recausal.methods.deconfounding.popularity.pairs import dealt
from recausal.methods.losses import PAIR_NOISE
from recausal.methods.method import EVERY_KIND, Method
from recausal.methods.settings import Among, PairSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.backbones.catalogue import DOT_PRODUCTS
from recausal.models.composing import Dot, compose
from recausal.models.solution import Solution
from recausal.models.task import Task

if TYPE_CHECKING:
    from torch import Tensor

_LEVELS_PER_DOUBLING, _LEVEL_WIDTH = 2, 8


class InvcfSettings(PairSettings):
    negatives_from: Annotated[Literal["batch", "catalogue"], Among(("batch", "catalogue"))] = "catalogue"
    temperature: Annotated[float, Field(ge=0.01, le=100), Tuned(0.08, 1)] = 0.3
    popularity_weight: Annotated[float, Field(ge=0, le=100)] = 0.01
    invariance: Annotated[float, Field(ge=0, le=100), Tuned(0.01, 3)] = 1.0
    independence: Annotated[float, Field(ge=0, le=100), Tuned(0.01, 3)] = 1.0


def levels_of(ids: np.ndarray, count: int) -> np.ndarray:
    """Numbers of events as categories, which widen so that a large number is not an id in disguise."""
    doublings = np.log2(1 + np.bincount(ids, minlength=count))
    return np.unique(np.round(_LEVELS_PER_DOUBLING * doublings), return_inverse=True)[1]


def invcf_loss(taste: "Tensor", popularity: "Tensor", unseen: "Tensor", settings: InvcfSettings) -> "Tensor":
    """From cosines with a row's item and then its negatives.

    `popularity` has three layers: as it is, with another user's level, and with other items' levels.
    """
    import torch

    alone, swapped = popularity.split([1, 2])
    cosines = torch.cat([taste[None], alone, (taste + swapped) / 2])
    weights = [1, settings.popularity_weight, settings.invariance, settings.invariance]
    return taste.new_tensor(weights) @ outscored(deficits(cosines) / settings.temperature, unseen)


def fit(data: TrainingSet, settings: InvcfSettings) -> Fit:
    import torch

    from recausal.models.gradient.tower import list_scores

    rows, weight = liked_rows(data)
    levels = levels_of(rows.user, rows.user_count), levels_of(rows.item, rows.item_count)

    def parts(_: Any) -> dict[str, Any]:
        return {"levels": torch.nn.ParameterList(torch.randn(1 + max(each), _LEVEL_WIDTH) for each in levels)}

    def loss(towers: Any, batch: Any) -> "Tensor":
        tower, tensor, rng = towers["main"], batch.sampler.world.tensor, batch.rng
        shape = -(-len(batch) // (2 * settings.negatives)), settings.negatives
        in_batch = settings.negatives_from == "batch"
        lists = (
            rng.choice(batch.item.cpu().numpy(), shape) if in_batch else rng.choice(rows.item_count, shape)
        )
        users, items = unit(tower.users_of(batch)), unit(tower.items(batch.item))
        against = list_scores(users, unit(tower.items(tensor(lists.ravel()))).unflatten(0, shape))
        taste = torch.cat([tower.score(users, items)[:, None], against], 1)

        of_users, of_items = map(unit, towers["levels"])
        user_level, swap = batch["user_level"], tensor(rng.permutation(len(batch)))
        item_level = torch.cat([batch["item_level"][:, None], dealt(tensor(levels[1][lists]), batch)], 1)
        by_level = (of_users @ of_items.T).index_select(
            0, torch.cat([user_level, user_level[swap], user_level])
        )
        popularity = by_level.gather(1, torch.cat([item_level, item_level, item_level[swap]]))
        unseen = batch.unseen_among(lists)
        losses = invcf_loss(taste, popularity.unflatten(0, (3, -1)), unseen, settings)

        # The sides take turns, at twice the weight and half the cost.
        ids, own, table, level = (
            (batch.user, users, of_users, user_level),
            (batch.item, items, of_items, item_level[:, 0]),
        )[(batch.epoch + batch.number) % 2]
        some = some_distinct(ids, batch)
        dependence = distance_correlation(own.index_select(0, some), table.index_select(0, level[some]))
        return (batch["weight"] * losses).mean() + 2 * settings.independence * dependence

    def serve(_: Any, vectors: Any) -> Solution:
        users, items = vectors("main")
        return compose(data.counts, [[Dot(users, unit(torch.from_numpy(items)).numpy())]])

    columns = {"weight": weight, "user_level": levels[0][rows.user], "item_level": levels[1][rows.item]}
    task = Task(rows, loss, columns, weight=weight, noise=PAIR_NOISE, parts=parts, serve=serve)
    return Fit(data.descend(task, settings))


INVCF = Method(
    "invcf",
    "popularity",
    fit,
    InvcfSettings,
    idea="Taste must predict a click beside anyone's popularity, and only taste is served.",
    assumes="Taste stays as it is while popularity shifts, and is independent of popularity.",
    reference="Zhang et al., WWW 2023",
    corrects="popularity",
    fidelity="counts fall in levels, two to a doubling; each block is normalised before they are joined; "
    "distance correlation on 64 ids a step, users and items in turn; it ranks by the cosine that it was "
    "trained on, where the authors' code takes the dot product; both penalties weigh 1, not 0.01 or less",
    kinds=EVERY_KIND,
    target="order",
    backbones=DOT_PRODUCTS,
    solver="gradient",
    problem="popularity",
    graph="taste -> click; popularity -> click",
    hints=({"negatives_from": "batch", "invariance": 0.01, "independence": 0.01},),
)

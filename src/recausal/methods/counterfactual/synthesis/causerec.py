"""CauseRec: a user should survive a change to the noise in their history, but not to its essence.

The half of a history most like the next item is essential. Replacing some of the other half gives the same
user, and replacing some of this half another. Serving reads the unedited history. Zhang et al., SIGIR 2021.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import numpy as np
from pydantic import Field

from recausal.methods.baselines.bpr import BprSettings
from recausal.methods.counterfactual.synthesis.augmenting import Step, augmented
from recausal.methods.method import EVERY_KIND, Method
from recausal.methods.settings import Tuned
from recausal.methods.training_set import Fit, TrainingSet

if TYPE_CHECKING:
    from torch import Tensor

_MARGIN, _UNLIKE = 1.0, 0.5


class CauseRecSettings(BprSettings):
    contrast: Annotated[float, Field(ge=0, le=1e3), Tuned(0.003, 1)] = 0.03  # the weight of the user's term
    targeting: Annotated[float, Field(ge=0, le=1e3), Tuned(0.003, 1)] = 0.1  # and of the next item's terms
    replaced: Annotated[float, Field(gt=0, le=1), Tuned(0.2, 1, log=False)] = 0.5  # of either half
    rivals: Annotated[int, Field(ge=1, le=64)] = 2  # edits of the essential half, for one of the other
    edited_share: Annotated[float, Field(gt=0, le=1)] = 0.125  # of a batch's rows


def lowest(group: np.ndarray, key: np.ndarray, share: float) -> np.ndarray:
    """True for that share of each group, rounded up, whose keys are lowest."""
    order, sizes = np.lexsort((key, group)), np.bincount(group)
    rank = order.argsort() - (sizes.cumsum() - sizes)[group]
    return rank < share * sizes[group]


def edits(
    owner: np.ndarray, likeness: np.ndarray, rivals: int, share: float, rng: np.random.Generator
) -> np.ndarray:
    """The entries to replace: a first row among the noise, then `rivals` rows among the essential half."""
    essential = lowest(owner, -likeness, 0.5)
    halves = [~essential, *[essential] * rivals]
    return np.stack([half & lowest(2 * owner + essential, rng.random(len(owner)), share) for half in halves])


def contrasts(user: "Tensor", same: "Tensor", others: "Tensor", item: "Tensor") -> tuple["Tensor", "Tensor"]:
    """The loss around the unedited user, and that around the next item. `others` has one more first axis."""
    from torch.nn.functional import normalize

    apart = ((user - same).norm(dim=-1) - (user - others).norm(dim=-1) + _MARGIN).relu()
    same, others, item = (normalize(each, dim=-1) for each in (same, others, item))
    on_target = 1 - (same * item).sum(-1) + ((others * item).sum(-1) - _UNLIKE).relu().mean(0)
    return apart.mean(), on_target.mean()


def fit(data: TrainingSet, settings: CauseRecSettings) -> Fit:
    import torch

    from recausal.methods.counterfactual.synthesis.edits import encoded, some_histories, without

    def added(step: Step) -> "Tensor | float":
        tower, batch, rng = step.towers["main"], step.batch, step.rng
        rows, history = some_histories(batch, rng, math.ceil(settings.edited_share * len(batch)), 2)
        if not len(rows):
            return 0.0
        if tower.reads == "history":  # which holds the row's own item too
            history = without(history, batch.item[rows])
        # Items start short, where a cosine's slope is so steep that it would drown what ranking teaches them.
        with torch.no_grad():
            target = tower.items(batch.item[rows])
            likeness = torch.cosine_similarity(tower.items(history.index), target[history.owner])
        owner, tensor = history.owner.cpu().numpy(), tower.world.tensor
        marked = edits(owner, likeness.cpu().numpy(), settings.rivals, settings.replaced, rng)
        strangers = batch.item[tensor(rng.integers(len(batch), size=marked.shape))]
        index = torch.cat([history.index[None], strangers.where(tensor(marked), history.index)])
        copies = history.take(torch.arange(len(rows), device=rows.device).repeat(len(index)))
        users = encoded(tower.backbone, replace(copies, index=index.flatten())).unflatten(0, (-1, len(rows)))
        apart, on_target = contrasts(users[0], users[1], users[2:], target)
        return settings.contrast * apart + settings.targeting * on_target

    return augmented(data, settings, added)


CAUSEREC = Method(
    "causerec",
    "counterfactual",
    fit,
    CauseRecSettings,
    idea="A user should survive a change to the noise in their history, but not to its essence.",
    assumes="The part of a history that is unlike the next item is noise.",
    reference="Zhang et al., SIGIR 2021",
    corrects="noisy histories",
    fidelity="the item-level variant alone, beside the loss of bpr; on multvae the target is any item of a "
    "history, not the next; likeness is a cosine; the added terms have tuned weights and do not move the "
    "target's vector; an eighth of the rows are edited, with two negative edits in place of eight; "
    "replacements come from the batch, not a queue",
    kinds=EVERY_KIND,
    target="order",
    backbones=("multvae", "sasrec"),
    solver="gradient",
    problem="nothing",
    graph="essential items -> history; noise -> history; essential items -> next item",
    hints=({"targeting": 0.3},),
)

"""CASR: what would the user have taken next, had one item of their history been another?

A sampler answers, and the served model learns from its confident answers beside the real rows. That is
distillation: it adds nothing that the sampler does not know. Wang et al., SIGIR 2021.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field

from recausal.methods.baselines import bpr
from recausal.methods.counterfactual.synthesis.augmenting import Step, augmented, contrast_of
from recausal.methods.method import EVERY_KIND, Method
from recausal.methods.settings import Among, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.solution import Solution

if TYPE_CHECKING:
    from torch import Tensor

    from recausal.methods.counterfactual.synthesis.edits import Reader
    from recausal.models.gradient.inputs import Ragged

_MOST_SCORES = 1 << 22  # of a batch's edited histories with all items
_SAMPLER_NEGATIVES = 256


class CasrSettings(bpr.BprSettings):
    # "none" has the sampler label histories as they are, which is plain distillation.
    edit: Annotated[Literal["random", "data", "model", "none"], Among(("random", "data", "model"))] = "random"
    back: Annotated[int, Field(ge=1, le=10_000)] = 1  # the edited item's place from the end
    boldness: Annotated[float, Field(gt=0, le=1e6)] = 10.0  # of the search, against the size of its shift
    sureness: Annotated[float, Field(ge=0, le=1), Tuned(0.003, 0.6)] = 0.05  # that a kept label must exceed
    synthetic_weight: Annotated[float, Field(ge=0, le=1e3), Tuned(0.03, 3)] = 0.5
    edited_share: Annotated[float, Field(gt=0, le=1)] = 0.25  # of a batch's rows
    sampler_iterations: Annotated[int, Field(ge=1, le=10_000), Tuned(3, 30)] = 10


def fit_sampler(data: TrainingSet, settings: CasrSettings) -> Solution:
    """By softmax, so that its scores are chances, and from another start than the served model's."""
    own = {
        "loss": "softmax",
        "negatives": max(settings.negatives, _SAMPLER_NEGATIVES),
        "iterations": settings.sampler_iterations,
    }
    return bpr.fit(replace(data, seed=data.seed + 1), settings.model_copy(update=own)).solution


def edited(
    step: Step, rows: "Tensor", history: "Ragged", sampler: "Reader", settings: CasrSettings
) -> "Ragged":
    from recausal.methods.counterfactual.synthesis.edits import Reader, searched

    tower, at, boldness = step.towers["main"], history.offsets[1:] - settings.back, settings.boldness
    if settings.edit == "none":
        return history
    if settings.edit == "random":
        count = tower.world.items
        item = (history.index[at] + tower.world.tensor(step.rng.integers(1, max(count, 2), len(at)))) % count
    elif settings.edit == "data":  # towards where the real next item no longer follows
        real = step.batch.item[rows, None]
        item = searched(sampler, history, at, lambda logs: boldness * logs.gather(1, real)[:, 0].exp())
    else:  # towards where the served model is most wrong
        soft = sampler.log_chances(history).exp()
        anchor = Reader.of(tower.backbone.eval())
        item = searched(anchor, history, at, lambda logs: boldness * (soft * logs).sum(1))
        tower.backbone.train()
    return replace(history, index=history.index.index_put((at,), item))


def labelled(sampler: "Reader", history: "Ragged", sureness: float) -> tuple["Tensor", "Tensor"]:
    """The histories whose likeliest next item is likelier than `sureness`, and those items."""
    log_chance, label = sampler.log_chances(history).max(1)
    kept = (log_chance.exp() > sureness).nonzero()[:, 0]
    return kept, label[kept]


def taught(data: TrainingSet, settings: CasrSettings, sampler_in: Callable[[Any], "Reader"]) -> Fit:
    """`sampler_in(world)` gives the sampler, on that world's device."""
    from recausal.methods.counterfactual.synthesis.edits import encoded, some_histories

    sampler_in, most = cache(sampler_in), max(_MOST_SCORES // data.rows.item_count, 1)

    def added(step: Step) -> "Tensor | float":
        tower, count = step.towers["main"], min(math.ceil(settings.edited_share * len(step.batch)), most)
        rows, history = some_histories(step.batch, step.rng, count, settings.back)
        if not len(rows):
            return 0.0
        sampler = sampler_in(tower.world)
        history = edited(step, rows, history, sampler, settings)
        kept, label = labelled(sampler, history, settings.sureness)
        if not len(kept):
            return 0.0
        user, rows = encoded(tower.backbone, history.take(kept)), rows[kept]
        own, which = tower.score(user, tower.items(label))[:, None], rows % len(step.lists)
        others = tower.items(step.lists.flatten()).unflatten(0, step.lists.shape)[which]
        unseen = step.unseen[rows] & (step.lists[which] != label[:, None])
        losses = contrast_of(settings)(own, tower.score(user[:, None], others), unseen)
        return settings.synthetic_weight * losses.sum() / count

    return augmented(data, settings, added)


def fit(data: TrainingSet, settings: CasrSettings) -> Fit:
    from recausal.methods.counterfactual.synthesis.edits import Reader

    network = fit_sampler(data, settings).network
    assert network is not None
    return taught(data, settings, partial(Reader.frozen, network))


CASR = Method(
    "casr",
    "counterfactual",
    fit,
    CasrSettings,
    idea="A sampler says what would have come next, had one item of a history been another.",
    assumes="A sampler fitted to the log knows what follows histories that never happened.",
    reference="Wang et al., SIGIR 2021",
    corrects="sparse histories",
    fidelity="written from a description of the paper, with its formulas unconfirmed; edits are drawn anew "
    "for each batch, so the anchor is not pretrained; a search takes three steps and snaps to the nearest "
    "other item; the model-oriented one shifts the anchor's embedding against the sampler's label of the "
    "real history",
    needs=("time",),
    kinds=EVERY_KIND,
    target="order",
    backbones=("sasrec",),
    solver="gradient",
    visits_all_cells=True,
    problem="nothing",
    graph="earlier items -> next item; edited item -> next item",
    hints=({"synthetic_weight": 0.1},),
)

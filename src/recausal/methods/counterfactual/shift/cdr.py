"""Causal disentangled recommendation: a taste is a state that each period of a history revises.

Each period's items reveal its hidden circumstances, which turn the last taste into the next. Masks let a
group of items answer to only some lanes. The latest taste is served. Wang et al., TOIS 2023.
"""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.baselines.bpr import liked_rows
from recausal.methods.counterfactual.shift.autoencoding import AutoencoderSettings, refuse_own_backbone
from recausal.methods.method import EVERY_KIND, Method
from recausal.methods.settings import Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.composing import Dot, compose
from recausal.models.objective import Rows
from recausal.models.solution import Solution
from recausal.models.task import Task
from recausal.stats.ranks import ranks_within

if TYPE_CHECKING:
    from torch import Tensor

_MASK_NOISE = 0.1


class CdrSettings(AutoencoderSettings):
    periods: Annotated[int, Field(ge=1, le=32), Tuned(1, 5, log=False)] = 3
    extra_periods: Annotated[int, Field(ge=0, le=32), Tuned(0, 3, log=False)] = 0  # in serving
    groups: Annotated[int, Field(ge=1, le=64)] = 2
    temperature: Annotated[float, Field(ge=0.01, le=100)] = 0.5
    sparsity: Annotated[float, Field(ge=0, le=1e6)] = 1.0
    invariance: Annotated[float, Field(ge=0, le=1e6)] = 1e-3


def in_periods(rows: Rows, periods: int) -> Rows:
    """With `user * periods + period` as the user. Periods hold like counts, and one moment stays whole."""
    assert rows.time is not None
    period = np.minimum(ranks_within(rows.user, rows.time) * periods, periods - 1).astype(np.int32)
    return Rows(
        rows.user * periods + period, rows.item, rows.user_count * periods, rows.item_count, rows.time
    )


def masked(vectors: "Tensor", of_items: "Tensor", of_lanes: "Tensor", temperature: float) -> "Tensor":
    """The sum over groups, folded into the items: a lane counts as far as it shares the item's group."""
    import torch

    items, lanes = ((raw.clamp(0, 1) / temperature).softmax(1) for raw in (of_items, of_lanes))
    return torch.cat([vectors[:, :-1] * (items @ lanes.T), vectors[:, -1:]], 1) / temperature


def disagreement(losses: "Tensor", weights: "Tensor") -> "Tensor":
    """How far the periods' gradients lie from their mean."""
    import torch

    slopes = torch.stack([torch.autograd.grad(each, weights, create_graph=True)[0] for each in losses])
    return (slopes - slopes.mean(0)).square().sum()


def fit(data: TrainingSet, settings: Any) -> Fit:
    import torch

    from recausal.methods.counterfactual import variational as vae

    (rows, weight), width, periods = liked_rows(data), settings.factors, settings.periods
    finer = periods + settings.extra_periods
    cut, recut = in_periods(rows, periods), in_periods(rows, finer)

    def parts(world: Any) -> dict[str, Any]:
        blocks = {"circumstances": (0, width), "taste": (2 * width, width)}
        sizes = {"of_items": rows.item_count, "of_lanes": width}
        masks = {name: torch.rand(count, settings.groups) for name, count in sizes.items()}
        return {"model": vae.Autoencoder(world, cut, blocks, width), "masks": torch.nn.ParameterDict(masks)}

    def tastes(model: Any, user: "Tensor", lists: Any, count: int) -> tuple["Tensor", "Tensor"]:
        """By user and period. An empty period leaves the taste as it was."""
        stretch = (user[:, None] * count + torch.arange(count, device=user.device)).flatten()
        filled = lists.lengths[stretch] > 0
        hidden = model["circumstances"](model.read(stretch, lists))
        states = [hidden.code.new_zeros(len(user), width)]
        for period in range(count):
            new = model["taste"](hidden.code[period::count], states[-1].detach()).code
            states.append(new.where(filled[period::count, None], states[-1]))
        return torch.stack(states[1:], 1), hidden.divergence * filled

    def loss(parts: Any, batch: Any) -> "Tensor":
        model, masks, (user, owner) = parts["model"], parts["masks"], vae.users_of(batch)
        (taste, divergence), menu = tastes(model, user, model.read.lists, periods), vae.Menu.of(batch)
        vectors, raw = (
            model.decoder(menu.item),
            (masks["of_items"].index_select(0, menu.item), masks["of_lanes"]),
        )
        of_items, of_lanes = (each + _MASK_NOISE * torch.randn_like(each) for each in raw)
        items = masked(vectors, of_items, of_lanes, settings.temperature)
        surprise = menu.surprise(taste.flatten(0, 1), owner * periods + batch["period"], items)
        # The paper's losses are per user, and this one is per row.
        penalty = settings.sparsity * sum(torch.special.ndtr(each / _MASK_NOISE).mean() for each in raw)
        if settings.invariance and periods > 1:
            by_period = surprise.new_zeros(periods).index_add(0, batch["period"], surprise) / len(user)
            penalty = penalty + settings.invariance * disagreement(by_period, vectors)
        return vae.elbo(batch, surprise, divergence, settings.kl_weight) + penalty * len(user) / len(batch)

    def serve(parts: Any, _: object) -> Solution:
        model, masks = parts["model"], parts["masks"]
        lists = model.read.lists if finer == periods else model.read.listing(model.world, recut)
        users = vae.for_everyone(model.world, lambda user: tastes(model, user, lists, finer)[0][:, -1])
        items = vae.array_of(
            masked(model.decoder(), masks["of_items"], masks["of_lanes"], settings.temperature)
        )
        return compose(data.counts, [[Dot(users, items[:, :-1])], [Dot(1.0, items[:, -1])]])

    columns = {"weight": weight, "period": cut.user % periods}
    task = Task(rows, loss, columns, towers={}, weight=weight, parts=parts, serve=serve)
    return Fit(data.descend(task, settings))


CDR = Method(
    "cdr",
    "counterfactual",
    fit,
    CdrSettings,
    idea="Each period of a history revises the taste, and the latest is served.",
    assumes="Tastes change within a history, and the latest one lasts.",
    reference="Wang et al., TOIS 2023",
    corrects="drift",
    fidelity="the transition is linear; the mask penalty is a mean, not a sum; gradients are compared on the "
    "decoder alone, as in the authors' code; empty periods are skipped; the finer cut for serving is tuned, "
    "and off by default",
    needs=("time",),
    check=refuse_own_backbone,
    kinds=EVERY_KIND,
    target="order",
    backbones=("multvae",),
    solver="gradient",
    graph="circumstances -> taste -> click; earlier taste -> taste",
    hints=({"periods": 1},),
)

"""Causal incremental graph convolution: learn each new period without the old edges.

Corrects staleness. New rows reach only the users and items in them, so the silent ones fall behind. Holding
similarity fixed opens a path to them, as it is a collider: they follow their active neighbours. Ding et al.,
TNNLS 2022.
"""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.baselines.bpr import pairwise
from recausal.methods.losses import PAIR_NOISE
from recausal.methods.method import EVERY_KIND, Method
from recausal.methods.settings import FirmPairSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.composing import Dot, compose
from recausal.models.solution import Solution
from recausal.models.task import Task
from recausal.parallel.local import spans

if TYPE_CHECKING:
    from torch import Tensor

_MOST_CANDIDATES = 4096  # for neighbours; a search of all would take the square of the number of ids
_STEPS = 8  # in an epoch of a later stage


class CiSettings(FirmPairSettings):
    stages: Annotated[int, Field(ge=1, le=1000)] = 3  # after the first, with equal numbers of rows
    recent: Annotated[float, Field(gt=0, lt=1), Tuned(0.05, 0.5)] = 0.25  # their share of the rows
    neighbours: Annotated[int, Field(ge=1, le=1000), Tuned(3, 60)] = 10
    distillation: Annotated[float, Field(ge=0, le=1), Tuned(0, 0.7, log=False)] = 0.1
    following: Annotated[float, Field(ge=0, le=1), Tuned(0, 1, log=False)] = 0.5


def nearest(vectors: np.ndarray, asking: np.ndarray, among: np.ndarray, count: int) -> np.ndarray:
    """For each of the rows `asking`, the `count` nearest of the rows `among`."""
    among = among[:: math.ceil(len(among) / _MOST_CANDIDATES)]
    candidates, count = vectors[among], min(count, len(among))
    sizes, found = np.square(candidates).sum(axis=1), np.empty((len(asking), count), np.int64)
    for span in spans(len(asking), 1024):
        distances = sizes - 2 * vectors[asking[span]] @ candidates.T
        found[span] = among[np.argpartition(distances, count - 1)[:, :count]]
    return found


def distilled(own: "Tensor", silent: "Tensor", others: "Tensor", unseen: "Tensor", share: float) -> "Tensor":
    """A silent neighbour of the row's item should beat the negatives too."""
    return ((1 - share) * pairwise(own, others, unseen) + share * pairwise(silent, others, unseen)).mean()


def follow(layers: np.ndarray, silent: np.ndarray, neighbours: np.ndarray, share: float) -> None:
    """Moves the `silent` rows of each layer towards their neighbours' mean."""
    mean = sum(layers[:, column] for column in neighbours.T) / neighbours.shape[1]
    layers[:, silent] += share * (mean - layers[:, silent])


def stage(data: TrainingSet, settings: Any, old: np.ndarray | None, degree: np.ndarray) -> np.ndarray:
    """Every node's layers after the rows of `data`, from the layers and degrees before them."""
    from recausal.methods.deconfounding.incremental.convolution import layers_of, tower

    rows, users = data.rows, data.rows.user_count
    active = np.concatenate([rows.cells_per_user, rows.cells_per_item]) > 0
    silent, alike = np.flatnonzero(~active & (degree > 0)), None
    start = np.empty(0) if old is None else old.mean(axis=0)
    if settings.distillation and (silent >= users).any():
        items = np.flatnonzero(active[users:] & (degree[users:] > 0))
        # A new item has no place yet, and so no neighbours: it stands in for them itself.
        found = nearest(start[users:], items, silent[silent >= users] - users, settings.neighbours)
        alike = np.repeat(np.arange(rows.item_count)[:, None], found.shape[1], axis=1)
        alike[items] = found

    def loss(parts: Any, batch: Any) -> "Tensor":
        model = parts["graph"]
        model.backbone.refresh()
        user, (lists, unseen) = model.users_of(batch), batch.negatives(settings.negatives)
        own, others = model.score(user, model.items(batch.item))[:, None], model.against(user, lists)
        if alike is None:
            return pairwise(own, others, unseen).mean()
        drawn = alike[batch.item.cpu().numpy(), batch.rng.integers(alike.shape[1], size=len(batch))]
        neighbour = model.score(user, model.items(model.world.tensor(drawn)))[:, None]
        return distilled(own, neighbour, others, unseen, settings.distillation)

    def serve(parts: Any, _: Any) -> Solution:
        (module := parts["graph"].backbone).refresh()
        return compose(data.counts, [[Dot(*layer)] for layer in layers_of(module)])

    def parts(world: Any) -> dict[str, Any]:
        return {"graph": tower(world, old, degree)}

    task = Task(rows, loss, towers={}, noise=PAIR_NOISE, parts=parts, serve=serve, watched=False)
    solution = replace(data.descend(task, settings), progress=None)
    nodes = np.vstack([solution.factors.users, solution.factors.items])[:, : solution.rank]
    layers = nodes.reshape(len(nodes), -1, settings.factors).swapaxes(0, 1)
    guides = np.flatnonzero(active[:users] & (degree[:users] > 0))
    if settings.following and len(guides) and len(silent := silent[silent < users]):
        follow(layers, silent, nearest(start, silent, guides, settings.neighbours), settings.following)
    return layers


def fit(data: TrainingSet, settings: Any) -> Fit:
    liked, time = np.flatnonzero(data.liked), data.rows.time
    assert time is not None
    shares = np.linspace(1 - settings.recent, 1, settings.stages + 1)[:-1]
    period = np.searchsorted(np.quantile(time[liked], shares, method="lower"), time[liked])
    layers, degree = None, np.zeros(sum(data.counts), np.int64)
    for number in np.unique(period):
        kept, own = liked[period == number], settings
        if layers is not None:
            epochs = math.ceil((settings.iterations or settings.backbone.epochs) / 2)
            size = settings.batch_size or max(math.ceil(len(kept) / _STEPS), 256)
            own = settings.model_copy(update={"iterations": epochs, "batch_size": size})
        rows, outcome = data.rows.take(kept), None if data.outcome is None else data.outcome[kept]
        layers = stage(replace(data, rows=rows, outcome=outcome, random_count=0), own, layers, degree)
        degree = degree + np.concatenate([rows.cells_per_user, rows.cells_per_item])
    assert layers is not None
    users, items = np.split(layers.mean(axis=0), data.counts[:1])
    return Fit(compose(data.counts, [[Dot(users, items)]]))


CI_LIGHTGCN = Method(
    "ci-lightgcn",
    "incremental",
    fit,
    CiSettings,
    idea="Each period is learned without the old rows, and silent users follow their neighbours.",
    assumes="Users and items that were alike stay alike, so the silent ones drift as their neighbours do.",
    reference="Ding et al., TNNLS 2022",
    corrects="staleness",
    fidelity="the stages are cut from one log and run for fixed epochs; one learned weight of old edges in "
    "place of two; the ridge is on a stage's change; one neighbour is drawn for each row, from at most "
    f"{_MOST_CANDIDATES:,} candidates; silent users follow active ones after each stage, not only at serving",
    needs=("time",),
    kinds=EVERY_KIND,
    target="order",
    backbones=("lightgcn",),
    solver="gradient",
    problem="nothing",
    graph="old active -> new active; old silent -> new silent; new rows -> new active; "
    "new active -> similarity; new silent -> similarity",
    hints=({"distillation": 0, "following": 0},),
)

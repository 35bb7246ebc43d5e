"""UnKD: a small student learns a large teacher's order, but only among items that are about as popular.

Within such a group popularity lifts all of the teacher's scores alike, so their order is one of match.
Chen et al., WSDM 2023.
"""

from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.baselines import wmf
from recausal.methods.baselines.bpr import liked_rows, pairwise
from recausal.methods.losses import PAIR_NOISE, softplus
from recausal.methods.method import EVERY_KIND, Method
from recausal.methods.settings import MOST_FACTORS, EventSettings, FirmPairSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.factors import Factors
from recausal.models.seen import Seen
from recausal.models.task import Task
from recausal.models.top_k import top_k

if TYPE_CHECKING:
    from torch import Tensor

_RANK_SCALE, _LISTED = 20, 60  # later ranks would get a twentieth of the draws


class UnkdSettings(FirmPairSettings):
    factors: Annotated[int, Field(ge=1, le=MOST_FACTORS)] = 10  # untuned, as a small student is the point
    groups: Annotated[int, Field(ge=1, le=100), Tuned(2, 10)] = 4
    distillation: Annotated[float, Field(ge=0, le=100), Tuned(0.1, 4)] = 1.0
    teacher_factors: Annotated[int, Field(ge=1, le=MOST_FACTORS), Tuned(16, 128)] = 100
    teacher_regularization: Annotated[float, Field(ge=1e-6, le=1e6), Tuned(0.03, 1.0)] = 0.3


def equal_mass(events: np.ndarray, groups: int) -> np.ndarray:
    """Each item's group, from the most popular down, such that groups have about as many events each."""
    order = np.argsort(-events, kind="stable")
    group = np.empty_like(order)
    group[order] = np.minimum((events[order].cumsum() - events[order]) * groups // events.sum(), groups - 1)
    return np.unique(group, return_inverse=True)[1]


def teacher_of(data: TrainingSet, settings: UnkdSettings) -> Factors:
    large = EventSettings(factors=settings.teacher_factors, regularization=settings.teacher_regularization)
    return wmf.fit(data, large).solution.factors


def lessons(teacher: Factors, seen: Seen, group: np.ndarray) -> np.ndarray:
    """By user and group, the teacher's best unseen items in order, and then -1."""
    users = np.arange(len(seen.indptr) - 1)
    listed = np.full((len(users), group.max() + 1, _LISTED), -1, np.int32)
    for each in range(listed.shape[1]):
        best = top_k(teacher, users, np.flatnonzero(group == each), seen, _LISTED)[0]
        listed[:, each, : best.shape[1]] = best
    return listed


def two_ranks(lengths: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The better and the worse of two draws from each list, with chances `exp(-rank / 20)`."""
    share = rng.random((2, len(lengths))) * np.expm1(-lengths / _RANK_SCALE)
    first, second = (-_RANK_SCALE * np.log1p(share)).astype(int)
    return np.stack([np.minimum(first, second), np.maximum(first, second)])


def fit(data: TrainingSet, settings: UnkdSettings) -> Fit:
    rows, weight = liked_rows(data)
    group = equal_mass(np.bincount(rows.item, minlength=rows.item_count), settings.groups)
    listed = lessons(teacher_of(data, settings), Seen.of(rows.user, rows.item, rows.user_count), group)
    lengths = (listed >= 0).sum(2)

    def loss(towers: Any, batch: Any) -> "Tensor":
        tower, tensor = towers["main"], batch.sampler.world.tensor
        users, (lists, unseen) = tower.users_of(batch), batch.negatives(settings.negatives)
        lesson = batch.user.cpu().numpy(), batch.rng.integers(listed.shape[1], size=len(batch))
        ranks = two_ranks(lengths[lesson], batch.rng)
        shown = np.append(batch.item.cpu().numpy(), listed[(*lesson, ranks)].clip(0))
        own, better, worse = tower.score(users, tower.items(tensor(shown)).unflatten(0, (3, -1)))
        logged = batch["weight"] * pairwise(own[:, None], tower.against(users, lists), unseen)
        return (
            logged + settings.distillation * tensor(ranks[0] < ranks[1]) * softplus(worse - better)
        ).mean()

    return Fit(data.descend(Task(rows, loss, {"weight": weight}, weight=weight, noise=PAIR_NOISE), settings))


UNKD = Method(
    "unkd",
    "popularity",
    fit,
    UnkdSettings,
    idea="A student learns a teacher's order among items that are about as popular.",
    assumes="Among items that are about as popular, the teacher's order is unbiased.",
    reference="Chen et al., WSDM 2023",
    corrects="popularity",
    fidelity="the teacher is wmf, whatever the student; one pair for each logged row, from a random group's "
    "best 60, and not 30 for each user; a rank drawn twice is skipped",
    kinds=EVERY_KIND,
    target="order",
    solver="gradient",
    visits_all_cells=True,
    problem="popularity",
    graph="user -> match; item -> match -> teacher's score; item -> popularity -> teacher's score",
)

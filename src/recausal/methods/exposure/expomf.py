"""Exposure MF: a missing event is dislike only if the user saw the item, and that is inferred.

Every cell is fitted with its chance of exposure as weight, so a sweep costs users x items, a block at a
time. Liang et al., WWW 2016. Their code's normal density is pi times too large; this one is not.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.methods.method import EVERY_KIND, Method
from recausal.methods.settings import MOST_FACTORS, Settings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.factors import Factors, stacked
from recausal.models.seen import Seen
from recausal.models.solution import Solution
from recausal.parallel.local import each, spans

_BLOCK_CELLS = 4_000_000


class ExpoSettings(Settings):
    factors: Annotated[int, Field(ge=1, le=MOST_FACTORS), Tuned(4, 64)] = 30
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 6
    ridge: Annotated[float, Field(ge=1e-6, le=1e6), Tuned(0.03, 30)] = 1.0
    exposure_prior: Annotated[float, Field(gt=0, le=1), Tuned(0.003, 0.5)] = 0.05
    precision: Annotated[float, Field(gt=0, le=1e3), Tuned(0.5, 10)] = 1.0


def exposure(score: np.ndarray, prior: np.ndarray, precision: float) -> np.ndarray:
    """The chance that a cell without an event was seen. `score` is overwritten."""
    score *= score
    score *= -precision / 2
    seen = np.exp(np.maximum(score, -60, out=score), out=score)
    seen *= prior * float(np.sqrt(precision / (2 * np.pi)))
    return np.divide(seen, seen + (1 - prior), out=seen)


def _improve(
    own: np.ndarray, other: np.ndarray, events: Seen, prior: np.ndarray, settings: ExpoSettings
) -> np.ndarray:
    """One step of EM on `own`, in place. Returns each vector's expected number of exposures."""
    from recausal.models.side import conjugate_gradients

    prior, ridge = np.broadcast_to(prior, (len(own), len(other))), settings.ridge / settings.precision
    squares = other**2

    def block(span: slice) -> np.ndarray:
        vectors, cells = own[span], events.pairs(np.arange(span.start, span.stop))
        error = -vectors @ other.T
        weight = exposure(error.copy(), prior[span], settings.precision)
        weight[cells], error[cells] = 1, error[cells] + 1
        vectors += conjugate_gradients(
            lambda trial: ((weight * (trial.T @ other.T)) @ other).T + ridge * trial,
            ((weight * error) @ other - ridge * vectors).T,
            (weight @ squares + ridge).T,
        ).T
        return weight.sum(axis=1)

    return np.concatenate(each(block, spans(len(own), max(1, _BLOCK_CELLS // len(other)))))


def fit(data: TrainingSet, settings: ExpoSettings) -> Fit:
    rows, rng = data.rows.take(data.liked), np.random.default_rng(data.seed)
    by_user, by_item = (
        Seen.of(rows.user, rows.item, rows.user_count),
        Seen.of(rows.item, rows.user, rows.item_count),
    )
    users = np.zeros((rows.user_count, settings.factors), np.float32)
    items = rng.standard_normal((rows.item_count, settings.factors), np.float32) / np.float32(
        settings.factors**0.5
    )
    prior = np.full(rows.item_count, settings.exposure_prior, np.float32)
    for _ in range(settings.iterations):
        _improve(users, items, by_user, prior[None], settings)
        prior = np.clip(_improve(items, users, by_item, prior[:, None], settings) / len(users), 1e-9, 1)
    return Fit(Solution(Factors(stacked(users), stacked(items)), settings.factors))


EXPOMF = Method(
    "expomf",
    "exposure",
    fit,
    ExpoSettings,
    "Exposure depends on the item alone, and a user who saw an item and did not act dislikes it.",
    "Liang et al., WWW 2016",
    idea="A missing event is dislike only if the item was seen, and that is inferred.",
    corrects="exposure",
    fidelity="a flat prior on each item's exposure; conjugate gradients in place of exact solves",
    kinds=EVERY_KIND,
    target="order",
    backbones=("mf",),
    visits_all_cells=True,
)
METHODS = (EXPOMF,)

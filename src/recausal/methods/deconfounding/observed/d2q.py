"""Duration-deconfounded quantiles: learn where a watch time stands among items of like length.

Long items are watched longer, liked or not, and a rank within a length group has none of that.
Zhan et al., KDD 2022.
"""

from dataclasses import replace
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from recausal.data.roles import DURATION
from recausal.errors import InputError
from recausal.methods.baselines.naive import NAIVE
from recausal.methods.method import Method
from recausal.methods.settings import BiasedSettings
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.composing import Dot, compose, vectors_of
from recausal.models.objective import Objective
from recausal.models.solution import Solution
from recausal.stats.ranks import MOST_GROUPS, length_groups, ranks_within

_STEPS = 29  # of the inverse map, which makes 32 knots with its flat ends


class LengthSettings(BiasedSettings):
    groups: Annotated[int, Field(ge=1, le=10_000)] = MOST_GROUPS  # at most; a small log gets fewer


class D2qSettings(LengthSettings):
    predicts: Literal["rank", "watch-time"] = "rank"  # a watch time favours long items again, on purpose


def groups_of(data: TrainingSet, settings: LengthSettings) -> np.ndarray:
    return length_groups(data.per_row(data.column(DURATION), 0.0), settings.groups)


def fit(data: TrainingSet, settings: D2qSettings) -> Fit:
    group = groups_of(data, settings)
    solution = data.solve(Objective(data.rows, ranks_within(group, data.label)), settings)
    return Fit(solution if settings.predicts == "rank" else _in_watch_time(solution, data, group))


def _in_watch_time(solution: Solution, data: TrainingSet, group: np.ndarray) -> Solution:
    """Reads each predicted rank off the watch times of the item's length group."""
    if not solution.factors.bilinear:
        raise InputError('predicts="watch-time" needs a backbone that is a dot product, such as mf.')
    from scipy import sparse

    # A curve is carried on past its ends. Flat ends keep a rank beyond 0 or 1 among the times seen.
    levels = np.pad(np.linspace(0, 1, _STEPS + 1), 1, mode="edge")
    times = np.split(data.label[np.argsort(group, kind="stable")], np.bincount(group).cumsum()[:-1])
    knots = np.array([np.quantile(each, levels) for each in times])
    rows = sparse.csr_array((np.ones(len(group)), (data.rows.item, group)), (data.counts[1], len(knots)))
    shown = rows.sum(axis=1)[:, None]
    curves = np.where(shown > 0, rows @ knots / np.maximum(shown, 1), np.quantile(data.label, levels))
    users, items = vectors_of(solution)
    users *= _STEPS / (_STEPS + 2)
    users[:, 0] += 1 / (_STEPS + 2)
    return replace(compose(data.counts, [[Dot(users, items)]], curves=curves), epochs=solution.epochs)


D2Q = Method(
    "d2q",
    "observed confounder",
    fit,
    D2qSettings,
    idea="The label is a watch time's rank among items of like length.",
    assumes="Items of every length are about equally well liked, and more liking means more watching.",
    reference="Zhan et al., KDD 2022",
    corrects="duration",
    fidelity="the score has no sigmoid and the length is not an input; ties share a mid-rank; it serves the "
    'rank, and the paper\'s watch time with predicts="watch-time"',
    needs=(DURATION,),
    kinds=("impressions",),
    target="order",
    automatic=True,
    problem="duration",
    graph="user -> watch time; item -> watch time; duration -> item; duration -> watch time",
    hints=NAIVE.hints,
)

"""Deconfounding a user's history: its mix of item groups shapes their vector, and so comes back amplified.

The part of each vector that the mix explains is replaced by that of the average mix: fully for the users
whose mix has drifted most, and not at all for the steadiest. Wang et al., KDD 2021.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.data.roles import CONFOUNDER
from recausal.methods.baselines import wmf
from recausal.methods.method import EVERY_KIND, Dial, Method
from recausal.methods.settings import EventSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.backbones.catalogue import OF_IDS
from recausal.models.composing import Dot, compose, vectors_of
from recausal.models.factors import stacked
from recausal.models.knobs import Knob
from recausal.stats.ranks import ranks_within

_BLUR = 0.01  # of one half's mix in the other's, so that a group missing from one half is not infinitely far
_RIDGE = 1.0  # in users


class DecrsSettings(EventSettings):
    adjustment: Annotated[float, Field(ge=0, le=4)] = 0.5
    drift_exponent: Annotated[float, Field(ge=0, le=4), Tuned(0.1, 1)] = 0.3


def shares(user: np.ndarray, group: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """Each user's mix of groups; zeros for a user without rows."""
    counts = np.bincount(user.astype(np.int64) * shape[1] + group, minlength=np.prod(shape)).reshape(shape)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def drift(user: np.ndarray, group: np.ndarray, time: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """The symmetric divergence between the halves of each history, from 0 for the least to 1 for the most."""
    from scipy.special import rel_entr

    late = ranks_within(user, time) > 0.5  # rows of one moment stay together
    first, second = (shares(user[half], group[half], shape) for half in (~late, late))
    blur = _BLUR * (first - second)
    moved = (rel_entr(first, second + blur) + rel_entr(second, first - blur)).sum(axis=1)
    if not (known := second.any(axis=1)).any():
        return np.zeros(shape[0])
    return np.where(known, (moved - moved[known].min()) / (np.ptp(moved[known]) or 1.0), 0.0)


def fit(data: TrainingSet, settings: DecrsSettings) -> Fit:
    plain, liked, codes = wmf.fit(data, settings).solution, data.liked[data.logged], data.column(CONFOUNDER)
    (users, items), rows = vectors_of(plain), data.rows.take(data.logged).take(liked)
    assert rows.time is not None
    group, shape = codes[liked], (rows.user_count, int(codes.max()) + 1)
    mix = shares(rows.user, group, shape)
    active = mix.sum(axis=1) > 0
    lean = (mix - mix.sum(axis=0) / max(active.sum(), 1)) * active[:, None]
    of_groups = np.linalg.solve(lean.T @ lean + _RIDGE * np.eye(shape[1]), lean.T @ users)
    weight = drift(rows.user, group, rows.time, shape) ** settings.drift_exponent
    solution = compose(
        data.counts,
        [[Dot(users, items)], [Dot(-weight[:, None] * lean, items @ of_groups.T)]],
        knob=Knob.on_users(settings.adjustment, width := users.shape[1], width + shape[1]),
    )

    def widened(weights: np.ndarray | None, into: np.ndarray) -> np.ndarray | None:
        return None if weights is None else stacked(weights[:, :width], weights[:, :width] @ into.T)

    return Fit(
        replace(
            solution,
            epochs=plain.epochs,
            user_feature_weights=widened(plain.user_feature_weights, np.zeros_like(of_groups)),
            item_feature_weights=widened(plain.item_feature_weights, of_groups),
        )
    )


DECRS = Method(
    "decrs",
    "observed confounder",
    fit,
    DecrsSettings,
    idea="What a user's past mix of item groups explains is taken out of their vector.",
    assumes="A user whose mix of item groups has been changing does not want more of their past mix.",
    reference="Wang et al., KDD 2021",
    corrects="amplified habits",
    fidelity="one wmf fit, not two FMs; the mix's part in a user's vector is found by regression, since the "
    "paper's constant input only renames that vector; scores are blended without a sigmoid",
    needs=(CONFOUNDER, "time"),
    kinds=EVERY_KIND,
    target="order",
    backbones=OF_IDS,
    automatic=True,
    problem="confounder",
    knob=Dial(
        "adjustment",
        "how much of a drifting user's lean towards their past groups is taken out",
        (0, 0.25, 0.5, 0.75, 1.0, 1.25, 1.5),
    ),
    graph="past mix -> user -> click; past mix -> group taste -> click; user -> group taste; item -> click",
    hints=wmf.WMF.hints,
)

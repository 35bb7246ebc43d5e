"""`wmf` for what comes next: a user's later events count for more, and so do items on the rise.

Corrects staleness, if tastes and fashions drift. It does by least squares what `pda` and `tide` do with
recent popularity. Fading weights are after Ding and Li, CIKM 2005.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.methods.method import Dial, Method
from recausal.methods.settings import EventSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.composing import with_item_gate
from recausal.models.fading import FadingLoss, ages
from recausal.models.knobs import Knob
from recausal.models.objective import Rows

_PRIOR_EVENTS = 1.0


class RecentSettings(EventSettings):
    # A user's last event adds about exp(decay) times the confidence of their first.
    decay: Annotated[float, Field(ge=0, le=50), Tuned(0, 8, log=False)] = 2.5
    # The share of the log over which an event's part in its item's recent popularity falls by a factor of e.
    memory: Annotated[float, Field(ge=1e-3, le=10), Tuned(0.02, 0.4)] = 0.1
    trend: Annotated[float, Field(ge=-2, le=4)] = 0.3


def _later_share(rows: Rows) -> np.ndarray:
    if rows.time is None:
        return np.zeros(len(rows))
    _, moment, counts = np.unique(rows.time, return_inverse=True, return_counts=True)
    return (1 - counts.cumsum() / len(rows))[moment]


def _lately(rows: Rows, age: np.ndarray, memory: float) -> np.ndarray:
    """Each item's share of the recent pairs. A pair's rows share its weight, as a habit is no rise."""
    weight = np.exp(-age / memory)
    if not rows.opens_cell.all():
        cell = rows.opens_cell.cumsum()
        weight /= np.bincount(cell)[cell]
    faded = np.bincount(rows.item, weight, rows.item_count)
    return faded / faded.sum()


def _rise(lately: np.ndarray, counts: np.ndarray, memory: float) -> np.ndarray:
    """The logarithm of recent events over those due at an item's usual rate, both smoothed."""
    return np.log((memory * counts.sum() * lately + _PRIOR_EVENTS) / (memory * counts + _PRIOR_EVENTS))


def carried(knob: Knob, memory: float, before: np.ndarray, now: np.ndarray, new: Rows) -> Knob:
    """The knob after the `new` pairs, which took the items' numbers of users from `before` to `now`."""
    assert knob.log_gate is not None
    if not len(new):
        return knob
    gate = np.pad(knob.log_gate, (0, len(before) - len(knob.log_gate)))
    earlier = np.maximum(np.exp(gate) * (memory * before + _PRIOR_EVENTS) - _PRIOR_EVENTS, 0)
    share = len(new) / (before.sum() + len(new))
    left = np.exp(-share / memory)
    lately = left * earlier / earlier.sum() + (1 - left) * _lately(new, share * _later_share(new), memory)
    return replace(knob, log_gate=_rise(lately, now, memory).astype(np.float32))


def fit(data: TrainingSet, settings: RecentSettings) -> Fit:
    rows, loss = data.rows, FadingLoss(confidence=settings.confidence, decay=settings.decay)
    objective = loss.objective(rows, data.outcome, age=data.remembered("own age", lambda: ages(rows)))
    lately = _lately(rows, data.remembered("age", lambda: _later_share(rows)), settings.memory)
    rise = _rise(lately, rows.cells_per_item, settings.memory)
    return Fit(with_item_gate(data.solve(objective, settings), settings.trend, rise), loss)


RECENT = Method(
    "recent",
    "baseline",
    fit,
    RecentSettings,
    idea="A user's later events count for more, and so do items on the rise.",
    assumes="What a user did last, and what everyone took lately, say most about what comes next.",
    reference="after Ding and Li, CIKM 2005",
    corrects="staleness",
    fidelity="this library's own recipe: confidence in wmf fades with an event's place in its user's "
    "history, not with the clock, and scores are multiplied by a power of the item's rise in popularity",
    needs=("time",),
    kinds=("events",),
    target="order",
    backbones=("mf",),
    automatic=True,
    problem="nothing",
    knob=Dial(
        "trend", "the power of an item's recent rise that scores are multiplied by", (0, 0.2, 0.4, 0.8)
    ),
    hints=({"decay": 5.0}, {"decay": 0.5}),
)
METHODS = (RECENT,)

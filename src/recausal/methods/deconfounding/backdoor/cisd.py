"""A row's sentiment scales its rating, so kind users and kindly reviewed items look like better matches.

Training fits match times the row's own sentiment, which leaves the match free of it. Serving may bring back
the sentiment to be expected of the item. He et al., CIKM 2022.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.data.roles import CONFOUNDER
from recausal.methods.method import Dial, Method
from recausal.methods.settings import BiasedSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.composing import Dot, compose, vectors_of
from recausal.models.knobs import Knob
from recausal.models.objective import Objective, Rows

_PRIOR_ROWS = 5


class CisdSettings(BiasedSettings):
    sentiment_power: Annotated[float, Field(ge=0, le=2), Tuned(0.3, 1.3, log=False)] = 1.0
    keep_sentiment: Annotated[float, Field(ge=-2, le=2)] = 0.0


def typical(owner: np.ndarray, ratio: np.ndarray, count: int = 0) -> np.ndarray:
    """Each owner's mean `ratio`, shrunk towards 1."""
    return (np.bincount(owner, ratio, count) + _PRIOR_ROWS) / (np.bincount(owner, None, count) + _PRIOR_ROWS)


def gates_of(sentiment: np.ndarray, outcome: np.ndarray, power: float) -> np.ndarray:
    """By how much each row's sentiment multiplies its outcome above the lowest. Their mean is 1."""
    if not (height := outcome - outcome.min()).any():
        return np.ones(len(outcome))
    gate = typical(sentiment, height / height.mean())[sentiment] ** power
    return gate / gate.mean()


def deconfounded(rows: Rows, outcome: np.ndarray, gate: np.ndarray) -> Objective:
    """The squared error of `lowest + gate * (score - lowest)`."""
    lowest = outcome.min()
    return Objective(rows, lowest + (outcome - lowest) / gate, gate**2)


def fit(data: TrainingSet, settings: CisdSettings) -> Fit:
    rows, outcome, lowest = data.rows, data.label, float(data.label.min())
    gate = gates_of(data.column(CONFOUNDER), outcome, settings.sentiment_power)
    users, items = vectors_of(data.solve(deconfounded(rows, outcome, gate), settings))
    users[:, 0] -= lowest  # the lane of the users' biases
    expected = typical(rows.item, gate, rows.item_count)
    knob = Knob.on_items(settings.keep_sentiment, 0, users.shape[1], np.log(expected))
    return Fit(compose(data.counts, [[Dot(users, items)], [Dot(1.0, lowest)]], knob=knob))


CISD = Method(
    "cisd",
    "observed confounder",
    fit,
    CisdSettings,
    idea="A row's sentiment is divided out of its rating.",
    assumes="The confounder multiplies the outcome, and is a mood or manner that the match does not cause.",
    reference="He et al., CIKM 2022",
    corrects="a confounder",
    fidelity=(
        "a reduction, from the abstract alone: deconfounded training and an adjustment when serving, whose "
        "product form is this library's choice; the confounder's levels stand for the polarity of review "
        "text, each scaling by its mean outcome; factors by least squares, and no text is read; only "
        "the item's sentiment can be put back, as the user's changes no order"
    ),
    needs=(CONFOUNDER,),
    backbones=("mf",),
    problem="confounder",
    knob=Dial(
        "keep_sentiment", "the power of an item's usual sentiment that is put back", (0, 0.25, 0.5, 0.75, 1)
    ),
    graph="sentiment -> user -> rating; sentiment -> item -> rating; sentiment -> rating",
)

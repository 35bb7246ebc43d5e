"""Where an item was located, such as its shelf, seeps into its vector. Split that off, and try it everywhere.

An item's vector is a part that its locations explain, plus content that is uncorrelated with them. Content is
served with the average of all locations' parts. Yang et al., SIGIR 2021.
"""

from typing import Annotated

import numpy as np
from pydantic import Field
from scipy import sparse

from recausal.data.roles import CONFOUNDER
from recausal.methods.deconfounding.backdoor.regression import regress
from recausal.methods.method import Dial, Method
from recausal.methods.settings import BiasedSettings
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.composing import Dot, compose, vectors_of
from recausal.models.knobs import Knob
from recausal.models.objective import Objective

_PRIOR = 1.0  # items or rows; it keeps a location of very few from being credited with all that they are
_BACKFITS = 8


class DcmSettings(BiasedSettings):
    keep_location: Annotated[float, Field(ge=-2, le=2)] = 0.0


def shares_of(item: np.ndarray, location: np.ndarray, item_count: int) -> sparse.csr_array:
    """Each item's share of rows in each location."""
    return sparse.csr_array((1 / np.bincount(item)[item], (item, location)), (item_count, location.max() + 1))


def moved(
    outcome: np.ndarray, item: np.ndarray, location: np.ndarray, shares: sparse.csr_array
) -> np.ndarray:
    """What each row owes to being elsewhere than its item usually is. No item's vector could hold that."""
    within = outcome - np.bincount(item, outcome)[item] / np.bincount(item)[item]
    effect, rows, owed = np.zeros(shares.shape[1]), np.bincount(location), np.zeros(len(item))
    for _ in range(_BACKFITS):
        effect += (np.bincount(location, within - owed) - _PRIOR * effect) / (rows + _PRIOR)
        owed = effect[location] - (shares @ effect)[item]
    return owed


def split(items: np.ndarray, shares: sparse.csr_array) -> tuple[np.ndarray, np.ndarray]:
    """Each item's content at the average location, and how its own locations differ from that average."""
    of_location = regress(shares, items - items.mean(axis=0), _PRIOR)
    own = shares @ (of_location - of_location.mean(axis=0))
    return items - own, own


def fit(data: TrainingSet, settings: DcmSettings) -> Fit:
    item, location = data.rows.item, np.unique(data.column(CONFOUNDER), return_inverse=True)[1]
    shares = shares_of(item, location, data.rows.item_count)
    label = data.label - moved(data.label, item, location, shares)
    users, items = vectors_of(data.solve(Objective(data.rows, label), settings))
    content, own = split(items, shares)
    axes = np.linalg.eigh(own.T @ own)[1][:, -shares.shape[1] :]  # a few locations need only as few lanes
    knob = Knob.on_users(settings.keep_location, 0, axes.shape[1])
    return Fit(compose(data.counts, [[Dot(users @ axes, own @ axes)], [Dot(users, content)]], knob=knob))


DCM = Method(
    "dcm",
    "observed confounder",
    fit,
    DcmSettings,
    idea="An item's content is served at the average location.",
    assumes="Items of one location are, on average, as good for each user as those of any other.",
    reference="Yang et al., SIGIR 2021",
    corrects="a confounder",
    fidelity=(
        "a reduction of a video retrieval model, from the abstract and the authors' code: users stand for "
        "queries, items for moments and the confounder for location; a regression after the fit replaces the "
        "reconstruction and distance-correlation losses, so only linear dependence goes; locations are "
        "averaged evenly when serving, not by attention in training too; keep_location is that code's eta"
    ),
    needs=(CONFOUNDER,),
    backbones=("mf",),
    problem="confounder",
    knob=Dial("keep_location", "the share of an item's own location that is kept", (0, 0.25, 0.5, 0.75, 1)),
    graph="location -> item -> outcome; location -> outcome; user -> outcome",
)

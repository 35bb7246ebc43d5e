"""Debiased multiple-semantics labels: several readings of a watch time, each within its length group.

They are a percentile that is finer at the top, an effective view, and a long view. Zhang et al., CIKM 2023.
"""

from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.methods.deconfounding.observed.d2q import D2Q, LengthSettings, groups_of
from recausal.methods.settings import Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.objective import Objective
from recausal.stats.ranks import ranks_within

_EFFECTIVE, _LONG = 0.5, 0.75


class DmlSettings(LengthSettings):
    bins: Annotated[int, Field(ge=2, le=100_000)] = 20
    taper: Annotated[float, Field(ge=1, le=10)] = 2.0  # at 1, every bin has the same share of the rows
    view_weight: Annotated[float, Field(ge=0, le=1), Tuned(0, 1, log=False)] = 0.3


def labels(rank: np.ndarray, settings: DmlSettings) -> np.ndarray:
    """The mix of labels to serve. Under squared loss, the best guess of a mix is the mix of the guesses."""
    tops = 1 - np.linspace(1, 0, settings.bins + 1)[1:] ** settings.taper
    views = ((rank >= _EFFECTIVE) * 1.0 + (rank >= _LONG)) / 2
    return (1 - settings.view_weight) * tops[tops.searchsorted(rank)] + settings.view_weight * views


def fit(data: TrainingSet, settings: DmlSettings) -> Fit:
    rank = ranks_within(groups_of(data, settings), data.label)
    return Fit(data.solve(Objective(data.rows, labels(rank, settings)), settings))


DML = replace(
    D2Q,
    name="dml",
    fit=fit,
    settings=DmlSettings,
    idea="The label mixes a percentile, an effective view and a long view, each within a length group.",
    reference="Zhang et al., CIKM 2023",
    fidelity="one squared-loss fit to a mix of the labels, not a head for each; the bins' shares are our "
    "own; labels are grouped by length only, not by user or item too",
)

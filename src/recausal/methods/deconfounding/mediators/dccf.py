"""Deconfounded causal collaborative filtering: keep an item's features, and average its id over other items'.

An id stands for whatever promoted the item too. The front-door sum runs over ids, weighted by their exposure,
while the features stay the item's own. Xu et al., TORS 2023.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.baselines.naive import NAIVE
from recausal.methods.baselines.wmf import WMF
from recausal.methods.settings import Settings, Tuned, joined
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.factors import blank_vectors, stacked
from recausal.models.solution import Solution


class FrontDoorSettings(Settings):
    # The paper sums over the item itself and ten others.
    own_share: Annotated[float, Field(ge=0, le=1), Tuned(0, 1, log=False)] = 0.09


def through_features(fitted: Solution, features: Any, exposure: np.ndarray, own_share: float) -> Solution:
    """An item's vector is what its features give, plus its id's. Ids give way to their mean by exposure."""
    model = fitted.factors
    blank = blank_vectors(1, 1, fitted.rank, model.biases)[1]
    of_id = model.items - features @ fitted.item_feature_weights - blank
    usual = np.average(of_id, axis=0, weights=exposure)
    items = model.items + (1 - own_share) * (usual - of_id)
    return replace(
        fitted,
        factors=replace(model, items=stacked(items)),
        item_feature_base=stacked(blank + (1 - own_share) * usual),
    )


def fit(data: TrainingSet, settings: Any, plain: Callable[[TrainingSet, Any], Fit]) -> Fit:
    exposure = np.bincount(data.rows.item[data.logged], minlength=data.rows.item_count)
    fitted = plain(data, settings).solution
    return Fit(through_features(fitted, data.propensities.item_matrix, exposure, settings.own_share))


METHODS = tuple(
    replace(
        plain,
        name="dccf",
        family="mediator",
        fit=partial(fit, plain=plain.fit),
        settings=joined("DccfSettings", (FrontDoorSettings, plain.settings)),
        idea="An item's features are kept, and its id is averaged over.",
        assumes="An item pleases only through its features, and what promotes it is unrelated to them.",
        reference="Xu et al., TORS 2023",
        corrects="a hidden cause of both exposure and response",
        fidelity="a reduction by least squares: id and features add, with no network or noise; the sum over "
        "ids is exact, weighted by logged rows for all users alike, and taken only when serving",
        needs=("item_features",),
        kinds=kinds,
        backbones=("mf",),
        automatic=False,
        hints=({"own_share": 1.0}, *plain.hints),
        graph="hidden -> item -> features -> response; hidden -> response; user -> item; user -> response",
    )
    for plain, kinds in ((NAIVE, NAIVE.kinds), (WMF, ("events",)))
)

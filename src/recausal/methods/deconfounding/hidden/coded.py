"""A code for each user's exposures stands in for their hidden confounders, and each item responds to it.

Deep-Deconf: Zhu, Yi, Xie and Chen, 2022. Exposures alone do not pin the code down, so iDCF lets proxies of
the confounder, the user's features, set its prior: Zhang et al., KDD 2023.
"""

from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from recausal.methods.deconfounding.hidden.outcome import (
    SubstituteSettings,
    exposures,
    fit_outcome,
    item_responses,
)
from recausal.methods.method import Method
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.backbones.catalogue import DOT_PRODUCTS


class CodeSettings(SubstituteSettings):
    exposure_epochs: Annotated[int, Field(ge=1, le=10_000)] = 30


def codes(data: TrainingSet, settings: Any, *, proxies: bool) -> np.ndarray:
    from recausal.methods.deconfounding.hidden.autoencoder import fit_codes

    given = settings.confounders, settings.exposure_epochs, settings.device
    return data.remembered(
        ("code", proxies, *given), lambda: fit_codes(data, exposures(data), *given, proxies=proxies)
    )


def fit(data: TrainingSet, settings: CodeSettings, *, proxies: bool) -> Fit:
    code = codes(data, settings, proxies=proxies)
    return fit_outcome(data, settings, item_responses(data.rows, code, settings.confounder_regularization))


DEEP_DECONF = Method(
    "deep-deconf",
    "hidden confounder",
    partial(fit, proxies=False),
    CodeSettings,
    "What drives both exposure and outcomes acts on many of a user's items, so it shows in what they met.",
    "Zhu et al., 2022",
    idea="A code of each user's exposures stands in for the hidden confounder.",
    corrects="hidden confounders",
    fidelity="the outcome model is the backbone with squared loss on the logged rows (by least squares on "
    "mf), not a second, multinomial autoencoder; the exposure model has a hidden layer in its encoder, "
    "offsets for activity and popularity, and ridges in place of dropout",
    backbones=DOT_PRODUCTS,
    solver="gradient",
    graph="hidden -> exposure -> outcome; hidden -> outcome; user features -> outcome",
)
IDCF = replace(
    DEEP_DECONF,
    name="idcf",
    fit=partial(fit, proxies=True),
    idea="A code of each user's exposures, with a prior from their features, stands in for the confounder.",
    assumes="User features vary enough with the hidden confounder, and bear on exposure only through it.",
    reference="Zhang et al., KDD 2023",
    fidelity="the prior and the decoder are linear, with ridges, and offsets for activity and popularity; "
    "the outcome model reads the posterior mean, not ten draws, and the features too, and is fitted by "
    "least squares on mf",
    needs=("user_features",),
    graph="hidden -> exposure -> outcome; hidden -> outcome; hidden -> user features",
)

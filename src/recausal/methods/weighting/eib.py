"""Error imputation: cells with no row are fitted too, to one imputed outcome.

Corrects selection, if that outcome is about right. When people log what they like, it also lets
the model learn from what they passed over. Steck, KDD 2010; named in Wang et al., ICML 2019.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.methods.method import Fit, Method, TrainingSet
from recausal.methods.settings import BiasedSettings, Tuned, WeightingSettings
from recausal.models.row_loss import RowLoss
from recausal.propensity.weights import DEFAULT_CLIP


class EibSettings(WeightingSettings, BiasedSettings):
    clip: Annotated[float, Field(ge=0, le=1)] = DEFAULT_CLIP  # only moves the mean, so it is not tuned
    # The imputed cells' share of all weight. A cell never outweighs a row; 1 makes them equal.
    imputed_share: Annotated[float, Field(gt=0, le=1), Tuned(0.02, 0.95)] = 0.3
    # The imputed outcome is the weighted mean outcome, plus this many standard deviations.
    imputed_shift: Annotated[float, Field(ge=-100, le=100), Tuned(-1.5, 0.5, log=False)] = 0.0


def fit(data: TrainingSet, settings: EibSettings) -> Fit:
    assert data.outcome is not None
    weights = data.weights(settings)
    mean = np.average(data.outcome, weights=data.per_row(weights.values))
    share, missing = settings.imputed_share, data.rows.cell_count - np.count_nonzero(data.rows.opens_cell)
    loss = RowLoss(
        cell_weight=share * len(data.rows) / max((1 - share) * missing, share * len(data.rows)),
        pseudo_label=mean + settings.imputed_shift * data.outcome.std(),
    )
    return data.fit(loss, settings)


EIB = Method(
    "eib",
    "weighting",
    fit,
    EibSettings,
    assumes="One imputed outcome stands in well for the pairs that were not logged.",
    reference="Steck, KDD 2010; Wang et al., ICML 2019",
    fidelity="Steck's tuned imputed weight and value; imputed_share=1 is the estimator of Wang et al.",
)

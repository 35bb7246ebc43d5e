"""Error imputation: cells with no row are fitted too, to one imputed outcome.

Corrects selection, if that outcome is about right. When people log what they like, it also lets
the model learn from what they passed over. Steck, KDD 2010; named in Wang et al., ICML 2019.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.methods.method import Method
from recausal.methods.settings import BiasedSettings, Tuned, WeightingSettings
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.row_loss import RowLoss
from recausal.propensity.weights import DEFAULT_CLIP


class EibSettings(WeightingSettings, BiasedSettings):
    clip: Annotated[float, Field(ge=0, le=1)] = DEFAULT_CLIP  # only moves the mean, so it is not tuned
    # The imputed cells' share of all weight. At 1, a cell weighs as much as a row.
    imputed_share: Annotated[float, Field(gt=0, le=1), Tuned(0.02, 0.95)] = 0.3
    # Above 0, a missing cell says more if its user is active and its item popular (He et al., SIGIR 2016).
    imputed_focus: Annotated[float, Field(ge=0, le=1), Tuned(0, 1, log=False)] = 0.0
    # The imputed outcome is the weighted mean outcome, plus this many standard deviations.
    imputed_shift: Annotated[float, Field(ge=-100, le=100), Tuned(-1.5, 0.5, log=False)] = 0.0


def fit(data: TrainingSet, settings: EibSettings) -> Fit:
    weights = data.weights(settings)
    mean = np.average(data.label, weights=data.per_row(weights.values))
    rows, share, focus = data.rows, settings.imputed_share, settings.imputed_focus
    by_user, by_item = (rows.cells_per_user + 1.0) ** focus, (rows.cells_per_item + 1.0) ** focus
    logged = np.sum(by_user[rows.user] * by_item[rows.item], where=rows.opens_cell)
    missing = by_user.sum() * by_item.sum() - logged
    # At most, the average missing cell weighs as much as a row.
    total = min(share * len(rows) / max(1 - share, 1e-300), rows.cell_count - rows.cells_per_user.sum())
    loss = RowLoss(
        cell_weight=total / missing if total > 0 else 0.0,
        cell_exponent=focus,
        pseudo_label=mean + settings.imputed_shift * data.label.std(),
    )
    return data.fit(loss, settings)


EIB = Method(
    "eib",
    "weighting",
    fit,
    EibSettings,
    idea="Cells with no row are fitted too, to one imputed outcome.",
    assumes="One imputed outcome stands in well for the pairs that were not logged.",
    reference="Steck, KDD 2010; Wang et al., ICML 2019",
    fidelity="Steck's tuned imputed weight and value; imputed_share=1 is the estimator of Wang et al.",
    automatic=True,
    hints=(
        {"imputed_share": 0.2, "imputed_focus": 0.5, "imputed_shift": -0.5},
        {"imputed_share": 0.06, "imputed_focus": 0.5, "imputed_shift": -0.5},
    ),
)
METHODS = (EIB,)

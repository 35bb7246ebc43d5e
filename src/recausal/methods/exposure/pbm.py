"""Position-based model: a click is a look times an appeal, and looks depend on the position alone.

The appeal is fitted to `click / examination`. Scores are click rates at an average position.
Wang et al., WSDM 2018.

That alone discards what the ranker knew, which the plain model gets for free with the bias. So each row also
counts `ranker_weight` average rows of the appeal that its pair's usual position suggests.
"""

from typing import Annotated

import numpy as np
from pydantic import Field

from recausal.data.roles import POSITION
from recausal.methods.method import Method
from recausal.methods.settings import BiasedSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.objective import Objective, Rows
from recausal.models.row_loss import RowLoss


class PbmSettings(BiasedSettings):
    ranker_weight: Annotated[float, Field(ge=0, le=1e6), Tuned(0.1, 20)] = 3.0


def objective(
    rows: Rows, click: np.ndarray, examined: np.ndarray, opinion: np.ndarray | float, trust: float
) -> Objective:
    """A click's variance grows with its examination, so the weight is that, and not its square."""
    return Objective(rows, (click + trust * opinion) / (examined + trust), examined + trust)


def rankers_opinion(data: TrainingSet, examined: np.ndarray, settings: PbmSettings) -> np.ndarray:
    """Factors fitted to the positions give the order. The clicks give only the level and the slope."""
    rows, position = data.rows, data.propensities.log.position
    assert position is not None
    placements = Objective(
        rows.take(np.arange(data.logged_count)), np.log1p(position[data.kept] - position.min())
    )
    place = data.nuisance(placements, settings, share=0.5).factors.score(rows.user, rows.item)
    place = place - np.average(place, weights=examined)
    spread = examined @ place**2
    slope = data.label @ place / spread if spread else 0.0
    return data.label.sum() / examined.sum() + slope * place


def fit(data: TrainingSet, settings: PbmSettings) -> Fit:
    if not data.propensities.examination.matters:
        return data.fit(RowLoss(), settings)
    examined, trust = data.per_row(data.propensities.examined[data.kept]), settings.ranker_weight
    opinion = rankers_opinion(data, examined, settings) if trust else 0.0
    return Fit(data.solve(objective(data.rows, data.label, examined, opinion, trust), settings))


PBM = Method(
    "pbm",
    "exposure",
    fit,
    PbmSettings,
    "Whether an item is looked at depends on its position and context alone, and items change position.",
    "Joachims et al., WSDM 2017; Wang et al., WSDM 2018; Qin et al., KDD 2020",
    idea="Clicks are divided by the chance that their position was looked at.",
    corrects="position",
    fidelity="the curve comes from moves that taste does not explain, not from EM; rows weigh their "
    "examination; the ranker's own order is a prior, unless ranker_weight=0",
    needs=(POSITION,),
    automatic=True,
    problem="position",
    # Position bias spreads the plain model's scores, so its tuned ridge is far too strong a start.
    hints=(
        {"ranker_weight": 8, "factors": 10, "regularization": 0.35, "regularization_exponent": 0.7},
        {"ranker_weight": 0.2, "factors": 4, "regularization": 0.35, "regularization_exponent": 0.7},
    ),
)
METHODS = (PBM,)

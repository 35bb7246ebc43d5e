"""Label distillation: a teacher that saw only the random sample adjusts what the log teaches.

"refine" adds the teacher's opinion to each logged label; "bridge" fits all cells to the teacher, lightly.
Corrects selection, as far as the teacher is right. Liu et al., SIGIR 2020.
"""

from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from recausal.methods.method import Method
from recausal.methods.random_sample.autodebias import ASSUMES
from recausal.methods.settings import Among, BiasedSettings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.objective import Objective
from recausal.models.row_loss import RowLoss


class KdSettings(BiasedSettings):
    variant: Annotated[Literal["refine", "bridge"], Among(("refine", "bridge"))] = "refine"
    teaching: Annotated[float, Field(ge=0, le=1e3), Tuned(0.02, 2)] = 0.3


def refined(label: np.ndarray, opinion: np.ndarray, teaching: float) -> np.ndarray:
    """The opinion is stretched over half the labels' range, and centred so that they keep their level."""
    if np.ptp(opinion) <= 1e-6 * np.ptp(label):
        return label
    return label + teaching * np.ptp(label) / 2 * (opinion - opinion.mean()) / np.ptp(opinion)


def fit(data: TrainingSet, settings: KdSettings) -> Fit:
    rows, label = data.rows, data.label
    teacher = data.nuisance(Objective(rows.take(data.random), label[data.random]), settings).factors
    if settings.variant == "bridge":
        objective = Objective(rows, label, 1.0, 0.0, teacher, settings.teaching * len(rows) / rows.cell_count)
    else:
        opinion = teacher.score(rows.user[data.logged], rows.item[data.logged])
        objective = Objective(
            rows, np.append(refined(label[data.logged], opinion, settings.teaching), label[data.random])
        )
    return Fit(data.solve(objective, settings), RowLoss())


KD_LABEL = Method(
    "kd-label",
    "random sample",
    fit,
    KdSettings,
    ASSUMES,
    "Liu et al., SIGIR 2020",
    idea="A teacher that saw only the random sample adjusts the labels, or labels all cells.",
    fidelity=(
        "the teacher is rescaled over the whole log, not each batch, and centred; the student sees the "
        "random rows"
    ),
    needs=("random",),
    hints=({"variant": "bridge"}, {"variant": "bridge", "teaching": 1.0}),
)
METHODS = (KD_LABEL,)

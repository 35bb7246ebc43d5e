"""Factors and biases fitted to the logged outcomes: the plain model. Corrects nothing.

Koren, Bell and Volinsky, IEEE Computer 2009.
"""

from recausal.methods.method import Method
from recausal.methods.settings import BiasedSettings
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.row_loss import RowLoss


def fit(data: TrainingSet, settings: BiasedSettings) -> Fit:
    return data.fit(RowLoss(), settings)


NAIVE = Method(
    "naive",
    "baseline",
    fit,
    BiasedSettings,
    idea="Factors and biases are fitted to the logged outcomes.",
    assumes="Logged pairs are like the pairs that were not logged.",
    reference="Koren, Bell and Volinsky, IEEE Computer 2009",
    corrects="nothing",
    automatic=True,
    # Few factors lightly shrunk, or many shrunk hard: the way from one to the other is uphill.
    hints=(
        {"factors": 4, "regularization": 0.25},
        {"factors": 10, "regularization": 0.4},
        {"regularization": 0.75},
        {"regularization": 1.1, "feature_regularization": 3},
    ),
)
METHODS = (NAIVE,)

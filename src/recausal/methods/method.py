"""What a method is given, what it returns, and how it describes itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from recausal.methods.settings import BiasedSettings, FactorSettings, Settings, WeightingSettings
from recausal.models.objective import Objective, Rows
from recausal.models.row_loss import RowLoss
from recausal.models.seen import Seen
from recausal.models.solution import Solution
from recausal.propensity.weights import Propensities, Weights

if TYPE_CHECKING:
    from recausal.models.side import SideFeatures

OUTCOME_KINDS = ("ratings", "impressions")


@dataclass(frozen=True)
class TrainingSet:
    """Rows to fit: the `kept` rows of the log, then the last `random_count` from the random sample."""

    rows: Rows
    outcome: np.ndarray | None  # for events, how many each row stands for
    random_count: int
    propensities: Propensities
    kept: np.ndarray | slice
    user_features: "SideFeatures | None"
    item_features: "SideFeatures | None"
    seed: int
    _estimates: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def logged_count(self) -> int:
        return len(self.rows) - self.random_count

    @property
    def kind(self) -> str:
        return self.propensities.log.kind

    @cached_property
    def consumed(self) -> Seen:
        return Seen.consumed(self.rows, self.outcome, self.kind)

    def weights(self, settings: WeightingSettings) -> Weights:
        """Inverse-propensity weights of the logged rows."""
        random_outcome = None if self.outcome is None else self.outcome[self.logged_count :]
        model = self.propensities.resolve(settings.propensity_model)
        if model not in self._estimates:
            self._estimates[model] = self.propensities.of(model, self.kept, random_outcome)
        return Weights.inverting(self._estimates[model], model, settings.clip)

    def per_row(self, logged: np.ndarray, random: float = 1.0) -> np.ndarray:
        """Values for the logged rows, carried on over the random rows, which need no correction."""
        return np.pad(logged, (0, self.random_count), constant_values=random) if self.random_count else logged

    def solve(self, objective: Objective, settings: FactorSettings, **changes: Any) -> Solution:
        from recausal.models.least_squares import solve

        given = settings.model_dump(include=set(BiasedSettings.model_fields))
        features: dict[str, Any] = {
            "user_features": self.user_features,
            "item_features": self.item_features,
            "seed": self.seed,
        }
        return solve(objective, **given | features | changes)

    def fit(self, loss: RowLoss, settings: FactorSettings, weights: Weights | None = None) -> "Fit":
        """Minimise `loss` over these rows."""
        weight = 1.0 if weights is None else self.per_row(weights.values)
        return Fit(self.solve(loss.objective(self.rows, self.outcome, weight), settings), loss, weights)


@dataclass(frozen=True)
class Fit:
    solution: Solution
    loss: RowLoss | None  # how to solve for a new user; None if every user is the same
    weights: Weights | None = None


@dataclass(frozen=True)
class Method:
    name: str
    family: str
    fit: Callable[[TrainingSet, Any], Fit]
    settings: type[Settings]
    assumes: str
    reference: str
    fidelity: str = "follows the paper"
    needs: str = "user, item, outcome"
    kinds: tuple[str, ...] = OUTCOME_KINDS
    predicts_outcome: bool = True
    backbones: tuple[str, ...] = ("mf",)
    hints: tuple[Mapping[str, Any], ...] = ()  # settings that often do well, tried first in tuning

    def configured(self, values: Mapping[str, Any]) -> Settings:
        """The default settings, changed by those of `values` that this method has."""
        return self.settings(
            **{key: value for key, value in values.items() if key in self.settings.model_fields}
        )

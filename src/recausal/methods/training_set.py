"""What a method is given: the rows, and the solvers to fit them with."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from recausal.errors import InputError
from recausal.methods.settings import FactorSettings, GradientSettings, WeightingSettings
from recausal.models.checkpoints import Checkpoints
from recausal.models.factors import Factors
from recausal.models.objective import Objective, Rows
from recausal.models.row_loss import RowLoss
from recausal.models.scales import Shrinkage
from recausal.models.seen import Seen
from recausal.models.solution import Solution
from recausal.models.task import Task
from recausal.propensity.weights import Propensities, Weights

if TYPE_CHECKING:
    from recausal.methods.descent import Descent
    from recausal.models.side import SideFeatures

_NUISANCE_SWEEPS = 10


@dataclass(frozen=True)
class Fit:
    """What a method's `fit` returns: the `solution` to serve, and what the report and newcomers need."""

    solution: Solution
    loss: RowLoss | None = None  # how least squares solves for a new user; without it, a regression guesses
    weights: Weights | None = None
    learned: Mapping[str, Any] = field(default_factory=dict)  # recorded beside the settings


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
    checkpoints: Checkpoints | None = None
    feature_columns: Mapping[str, list[str]] = field(default_factory=dict)  # by side, each feature's source
    item_categories: Sequence[int] = ()  # the item features that are categories
    monitor: Callable[[Factors], float] | None = None  # a validation loss, for stopping early
    _estimates: dict[object, np.ndarray] = field(default_factory=dict)

    @property
    def logged_count(self) -> int:
        return len(self.rows) - self.random_count

    @property
    def logged(self) -> slice:
        return slice(self.logged_count)

    @property
    def random(self) -> slice:
        return slice(self.logged_count, None)

    @property
    def kind(self) -> str:
        return self.propensities.log.kind

    @property
    def label(self) -> np.ndarray:
        """The outcome, for methods that need one."""
        assert self.outcome is not None
        return self.outcome

    @cached_property
    def liked(self) -> np.ndarray:
        """Which rows have a positive outcome, for methods that learn from nothing else."""
        liked = np.ones(len(self.rows), bool) if self.outcome is None else self.outcome > 0
        if not liked.any():
            raise InputError(
                "This method learns from positive outcomes, and there are none or too few. Try "
                "method='naive'."
            )
        return liked

    @property
    def counts(self) -> tuple[int, int]:
        """Of users and of items."""
        return self.rows.user_count, self.rows.item_count

    def column(self, role: str) -> np.ndarray:
        """A further column of the logged rows, such as the conversion."""
        return self.propensities.log.extra[role][self.kept]

    @cached_property
    def consumed(self) -> Seen:
        return Seen.consumed(self.rows, self.outcome, self.kind)

    def weights(self, settings: WeightingSettings) -> Weights:
        """Inverse-propensity weights of the logged rows."""
        random_outcome = None if self.outcome is None else self.outcome[self.random]
        model = self.propensities.resolve(settings.propensity_model)
        propensity = self.remembered(model, lambda: self.propensities.of(model, self.kept, random_outcome))
        return Weights.inverting(propensity, model, settings.clip)

    def remembered(self, key: object, fit: Callable[[], np.ndarray]) -> np.ndarray:
        """Fitted once for all the settings that tuning tries on these rows. `key` is all it depends on."""
        if key not in self._estimates:
            self._estimates[key] = fit()
        return self._estimates[key]

    def cell_weight(self, weights: Weights) -> np.ndarray | float:
        """For each user, what makes all cells together weigh as much as the logged rows."""
        rows = self.rows
        if weights.model == "logged" and self.propensities.per_round:  # a round stands for all items
            return np.bincount(rows.user[self.logged], minlength=rows.user_count) / rows.item_count
        return self.logged_count / rows.cell_count

    def per_row(self, logged: np.ndarray, random: float = 1.0) -> np.ndarray:
        """Values for the logged rows, carried on over the random rows, which need no correction."""
        return np.pad(logged, (0, self.random_count), constant_values=random) if self.random_count else logged

    def fit(self, loss: RowLoss, settings: FactorSettings, weights: Weights | None = None) -> Fit:
        """Minimise `loss` over these rows."""
        weight = 1.0 if weights is None else self.per_row(weights.values)
        return Fit(self.solve(loss.objective(self.rows, self.outcome, weight), settings), loss, weights)

    def solve(
        self,
        objective: Objective,
        settings: FactorSettings,
        start: Solution | None = None,
        share: float = 1.0,
    ) -> Solution:
        """Fit the model to be served, with the solver and backbone that the settings were made for.

        `share` of the usual sweeps or epochs is enough for a step in a longer fit.
        """
        if isinstance(settings, GradientSettings):
            return self._descent.solve(objective, settings, start, share)
        return self.nuisance(objective, settings, share, start=start)

    def nuisance(
        self, objective: Objective, settings: FactorSettings, share: float = 1.0, **changes: Any
    ) -> Solution:
        """Fit by least squares whatever the backbone, as imputers and teachers are."""
        from recausal.models.least_squares import solve

        sweeps = _NUISANCE_SWEEPS if isinstance(settings, GradientSettings) else settings.iterations
        given: dict[str, Any] = vars(shrinkage_of(settings)) | {
            "factors": settings.factors,
            "iterations": max(int(np.ceil(sweeps * share)), min(sweeps, 2)),
            "user_features": self.user_features,
            "item_features": self.item_features,
            "seed": self.seed,
        }
        return solve(objective, **given | changes)

    def descend(self, task: Task, settings: FactorSettings) -> Solution:
        """Minimise any loss. The method must declare `solver="gradient"`."""
        return self._descent.descend(task, settings)

    @cached_property
    def _descent(self) -> "Descent":
        from recausal.methods.descent import Descent

        return Descent(self)

    def watched(self, monitor: Callable[[Factors], float]) -> "TrainingSet":
        return replace(self, monitor=monitor)


def shrinkage_of(settings: FactorSettings) -> Shrinkage:
    return Shrinkage(**settings.model_dump(include={each.name for each in fields(Shrinkage)}))

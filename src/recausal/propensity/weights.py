"""Inverse-propensity weights for a log, or for any part of it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import numpy as np

from recausal.data.log import Log
from recausal.data.roles import CONTEXT, TREATED
from recausal.errors import InputError
from recausal.models.objective import Rows
from recausal.models.record import WeightSummary
from recausal.propensity.chances import chance_of
from recausal.propensity.covariates import Regressor, name_of
from recausal.propensity.logistic import logistic
from recausal.propensity.naive_bayes import naive_bayes
from recausal.propensity.popularity import popularity
from recausal.propensity.raking import raked

if TYPE_CHECKING:
    from recausal.propensity.position import Examination

PropensityModel = Literal["logged", "raked", "naive-bayes", "logistic", "low-rank", "popularity"]
DEFAULT_CLIP = 0.02
Asked = TypeVar("Asked", bound=PropensityModel | Regressor)


def clipped_inverse(
    propensity: np.ndarray, clip: float, rows: np.ndarray | None = None
) -> tuple[np.ndarray, float, float]:
    """Weights with mean 1, the share that was clipped, and the mean before it was scaled.

    `clip` floors the propensities, as a share of their mean, so that it suits any density. `rows` is how
    many rows each propensity stands for, if not one.
    """
    floor = clip * np.average(propensity, weights=rows)
    inverse = 1 / np.maximum(propensity, floor)
    mean = float(np.average(inverse, weights=rows))
    return inverse / mean, float(np.average(propensity < floor, weights=rows)), mean


@dataclass(frozen=True)
class Weights:
    """One weight a row, with mean 1."""

    values: np.ndarray
    model: str
    clipped_share: float
    mean_inverse: float  # the mean weight before it was scaled to 1

    @classmethod
    def inverting(cls, propensity: np.ndarray, model: PropensityModel | Regressor, clip: float) -> "Weights":
        values, clipped_share, mean = clipped_inverse(propensity, clip)
        return cls(values.astype(np.float32), name_of(model), clipped_share, mean)

    @property
    def inverse(self) -> np.ndarray:
        """1 / propensity, on its own scale."""
        return np.maximum(self.values * self.mean_inverse, 1, dtype=np.float64)

    def changed(self, values: np.ndarray) -> "Weights":
        """Other weights for the same rows, given on the scale of `self.values`."""
        mean = float(values.mean(dtype=np.float64))
        return replace(self, values=(values / mean).astype(np.float32), mean_inverse=self.mean_inverse * mean)

    @property
    def effective_size(self) -> float:
        return len(self.values) / float(np.mean(np.square(self.values), dtype=np.float64))

    def summary(self, cell_count: int | None) -> WeightSummary:
        """`cell_count` is the number of cells that the weights should add up to, where that is known."""
        edges = np.quantile(self.values[:: max(1, len(self.values) // 200_000)], np.linspace(0, 1, 51))
        return WeightSummary(
            model=self.model,
            rows=len(self.values),
            clipped_share=self.clipped_share,
            effective_size=self.effective_size,
            total_to_cells=self.mean_inverse * len(self.values) / cell_count if cell_count else None,
            quantiles=edges.tolist(),
        )


@dataclass
class Propensities:
    """The propensity models that a log allows. Those that never see an outcome are fitted once."""

    log: Log
    has_random: bool
    user_matrix: Any = None
    item_matrix: Any = None
    seed: int = 0
    curve: "Examination | None" = None  # to use in place of this log's own
    _fitted: dict[object, np.ndarray] = field(default_factory=dict)

    @cached_property
    def rows(self) -> Rows:
        return Rows.of(self.log)

    @property
    def per_round(self) -> bool:
        """Whether the logged probabilities are of an item in a slot, not of a pair being in the log."""
        return self.log.kind == "impressions" and self.log.exposure is None

    def available(self) -> list[PropensityModel]:
        """Best first: what was logged, what a random sample shows, what the log alone suggests."""
        logged: list[PropensityModel] = ["logged"] if {"exposure", "propensity"} & set(self.log.roles) else []
        sampled: list[PropensityModel] = ["raked", "naive-bayes"] if self.has_random else []
        featured = self.user_matrix is not None or self.item_matrix is not None
        guessed: list[PropensityModel] = (
            ["logistic", "popularity"] if featured else ["popularity", "logistic"]
        )
        return [*logged, *sampled, *guessed, "low-rank"]

    def resolve(self, model: Asked | Literal["auto"]) -> Asked | PropensityModel:
        available = self.available()
        if model == "auto":
            return available[0]
        if isinstance(model, str) and model not in available:
            needs = (
                "an `exposure` or `propensity` column"
                if model == "logged"
                else "a log with outcomes and a `random` sample"
            )
            raise InputError(
                f"propensity_model={model!r} needs {needs}. This data allows: {', '.join(available)}."
            )
        return model

    def of(
        self, model: PropensityModel | Regressor, kept: np.ndarray | slice, random_outcome: np.ndarray | None
    ) -> np.ndarray:
        """Propensities of the `kept` rows of the log. Only their outcomes and `random_outcome` are read."""
        if model not in ("naive-bayes", "raked"):
            return self._outcome_free(model)[kept]
        assert self.log.outcome is not None and random_outcome is not None  # noqa: PT018
        if model == "raked":
            return raked(self.rows.take(kept), self.log.outcome[kept], random_outcome)
        density = np.count_nonzero(self.rows.opens_cell) / self.rows.cell_count
        return naive_bayes(density, self.log.outcome[kept], random_outcome)

    @cached_property
    def examination(self) -> "Examination":
        from recausal.propensity.position import examine

        return self.curve or examine(self.log, self.seed)

    @cached_property
    def examined(self) -> np.ndarray:
        """How often each row's position is looked at, relative to the average row's."""
        assert self.log.position is not None
        seen = self.examination.of(self.log.position, self.log.extra.get(CONTEXT))
        return seen / seen.mean()

    @cached_property
    def click_chance(self) -> np.ndarray:
        assert self.log.outcome is not None
        return chance_of(self.log.outcome > 0, self.rows, self.seed)

    @cached_property
    def treatment_chance(self) -> np.ndarray:
        logged = self.log.propensity
        return chance_of(self.log.extra[TREATED], self.rows, self.seed) if logged is None else logged

    def _outcome_free(self, model: str | Regressor) -> np.ndarray:
        logged = self.log.propensity if self.log.exposure is None else self.log.exposure
        if model == "logged" and logged is not None:
            return logged
        if model not in self._fitted:
            first = self.rows.opens_cell
            cells = self.rows if first.all() else self.rows.take(first)
            if model == "popularity":
                by_cell = popularity(cells)
            else:
                own = None if isinstance(model, str) else model
                matrices = self.user_matrix, self.item_matrix
                by_cell = logistic(
                    cells, *matrices, low_rank=model != "logistic", seed=self.seed, regressor=own
                )
            self._fitted[model] = by_cell if cells is self.rows else by_cell[first.cumsum() - 1]
        return self._fitted[model]

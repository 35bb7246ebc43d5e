"""One total over all cells by each estimator, with the checks that decide whether it can be told."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from recausal.data.roles import option
from recausal.evaluation.correction.exposure import SURE, Exposure
from recausal.evaluation.correction.imputer import Imputer
from recausal.evaluation.estimators import (
    ESTIMATORS,
    IMPUTER_WEIGHTS,
    CannotTell,
    Known,
    Sample,
    ips,
    parts,
    total,
)
from recausal.evaluation.influence import FEWEST_PAIRS, Influence, too_few
from recausal.evaluation.sensitivity import Stakes
from recausal.stats.intervals import effective_size

Scored = tuple[np.ndarray, np.ndarray, np.ndarray]  # users, items and scores


@dataclass(frozen=True)
class Cells:
    """All the cells that count, or each user's own random draw of them with worths raised to match."""

    scored: Scored
    worth: np.ndarray
    drawn: float = 1.0  # the share that was drawn


@dataclass
class Imputers:
    """Fitted on demand to one value per test pair, and shared by the totals of that value."""

    scored: Scored
    value: np.ndarray
    exposure: Exposure
    _fitted: dict[str, Imputer] = field(default_factory=dict)

    def __getitem__(self, weighting: str) -> Imputer:
        if weighting not in self._fitted:
            weight = IMPUTER_WEIGHTS[weighting](self.exposure.inverse)
            self._fitted[weighting] = Imputer(self.scored, self.value, weight, len(self.exposure.world.items))
        return self._fitted[weighting]


@dataclass
class Total:
    """The sum of `worth * value` over all cells, per user of the world."""

    exposure: Exposure
    imputers: Imputers
    worth: np.ndarray  # of each test pair
    all_worth: np.ndarray | None  # by user; None if unknown, as when only positives are logged
    cells: Cells | str  # or why the unlogged ones cannot be imputed
    unseen_only: bool = False  # whether the cells leave out those that went to training
    complete: bool = True  # whether the weights should add up to `all_worth`
    _imputed: dict[str, Known] = field(default_factory=dict)

    def by(self, name: str) -> tuple[Influence, Stakes]:
        estimator, sample = ESTIMATORS[name], self._sample
        if estimator.imputers and isinstance(self.cells, str):
            raise CannotTell(self.cells)
        if not len(sample.value):
            raise CannotTell("no test pair is among the pairs that count")
        doubt = self._doubt if estimator.weighted else 1.0
        sample = replace(sample, imputed=[self._known(weighting) for weighting in estimator.imputers])
        if self.all_worth is None and not estimator.imputers:
            terms = ips(sample.inverse if estimator.weighted else np.ones_like(sample.inverse))
        else:
            terms = estimator.terms(sample)
        users = len(sample.cells)
        added, predicted = parts(terms, sample)
        if name == "eib":  # its noise is the imputer's, to which the logged cells matter as much as all do
            added = (added - sample.worth * added.sum() / sample.worth.sum()) * self._per_logged
        by_user = np.bincount(sample.user, added, users) + predicted
        pulls, value = (by_user - by_user.mean()) / users, total(terms, sample) / users
        if (random := self.exposure.random) is not None:
            by_level = np.bincount(random.pair_level[self._counted], added, random.pair_level.max() + 1)
            pulls = np.append(pulls, random.pulls(by_level / users) * estimator.weighted)
        stakes = np.zeros(len(self.worth))
        odds = np.maximum(self.exposure.inverse[self._counted] - 1 / self.exposure.holdout, 0)
        stakes[self._counted] = added / sample.inverse * odds / users
        return Influence(value, pulls, users, doubt), Stakes(value, stakes)

    def mean_within(self, chosen: np.ndarray) -> Influence:
        """The self-normalised mean value of the `chosen` test pairs."""
        sample = self._sample
        weight = sample.worth * sample.inverse * chosen[self._counted]
        require_enough(weight, sample.user, self.exposure)
        return Influence.mean(sample.value, sample.user, weight)

    @cached_property
    def _counted(self) -> np.ndarray:
        return np.flatnonzero(self.worth)

    @property
    def _per_logged(self) -> float:
        return float(self._sample.cells.sum() / self._sample.worth.sum())

    @cached_property
    def _sample(self) -> Sample:
        exposure, kept, sums = self.exposure, self._counted, None
        if (inverse := self._inverse_of_cells) is not None and np.isfinite(inverse).all():
            sums = self._sums(inverse)
        return Sample(
            user=exposure.pairs.user[kept],
            value=self.imputers.value[kept],
            worth=self.worth[kept],
            inverse=self._given_unseen(exposure.inverse[kept]),
            cells=np.zeros(len(exposure.world.users)) if self.all_worth is None else self.all_worth,
            inverse_sums=sums,
        )

    @cached_property
    def _inverse_of_cells(self) -> np.ndarray | None:
        if self.exposure.anywhere is None or isinstance(self.cells, str):
            return None
        with np.errstate(divide="ignore"):
            inverse = 1 / (self.exposure.anywhere(*self.cells.scored[:2]) * self.exposure.scale)
        return self._given_unseen(inverse)

    def _given_unseen(self, inverse: np.ndarray) -> np.ndarray:
        """A pair that did not go to training is likelier to be in the test: ps / (1 - p + ps)."""
        return np.maximum(inverse - self.unseen_only * (1 / self.exposure.holdout - 1), 1)

    def _sums(self, values: np.ndarray) -> np.ndarray:
        assert isinstance(self.cells, Cells)
        return np.bincount(self.cells.scored[0], self.cells.worth * values, len(self.exposure.world.users))

    def _known(self, weighting: str) -> Known:
        assert isinstance(self.cells, Cells)
        if weighting not in self._imputed:
            imputer = self.imputers[weighting]
            logged = imputer(*(column[self._counted] for column in self.imputers.scored))
            self._imputed[weighting] = Known(logged, self._sums(imputer(*self.cells.scored)))
        return self._imputed[weighting]

    @cached_property
    def _doubt(self) -> float:
        """How much wider intervals must be for cells too rare to show. Raises if no width will do."""
        sample = self._sample
        weight = sample.worth * sample.inverse
        require_enough(weight, sample.user, self.exposure)
        if isinstance(self.cells, Cells) and (inverse := self._inverse_of_cells) is not None:
            worth, possible = self.cells.worth, np.isfinite(inverse)
            if (never := worth[np.isinf(inverse)].sum() / worth.sum()) > 0.01:
                raise CannotTell(f"{never:.0%} of the pairs that count had no chance of being logged")
            spread = self.cells.drawn * (worth**2 * inverse)[possible].sum()
            if possible.all() and (expected := worth.sum() ** 2 / spread) < FEWEST_PAIRS:
                raise CannotTell(
                    f"some pairs are so rarely logged that the test is worth {expected:.0f} pairs"
                )
        if self.all_worth is None or not self.complete:
            return 1.0
        covered = Influence.ratio(np.bincount(sample.user, weight, len(sample.cells)), sample.cells)
        if abs(covered.value - 1) > max(0.25, SURE * covered.error):
            raise CannotTell(
                f"the weights stand for {covered.value:.0%} of the pairs that count; "
                f"check the exposure and {option('holdout')}"
            )
        # Cells that the weights do not stand for may differ from the rest by a standard deviation. A small
        # shortfall is chance if the weights are even; if not, it is rare cells that stayed unlogged.
        effective = effective_size(weight)
        missing = max(1 - covered.value - covered.error * effective / len(weight), 0)
        return float(np.sqrt(1 + missing**2 * effective))


def require_enough(weight: np.ndarray, user: np.ndarray, exposure: Exposure | None = None) -> None:
    if reason := (exposure and exposure.obstacle) or too_few(weight, user):
        raise CannotTell(reason)

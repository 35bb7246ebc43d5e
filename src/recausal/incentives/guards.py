"""Refusing tables from which no effect can be learned, with the cause."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from recausal.data.roles import listed, option
from recausal.data.tables import Table
from recausal.errors import InputError
from recausal.incentives.cases import Reader
from recausal.incentives.trial import Trial
from recausal.models.trees.design import Design

CHECKED_ROWS = 100_000
_SUSPICIOUS, _CERTAIN = 0.95, 0.995  # of a column's variance, explained by one feature


@dataclass(frozen=True, eq=False)
class Suspects:
    """For a sample of rows, the ways in which each feature column divides them, as small whole numbers."""

    table: Table
    divisions: list[tuple[str, np.ndarray]]

    @classmethod
    def of(cls, table: Table, reader: Reader, design: Design) -> "Suspects":
        coded = [column.column for column in reader.categories]
        sources = reader.encoder.sources if reader.encoder else []
        binned = [
            pair for pair in zip(sources, design.bins[:CHECKED_ROWS].T, strict=False) if pair[0] not in coded
        ]
        return cls(table, [*binned, *zip(coded, design.codes[:CHECKED_ROWS].T, strict=True)])

    def check(self, trial: Trial, outcome: str, vouched: Sequence[str]) -> None:
        """A feature that was recorded after the offer hides its effect."""
        offered, amounts = trial.arm[:CHECKED_ROWS] > 0, trial.outcome[:CHECKED_ROWS]
        ranks, moved = pl.Series(amounts).rank().to_numpy(), {}
        for column, group in self.divisions:
            if column in vouched:
                continue
            rows, offers = np.bincount(group), np.bincount(group, offered)
            if (share := _explained(group, ranks)) > _CERTAIN or (
                share > _SUSPICIOUS and not _differs(group, ranks, offered)
            ):
                raise self._error(column, f"the outcome {outcome!r}: it alone explains {share:.0%} of it")
            if (share := _explained(group, offered)) > _SUSPICIOUS:
                raise self._error(
                    column, f"the offer: it alone explains {share:.0%} of it, which leaves no overlap"
                )
            # What only an offer can cause keeps its default value in all rows that got none.
            usual = int((rows - offers).argmax())
            others = len(group) - rows[usual]
            if others == offers.sum() - offers[usual] and others * (1 - offered.mean()) >= 30:
                raise self._error(column, "the offer: it never varies among the rows that got none")
            if np.sum((offers - rows * offered.mean()) ** 2 / np.maximum(rows, 1)) > offered.var() * (
                30 + 3 * np.count_nonzero(rows)
            ):
                unsold = (np.bincount(group, amounts > 0) == 0) & (rows * np.mean(amounts > 0) > 50)
                moved[column] = np.count_nonzero(rows) == 2 and unsold.any()
        # In a trial that is otherwise balanced, a flag that offers move and that every sale needs lies
        # between.
        if len(moved) == 1 < len(dict(self.divisions)) and all(moved.values()):
            sign = "it differs between the arms, and at one of its values nobody buys"
            raise self._error(next(iter(moved)), f"the outcome {outcome!r}: {sign}")

    def covered(
        self, propensity: np.ndarray, offers: list[str], arm: np.ndarray, foreign: bool
    ) -> tuple[np.ndarray, np.ndarray]:
        """Propensities kept from 0, and for each offer the rows whose like get both it and none."""
        floor = np.minimum(np.bincount(arm) / len(arm) / 20, 0.01).astype(np.float32)[:, None]
        enough = np.stack([_gets(chance, arm == at, floor[at, 0]) for at, chance in enumerate(propensity)])
        covered = enough[1:] & enough[0]
        for number, share in enumerate(covered.mean(axis=1)):
            if share < (0.5 if len(offers) == 1 else 0.1):
                chance = propensity[number + 1, :CHECKED_ROWS]
                found = sorted(
                    ((_explained(group, chance), column) for column, group in self.divisions), reverse=True
                )
                causes = dict.fromkeys(column for part, column in found if part > found[0][0] / 4)
                raise InputError(
                    f"{self.table.name} has no overlap: for {1 - share:.0%} of the rows, "
                    f"{listed(list(causes), 4) or 'the features together'} all but decide who gets "
                    f"{offers[number]}, so no like rows can be compared. Leave out what was recorded after "
                    "the offer, or make some offers at random."
                    + " Or else the estimator in propensity= is too sure of itself."
                    * foreign
                )
        return np.maximum(propensity, floor), covered

    def _error(self, column: str, what: str) -> InputError:
        return InputError(
            f"{self.table.name}: the feature {column!r} gives away {what}. If it was recorded after the "
            f"offer, take it out of {option('features')}. If you are sure that it was known before, name it "
            f"in {option('known_before')}."
        )


def _within(group: np.ndarray, values: np.ndarray) -> np.ndarray:
    return values - (np.bincount(group, values) / np.maximum(np.bincount(group), 1))[group]


def _explained(group: np.ndarray, values: np.ndarray) -> float:
    """The share of variance between the groups, less what as many random groups would have."""
    spare = len(values) - np.count_nonzero(np.bincount(group))
    if spare < 20 or not values.var():
        return 0.0
    return float(1 - np.sum(_within(group, values) ** 2) / spare / values.var(ddof=1))


def _differs(group: np.ndarray, values: np.ndarray, offered: np.ndarray) -> bool:
    """Whether offers clearly matter within the groups, as they would not if those were made by the
    outcome."""
    products = _within(group, values) * _within(group, offered)
    return bool(products.sum() ** 2 > 16 * (products @ products))


def _gets(chance: np.ndarray, got: np.ndarray, floor: float) -> np.ndarray:
    """Whether such rows get an arm more often than `floor`.

    A model nears 0 slowly, so the rows that it finds least likely are judged by how many of them did.
    """
    order = np.argsort(chance[:CHECKED_ROWS], kind="stable")
    shortfall = np.cumsum(floor - got[order])
    return chance > chance[order[shortfall.argmax()]] if shortfall.max() >= 3 else chance >= floor / 2

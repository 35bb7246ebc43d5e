"""A fitted policy: customers in, offers out."""

import zlib
from dataclasses import replace
from functools import cached_property
from os import PathLike
from typing import Any

import narwhals as nw
import numpy as np
import polars as pl

from recausal.data.ids import Vocabulary
from recausal.data.roles import option
from recausal.data.tables import Table, TableLike, as_backend, read_table
from recausal.errors import InputError, number_within, whole_number
from recausal.incentives import storage
from recausal.incentives.budget import Limits, choose, indicators, least_penalty
from recausal.incentives.cases import Cases, scrambled
from recausal.incentives.evidence import Evidence
from recausal.incentives.forecaster import Forecaster
from recausal.incentives.measuring import CampaignResult, measure
from recausal.incentives.outlook import Outlook, believed, harm
from recausal.incentives.portrait import Portrait, doubts, portrait_blocks
from recausal.incentives.strata import FIRST_STRATUM, STRATA, UPLIFT, onto_simplex
from recausal.incentives.studying import deal_folds, gather_evidence, study
from recausal.incentives.terms import Stakes
from recausal.incentives.trial import Trial
from recausal.incentives.value import CampaignValue
from recausal.models.container import Arrays, write_content
from recausal.parallel.local import workers
from recausal.report.blocks import Block, Heading, Notes
from recausal.report.result import Result


class Policy(Result):
    """What `incentives.fit` and `load` return. Printing it gives its value with no budget, and its strata."""

    def __init__(
        self, forecaster: Forecaster, evidence: Evidence, portraits: list[Portrait], notes: list[str]
    ) -> None:
        self._forecaster, self._evidence, self._notes = forecaster, evidence, notes
        self.terms, self.method = forecaster.terms, forecaster.method
        self.portraits = dict(zip(self.terms.offers, portraits, strict=True))

    @classmethod
    def of(cls, body: dict[str, Any], arrays: Arrays) -> "Policy":
        return cls(*storage.unpacked(body, arrays))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file. It holds the fitted rows' ids and scores, so guard it as you do their table."""
        parts = storage.packed(self._forecaster, self._evidence, list(self.portraits.values()), self._notes)
        write_content("policy", *parts, path)

    def strata(self, table: TableLike, arm: Any = None) -> Any:
        """Each row's chance of being in each of the five strata, after its ids.

        `arm` names one of several offers.
        """
        if self.terms.collected is None:
            raise InputError(
                f"Strata need to know who collected the offer. Fit with {option('collected')}, or ask for "
                "the uplift."
            )
        offer = self.terms.offer_number(arm)
        source, cases, forecast, covered = self._scored(table)
        strata = np.where(
            covered[offer], onto_simplex(forecast[offer, FIRST_STRATUM:].astype(np.float64)), np.nan
        )
        return self._after_ids(table, source, dict(zip(STRATA, cases.in_table_order(strata), strict=True)))

    def uplift(self, table: TableLike) -> Any:
        """Each offer's forecast effect on each row's outcome, after its ids: `uplift`, or `uplift_NAME` for
        several."""
        source, cases, forecast, covered = self._scored(table)
        names = ["uplift"] if len(forecast) == 1 else [f"uplift_{name}" for name in self.terms.offers]
        uplift = cases.in_table_order(np.where(covered, forecast[:, UPLIFT].astype(np.float64), np.nan))
        return self._after_ids(table, source, dict(zip(names, uplift, strict=True)))

    def allocate(
        self,
        table: TableLike,
        share: float | None = None,
        budget: float | None = None,
        *,
        spend: str = "worst",
        max_harm: float | None = None,
        harm: str = "any",
        holdout: float = 0.0,
        seed: int = 0,
    ) -> Any:
        """The rows, in order, with `treat`, `arm`, `expected_gain` and `expected_cost`.

        No offer is made where it is expected to lose, so part of a budget may be left.

        Args:
            share: The most rows that may get an offer, from 0 to 1.
            budget: Or the most money. With `spend="worst"` it holds even if every offer is paid out; with
                "expected" it holds on average.
            max_harm: The greatest share of all rows that may lose a purchase. With `harm="any"` nothing is
                assumed; "correlated" assumes that keen buyers stay the keener ones under the offer.
            holdout: A random share of customers who get nothing, marked in a `holdout` column, against whom
                the campaign can be measured. `seed` draws them.
        """
        limits = Limits(share, budget, spend, max_harm, harm).checked(self.terms)
        number_within("holdout", holdout, 0, 1)
        whole_number("seed", seed, 0, 2**32 - 1)
        source, cases, quantities, covered = self._scored(table)
        forecast = believed(quantities, Stakes.read(source, self.terms, cases.order), self.terms.binary)
        held = self._held_out(source, cases, holdout, int(seed))
        arm = self._chosen(forecast, covered & ~held, limits)
        given, arm = indicators(arm, len(covered)), cases.in_table_order(arm)
        added = {"treat": arm > 0, "arm": self.terms.labels(arm)}
        for name, values in (
            ("expected_gain", forecast.gain),
            ("expected_cost", forecast.stakes.cost * forecast.paid),
        ):
            added[name] = cases.in_table_order((given * values).sum(axis=0) + 0.0)
        return _with_columns(
            table, source, added | ({"holdout": cases.in_table_order(held)} if holdout else {})
        )

    def evaluate(
        self,
        table: TableLike | None = None,
        share: float | None = None,
        budget: float | None = None,
        *,
        spend: str = "worst",
        max_harm: float | None = None,
        harm: str = "any",
        propensity: Any = None,
    ) -> CampaignValue:
        """What the policy gains within the limits of `allocate`: on the fitted rows, out of fold, or on the
        `table` of another campaign, whose `propensity` is as in `fit`."""
        limits, terms, forecaster = (
            Limits(share, budget, spend, max_harm, harm).checked(self.terms),
            self.terms,
            self._forecaster,
        )
        if table is None:
            if propensity is not None:
                raise InputError(
                    f"{option('propensity')} describes another table. For the fitted one, give it to `fit`."
                )
            return CampaignValue(terms, self._evidence, limits, _uncovered(self._evidence))
        source, reader = read_table(table, "the table"), forecaster.reader
        if all(source.has(name) for name in ("treat", "expected_gain", "holdout")):
            raise InputError(
                f"{source.name} was allocated by a policy, so like rows got like offers. Use `measure` on it."
            )
        with workers():
            cases = reader.cases(source, terms)
            trial, stakes = Trial.read(source, terms, cases.order), Stakes.read(source, terms, cases.order)
            design, fold = (
                forecaster.design(cases, forecaster.folds(cases)),
                deal_folds(source, trial, terms, reader.seed),
            )
            later = study(source, terms, reader, cases, design, trial, fold, None, propensity)
            evidence, _ = gather_evidence(
                forecaster, later, cases, stakes, later.covered & forecaster.covered(design)
            )
        return CampaignValue(terms, evidence, limits, [*source.notes, *_uncovered(evidence)])

    def measure(self, table: TableLike) -> CampaignResult:
        """What a campaign gained against its hold-out. `table` is `allocate`'s, with the new outcomes."""
        return measure(read_table(table, "the table"), self.terms)

    def _scored(self, table: TableLike) -> tuple[Table, Cases, np.ndarray, np.ndarray]:
        source, forecaster = read_table(table, "the table"), self._forecaster
        with workers():
            cases = forecaster.reader.cases(source, self.terms)
            fold = forecaster.folds(cases)
            design = forecaster.design(cases, fold)
            return source, cases, forecaster.forecast(design, fold), forecaster.covered(design)

    def _chosen(self, forecast: Outlook, allowed: np.ndarray, limits: Limits) -> np.ndarray:
        rows = allowed.shape[1]
        gain, price, total = forecast.gain * allowed, limits.prices(forecast), limits.total(rows)
        if limits.max_harm is None:
            return choose(gain, price, total)
        alike = (
            limits if limits.budget is None else replace(limits, budget=total * len(self._evidence) / rows)
        )
        allowance, risk = rows * self._evidence.harm_penalty(alike)[1], harm(forecast, limits.harm)

        def at(penalty: float) -> np.ndarray:
            return choose(gain - penalty * risk, price, total)

        return at(
            least_penalty(
                lambda penalty: (indicators(at(penalty), len(gain)) * risk).sum() <= allowance, gain, risk
            )
        )

    def _held_out(self, table: Table, cases: Cases, share: float, seed: int) -> np.ndarray:
        """All of a customer's rows are in or out, whoever else is in the table."""
        if not share:
            return np.zeros(len(cases), bool)
        keys = cases.keys
        if table.has(customer := self.terms.user or self.terms.id):
            ids = table.ids(str(customer))
            known = Vocabulary.of(ids)
            keys = np.array([zlib.crc32(text.encode()) for text in known.ids(like=pl.String)])[
                known.rows(ids)[cases.order]
            ]
        return scrambled(keys, seed + 2**32) / 2.0**64 < share  # The offset keeps it apart from the folds.

    def _after_ids(self, given: TableLike, table: Table, columns: dict[str, Any]) -> Any:
        named = dict.fromkeys(
            name for name in (self.terms.id, self.terms.user, self.terms.item) if table.has(name)
        )
        return _with_columns(given, table, columns, [table.column(str(name)) for name in named])

    @cached_property
    def _value(self) -> CampaignValue:
        return self.evaluate()

    @property
    def notes(self) -> list[str]:
        raw = ", ".join(
            f"{portrait.raw_difference:.4g} for {name}" for name, portrait in self.portraits.items()
        )
        return [
            *self._notes,
            *_uncovered(self._evidence),
            f"Unadjusted, the difference from no offer is {raw}.",
        ]

    @property
    def title(self) -> str:
        return self._value.title

    def conclusion(self) -> str:
        return " ".join(
            [self._value.conclusion(), *(doubt for each in self.portraits.values() for doubt in doubts(each))]
        )

    def blocks(self) -> list[Block]:
        about = [
            portrait_blocks(portrait, f"Who responds to {name}", self._value.beats_random)
            for name, portrait in self.portraits.items()
        ]
        return [
            *self._value.findings(),
            *(block for blocks in about for block in blocks),
            Heading("How the table was read"),
            Notes(self.notes),
        ]

    def to_frame(self) -> pl.DataFrame:
        return self._value.to_frame()

    def to_dict(self) -> dict[str, Any]:
        return self._value.to_dict() | {
            "method": self.method,
            "terms": self.terms,
            "portraits": self.portraits,
            "notes": self.notes,
        }


def _uncovered(evidence: Evidence) -> list[str]:
    share = 1 - evidence.covered.all(axis=0).mean()
    note = (
        f"For {share:.1%} of the rows, like rows are not seen both with an offer and without. They do not "
        "get that offer."
    )
    return [note] if share else []


def _with_columns(
    given: TableLike, table: Table, added: dict[str, Any], kept: list[str] | None = None
) -> Any:
    """`table`, or its `kept` columns, followed by the `added` ones.

    A name that both have gets `_logged` in the old.
    """
    new = pl.DataFrame(added).fill_nan(None)
    old = table.as_named() if kept is None else table.frame.select(kept)
    renamed = {}
    for name in set(old.columns) & set(new.columns):
        renamed[name] = f"{name}_logged"
        while renamed[name] in old.columns:
            renamed[name] += "_"
    if not nw.dependencies.is_pandas_dataframe(given):
        return as_backend(pl.DataFrame([*old.rename(renamed), *new]), table.backend)
    # The user's own frame keeps its index and its types.
    own: Any = given if kept is None else given[[name for name in given.columns if str(name) in kept]]
    return own.rename(columns=renamed).assign(
        **{name: column.array for name, column in as_backend(new, "pandas").items()}
    )

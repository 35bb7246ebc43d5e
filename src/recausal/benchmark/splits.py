"""One seed's data: what the entrants are given, and the test that none of them sees."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import polars as pl

from recausal.data.ids import Vocabulary
from recausal.data.log import Log, read_log
from recausal.data.roles import (
    CONVERSION,
    EXPOSURE,
    ITEM,
    OUTCOME,
    POSITION,
    PROPENSITY,
    TIME,
    TREATED,
    USER,
    RoleError,
    listed,
    named_like,
    usual_column,
    with_defaults,
)
from recausal.data.tables import Table, TableLike, read_table
from recausal.errors import InputError
from recausal.evaluation.conversions import clicked_rows
from recausal.models.seen import Seen
from recausal.training.job import Job

TABLES = ("random", "user_features", "item_features")
# What the test rewards: finding hits in the catalogue, ordering items of known outcome, or predicting these.
Judging = Literal["lists", "order", "error"]


@dataclass(frozen=True, eq=False)
class Given:
    """All that an entrant may see. `options` are `train`'s `kind`, `correct` and columns."""

    log: TableLike
    random: TableLike | None = None
    user_features: TableLike | None = None
    item_features: TableLike | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    judge: Judging = "lists"

    @property
    def tables(self) -> dict[str, TableLike | None]:
        return {name: getattr(self, name) for name in TABLES}


@dataclass(frozen=True, eq=False)
class Split:
    given: Given
    test: TableLike
    seed: int


@dataclass(frozen=True)
class Scoring:
    """How a test is scored, as `evaluate` takes it. The first metric leads; none means the usual ones."""

    metrics: tuple[str, ...] = ()
    positive: float | None = None
    among: str | None = None
    keep_repeats: bool = False  # test cells that training has too
    both_classes: bool = False  # test only users with a positive and a negative
    empty_is_perfect: bool = False  # a user without a positive has an nDCG of 1


@dataclass(frozen=True, eq=False)
class Test:
    """A test that is read the same way for every entrant."""

    table: Table
    reading: Mapping[str, Any]  # for `evaluate`
    log: Log
    repeats: int  # rows whose cell training has too


def read_test(split: Split, job: Job, scoring: Scoring) -> Test:
    """`job` is the plain model's, which has read the given tables."""
    trained, options = job.evidence.log, split.given.options
    table = read_table(split.test, "test")
    roles = with_defaults(table, dict.fromkeys((USER, ITEM, OUTCOME)), trained.roles)
    if options.get(OUTCOME) in ("", "none"):
        roles[OUTCOME] = "none"
    if job.line_up.target == CONVERSION:
        table, roles[OUTCOME] = clicked_rows(table, trained.roles, None)
    same = trained.kind != "events" and roles[OUTCOME] == trained.roles.get(OUTCOME)
    kind = trained.kind if same or options.get("kind") == "events" == _kind_of(table, roles) else None
    with named_like(trained.roles):
        log = _read(table, kind, roles)
        others = set(table.frame.columns) - {*log.roles.values(), usual_column(table, TIME)}
        if trained.outcome is not None and OUTCOME not in log.roles and others:
            # Read as events, its dislikes would count as hits.
            raise RoleError(f"{table.name}: no outcome is recognised among {listed(sorted(others))}.")
    reading: dict[str, Any] = {
        USER: log.roles[USER],
        ITEM: log.roles[ITEM],
        OUTCOME: log.roles.get(OUTCOME, "none"),
    }

    user, item = (table.ids(reading[role]) for role in (USER, ITEM))
    repeated = np.zeros(len(table), bool)
    for seen in filter(None, (trained, job.evidence.random)):
        repeated |= _holds(seen, user, item)
    kept = np.ones(len(table), bool) if scoring.keep_repeats else ~repeated
    if scoring.both_classes:
        liked = pl.Series(table.numbers(reading[OUTCOME]) >= (scoring.positive or 1))
        mixed = pl.DataFrame({USER: user, "liked": liked}).select(pl.col("liked").n_unique().over(USER) > 1)
        kept &= mixed.to_series().to_numpy()
    if not kept.any():
        raise InputError(f"Every pair of {table.name} is in the training data too. Give a test of new pairs.")
    table = table.take(np.flatnonzero(kept))
    log = _read(table, log.kind, reading)
    reading |= {"kind": log.kind, TIME: "none", EXPOSURE: "none"}
    if job.line_up.target == "uplift":
        reading |= {role: trained.roles.get(role) for role in (TREATED, PROPENSITY)}
    return Test(table, reading, log, int(repeated.sum()))


def _read(table: Table, kind: str | None, roles: Mapping[str, Any]) -> Log:
    unused: dict[str, Any] = dict.fromkeys((TIME, POSITION, EXPOSURE, PROPENSITY), "none")
    return read_log(table, table.name, kind=kind, columns=None, **roles, **unused)


def _kind_of(table: Table, roles: Mapping[str, Any]) -> str:
    try:
        return _read(table, None, roles).kind
    except InputError:  # a 0/1 column of unknown meaning, which the user settled for the log
        return "events"


def _holds(log: Log, user_ids: pl.Series, item_ids: pl.Series) -> np.ndarray:
    user, item = log.users.rows(user_ids), log.items.rows(item_ids)
    held = (user >= 0) & (item >= 0)
    held[held] = Seen.of(log.user, log.item, len(log.users)).holds(user[held], item[held])
    return held


def in_memory(given: Given) -> Given:
    """With its files read, so that a worker needs no access to them."""
    tables = {"log": given.log, **given.tables}
    read: dict[str, Any] = {name: read_table(each, name) for name, each in tables.items() if each is not None}
    return replace(given, **read)


def fingerprint(given: Given, test: Test) -> str:
    digest = hashlib.sha256(
        repr((given.judge, sorted(given.options.items()), sorted(test.reading.items()))).encode()
    )
    for source in (given.log, *given.tables.values(), test.table):
        frame = pl.DataFrame({"absent": [0]}) if source is None else read_table(source).frame
        digest.update(repr(frame.schema).encode())
        # The hash of a category is that of its code, which differs from run to run.
        digest.update(frame.cast({pl.Categorical: pl.String}).hash_rows().to_numpy().data)
    return digest.hexdigest()


def user_places(tests: list[Test], *, own_users: bool) -> list[np.ndarray]:
    """For each test, its users' places among those of all the tests."""
    if own_users:
        ends = np.cumsum([len(test.log.users) for test in tests])
        return np.split(np.arange(ends[-1]), ends[:-1])
    everyone = Vocabulary.of(*(test.log.users.ids() for test in tests))
    return [everyone.rows(test.log.users.ids()) for test in tests]

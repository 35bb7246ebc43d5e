"""The log with its feature tables joined, and which of its columns go in the graph."""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from recausal.data.features import find_id_column, one_row_each
from recausal.data.ids import Vocabulary
from recausal.data.roles import ITEM, OUTCOME, TIME, USER, find_roles, listed, option
from recausal.data.tables import Table, TableLike, fold, read_table
from recausal.discovery.variables import Variable, copies, read_variable
from recausal.errors import InputError

MOST_COLUMNS = 40
MOST_ROWS = 300_000
LEAST_UNITS = 30
_ID = re.compile(r"(?i:(?:^|[\W_])(?:id|uuid|guid|idx)s?$)|[a-z](?:Id|ID)$")


@dataclass(frozen=True)
class Sample:
    """`variables`, `user` and `item` are for the same rows, which may be only some of the table's."""

    table: Table
    roles: dict[str, str]
    joined: dict[str, str]  # column -> the role whose feature table it came from
    variables: list[Variable]
    user: np.ndarray
    item: np.ndarray | None
    left_out: dict[str, str]
    notes: list[str]

    @property
    def names(self) -> list[str]:
        return [variable.name for variable in self.variables]


def read_sample(
    table: Table,
    features: Mapping[str, TableLike | None],
    given: Mapping[str, str | None],
    *,
    include: Sequence[str] | None,
    exclude: Sequence[str],
    categorical: Sequence[str],
    rng: np.random.Generator,
) -> Sample:
    roles = find_roles(table, (USER, ITEM, OUTCOME, TIME), given, required=())
    notes = list(table.notes)
    joined: dict[str, str] = {}
    if roles:
        notes.append(f"Columns of {table.name}: {', '.join(f'{r} is {c!r}' for r, c in roles.items())}.")
    for role, source in features.items():
        if source is not None:
            width = table.frame.width
            table = _joined(table, role, roles.get(role), source)
            joined |= dict.fromkeys(table.frame.columns[width:], role)
    user = _numbers(table, roles[USER]) if USER in roles else np.arange(len(table))
    item = _numbers(table, roles[ITEM]) if ITEM in roles else None
    rows = table
    if len(table) > MOST_ROWS:
        kept = np.sort(rng.choice(len(table), MOST_ROWS, replace=False))
        rows, user, item = table.take(kept), user[kept], None if item is None else item[kept]
        notes.append(f"A random {MOST_ROWS:,} of the {len(table):,} rows are used.")
    user = np.unique(user, return_inverse=True)[1]
    if user.max() + 1 < LEAST_UNITS:
        raise InputError(
            f"{table.name} has {user.max() + 1} {'users' if USER in roles else 'rows'}, and a graph needs at "
            f"least {LEAST_UNITS}. Give more data."
        )
    if USER not in roles:
        notes.append(f"Rows are taken to be independent. If they are not, name the users by {option(USER)}.")

    variables, left_out = _choose(rows, roles, include, exclude, categorical)
    by_reason = defaultdict(list)
    for column, reason in left_out.items():
        by_reason[reason].append(column)
    omissions = [f"Left out ({reason}): {listed(columns)}." for reason, columns in by_reason.items()]
    if len(variables) < 2:
        advice = f"Add columns, or tables by {option('user_features')} and {option('item_features')}."
        raise InputError(" ".join([f"A graph needs two usable columns of {table.name}.", *omissions, advice]))
    return Sample(table, roles, joined, variables, user, item, left_out, [*notes, *omissions])


def _choose(
    table: Table,
    roles: Mapping[str, str],
    include: Sequence[str] | None,
    exclude: Sequence[str],
    categorical: Sequence[str],
) -> tuple[list[Variable], dict[str, str]]:
    unwanted, codes = ({table.column(name) for name in names} for names in (exclude, categorical))
    named = [table.column(name) for name in include or []]
    outcome = [roles[OUTCOME]] if OUTCOME in roles else []
    wanted = list(dict.fromkeys([*named, *outcome])) if include else table.frame.columns
    variables, left_out = [], {}
    for column in (column for column in wanted if column not in unwanted):
        asked, found = column in named or column in codes, None
        if column in (roles.get(USER), roles.get(ITEM)):
            if asked:
                raise InputError(f"{column!r} holds ids, which have no place in the graph. Leave it out.")
            found = "ids"
        elif not asked and column == roles.get(TIME):
            found = "the time of the row"
        elif not asked and (_ID.search(column) or _numbers_rows(table, column)):
            found = "ids"
        try:
            variable = found or read_variable(table, column, column in codes or bool(_ID.search(column)))
        except InputError:
            if asked or column in outcome:
                raise
            variable = "numbers that cannot all be read; include it to see where"
        if isinstance(variable, str):
            left_out[column] = variable
        else:
            variables.append(variable)
    if len(variables) > MOST_COLUMNS:
        raise InputError(
            f"{table.name} has {len(variables)} usable columns, and a graph may have {MOST_COLUMNS}. "
            f"Choose some with {option('include')} or {option('exclude')}."
        )
    left_out |= copies(sorted(variables, key=lambda variable: variable.name not in outcome))
    return [variable for variable in variables if variable.name not in left_out], left_out


def _numbers_rows(table: Table, column: str) -> bool:
    whole = (
        table.frame[column].cast(pl.Int64, strict=False)
        if table.frame[column].dtype in (pl.String, pl.Int64)
        else None
    )
    return (
        whole is not None
        and not whole.has_nulls()
        and whole.n_unique() == len(whole) == np.ptp(whole.to_numpy()) + 1
    )


def _numbers(table: Table, column: str) -> np.ndarray:
    ids = table.ids(column)
    return Vocabulary.of(ids).rows(ids)


def _joined(table: Table, role: str, column: str | None, source: TableLike) -> Table:
    if column is None:
        raise InputError(f"To join {role} features, name the log's {role} column with {option(role)}.")
    features = read_table(source, f"{role}_features")
    key = find_id_column(features, role, column)
    features = one_row_each(features, key)
    known, ids = Vocabulary.of(features.frame[key]), table.ids(column)
    rows = known.rows(ids)
    try:
        known.require_any(ids, rows, role)
    except InputError as error:
        raise InputError(f"{features.name}: {error}") from None
    place = np.argsort(known.rows(features.frame[key]))
    picked = pl.Series(place[rows]).set(pl.Series(rows < 0), None)
    taken, added = set(map(fold, table.frame.columns)), []
    for series in features.frame.drop(key):
        name = series.name
        while fold(name) in taken:
            name = f"{role}_{name}"
        taken.add(fold(name))
        added.append(series.gather(picked).alias(name))
    return replace(table, frame=table.frame.with_columns(added))

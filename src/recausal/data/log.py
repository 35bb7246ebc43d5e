"""A log of users and items as sorted arrays of row numbers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
import polars as pl

from recausal.data import values
from recausal.data.extras import read_extra
from recausal.data.ids import Vocabulary
from recausal.data.roles import (
    COUNTS,
    EXPOSURE,
    ITEM,
    OUTCOME,
    POSITION,
    PROPENSITY,
    TIME,
    USER,
    RoleError,
    find_roles,
    listed,
    option,
)
from recausal.data.sorting import pair_starts, sort_pairs, sort_ties
from recausal.data.tables import Backend, Table, TableLike, fold, read_table
from recausal.errors import InputError, suggestion

Kind: TypeAlias = Literal["ratings", "events", "impressions"]
KINDS: tuple[Kind, ...] = get_args(Kind)
ROLES = (USER, ITEM, OUTCOME, TIME, POSITION, EXPOSURE, PROPENSITY)
MAX_OUTCOME = 1e15  # Its square still fits single precision.
_DETAILS = (TIME, OUTCOME, POSITION, EXPOSURE, PROPENSITY, "count")  # In the order that sorts a pair's rows.


@dataclass(frozen=True, eq=False, kw_only=True)
class Log:
    """Rows sorted by user, item, time and outcome, so that nothing depends on the order in the file."""

    users: Vocabulary
    items: Vocabulary
    user: np.ndarray = field(repr=False)
    item: np.ndarray = field(repr=False)
    kind: Kind
    source_row: np.ndarray = field(repr=False)
    outcome: np.ndarray | None = field(default=None, repr=False)
    time: np.ndarray | None = field(default=None, repr=False)
    position: np.ndarray | None = field(default=None, repr=False)
    exposure: np.ndarray | None = field(default=None, repr=False)
    propensity: np.ndarray | None = field(default=None, repr=False)
    count: np.ndarray | None = field(default=None, repr=False)
    """How many events each row stands for, where the table has play counts or quantities."""
    extra: dict[str, np.ndarray] = field(default_factory=dict, repr=False)
    """Columns that only some methods read, by role. A category is its place in `levels[role]`."""
    levels: dict[str, list[str]] = field(default_factory=dict, repr=False)
    roles: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    name: str = "log"
    backend: Backend = "polars"

    def __len__(self) -> int:
        return len(self.user)

    def take(self, rows: np.ndarray) -> "Log":
        """The rows of a mask or of ascending indices, with the same vocabularies."""
        rows = np.asarray(rows)
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows.astype(np.intp, copy=False)
        arrays = {name: getattr(self, name) for name in (USER, ITEM, "source_row", *_DETAILS)}
        arrays = {name: array.take(rows) for name, array in arrays.items() if array is not None}
        return replace(self, extra={role: array.take(rows) for role, array in self.extra.items()}, **arrays)

    def reindexed(self, users: Vocabulary, items: Vocabulary) -> "Log":
        """The same log in the row numbers of vocabularies that hold all of its ids."""
        new_user, new_item = users.rows(self.users.ids()), items.rows(self.items.ids())
        if all(np.array_equal(rows, np.arange(len(rows))) for rows in (new_user, new_item)):
            return replace(self, users=users, items=items)
        user, item = new_user[self.user], new_item[self.item]
        if (user < 0).any() or (item < 0).any():
            raise ValueError("The vocabularies lack some of the log's ids; extend them first.")
        user, item, order = sort_pairs(user, item)
        return replace(self.take(order), users=users, items=items, user=user, item=item)


def read_log(
    source: TableLike,
    name: str = "log",
    *,
    kind: str | None = None,
    columns: Sequence[str] | None = None,
    extras: Sequence[str] = (),
    explain_kind: bool = True,
    **roles: str | None,
) -> Log:
    """Read ratings, events or impressions. Roles that are not named, and the kind, are recognised.

    `extras` are further roles to look for, such as a conversion.
    """
    check_kind(kind)
    table = read_table(source, name, columns=columns)
    found = log_roles(table, kind, extras, roles)
    user_ids, item_ids, details = read_columns(table, found)
    extra = {role: read_extra(table, role, found[role]) for role in extras if role in found}
    details |= {role: array for role, (array, _) in extra.items()}
    chosen, notes = settle_kind(table, found, details.get(OUTCOME), kind, explain=explain_kind)

    kept = None
    if chosen == "events" and OUTCOME in found:
        outcome, column = details.pop(OUTCOME), found[OUTCOME]
        if _is_count(column):
            details["count"] = outcome
        if not (positive := outcome > 0).all():
            kept = np.flatnonzero(positive)
            notes.append(left_out_note(column, len(table) - len(kept)))
            user_ids, item_ids = user_ids.gather(kept), item_ids.gather(kept)
            details = {role: array[kept] for role, array in details.items()}

    users, items = Vocabulary.of(user_ids), Vocabulary.of(item_ids)
    notes += id_notes(users, items)
    user, item, order = sort_pairs(users.rows(user_ids), items.rows(item_ids))
    starts = pair_starts(user, item)
    if repeats := len(user) - int(np.count_nonzero(starts)):
        notes.append(repeats_note(repeats, chosen, TIME in found))
        by = [array for role, array in details.items() if chosen != "ratings" or role == TIME]
        sort_ties(order, starts, by)
        if chosen == "ratings":
            latest = np.append(starts[1:], True)
            user, item, order = user[latest], item[latest], order[latest]
    arrays: dict[str, Any] = {role: array[order] for role, array in details.items()}
    return Log(
        users=users,
        items=items,
        user=user,
        item=item,
        kind=chosen,
        source_row=order if kept is None else kept[order],
        extra={role: arrays.pop(role) for role in extra},
        levels={role: levels for role, (_, levels) in extra.items() if levels},
        roles=found,
        notes=tuple(notes),
        name=table.name,
        backend=table.backend,
        **arrays,
    )


def check_kind(kind: str | None) -> None:
    if kind is not None and kind not in KINDS:
        raise InputError(f"{kind!r} is not a kind of log. {suggestion(str(kind), KINDS)}")


def log_roles(
    table: Table, kind: str | None, extras: Sequence[str], roles: Mapping[str, str | None]
) -> dict[str, str]:
    """The column of each role that has one."""
    # Extras choose first: where a conversion is wanted, a lone `like` is that, and every row is a click.
    chosen = find_roles(table, (*extras, *ROLES), roles)
    found = {role: chosen[role] for role in (*ROLES, *extras) if role in chosen}
    if OUTCOME not in found:
        found |= _unnamed_outcome(table, found, kind, declined=roles.get(OUTCOME) is not None)
    return found


def read_columns(
    table: Table, found: Mapping[str, str]
) -> tuple[pl.Series, pl.Series, dict[str, np.ndarray]]:
    """User ids, item ids and the other common roles, with every cell checked."""
    users, items = table.ids(found[USER]), table.ids(found[ITEM])
    _refuse_repeated_header(table, users, items)
    return users, items, {role: _read_detail(table, role, found[role]) for role in _DETAILS if role in found}


def settle_kind(
    table: Table, found: Mapping[str, str], outcome: np.ndarray | None, kind: str | None, *, explain: bool
) -> tuple[Kind, list[str]]:
    """The kind of log, and notes on how the table is read."""
    chosen, reason = _kind(kind, found.get(OUTCOME), outcome)
    if chosen == "events" and outcome is not None and outcome.max() <= 0:
        raise InputError(f"{table.name}: column {found[OUTCOME]!r} is never above 0, so there are no events.")
    notes = [*table.notes, _describe(table, found), *([f"Read as {chosen}: {reason}."] if explain else [])]
    unused = [column for column in table.frame.columns if column not in found.values()]
    if unused and OUTCOME not in found:
        notes.append(f"Not used: {listed(unused)}. If one is the outcome, name it with {option(OUTCOME)}.")
    return chosen, notes


def left_out_note(column: str, count: int) -> str:
    return f"Rows left out because {column!r} is not above 0: {count:,}."


def id_notes(users: Vocabulary, items: Vocabulary) -> list[str]:
    return [
        f"The {role} ids are text like {ids[0]!r}, which is not the id {ids[0][:-2]}."
        for role, ids in ((USER, users.ids()), (ITEM, items.ids()))
        if ids.dtype == pl.String and ids.str.contains(r"^\d+\.0$").all()
    ]


def repeats_note(count: int, kind: Kind, timed: bool) -> str:
    return f"Rows that repeat a user and item: {count:,}. {_repeat_rule(kind, timed)}"


def probabilities(table: Table, column: str) -> np.ndarray:
    """A column of logged probabilities. A logged row did happen, so none of them can be 0."""
    numbers = table.numbers(column, allow_missing=True)
    bad = np.flatnonzero(~((numbers > 0) & (numbers <= 1)))
    if len(bad):
        more = ", ".join(table.place(row) for row in bad[1:5])
        more += f" and {len(bad) - 5:,} more" if len(bad) > 5 else ""
        problem = f"is not a probability above 0 and at most 1{f' (also at {more})' if more else ''}."
        raise table.error(table.column(column), bad[0], f"{problem} Correct the values or remove the rows.")
    return numbers


def _read_detail(table: Table, role: str, column: str) -> np.ndarray:
    if role == OUTCOME:
        numbers = table.numbers(column)
        if max(numbers.max(), -numbers.min()) > MAX_OUTCOME:
            problem = (
                f"is beyond the limit of {MAX_OUTCOME:g}. Correct it, or use a larger unit or a logarithm."
            )
            raise table.error(column, int((np.abs(numbers) > MAX_OUTCOME).argmax()), problem)
        return numbers
    try:
        if role == TIME:
            return table.times(column)
        if role != POSITION:
            return probabilities(table, column)
        numbers = table.numbers(column)
        if (bad := (numbers < 0) | (numbers >= 2**31) | (numbers != np.floor(numbers))).any():
            raise table.error(column, int(bad.argmax()), "is not a position. Give whole numbers from 0 or 1.")
        return numbers.astype(np.int32)
    except InputError as error:
        raise InputError(f'{error} To do without the column, pass {role}="none" (--{role} none).') from None


def _unnamed_outcome(
    table: Table, found: Mapping[str, str], kind: str | None, declined: bool
) -> dict[str, str]:
    """The outcome of a table where none has a usual name. A guess could turn non-clicks into likes."""
    if kind == "events" or (declined and kind is None):
        return {}
    others = [column for column in table.frame.columns if column not in found.values()]
    flags = [column for column in others if _is_flag(table.frame[column])]
    if kind is None and flags:
        raise InputError(
            f"{table.name} has no recognised outcome, but has only 0 and 1 in {listed(flags)}. If that says "
            f"whether the user responded, name it with {option(OUTCOME)}. If every row is something good "
            'that happened, pass kind="events" (--kind events).'
        )
    if kind is None:
        return {}
    if kind == "impressions" and len(flags) == 1 and not declined:
        return {OUTCOME: flags[0]}
    raise RoleError(
        f"{table.name}: {kind} need an outcome, and none is recognised among {listed(table.frame.columns)}.",
        f"Name it with {option(OUTCOME)}.",
    )


def _is_flag(column: pl.Series) -> bool:
    if not (values.is_text(column) or column.dtype.is_numeric() or column.dtype == pl.Boolean):
        return False
    if column.head(1000).n_unique() > 8:
        return False
    distinct = column.unique()
    try:
        return set(values.parse_numbers(distinct.filter(~values.gaps(distinct)))) == {0, 1}
    except values.AmbiguousValue:
        return False


def _is_count(column: str) -> bool:
    return fold(column) in COUNTS.split()


def _kind(kind: Any, column: str | None, outcome: np.ndarray | None) -> tuple[Kind, str]:
    """The kind of log, and why."""
    if kind is not None:
        return kind, "as asked, or as in training"
    if column is None or outcome is None:
        return "events", "there is no outcome, so every row counts as something good"
    if outcome.max() <= 1:
        ones = outcome == 1
        if ones.all():
            return "events", f"{column!r} is always 1"
        if (ones | (outcome == 0)).all():
            return "impressions", f"{column!r} is 0 or 1, and rows with 0 are negatives"
    if _is_count(column):
        return "events", f"{column!r} counts how often something happened"
    return "ratings", f"{column!r} is graded, from {outcome.min():g} to {outcome.max():g}"


def _describe(table: Table, found: Mapping[str, str]) -> str:
    if table.headerless:
        ordered = sorted(found, key=lambda role: table.frame.columns.index(found[role]))
        return f"{table.name} has no header; its columns are read as {', '.join(ordered)}."
    return f"Columns of {table.name}: {', '.join(f'{role} is {column!r}' for role, column in found.items())}."


def _repeat_rule(kind: Kind, timed: bool) -> str:
    if kind == "ratings":
        return f"The {'latest rating' if timed else 'last rating in the table'} counts."
    return "Each adds confidence." if kind == "events" else "Each is one more trial."


def _refuse_repeated_header(table: Table, users: pl.Series, items: pl.Series) -> None:
    if (
        users.dtype == items.dtype == pl.String
        and (header := (users == users.name) & (items == items.name)).any()
    ):
        raise table.error(users.name, values.first(header), "repeats the header. Remove the row.")

"""The auditor's tables as one row for each item of each list, with features computed."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from recausal.audit.reading.catalogue import candidates
from recausal.audit.reading.clock import Clock
from recausal.audit.reading.expressions import Expression, typed_column
from recausal.audit.reading.request import Request
from recausal.data.ids import Vocabulary
from recausal.data.roles import ITEM, POSITION, TIME, listed, option, usual_column
from recausal.data.tables import Table, fold
from recausal.errors import InputError

LIST, SHOWN, CLUSTER, EPISODE = "list_id", "shown", "cluster", "episode"
UNSHOWN = 1 << 24  # as a rank: after every position


@dataclass
class Sightings:
    """`frame` has list (a number), rank, list_id, `feature 0`, ..., and those roles that were found.

    The rank is the position, 0 if only a flag says that the item was shown, or UNSHOWN.
    """

    frame: pl.DataFrame
    ranked: bool
    clock: Clock | None
    roles: dict[str, str]
    notes: list[str]
    excluded: dict[str, int] = field(default_factory=dict)  # rows, by reason

    def exclude(self, reason: str, rows: int) -> None:
        if rows:
            self.excluded[reason] = self.excluded.get(reason, 0) + int(rows)

    def keep(self, kept: pl.Series | np.ndarray, reason: str) -> None:
        if not kept.all():
            self.exclude(reason, len(kept) - kept.sum())  # type: ignore[arg-type]
            self.frame = self.frame.filter(kept)


class NoRowMeets(InputError):
    """`where` left nothing of a table, which is no fault in one piece of a log."""

    sightings: Sightings


@dataclass(frozen=True)
class Plan:
    """How to read a table. The last two are set where it is read in pieces, since the whole decides them."""

    expressions: dict[str, Expression]
    used: list[str]  # the columns that they name
    in_features: list[str]
    roles: dict[str, str]
    keys: list[str]  # the columns that identify a list
    text_kinds: dict[str, str] | None = None
    single_choices: bool | None = None  # whether each list has one row

    @classmethod
    def of(cls, table: Table, request: Request, by: str | None = None, needs_lists: bool = True) -> "Plan":
        tables = [table, *([request.catalogue.table] if request.catalogue else [])]
        texts = {f"feature {number}": text for number, text in enumerate(request.features)}
        texts |= {name: text for name, text in (("where", request.where), (EPISODE, by)) if text is not None}
        if request.cluster not in (None, "none") and not table.has(str(request.cluster)):
            texts[CLUSTER] = str(request.cluster)
        expressions = {name: Expression.parse(text, tables) for name, text in texts.items()}
        used = list(dict.fromkeys(column for each in expressions.values() for column in each.columns))
        in_features = [
            c for name, each in expressions.items() if name.startswith("feature") for c in each.columns
        ]
        roles = _find_roles(table, request, in_features, needs_lists)
        keys = [table.column(name) for name in request.list_id] or [roles[LIST]] if LIST in roles else []
        return cls(expressions, used, in_features, roles, keys)

    def labels(self, table: Table) -> pl.Series:
        """Each row's list id."""
        return table.ids(self.keys[0]) if len(self.keys) == 1 else _joint_label(table, self.keys)


def read_sightings(request: Request, by: str | None = None, *, needs_lists: bool = True) -> Sightings:
    """With two tables, or an expression `by`, the frame has an episode column too."""
    parts = [
        sightings_in(source.table, request, Plan.of(source.table, request, by, needs_lists))
        for source in request.sources
    ]
    whole = parts[0]
    if len(parts) == 1:
        return whole
    (first, second), names = parts, [source.table.name for source in request.sources]
    if first.ranked != second.ranked:
        raise InputError(f"Only one of {listed(names)} has positions. Use {option('shown')} for both.")
    for number, feature in enumerate(request.features):
        if len({part.frame[f"feature {number}"].dtype == pl.String for part in parts}) > 1:
            raise InputError(f"{feature!r} is text in one of {listed(names)} and a number in the other.")
    if first.clock and second.clock and first.clock.is_date != second.clock.is_date:
        raise InputError(f"Times are dates in one of {listed(names)} and plain numbers in the other.")
    common = [column for column in first.frame.columns if column in second.frame.columns]
    later = second.frame.with_columns(pl.col("list") + pl.lit(first.frame["list"].max()) + 1)
    frames = [frame.select(*common, episode=episode) for episode, frame in enumerate([first.frame, later])]
    for role in (LIST, CLUSTER, ITEM):
        if role in common and frames[0][role].dtype != frames[1][role].dtype:
            frames = [frame.with_columns(_spelt(frame[role])) for frame in frames]
    whole.frame = pl.concat(frames, how="vertical_relaxed")
    whole.clock = whole.clock if TIME in common else None
    whole.notes += [note for note in second.notes if note not in whole.notes]
    for role in (CLUSTER, TIME, ITEM):
        if (role in first.roles) != (role in second.roles):
            whole.notes.append(f"Only one of {listed(names)} has a column for the {role}, so it is not used.")
    for reason, rows in second.excluded.items():
        whole.exclude(reason, rows)
    return whole


def _spelt(ids: pl.Series) -> pl.Series:
    return (ids.cast(pl.Int64, strict=False) if ids.dtype.is_float() else ids).cast(pl.String)


def sightings_in(table: Table, request: Request, plan: Plan) -> Sightings:
    catalogue = request.catalogue.table if request.catalogue else None
    expressions, roles, used, in_features = (
        dict(plan.expressions),
        dict(plan.roles),
        plan.used,
        plan.in_features,
    )
    label = plan.labels(table)
    list_number = number_lists(label)
    columns = {"list": list_number, LIST: label, "rank": _ranks(table, roles)}
    if CLUSTER in roles:
        columns[CLUSTER] = table.ids(roles[CLUSTER])
    if ITEM in roles:
        columns[ITEM] = table.frame[roles[ITEM]]
    clock, notes = None, [*table.notes]
    if TIME in roles:
        try:
            clock, columns[TIME] = Clock.read(table, roles[TIME])
        except InputError:
            if request.time is not None:
                raise
            notes.append(f"{roles.pop(TIME)!r} is not used as the time, since not all of it can be read.")
    if clock and clock.is_date:
        notes.append("Times are shown in UTC, and any that name no zone are taken as UTC.")
    sightings = Sightings(pl.DataFrame(columns), POSITION in roles, clock, roles, notes)
    where = expressions.pop("where", None)
    from_table = [name for name in used if catalogue is None or not catalogue.has(name)]
    inputs = [typed_column(table, name, plan.text_kinds) for name in from_table]

    if catalogue is not None:
        if ITEM not in roles:
            raise InputError(
                f"A catalogue is matched by item, but {table.name} has none. Name it with {option(ITEM)}."
            )
        filters_rows = where is not None and all(table.has(name) for name in where.columns)
        needed = [*in_features, *(where.columns if where and not filters_rows else ())]
        for series in inputs:
            if series.name in needed and _varies(series, list_number):
                raise InputError(
                    f"{series.name!r} is not in {catalogue.name}, so it is unknown for items that were "
                    "not shown."
                )
        single = len(table) == list_number.max() + 1 if plan.single_choices is None else plan.single_choices
        sightings.ranked |= single  # a single choice is its own order
        if where and filters_rows:
            # Unshown items have no values of their own in these columns, and the join is the costly step.
            own_values = [
                *(typed_column(table, name, plan.text_kinds) for name in where.columns),
                pl.Series("\0", list_number),
            ]
            kept = _filter(sightings, where, pl.DataFrame(own_values), table)
            table, inputs = replace(table, frame=table.frame.filter(kept)), [s.filter(kept) for s in inputs]
            where = where if any(catalogue.has(name) for name in where.columns) else None
        frame = sightings.frame
        first, offer, row, parts, ids = candidates(
            table, catalogue, frame["list"].to_numpy(), roles[ITEM], in_features
        )
        known = np.count_nonzero(np.bincount(row[row >= 0]))
        sightings.exclude("shown, but not in the catalogue", len(table) - int(known))
        rank = np.where(row >= 0, frame["rank"].to_numpy()[row], UNSHOWN).astype(np.int32)
        own = np.where(row >= 0, row, first)
        sightings.frame = frame[own].with_columns(rank=rank, item=ids.gather(offer))
        inputs = [series.gather(own) for series in inputs]
        inputs += [typed_column(catalogue, name).gather(offer) for name in used if name not in from_table]
        notes.append(
            f"Every list chose from {f'the part with its {listed(parts)}' if parts else 'all'} of "
            f"{catalogue.name}."
        )

    values = pl.DataFrame([*inputs, sightings.frame["list"].alias("\0list")])
    sightings.frame = sightings.frame.with_columns(
        each.evaluate(values).alias(name) for name, each in expressions.items()
    )
    notes.append(
        f"Columns of {table.name}: {', '.join(f'{role} is {name!r}' for role, name in roles.items())}."
    )
    if where:
        _filter(sightings, where, values, table)
    return sightings


def _filter(sightings: Sightings, where: Expression, values: pl.DataFrame, table: Table) -> pl.Series:
    met = where.evaluate(values)
    if met.dtype == pl.String or (met.dtype != pl.Boolean and not met.drop_nulls().is_in([0.0, 1.0]).all()):
        raise InputError(f'where={where.text!r} must be true or false for each row, as "points > 1" is.')
    sightings.keep(met := met.cast(pl.Boolean).fill_null(False), f"filtered out by: {where.text}")
    if sightings.frame.is_empty():
        error = NoRowMeets(f"No row of {table.name} meets where={where.text!r}. Text needs single quotes.")
        error.sightings = sightings
        raise error
    return met


def _find_roles(
    table: Table, request: Request, in_features: Sequence[str], needs_lists: bool
) -> dict[str, str]:
    given = {role: getattr(request, role) for role in (POSITION, SHOWN, CLUSTER, TIME, ITEM)}
    given[LIST] = request.list_id[0] if request.list_id else None
    features = [column for column in table.frame.columns if fold(column) in map(fold, in_features)]
    roles = {}
    for role, name in given.items():
        if name is None and not (role in (POSITION, SHOWN) and (request.position or request.shown)):
            try:
                name = usual_column(table, role, features)
            except InputError:
                if role in (LIST, POSITION, SHOWN):
                    raise
        if name is not None and (table.has(name) or not (name in ("", "none") or role == CLUSTER)):
            roles[role] = table.column(name)
    if LIST not in roles and TIME in roles:
        roles[LIST] = roles[TIME]
    if needs_lists and LIST not in roles:
        raise InputError(
            f"{table.name}: which column says what list a row is in? Name it with {option(LIST)}."
        )
    if needs_lists and not ({POSITION, SHOWN} & roles.keys() or request.catalogue):
        raise InputError(
            f"{table.name} must say what the ranker did. Name {option(POSITION)} or {option(SHOWN)}, or give "
            f"the items it chose from with {option('catalogue')}."
        )
    return roles


def _joint_label(table: Table, keys: Sequence[str]) -> pl.Series:
    if not keys:  # every row stands alone
        return pl.int_range(len(table), eager=True)
    return pl.select(
        pl.concat_str([table.ids(key).cast(pl.String) for key in keys], separator=" / ")
    ).to_series()


def number_lists(label: pl.Series, may_be_together: bool = True) -> np.ndarray:
    """In the order of whole-number ids; other ids in the table's order, if it keeps each list together."""
    ids = Vocabulary.of(label)
    number = ids.rows(label)
    if may_be_together and ids.ids(like=pl.Int64).dtype != pl.Int64:
        run = np.cumsum(np.diff(number, prepend=-1) != 0, dtype=np.int32) - 1
        if run[-1] + 1 == len(ids):
            return run
    return number


def _ranks(table: Table, roles: dict[str, str]) -> np.ndarray:
    rank = np.zeros(len(table), np.int32)
    shown = np.ones(len(table), bool)
    if SHOWN in roles:
        flags = table.numbers(roles[SHOWN])
        if (bad := (flags != 0) & (flags != 1)).any():
            raise table.error(
                roles[SHOWN], int(bad.argmax()), f"is not 0 or 1. If it is a rank, use {option(POSITION)}."
            )
        shown = flags == 1
    if POSITION in roles:
        position = table.numbers(roles[POSITION], allow_missing=True)
        if SHOWN not in roles:
            shown = ~np.isnan(position)
        if (
            bad := shown & ~((position >= 0) & (position < UNSHOWN) & (position == np.floor(position)))
        ).any():
            advice = "Give whole numbers from 0 or 1, and leave it empty for an item that was not shown."
            raise table.error(roles[POSITION], int(bad.argmax()), f"is not a position. {advice}")
        rank[shown] = position[shown]
    return np.where(shown, rank, np.int32(UNSHOWN))


def _varies(series: pl.Series, list_number: np.ndarray) -> bool:
    return pl.DataFrame({"list": list_number, "value": series}).n_unique() > list_number.max() + 1

"""Dividing a test's rows for a breakdown."""

import numpy as np
import polars as pl

from recausal.data import values
from recausal.data.log import Log
from recausal.data.roles import ITEM, USER, option
from recausal.data.tables import Table, TableLike, fold, read_table
from recausal.errors import InputError, suggestion
from recausal.report.wording import cell_text

Groups = dict[str, np.ndarray]  # a mask of the test's rows under each label
MOST_GROUPS = 10


def read_groups(
    name: str,
    table: Table,
    test: Log,
    features: dict[str, TableLike | None],
    popularity: np.ndarray | None,
    argument: str = "by",
) -> Groups:
    """By a column of the test or of a feature table, or else by "popularity", which is given per item."""
    if table.has(name):
        return by_values(table.frame[table.column(name)].gather(test.source_row))
    known = ["popularity"] * (popularity is not None) + table.frame.columns
    for role, ids, owner in ((USER, test.users, test.user), (ITEM, test.items, test.item)):
        if (source := features[role]) is None:
            continue
        described = read_table(source, f"{role}_features")
        known += described.frame.columns
        if described.has(name):
            from recausal.data.features import find_id_column, one_row_each

            key = find_id_column(described, role, test.roles[role])
            described = one_row_each(described, key)
            rows = ids.rows(described.ids(key))
            ids.require_any(described.ids(key), rows, role)
            row_of = np.full(len(ids), len(rows))
            row_of[rows[rows >= 0]] = np.flatnonzero(rows >= 0)
            column = described.frame[described.column(name)].extend_constant(None, 1)
            return by_values(column.gather(row_of[owner]))
    if popularity is None:
        raise InputError(
            f"{option(argument)} is {name!r}, which is no column of {table.name} or "
            f"{option('user_features')}. {suggestion(name, known)}"
        )
    if fold(name) != "popularity":
        raise InputError(
            f"{option(argument)} is {name!r}, which is no column of {table.name}, {option('user_features')} "
            f"or {option('item_features')}. {suggestion(name, known)}"
        )
    tier = np.searchsorted(np.quantile(popularity, [0.5, 0.8]), popularity)[test.item]
    return _present({label: tier == 2 - at for at, label in enumerate(["head", "middle", "tail"])})


def by_values(column: pl.Series) -> Groups:
    if column.dtype.is_nested():
        raise InputError(f"The column {column.name!r} holds lists. Break down by one with a value per row.")
    text = column.cast(pl.String).replace("", None)
    missing, groups = text.is_null().to_numpy(), {}
    numbers = (
        text.cast(pl.Float64, strict=False) if values.is_text(column) or column.dtype.is_numeric() else None
    )
    if numbers is not None and numbers.null_count() == missing.sum() and text.n_unique() > MOST_GROUPS:
        number = numbers.to_numpy()
        missing = ~np.isfinite(number)
        quarter = np.searchsorted(np.quantile(number[~missing], [0.25, 0.5, 0.75]), number)
        for rows in _present({str(at): (quarter == at) & ~missing for at in range(4)}).values():
            ends = (end.item() for end in (number[rows].min(), number[rows].max()))
            groups[" to ".join(cell_text(int(end) if end.is_integer() else end) for end in ends)] = rows
    else:
        counts = (
            text.drop_nulls().alias("label").value_counts().sort("count", "label", descending=[True, False])
        )
        for label in sorted(counts["label"].head(MOST_GROUPS)):
            groups[label] = (text == label).fill_null(False).to_numpy()
        groups["(others)"] = ~np.logical_or.reduce([missing, *groups.values()])
    return _present(groups | {"(missing)": missing})


def _present(groups: Groups) -> Groups:
    return {label: rows for label, rows in groups.items() if rows.any()}

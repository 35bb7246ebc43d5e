"""Adds the items that a list did not show, from a catalogue."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from recausal.data.ids import Vocabulary
from recausal.data.roles import ITEM, find_roles, with_defaults
from recausal.data.tables import Table, fold
from recausal.errors import InputError

MOST_ROWS = 100_000_000


def candidates(
    table: Table, catalogue: Table, list_number: np.ndarray, item_column: str, features: Sequence[str]
) -> tuple[np.ndarray, np.ndarray, np.ndarray, list[str], pl.Series]:
    """For every candidate of every list: a row of that list, its catalogue row, and its own row or -1.

    Where the catalogue lists an item more than once, a column that both tables have (a campaign, a
    day) says which part of it a list chose from. Those columns follow, and then the catalogue's ids.
    """
    own_item = find_roles(
        catalogue, (ITEM,), with_defaults(catalogue, {ITEM: None}, {ITEM: item_column}), (ITEM,)
    )[ITEM]
    in_table = {fold(column): column for column in table.frame.columns}
    taken = {fold(name) for name in (own_item, item_column, *features)}
    shared = [column for column in catalogue.frame.columns if fold(column) in in_table.keys() - taken]
    choices = [[], *([column] for column in shared), shared]
    keys = next(
        (keys for keys in choices if not catalogue.frame.select(own_item, *keys).is_duplicated().any()), None
    )
    if keys is None:
        raise InputError(
            f"{catalogue.name} lists an item more than once. Keep one row for each {own_item!r}, or add a "
            f"column that {table.name} has too, saying which rows apply to which list."
        )

    offered, shown = {"offer": np.arange(len(catalogue))}, {"row": np.arange(len(table)), "list": list_number}
    for name, column, theirs in [
        ("item", own_item, item_column),
        *((f"key {key}", key, in_table[fold(key)]) for key in keys),
    ]:
        known, asked = Vocabulary.of(catalogue.ids(column)), table.frame[theirs]
        present = asked.is_not_null().to_numpy()
        offered[name], shown[name] = known.rows(catalogue.ids(column)), np.full(len(table), -1, np.int32)
        shown[name][present] = known.rows(asked.drop_nulls())
        known.require_any(asked.drop_nulls(), shown[name][present], f"shown {theirs!r}")
    on = [f"key {key}" for key in keys] or ["all"]
    offers, rows = (pl.DataFrame(columns).with_columns(all=0) for columns in (offered, shown))
    lists = rows.unique("list", keep="first", maintain_order=True).select("list", *on, first="row")
    size = lists.join(offers.group_by(on).len(), on=on)["len"].cast(pl.Int64).sum()
    if size > MOST_ROWS:
        raise InputError(
            f"Lists times catalogue items make {size:,} rows; the limit is {MOST_ROWS:,}. Give fewer lists, "
            "or a catalogue with every shown item and a random sample of the rest."
        )
    joined = lists.join(offers.select("offer", "item", *on), on=on, maintain_order="left_right")
    joined = joined.join(
        rows.select("list", "item", "row"), on=["list", "item"], how="left", maintain_order="left_right"
    )
    first, offer, row = (joined[name].fill_null(-1).to_numpy() for name in ("first", "offer", "row"))
    return first, offer, row, keys, catalogue.ids(own_item)

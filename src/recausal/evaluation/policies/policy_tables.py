"""A policy as a table: probabilities or scores by context and item, or a ranked list for each context."""

from typing import Final

import numpy as np
import polars as pl
from scipy import sparse

from recausal.data.ids import Vocabulary
from recausal.data.roles import (
    ITEM,
    POSITION,
    PROPENSITY,
    SCORE,
    USER,
    find_roles,
    listed,
    option,
    with_defaults,
)
from recausal.data.tables import Table, fold
from recausal.errors import InputError
from recausal.evaluation.policies.lists import drawn_in_turn
from recausal.evaluation.policies.policy import SUM_TOLERANCE, Policy, keyed
from recausal.evaluation.policies.rounds import REWARD, Rounds, read_slots

_PROBABILITY = ("probability", "prob", "p", "pnew", "target", "ptarget", "propensity", "plogged")
_ENDS: Final = ("min", "max")
_STEP = 1 << 14


def probabilities(table: Table, column: str) -> np.ndarray:
    """A column of a policy's probabilities, which may be 0."""
    numbers = table.numbers(column)
    if (bad := (numbers < 0) | (numbers > 1)).any():
        problem = "is not a probability from 0 to 1. Give the policy's probability, not a score or a weight."
        raise table.error(table.column(column), int(bad.argmax()), problem)
    return numbers


def table_policy(
    rounds: Rounds, table: Table, temperature: float | None = None, cascade: bool = False
) -> Policy:
    """The context is the columns that the table shares with the log."""
    logged = rounds.ids(ITEM)
    asked = with_defaults(table, dict.fromkeys((ITEM, USER, POSITION)), rounds.roles)
    roles = find_roles(table, list(asked), asked, required=[ITEM])
    shared, value = _columns(rounds, table, roles)
    ids = table.ids(roles[ITEM])
    items = Vocabulary.of(ids)
    item, own = items.rows(ids), items.rows(logged)

    context, row_context = _contexts(rounds, table, shared)
    slot = read_slots(table, roles[POSITION]) if POSITION in roles else np.zeros(len(table), np.int32)
    slots = int(max(slot.max(), rounds.slot.max())) + 1 if POSITION in roles else 1
    known, key = np.unique(context * slots + slot, return_inverse=True)
    if (repeated := ~pl.Series(key * len(items) + item).is_first_distinct().to_numpy()).any():
        problem = "is listed twice for one context. Keep one row, or give the log the column that differs."
        raise table.error(roles[ITEM], int(repeated.argmax()), problem)
    score = next((column for column in table.frame.columns if fold(column) == SCORE), None)
    name, slotted = table.name, POSITION in roles
    if score is None or slotted or value:
        refuse_temperature(temperature)
        probability = np.ones(len(table)) if value is None else probabilities(table, value)
        by = [*shared, *([roles[POSITION]] if slotted else [])]
        _check_sums(table, value or roles[ITEM], np.bincount(key, probability)[key], by)
    elif temperature is None:
        name, slotted, slots = f"the highest scores in {name}", True, int(rounds.slot.max()) + 1
        row, slot, probability = _ranked(table.numbers(score), context, slots, cascade)
        item, (known, key) = item[row], np.unique(context[row] * slots + slot, return_inverse=True)
    else:
        name = f"the softmax of the scores in {name} at temperature {temperature:g}"
        odds = ((pl.col(SCORE) - pl.col(SCORE).max()) / temperature).exp()
        scores = pl.DataFrame({SCORE: table.numbers(score), "key": key})
        probability = scores.select((odds / odds.sum()).over("key")).to_series().to_numpy()
    # The last row and column stay empty, for a slot that the table lacks and an item that it never shows.
    matrix = sparse.csr_array((probability, (key, item)), shape=(len(known) + 1, len(items) + 1))

    def keys(slot: np.ndarray | int) -> np.ndarray:
        wanted = row_context * slots + (slot if slotted else 0)
        found = np.searchsorted(known, wanted)
        return np.where(known.take(found, mode="clip") == wanted, found, len(known))

    row_key = keys(rounds.slot)
    if row_key.max() == len(known):
        raise InputError(
            f"{rounds.table.locate(int(row_key.argmax()))}: {table.name} does not say what is shown for this "
            f"row's {listed([*shared.values(), *([POSITION] if slotted else [])])}. "
            "Add it there, spelled alike, or remove the row."
        )
    if own.max() < 0:
        rounds.notes.append(
            f"No item of {table.name} is in the log: one is {ids[0]!r}, while a logged one is {logged[0]!r}."
        )
    distributions = matrix[:, :-1]
    policy = Policy(
        matrix[row_key, own],
        f"{name}, by {listed(list(shared))}" if shared else name,
        keyed(items, lambda distinct: distributions[distinct], row_key, _STEP),
        lambda other: matrix[keys(other), own],
        tuple(column for column in shared.values() if column not in rounds.roles.values()),
    )
    return policy if temperature is None else drawn_in_turn(rounds, policy, cascade)


def refuse_temperature(temperature: float | None) -> None:
    if temperature is not None:
        raise InputError(
            f"{option('temperature')} applies only when the target is a model, or a table of scores without "
            "ranks. Leave it out."
        )


def _check_sums(table: Table, column: str, sums: np.ndarray, by: list[str]) -> None:
    if (bad := np.abs(sums - 1) > SUM_TOLERANCE).any():
        at, where = int(bad.argmax()), f"with this row's {listed(by)}" if by else "of the table"
        raise table.error(
            column,
            at,
            f"is among the rows {where}, whose probabilities sum to {sums[at]:g}. They must sum to 1: list "
            "every item that can be chosen, with its probability in a column 'probability'.",
        )


def _ranked(score: np.ndarray, context: np.ndarray, slots: int, cascade: bool) -> list[np.ndarray]:
    """Rows, the slots that they fill, and how likely. Ties share slots, but a cascade needs one order."""
    first, last = (
        pl.col(SCORE).rank("ordinal" if cascade else end, descending=True).over("context").cast(pl.Int64)
        for end in _ENDS
    )
    ranks = pl.DataFrame({SCORE: score, "context": context}).select(first=first - 1, last=last)
    start, stop = ranks.to_numpy().T
    filled = np.maximum(np.minimum(stop, slots) - start, 0)
    row = np.repeat(np.arange(len(score)), filled)
    return [row, start[row] + np.arange(len(row)) - (filled.cumsum() - filled)[row], 1 / (stop - start)[row]]


def _columns(rounds: Rounds, table: Table, roles: dict[str, str]) -> tuple[dict[str, str], str | None]:
    """The log's column for each context column of the table, and the column of probabilities."""
    outcomes = [rounds.roles.get(role) for role in (REWARD, PROPENSITY, ITEM, POSITION)]
    of_log = {fold(column): column for column in rounds.table.frame.columns if column not in outcomes}
    rest = [column for column in table.frame.columns if column not in roles.values()]
    named = [column for column in rest if fold(column) in _PROBABILITY]
    # Scores beside ranks come from `recommend`; unnamed columns are the index that pandas writes.
    rest = [c for c in rest if c not in named and fold(c) not in ("score", "source", "", "column1")]
    shared = {column: of_log[fold(column)] for column in rest if fold(column) in of_log}
    if USER in roles:
        shared[roles[USER]] = rounds.ids(USER).name
    values = named or ([] if POSITION in roles else [column for column in rest if column not in shared])
    if len(values) > 1:
        raise InputError(
            f"{table.name}: the probability could be any of {listed(values)}. Name that column "
            f"'probability', and name context columns as {rounds.table.name} does."
        )
    return shared, values[0] if values else None


def _contexts(rounds: Rounds, table: Table, shared: dict[str, str]) -> tuple[np.ndarray, np.ndarray]:
    """One numbering of contexts, for the table's rows and for the log's."""
    codes = np.zeros(len(table) + len(rounds), np.int64)
    for ours, theirs in shared.items():
        sides = _labels(table, ours), _labels(rounds.table, theirs)
        levels = Vocabulary.of(*sides)
        codes = codes * len(levels) + np.concatenate([levels.rows(side) for side in sides])
        codes = np.unique(codes, return_inverse=True)[1]
    return codes[: len(table)], codes[len(table) :]


def _labels(table: Table, column: str) -> pl.Series:
    """A context may be a flag, which an id may not."""
    if table.frame[column].dtype == pl.Boolean:
        return table.frame[column].cast(pl.String).fill_null("null")
    return table.ids(column)

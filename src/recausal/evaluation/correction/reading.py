"""Reads the exposure from a column, a table or a propensity model."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from recausal.data.ids import Vocabulary
from recausal.data.log import Log, probabilities, read_log
from recausal.data.roles import (
    EXPOSURE,
    ITEM,
    OUTCOME,
    POSITION,
    PROPENSITY,
    USER,
    find_roles,
    listed,
    named_like,
    option,
    usual_column,
    with_defaults,
)
from recausal.data.tables import Table, TableLike, read_table
from recausal.errors import InputError, suggestion
from recausal.evaluation.correction.exposure import MODELS, SURE, Exposure, RandomSample
from recausal.evaluation.influence import too_few
from recausal.evaluation.pairs import Pairs, PairValues
from recausal.evaluation.rankers import Ranker
from recausal.propensity.naive_bayes import outcome_levels
from recausal.propensity.popularity import popularity_by_item
from recausal.propensity.weights import Propensities
from recausal.report.wording import counted

_SAMPLED = ("raked", "naive-bayes")
_SLOT = (
    "it looks like an item's chance of filling a slot, which offpolicy takes, not a pair's of being logged"
)


def read_exposure(
    exposure: TableLike | None,
    table: Table,
    test: Log,
    rankers: Sequence[Ranker],
    *,
    holdout: float | None,
    random: TableLike | None,
    features: dict[str, TableLike | None],
    seed: int,
) -> Exposure | None:
    """None if there is nothing to correct with."""
    if holdout is not None and not (isinstance(holdout, Real) and 0 < holdout <= 1):
        raise InputError(f"{option('holdout')} is the test's share of the log, such as 0.2, not {holdout!r}.")
    if exposure is None:
        exposure = usual_column(table, EXPOSURE, list(test.roles.values()))
        exposure = exposure or ("none" if random is None else "raked")
    name = exposure if isinstance(exposure, str) else None
    if random is not None and name not in _SAMPLED:
        raise InputError(
            f"{option('random')} is only used when {option(EXPOSURE)} is one of {_SAMPLED}, "
            f"but the exposure is {repr(name) if name else 'a table'}. Choose one, or give no sample."
        )
    if name in ("", "none"):
        if holdout is not None:
            raise InputError(f"{option('holdout')} rescales the exposure, so give {option(EXPOSURE)} too.")
        return None

    world, pairs = test, Pairs.of(test)
    for ranker in rankers:
        world = replace(
            world,
            users=world.users.extended(ranker.users.ids()),
            items=world.items.extended(ranker.items.ids()),
        )
    if name is not None and table.has(name):
        try:
            chance = pairs.mean(probabilities(table, name)[test.source_row])
        except InputError as error:
            raise InputError(f'{error} To correct nothing, set {option(EXPOSURE)} to "none".') from None
        found = Exposure(world, pairs, _inverse(chance), f"the column {table.column(name)!r}")
        others = [column for column in table.frame.columns if column != table.column(name)]
        if test.kind == "impressions" and usual_column(table, PROPENSITY, others):
            found = replace(found, unverified=_SLOT)
    elif name in MODELS:
        found = _fitted(name, world, pairs, random, features, seed)
    elif name is not None and not Path(name).suffix:
        raise InputError(
            f"{option(EXPOSURE)} is {name!r}, which is no column of {table.name}, file or propensity model. "
            + suggestion(name, [*MODELS, *table.frame.columns])
        )
    else:
        found = _tabled(read_table(exposure, "exposure"), table, test, world, pairs)
    return _scaled(found, holdout)


def _inverse(chance: np.ndarray) -> np.ndarray:
    """The floor keeps sums of squares finite, and a weight that it touches still outweighs all others."""
    return 1 / np.maximum(chance, 1e-30)


def _scaled(found: Exposure, holdout: float | None) -> Exposure:
    """From chances of being in the log to chances of being in the test."""
    share, coverage = holdout or 1.0, found.coverage
    found = replace(found, holdout=share)
    astray = abs(coverage.value - 1) > max(0.1, SURE * coverage.error)
    if found.fitted:
        share = coverage.value
    elif holdout is None and astray and found.world.outcome is not None:
        share = coverage.value
        note = (
            f"The weights add up to {share:.0%} of all pairs, so they were scaled to 100%. That is right if "
            f"the test is a random part of the log: give its share with {option('holdout')}. It is wrong if "
            "some pairs could hardly be logged."
        )
        found = replace(found, unverified=found.unverified or "its scale had to be guessed", notes=[note])
    elif holdout is None and found.world.outcome is None:  # positives alone have no known total to check
        note = f"If the test is only a part of the log, give its share with {option('holdout')}."
        found = replace(found, notes=[note])
    if not found.fitted and np.ptp(found.inverse) == 0:
        note = "Every test pair has the same exposure, so the weights correct no preference of the log."
        found = replace(found, notes=[*found.notes, note])
    return replace(found, inverse=np.maximum(found.inverse / share, 1), scale=share)


def _tabled(table: Table, test_table: Table, test: Log, world: Log, pairs: Pairs) -> Exposure:
    """A table with a row per pair, per item or per user."""
    given = with_defaults(table, {USER: None, ITEM: None}, test.roles)
    roles = find_roles(table, (USER, ITEM, EXPOSURE, PROPENSITY), given, required=())
    column, keys = roles.get(EXPOSURE) or roles.get(PROPENSITY), [key for key in (USER, ITEM) if key in roles]
    if column is None or not keys:
        raise InputError(
            f"{table.name} needs a column 'exposure' beside 'item', 'user' or both, "
            f"but has {listed(table.frame.columns)}. Rename its columns."
        )
    chance = table.numbers(column)
    if (bad := (chance < 0) | (chance > 1)).any():
        raise table.error(column, int(bad.argmax()), "is not a probability from 0 to 1. Correct the value.")
    ids = {key: table.ids(roles[key]) for key in keys}
    for key in keys:
        asked, given_ids = (test.users if key == USER else test.items).ids(), Vocabulary.of(ids[key])
        try:
            given_ids.require_any(asked, given_ids.rows(asked), f"test {key}")
        except InputError as error:
            raise InputError(f"{table.name}: {error}") from None
    if USER in ids:
        world = replace(world, users=test.users.extended(ids[USER]))
    if ITEM in ids:
        world = replace(world, items=world.items.extended(ids[ITEM]))
    known: dict[str, Vocabulary] = {USER: world.users, ITEM: world.items}
    rows = {key: known[key].rows(ids[key]) if key in ids else np.zeros(len(table), np.int32) for key in known}
    values = PairValues.read(table, column, rows, chance, np.nan)

    def anywhere(user: np.ndarray, item: np.ndarray) -> np.ndarray:
        return values(user * (USER in ids), item * (ITEM in ids))

    logged = anywhere(pairs.user, pairs.item)
    if (bad := ~(logged > 0)).any():
        problem = (
            f"is logged, but {table.name} gives this row no exposure above 0 (there are {bad.sum():,} such "
            "pairs). Add their exposure or remove the rows."
        )
        raise test_table.error(test.roles[keys[-1]], test.source_row[pairs.first[bad]].min(), problem)
    return Exposure(world, pairs, _inverse(logged), f"the table {table.name!r}", anywhere)


def _fitted(
    model: Any, world: Log, pairs: Pairs, random: TableLike | None, features: dict[str, Any], seed: int
) -> Exposure:
    sample = drawn = None
    if model in _SAMPLED:
        if random is None or world.outcome is None:
            raise InputError(
                f"The exposure model {model!r} needs a test with outcomes, and {option('random')}."
            )
        table = read_table(random, "random")
        roles = with_defaults(table, dict.fromkeys((USER, ITEM, OUTCOME)), world.roles)
        roles |= dict.fromkeys((POSITION, EXPOSURE, PROPENSITY), "")
        with named_like(world.roles):
            log = read_log(table, "random", kind=world.kind, columns=None, **roles)
        drawn, cuts = log.outcome, outcome_levels(world.outcome)
        assert drawn is not None
        sample = RandomSample(
            np.searchsorted(cuts, world.outcome[pairs.first]), np.searchsorted(cuts, drawn), log.user
        )
    matrices = {}
    if model in ("logistic", "low-rank"):
        from recausal.data.features import read_features

        for role, ids in ((USER, world.users), (ITEM, world.items)):
            if features[role] is not None:
                matrices[role] = read_features(features[role], role).aligned(ids)  # type: ignore[arg-type]
    models = Propensities(world, drawn is not None, matrices.get(USER), matrices.get(ITEM), seed)
    chance = models.of(model, slice(None), drawn)[pairs.first]
    found = Exposure(world, pairs, 1 / chance, f"a {model} model", fitted=True, random=sample)
    if drawn is not None:
        source = f"{found.source} matched to {counted(len(drawn), 'random row')}"
        return replace(found, source=source, obstacle=_unmatched(world, log))
    if model == "popularity":
        # An item with no row is taken to be as exposed as the rarest that has one.
        by_item = np.maximum(popularity_by_item(models.rows.take(pairs.first)), chance.min())
        found = replace(found, anywhere=lambda _, item: by_item[item])
    return replace(found, unverified="it was guessed from the log alone")


def _unmatched(test: Log, random: Log) -> str | None:
    """Why the test cannot be weighted to match the random sample, if it cannot."""
    assert test.outcome is not None and random.outcome is not None  # noqa: PT018
    if shortfall := too_few(np.ones(len(random)), random.user):
        return f"in the random sample, {shortfall}"
    beyond = np.sum((random.outcome < test.outcome.min()) | (random.outcome > test.outcome.max()))
    if beyond > len(random) * max(0.01, 10 / len(test)):  # chance alone gives 2 / len(test)
        return f"{beyond / len(random):.0%} of the random outcomes are lower or higher than any in the test"
    return None

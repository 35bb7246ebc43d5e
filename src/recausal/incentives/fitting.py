"""`fit`: from a past campaign to a policy."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from recausal.data.roles import ITEM, USER, listed, option, usual_column
from recausal.data.tables import Table, TableLike, read_table
from recausal.errors import InputError, suggestion, whole_number
from recausal.incentives.cases import learn_reader
from recausal.incentives.forecaster import Forecaster, feature_values
from recausal.incentives.guards import CHECKED_ROWS
from recausal.incentives.learners import METHODS
from recausal.incentives.policy import Policy
from recausal.incentives.portrait import portray
from recausal.incentives.studying import deal_folds, gather_evidence, study
from recausal.incentives.tastes import fit_tastes
from recausal.incentives.terms import Stakes, Terms, amount, for_each_offer
from recausal.incentives.trial import Trial, find_arms
from recausal.models.trees.boosting import boost
from recausal.models.trees.design import Design, edges_of
from recausal.models.trees.losses import Logistic
from recausal.parallel.local import each, workers

_NEGLIGIBLE = 0.005  # of the rows; so few without overlap are scored with their propensities clipped


def fit(
    table: TableLike,
    features: Sequence[str] | str | None = None,
    *,
    offer: str = "offer",
    outcome: str = "bought",
    collected: str | None = None,
    control: Any = None,
    cost: Any = None,
    margin: float | str | None = None,
    reward: str | None = None,
    id: str | None = None,
    user: str | None = None,
    item: str | None = None,
    method: str = "cf-dr",
    estimator: Any = None,
    propensity: Any = None,
    known_before: Sequence[str] | str = (),
    seed: int = 0,
) -> Policy:
    """Learn whom an offer moves from a past campaign, randomised or not.

    Args:
        features: Columns that were known before the offer.
        offer: The column of arms. `control` is its value for no offer, if that is not a usual one.
        outcome: A column of 0 and 1, or of amounts.
        collected: A column of 0 and 1. It makes the five strata possible.
        cost: An offer's cost: a number, a column, or a mapping from each offer to one of those.
        margin: What a unit of outcome earns before that cost: a number or a column. 1 by default.
        reward: "coupon" costs when it is used in a purchase, and "cash" when it is collected. Without
            `collected` every offer counts as collected, and the default is "cash".
        id: The customer. `user` and `item` instead make the rows pairs, described by a factor model.
        method: "cf-dr", "cf-or", "cf-ips" or "cf-mtl".
        estimator: A scikit-learn regressor or classifier for what happens in each arm.
        propensity: The chance of each offer if it is known, in the forms of `cost`; or an estimator for it.
        known_before: Features that you vouch for, though they seem to give away the offer or the outcome.
    """
    if method not in METHODS:
        raise InputError(f"{method!r} is not a method. {suggestion(str(method), METHODS)}")
    whole_number("seed", seed, 0, 2**32 - 1)
    source, seed = read_table(table, "the table"), int(seed)
    names = _columns(source, features)
    named = {"offer": offer, "outcome": outcome, "collected": collected, "id": id, "user": user, "item": item}
    terms = _terms(source, _roles(source, named, names), control, cost, margin, reward)
    terms = terms.model_copy(update={"known_before": tuple(_columns(source, known_before))})
    if method == "cf-mtl" and not (terms.collected and terms.binary):
        raise InputError(f"cf-mtl needs {option('collected')} and an outcome of 0 or 1. Use cf-dr.")

    with workers():
        reader, notes = learn_reader(source, terms, names, seed)
        cases = reader.cases(source, terms)
        trial, stakes = Trial.read(source, terms, cases.order), Stakes.read(source, terms, cases.order)
        fold, arms = deal_folds(source, trial, terms, seed), len(terms.arms)
        folds = range(int(fold.max()) + 1)
        tastes = each(lambda k: fit_tastes(cases, trial, fold != k, arms, seed), folds if terms.item else ())
        values = feature_values(cases, tastes, fold)
        design = Design.of(values, edges_of(values[:CHECKED_ROWS]), cases.codes, reader.levels)
        past = study(source, terms, reader, cases, design, trial, fold, estimator, propensity)

        trees = each(lambda k: [past.learn(method, arm, k) for arm in range(1, arms)], folds)
        coverage, id_folds = None, None
        if past.covered.mean(axis=1).min() < 1 - _NEGLIGIBLE:
            coverage = boost(design, np.arange(len(design)), Logistic(past.covered))
        if "id" in cases.numbers:
            id_folds = np.empty(len(reader.ids["id"]), np.int8)
            id_folds[cases.numbers["id"]] = fold
        forecaster = Forecaster(
            terms, method, reader, design.edges, tastes, trees, coverage, cases.keys, fold, id_folds
        )
        evidence, forecast = gather_evidence(forecaster, past, cases, stakes, forecaster.covered(design))
        portraits = portray(past, evidence, forecast, reader.encoder)
    return Policy(
        forecaster, evidence, portraits, [*source.notes, *_notes(terms, method, len(folds)), *notes]
    )


def _columns(table: Table, given: Sequence[str] | str | None) -> list[str]:
    names = [given] if isinstance(given, str) else [] if given is None else given
    return list(dict.fromkeys(table.column(name) for name in names))


def _roles(table: Table, named: dict[str, str | None], features: list[str]) -> dict[str, Any]:
    roles: dict[str, Any] = {}
    for role, name in named.items():
        try:
            roles[role] = None if name is None else table.column(name)
        except InputError as error:  # The name may be a default that the user never typed.
            raise InputError(f"{error} Name that column with {option(role)}.") from None
    if not (features or roles["id"]) or roles[ITEM]:
        roles |= {role: roles[role] or usual_column(table, role) for role in (USER, ITEM)}
    if roles[USER] and not roles[ITEM]:
        roles |= {"id": roles["id"] or roles[USER], USER: None}
    if not (roles[USER] and roles[ITEM]) and (roles[ITEM] or not features):
        raise InputError(
            f"Name what was known before the offer with {option('features')}, from "
            f"{listed(table.frame.columns)}; or name both {option('user')} and {option('item')}."
        )
    columns = [column for role, column in roles.items() if role != "id" or column != roles[USER]]
    for role, column in roles.items():
        if column in features:
            cause = f"so it gives away the {'outcome' if role == 'outcome' else 'offer'}"
            raise InputError(
                f"{table.name}: {column!r} is the {role} column, "
                f"{cause if role in ('offer', 'outcome', 'collected') else 'not a feature'}. "
                f"Take it out of {option('features')}."
            )
        if column is not None and columns.count(column) > 1:
            raise InputError(
                f"{table.name}: {column!r} cannot be the {role} and have another role too. Change one."
            )
    return roles


def _terms(
    table: Table, roles: dict[str, Any], control: Any, cost: Any, margin: Any, reward: str | None
) -> Terms:
    if reward not in (None, "coupon", "cash"):
        raise InputError(f"{option('reward')} must be 'coupon' or 'cash', not {reward!r}.")
    arms = find_arms(table, roles["offer"], control)
    return Terms(
        **roles,
        arms=arms,
        binary=bool(np.isin(table.numbers(roles["outcome"]), (0, 1)).all()),
        reward="coupon" if reward == "coupon" or (reward is None and roles["collected"]) else "cash",
        margin=amount(table, 1 if margin is None else margin, "margin"),
        costs=for_each_offer(table, 0 if cost is None else cost, arms, "cost"),
    )


def _notes(terms: Terms, method: str, folds: int) -> list[str]:
    when = "used in a purchase" if terms.reward == "coupon" else "collected" if terms.collected else "made"
    costs = ", ".join(f"{name} costs {cost!r}" for name, cost in zip(terms.offers, terms.costs, strict=True))
    return [
        f"In {terms.offer!r}, {'an empty cell' if terms.arms[0] is None else repr(terms.arms[0])} means "
        "no offer.",
        f"A unit of {terms.outcome!r} earns {terms.margin!r}; "
        f"{f'{costs}, when it is {when}' if any(terms.costs) else 'offers are free'}.",
        f"Forecasts are by {method}. Each row is scored by trees fitted to the other {folds - 1} of "
        f"{folds} folds.",
        "Unless offers were random, the figures hold only if the features include all that decided them.",
        *["cf-mtl takes every offer to help. If some may put customers off, use cf-dr."]
        * (method == "cf-mtl"),
    ]

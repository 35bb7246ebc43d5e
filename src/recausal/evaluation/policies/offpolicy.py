"""`offpolicy`: read the log and the two policies, weigh the rows, estimate."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np

from recausal.data.log import probabilities
from recausal.data.roles import ITEM, POSITION, PROPENSITY, USER, listed, option
from recausal.data.tables import TableLike, read_table
from recausal.errors import InputError, suggestion, whole_number
from recausal.evaluation.policies import lists
from recausal.evaluation.policies.crossfit import fitted_propensities
from recausal.evaluation.policies.policy import Policy
from recausal.evaluation.policies.result import ESTIMATORS, PolicyValue
from recausal.evaluation.policies.rounds import CLUSTER, LIST, REWARD, Rounds, read_rounds
from recausal.evaluation.policies.sources import is_column, read_policy
from recausal.evaluation.policies.study import Study
from recausal.stats.estimate import Estimate

MOST_WEIGHT = 1e50  # Its cube, times a reward's, still fits double precision.


def offpolicy(
    table: TableLike,
    *,
    target: Any,
    reward: str | None = None,
    propensity: Any = None,
    context: str | Sequence[str] | None = None,
    estimators: str | Sequence[str] | None = None,
    reward_model: Any = None,
    propensity_model: Any = None,
    reward_range: Sequence[float] | None = None,
    max_mean: float | None = None,
    temperature: float | None = None,
    category: Any = None,
    click_model: str = "slot",
    examination: Sequence[float | str] | None = None,
    user: str | None = None,
    item: str | None = None,
    position: str | None = None,
    list_id: str | None = None,
    cluster: str | None = None,
    columns: Sequence[str] | None = None,
    seed: int = 0,
) -> PolicyValue:
    """What a new policy would earn, from a table with one row for each item that another policy showed.

    Args:
        target: The new policy. A column with its probability of each row's item; a pattern such as "p_*"
            for one column per item; an array of rows x items; a table of probabilities, ranks or scores
            by context and item; "uniform"; a constant; or a model.
        propensity: The logging policy, in any of those forms, or "estimate". By default a column with a
            usual name, and without one it is estimated.
        context: Columns known before the choice, for the models of the reward and of the logger.
        estimators: Some of snips, ips, dr, switch, shrinkage, dm, replay and mips. By default all.
        reward_model: A scikit-learn estimator, or predictions for every item as a pattern or an array.
        propensity_model: A scikit-learn classifier, for propensities that are estimated.
        reward_range: The least and greatest possible reward. By default those in the log.
        max_mean: A mean reward that no item exceeds in any context, if you know one. For rare clicks at
            poor overlap it narrows the intervals a lot.
        temperature: Draw from the softmax of the target's scores over this, instead of taking the best.
        category: Each item's category, as a column or a table, for marginalised IPS.
        click_model: For lists: slot, position (with `examination`, the chance that each position is
            looked at, which is estimated if not given) or cascade.
        cluster: Rows that share this column may depend on each other. By default the user, or the list.
    """
    names = _names(ESTIMATORS if estimators is None else estimators)
    _check_settings(names, click_model, examination, temperature, seed)
    log = read_table(table, "table", columns=columns)
    logged = propensity if propensity is None or is_column(log, propensity) else "none"
    given = {REWARD: reward, PROPENSITY: logged, USER: user, ITEM: item, POSITION: position}
    given |= {LIST: list_id, CLUSTER: cluster}
    rounds = read_rounds(log, given, _names(() if context is None else context), reward_range, max_mean)
    if click_model != "slot":
        lists.check_lists(rounds)
    cascade = click_model == "cascade"
    new = read_policy(rounds, target, "target", temperature, cascade)
    if new.context and not rounds.context:
        rounds = replace(rounds, context=new.context)
    old = _logger(rounds, propensity, propensity_model, cascade, seed)
    doubts = [policy.doubt for policy in (old, new) if policy.doubt]
    if click_model == "position" and examination is None:
        examination = lists.estimate_examination(rounds).tolist()
        doubts.append(
            f"examination was estimated ({', '.join(f'{each:.2g}' for each in examination)}), and the "
            f"intervals leave out its error; give it with {option('examination')} if you have measured it"
        )
    weight, rewards = _weights(rounds, new, old, click_model, () if examination is None else examination)
    rounds.notes.append(f"The new policy is {new.description}; the logging policy is {old.description}.")
    study = Study(
        rounds, new, old, weight, rewards, click_model, reward_model, propensity_model, category, seed
    )
    return _result(study, names, doubts)


def _names(names: Any) -> list[str]:
    return [*map(str, names)] if isinstance(names, Iterable) and not isinstance(names, str) else [str(names)]


def _check_settings(
    names: list[str], click_model: str, examination: Any, temperature: Any, seed: Any
) -> None:
    for name in names:
        if name not in ESTIMATORS:
            raise InputError(f"{name!r} is not an estimator. {suggestion(name, ESTIMATORS)}")
    if click_model not in lists.CLICK_MODELS:
        raise InputError(
            f"{click_model!r} is not a click model. {suggestion(str(click_model), lists.CLICK_MODELS)}"
        )
    if examination is not None and click_model != "position":
        raise InputError(f"{option('examination')} needs {option('click_model')} 'position'.")
    if temperature is not None and not (isinstance(temperature, Real) and 0 < float(temperature) < math.inf):
        raise InputError(f"{option('temperature')} must be a number above 0, not {temperature!r}.")
    whole_number("seed", seed)


def _logger(rounds: Rounds, source: Any, estimator: Any, cascade: bool, seed: int) -> Policy:
    table = rounds.table
    if column := rounds.roles.get(PROPENSITY):
        return Policy(probabilities(table, column), f"the column {column!r}")
    if source is not None and not (isinstance(source, str) and source in ("estimate", "none")):
        policy = read_policy(rounds, source, PROPENSITY, cascade=cascade)
        if policy.chosen.min() == 0:
            problem = f"was logged, yet its propensity is 0 by {policy.description}. Correct one of them."
            raise table.error(rounds.roles[ITEM], int(policy.chosen.argmin()), problem)
        return policy
    if ITEM not in rounds.roles or cascade:
        raise InputError(
            f"{table.name}: no column is recognised as the propensity among {listed(table.frame.columns)}. "
            f"Name it with {option(PROPENSITY)}. It can be estimated only if {option(ITEM)} is known, and "
            "not under the cascade model."
        )
    basis = listed(rounds.context) if rounds.context else "how often each item was shown"
    doubt = (
        f"propensities were estimated from {basis}, and the intervals hold only if the logger used nothing "
        f"else; give them with {option(PROPENSITY)}, or all that it used with {option('context')}"
    )
    return Policy(fitted_propensities(rounds, rounds.item, estimator, seed), "estimated", doubt=doubt)


def _weights(
    rounds: Rounds,
    target: Policy,
    logger: Policy,
    click_model: str,
    examination: Sequence[float | str],
) -> tuple[np.ndarray, np.ndarray]:
    """The weights, and the rewards that they apply to."""
    with np.errstate(over="ignore", invalid="ignore"):
        weight, reward = target.chosen / logger.chosen, rounds.reward
        if click_model == "position":
            weight, reward = lists.position_weights(rounds, target, logger, examination)
        elif click_model == "cascade":
            weight = lists.over_earlier_slots(rounds, weight, np.multiply)
    if not weight.max() <= MOST_WEIGHT:
        raise InputError(
            f"{rounds.table.locate(int(weight.argmax()))}: the propensity is too small for this row to "
            f"have been logged (its weight is over {MOST_WEIGHT:g}). Correct it or remove the row."
        )
    return weight, reward


def _result(study: Study, names: list[str], doubts: list[str]) -> PolicyValue:
    rounds, overlap = study.rounds, study.sample.overlap
    estimates = {name: study.estimate(name) for name in names}
    recommended, reason = study.recommend(estimates)
    gain = study.gain(recommended) if recommended else Estimate.cannot_tell(reason)
    low, high = rounds.bounds
    verdict = "cannot tell"
    if gain.excludes(0) and abs(float(gain)) > 1e-9 * (high - low):  # Not by rounding alone.
        verdict = "better" if float(gain) > 0 else "worse"
    if overlap.excessive and not study.logger.doubt:
        verdict = "cannot tell"
        doubts.append(
            f"the weights average {overlap.mean_weight:,.2f} instead of 1, so a policy's probabilities are "
            "wrong or rows were filtered out of the log"
        )
    unit, size = ("list", len(rounds) / (rounds.lists.max() + 1)) if LIST in rounds.roles else ("row", 1.0)
    over = (
        f"over clusters of {rounds.roles[CLUSTER]!r}" if CLUSTER in rounds.roles else "over independent rows"
    )
    rounds.notes.append(f"Intervals are {over}, for rewards from {low:g} to {high:g}.")
    if recommended and overlap.unseen > 0.01 and rounds.max_mean == high:
        rounds.notes.append(
            f"Items that the logger rarely chose are allowed a mean reward of up to {high:g}. If you know a "
            f"lower limit, {option('max_mean')} narrows the intervals."
        )

    if recommended and overlap.short and study.target.choices is None:
        rounds.notes.append(
            f"The weights average {overlap.mean_weight:.3f}. The intervals take that for chance, but the "
            "target may choose items that the log lacks. Give it as a table of all items to find out."
        )

    def scaled(estimate: Estimate) -> Estimate:
        return estimate.map(lambda value: value * size)

    return PolicyValue(
        estimates={name: scaled(found) for name, found in estimates.items()},
        recommended=recommended,
        reason=reason,
        logged=scaled(study.logged()),
        gain=scaled(gain),
        verdict=verdict,
        overlap=overlap,
        doubts=doubts,
        thresholds=study.thresholds,
        quantity=f"mean {rounds.roles[REWARD]!r} per {unit}",
        notes=rounds.notes,
        weights=study.weight,
        same=study.same,
    )

"""From a campaign's rows to cross-fitted models and evidence. Fitting and evaluating share it."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from recausal.data.roles import option
from recausal.data.tables import Table
from recausal.errors import InputError
from recausal.incentives.cases import Cases, Reader, scrambled
from recausal.incentives.evidence import Evidence
from recausal.incentives.forecaster import NEW, Forecaster
from recausal.incentives.guards import Suspects
from recausal.incentives.learners import Study
from recausal.incentives.nuisance import Learner, balanced, confounding, fit_nuisance, fit_propensities
from recausal.incentives.outlook import Outlook, believed
from recausal.incentives.strata import PAID
from recausal.incentives.terms import Stakes, Terms, amounts, for_each_offer
from recausal.incentives.trial import Trial
from recausal.models.trees.design import Design

_UNADJUSTED = 3  # set in simulated campaigns, where about a tenth of the confounding stays in
_LARGE = 200_000  # rows, from which three quarters teach about as much as four fifths


def deal_folds(table: Table, trial: Trial, terms: Terms, seed: int) -> np.ndarray:
    """Each arm is dealt evenly. A customer's rows stay together, but a user's pairs must teach each other."""
    count = 4 if len(trial) >= _LARGE else 5
    fold = np.empty(len(trial), np.int8)
    if trial.cluster is None or terms.item:
        fold[np.argsort(trial.arm, kind="stable")] = np.arange(len(trial)) % count
        return fold
    places = scrambled(np.arange(trial.cluster.max() + 1), seed).argsort().argsort()
    fold[:] = places[trial.cluster] % count
    spread = np.bincount(trial.arm.astype(int) * count + fold, minlength=len(terms.arms) * count) > 0
    if len(places) < count or spread.reshape(-1, count).sum(axis=1).min() < 2:
        raise InputError(
            f"{table.name}: {terms.id!r} has too few customers in some arm to fit on some and check on "
            f"others. Check that {option('id')} names the customer."
        )
    return fold


def study(
    table: Table,
    terms: Terms,
    reader: Reader,
    cases: Cases,
    design: Design,
    trial: Trial,
    fold: np.ndarray,
    estimator: Any,
    propensity: Any,
) -> Study:
    suspects = Suspects.of(table, reader, design)
    suspects.check(trial, terms.outcome, terms.known_before)
    slack, outcomes = 1.0, Learner(design, estimator, "estimator", reader.seed)
    if known := isinstance(propensity, str | Real | Mapping):
        chances = _known_propensities(table, terms, propensity, cases.order, trial.arm)
    else:
        chances = fit_propensities(
            Learner(design, propensity, "propensity", reader.seed), trial, len(terms.arms), fold
        )
    chances, covered = suspects.covered(chances, terms.offers, trial.arm, hasattr(propensity, "fit"))
    if not known:
        slack = math.sqrt(1 + _UNADJUSTED * confounding(chances))
        chances = balanced(chances, trial.arm, design.codes)
    return Study(
        terms, design, trial, fold, fit_nuisance(outcomes, trial, chances, fold, terms.binary), covered, slack
    )


def gather_evidence(
    forecaster: Forecaster, study: Study, cases: Cases, stakes: Stakes, covered: np.ndarray
) -> tuple[Evidence, np.ndarray]:
    """The evidence, and the whole forecast that it rests on."""
    fold, binary = forecaster.folds(cases), forecaster.terms.binary
    forecast = rival = forecaster.forecast(study.design, fold)
    if (fold != NEW).any():
        other = np.where(fold == NEW, fold, (fold + 1) % len(forecaster.trees))
        rival = forecaster.forecast(
            forecaster.design(cases, other) if forecaster.tastes else study.design, other
        )
    scores = Outlook(np.stack([each[: PAID + 1] for each in study.scores]), stakes)
    sides = believed(forecast, stakes, binary), believed(rival, stakes, binary)
    return Evidence(*sides, scores, covered, fold, study.trial.cluster, study.slack), forecast


def _known_propensities(
    table: Table, terms: Terms, given: Any, order: np.ndarray, arm: np.ndarray
) -> np.ndarray:
    named = for_each_offer(table, given, terms.arms, "propensity")
    offers = np.broadcast_to(amounts(table, named, order, most=1), (len(named), len(order)))
    chances = np.vstack([1 - offers.sum(axis=0), offers])
    own = chances[arm, np.arange(len(arm))]
    for bad, problem in (
        (chances[0] < -1e-6, "adds up to more than 1"),
        (own <= 1e-9, "gives the row's own arm no chance"),
    ):
        if bad.any():
            raise InputError(
                f"{table.locate(order[bad].min())}: {option('propensity')} {problem}. Give each offer's "
                "chance."
            )
    counts = np.bincount(arm)
    surprise = np.abs(counts - chances.sum(axis=1)) / np.sqrt(np.abs(chances * (1 - chances)).sum(axis=1) + 1)
    if surprise.max() > 6 and np.abs(counts / chances.sum(axis=1).clip(1e-9) - 1).max() > 0.05:
        at = int(surprise.argmax())
        raise InputError(
            f"{table.name}: {option('propensity')} expects {chances[at].mean():.1%} of rows in the arm "
            f"{terms.arms[at]!r}, which has {counts[at] / len(arm):.1%}. Give each offer's chance, or leave "
            "it out."
        )
    return chances.astype(np.float32)

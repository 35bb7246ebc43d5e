"""Which method and settings to fit in the end, and the evidence for them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recausal.methods.method import Method
from recausal.methods.settings import Settings
from recausal.models.record import RANDOM_ROWS, Tuning
from recausal.parallel.pool import Pool
from recausal.propensity.position import examine
from recausal.report.progress import Progress
from recausal.training.candidates import LineUp
from recausal.training.check import Check
from recausal.training.contest import Standings, hold_contest, tune_alone
from recausal.training.dividing import divided
from recausal.training.evidence import Evidence
from recausal.training.folds import CHECK, HeldOut
from recausal.training.goals import events_of, goal_of
from recausal.training.rescaling import Rescaling
from recausal.training.validation import Validation

FEWEST_ROWS = 100
_FEWEST_HELD_OUT = 20


@dataclass(frozen=True)
class Choice:
    method: Method
    settings: Settings
    rescaling: Rescaling | None = None
    tuning: Tuning | None = None


def choose(
    evidence: Evidence,
    line_up: LineUp,
    fixed: Mapping[str, Any],
    *,
    trials: int | None,
    folds: int | None = None,
    repeat: bool,
    work: Progress,
    pool: Pool,
) -> Choice | None:
    """None if there is too little to validate on.

    A challenger is chosen even if it loses, unless the plain model is eligible too.
    """
    if np.count_nonzero(evidence.propensities.rows.opens_cell) < FEWEST_ROWS:
        return None
    plain, automatic = line_up.plain, line_up.plain in line_up.eligible
    division = divided(evidence, line_up, folds)
    if line_up.models_position:  # the curve is fitted to outcomes, so the check's rows must stay out of it
        curve = examine(evidence.log.take(division.part != CHECK), evidence.seed)
        division = replace(division, evidence=replace(evidence, curve=curve))
    if line_up.problem == "popularity":  # and out of the counts that weigh the validation rows
        events = events_of(evidence.log.take(division.part != CHECK))
        division = replace(division, evidence=replace(evidence, item_events=events))
    goal = goal_of(
        line_up.target, division.evidence, models_position=line_up.models_position, problem=line_up.problem
    )
    goal.grades |= line_up.graded
    validation = Validation(
        division,
        goal,
        rescales=line_up.automatic,
        repeat=repeat,
        scores_pairs=any(
            method.gated or (method.backbone and not method.backbone.is_dot) for method in line_up.everyone
        ),
    )
    if len(validation.held) < _FEWEST_HELD_OUT:
        return None
    if line_up.alone:
        return _unchecked(tune_alone(validation, plain, fixed, trials, work, pool))
    standings = hold_contest(validation, line_up, fixed, trials, work, pool)

    # With a random sample, even the plain method gains from being put on that sample's level.
    winner, rescaled = standings.plain_raw, False
    if standings.challenger is not None and (not automatic or standings.challenger_wins()):
        winner, rescaled = standings.challenger, validation.rescales
    elif validation.rescales and evidence.fits_random:
        winner, rescaled = standings.plain, True
    # If the plain model stands, the report shows how the best correction would have fared.
    compared = winner if rescaled or standings.challenger is None else standings.challenger

    work.stage("Checking the choice on unseen rows")
    check = Check(validation)
    comparisons, rescaling = [], None
    # Only a random sample makes rescaling a correction. Otherwise it must not count in a challenger's favour.
    both = validation.rescales and not evidence.fits_random
    if rescaled or standings.challenger is not None:
        model = shown = check.model(compared)
        if validation.rescales:
            rescaling = Rescaling.fit(compared.observed, validation.held)
            shown = model.rescaled(rescaling.slope, rescaling.intercept)
        baseline = check.model(standings.plain if both else standings.plain_raw)
        if both:
            line = Rescaling.fit(standings.plain.observed, validation.held)
            baseline = baseline.rescaled(line.slope, line.intercept)
        comparisons = check.compare(shown, baseline)
        if rescaled and (spare := check.samples.get(RANDOM_ROWS)):
            # The check is over, so its random rows can now help to set the level.
            predicted = np.concatenate([winner.observed, model.score(spare.user, spare.item)])
            rescaling = Rescaling.fit(predicted, HeldOut.joining([validation.held, spare]))
    work.advance()
    tuning = _tuning(
        standings,
        compared=compared.method.label if comparisons else None,
        comparisons=comparisons,
        knob=check.along_knob(winner),
        rescaled="both" if both else "compared" if validation.rescales else "neither",
    )
    return Choice(winner.method, winner.final_settings, rescaling if rescaled else None, tuning)


def _unchecked(standings: Standings) -> Choice:
    validation, winner, rescaling = standings.validation, standings.plain_raw, None
    if validation.rescales and validation.division.evidence.fits_random:
        winner = standings.plain
        rescaling = Rescaling.fit(winner.observed, validation.held)
    return Choice(
        winner.method, winner.final_settings, rescaling, _tuning(standings, compared=None, comparisons=[])
    )


def _tuning(standings: Standings, **checked: Any) -> Tuning:
    return Tuning(
        validation=standings.validation.describe(),
        metric=standings.validation.judge.metric,
        sampled_rows=standings.sampled_rows,
        candidates=standings.candidates,
        plain=standings.plain.method.label,
        **checked,
    )

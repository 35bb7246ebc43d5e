"""A log in; its biases, and a command for each, out."""

import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from recausal.data.files import check_output
from recausal.data.roles import EXPOSURE, PROPENSITY, option
from recausal.data.tables import TableLike, check_format, write_table
from recausal.errors import InputError, suggestion, whole_number
from recausal.evaluation.diagnosis.case import Case, read_case
from recausal.evaluation.diagnosis.checks.clickbait import clickbait
from recausal.evaluation.diagnosis.checks.drift import drift
from recausal.evaluation.diagnosis.checks.duration import duration
from recausal.evaluation.diagnosis.checks.overlap import overlap
from recausal.evaluation.diagnosis.checks.popularity import popularity
from recausal.evaluation.diagnosis.checks.position import position
from recausal.evaluation.diagnosis.checks.propensities import propensities
from recausal.evaluation.diagnosis.checks.selection import selection
from recausal.evaluation.diagnosis.commands import Call, path_of
from recausal.evaluation.diagnosis.jackknife import FEWEST_OWNERS
from recausal.evaluation.diagnosis.result import TITLES, Diagnosis
from recausal.evaluation.diagnosis.verdict import Check
from recausal.evaluation.diagnosis.weighting import Weighting
from recausal.propensity.weights import Propensities, PropensityModel

_OF_THE_LOG = (popularity, drift, selection, position, duration, clickbait)
_OF_ITS_WEIGHTS = (overlap, propensities)


def diagnose(
    log: TableLike,
    random: TableLike | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    propensity_model: str = "auto",
    seed: int = 0,
    kind: str | None = None,
    columns: Sequence[str] | None = None,
    user: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    time: str | None = None,
    position: str | None = None,
    exposure: str | None = None,
    propensity: str | None = None,
    conversion: str | None = None,
    duration: str | None = None,
    watch_time: str | None = None,
) -> Diagnosis:
    """Find how a log is biased, as far as its columns allow. Print the result to see what to do.

    Args:
        log: Ratings, events or impressions, as a path or a frame. It may lack a user column.
        random: Outcomes of pairs that were shown uniformly at random.
        out: Where to write the table with adjusted outcomes, which `result.adjusted()` also gives.
        propensity_model: The propensities to examine, as for `train`; by default those it would start from.
        seed: Deals the users into the folds that give the intervals.
        conversion: The column of what followed a click, such as a like or a purchase.
        duration, watch_time: The columns of an item's length, and of the time spent on it.
        user, item, outcome, time, position, exposure, propensity: Columns, where they are not recognised.
    """
    whole_number("seed", seed)
    if propensity_model not in (models := ("auto", *get_args(PropensityModel))):
        advice = suggestion(str(propensity_model), models)
        raise InputError(f"{propensity_model!r} is not a propensity model. {advice}")
    if out is not None:
        check_format(out)
        check_output(out, log, random)
    roles = {"user": user, "item": item, "outcome": outcome, "time": time, "position": position}
    roles |= {"exposure": exposure, "propensity": propensity, "conversion": conversion}
    roles |= {"duration": duration, "watch_time": watch_time}
    case = read_case(log, random, roles, kind, columns, int(seed))

    names = columns if columns is None or isinstance(columns, str) else ",".join(columns)
    call = Call(
        path_of(log, "log.csv"),
        None if random is None else path_of(random, "random.csv"),
        None if out is None else path_of(out, ""),
        {"kind": kind, "columns": names, **roles, "seed": str(seed) if seed else None},
    )
    checks = _examine(case, propensity_model)
    for name, check in checks.items():
        if check.found and check.remedy:
            checks[name] = replace(check, commands=call.commands(name, check.remedy, case))
    notes = case.notes()
    saved = [path for path, source in ((call.log, log), (call.random, random)) if _is_frame(source)]
    if saved and any(check.found for check in checks.values()):
        notes.append(f"The commands expect what you passed to be saved as {' and '.join(map(str, saved))}.")
    result = Diagnosis(checks, notes, case)
    if out is not None:
        write_table(result.adjusted_frame(), out)
    return result


def _examine(case: Case, asked: Any) -> dict[str, Check]:
    available = Propensities(
        case.log, case.random is not None and case.log.outcome is not None, seed=case.seed
    )
    model = available.resolve(asked)
    if np.count_nonzero(np.diff(case.log.user)) + 1 < FEWEST_OWNERS:
        return dict.fromkeys(TITLES, Check("cannot tell", f"It needs at least {FEWEST_OWNERS} users."))
    checks = {check.__name__: check(case) for check in _OF_THE_LOG}
    if (
        asked == "auto"
        and model != "logged"
        and not (checks["popularity"].found or checks["selection"].found)
    ):
        # Propensities estimated from such a log would be noise, and the checks would find fault with that.
        needs = f"logged probabilities, {option(PROPENSITY)} or {option(EXPOSURE)}"
        idle = Check("not applicable", f"It needs {needs}, or a bias for estimated ones to undo.")
        return checks | {check.__name__: idle for check in _OF_ITS_WEIGHTS}
    weighting = Weighting.of(case, available, model)
    return checks | {check.__name__: check(case, weighting) for check in _OF_ITS_WEIGHTS}


def _is_frame(source: object) -> bool:
    return source is not None and not isinstance(source, str | os.PathLike)

"""Whether the outcome decides what gets logged, as when people rate what they loved or hated."""

import numpy as np

from recausal.data.log import Log
from recausal.data.roles import OUTCOME, option
from recausal.evaluation.diagnosis.case import Case
from recausal.evaluation.diagnosis.jackknife import jackknife, parts_of
from recausal.evaluation.diagnosis.verdict import Check, Effect, Remedy, ratio
from recausal.evaluation.diagnosis.weighting import weighted_method
from recausal.propensity.naive_bayes import outcome_levels
from recausal.report.blocks import Bars

SHIFT_MATTERS = 0.15  # standard deviations
RATIO_MATTERS = 1.2
FEWEST_ROWS = 30
FEWEST_CLICKS = 10


def selection(case: Case) -> Check:
    log, random = case.log, case.random
    if log.outcome is None:
        return Check("not applicable", f"It needs ratings or clicks, {option(OUTCOME)}, and a random sample.")
    if random is None or random.outcome is None:
        return Check("not applicable", f"It needs outcomes of pairs shown at random: {option('random')}.")
    outcomes, column = (log.outcome, random.outcome), log.roles[OUTCOME]
    if min(len(log), len(random)) < FEWEST_ROWS:
        return Check("cannot tell", f"The log and the random sample need {FEWEST_ROWS} rows each.")
    binary = all(((each == 0) | (each == 1)).all() for each in outcomes)
    if binary and min(each.sum() for each in outcomes) < FEWEST_CLICKS:
        return Check("cannot tell", f"Each table needs {FEWEST_CLICKS} rows where {column!r} is 1.")
    centre = random.outcome.mean()

    def totals(rows: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        own = (outcome[each] - centre for outcome, each in zip(outcomes, rows, strict=True))
        return [np.array([len(each), each.sum(), each @ each]) for each in own]

    def statistic(*sums: np.ndarray) -> list[float]:
        count, total, squares = np.transpose(sums)
        mean, deviation = centre + total / count, np.sqrt(squares / count - (total / count) ** 2)
        # Clicks can be so rare that doubling them is a small fraction of a standard deviation.
        shift = np.log(mean[0] / mean[1]) if binary else (mean[0] - mean[1]) / deviation[1]
        return [*mean, mean[0] - mean[1], shift, np.log(deviation[0] / deviation[1])]

    parts = list(zip(case.parts, parts_of(case.user_fold[random.user]), strict=True))
    logged, sampled, gap, shift, spread = jackknife(parts, totals, statistic)
    estimates = {"mean in the log": logged, "mean at random": sampled, "difference": gap}
    findings = [
        (
            Effect(shift, np.log(RATIO_MATTERS) if binary else SHIFT_MATTERS, either_way=True),
            f"The log {'flatters' if float(gap) > 0 else 'undersells'} the catalogue: {column!r} averages "
            f"{float(logged):.3g} in it, but {float(sampled):.3g} on items shown at random.",
        )
    ]
    if not binary:
        estimates["spread, log over random"] = ratio(spread)
        sentence = (
            f"The log favours {'extreme' if float(spread) > 0 else 'middling'} outcomes: {column!r} varies "
            f"{float(ratio(spread)):.2f} times as much in it as on items shown at random."
        )
        findings.append((Effect(spread, np.log(RATIO_MATTERS), either_way=True), sentence))
    return Check.of(
        findings,
        f"{column!r} is much the same in the log as on items shown at random.",
        estimates=estimates,
        plot=_mixes(log, outcomes),
        remedy=Remedy("Weight the log so that it resembles random exposure:", weighted_method(case)),
    )


def _mixes(log: Log, outcomes: tuple[np.ndarray, np.ndarray]) -> Bars:
    pooled = np.concatenate([each[:: len(each) // 50_000 + 1] for each in outcomes])
    cuts = outcome_levels(pooled)
    level = np.searchsorted(cuts, pooled)
    names = [f"{np.median(pooled[level == at]):.3g}" if at in level else "" for at in range(len(cuts) + 1)]
    logged, sampled = (
        100 * np.bincount(np.searchsorted(cuts, each), minlength=len(names)) / len(each) for each in outcomes
    )
    series = {"this log": logged, "shown at random": sampled}
    return Bars("Outcomes in the log and at random", names, series, log.roles[OUTCOME], "% of rows")

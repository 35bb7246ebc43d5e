"""Whether the propensities are calibrated, and whether they balance popular items against rare ones.

Right weights rebuild the catalogue: they add up to its size, and every group of items gets its share.
BMSE (Li et al., ICML 2023) is the squared gap, here for fifths of the catalogue by popularity. Its term for
the unlogged cells, whose propensities no log holds, is replaced by its expectation.
"""

import numpy as np

from recausal.data.roles import EXPOSURE, option
from recausal.evaluation.diagnosis.case import Case
from recausal.evaluation.diagnosis.jackknife import jackknife
from recausal.evaluation.diagnosis.verdict import Check, Effect, Remedy, dots, not_negative, ratio
from recausal.evaluation.diagnosis.weighting import Weighting, weighted_method
from recausal.report.blocks import Lines, Series
from recausal.stats.estimate import Estimate
from recausal.stats.intervals import effective_size

LEVEL_MATTERS = 1.25
BMSE_MATTERS = 0.04  # the groups' shares are off by a fifth, on average
GROUPS = 5
FEWEST_EFFECTIVE = 100


def propensities(case: Case, weighting: Weighting) -> Check:
    log, weight, logged = case.log, weighting.weight, weighting.model == "logged"
    if weighting.per_round and log.kind == "events":
        needs = f"the rows that drew no response too, or each pair's chance: {option(EXPOSURE)}"
        return Check("not applicable", f"It needs {needs}.")
    if (effective := effective_size(weight)) < FEWEST_EFFECTIVE:
        return Check("cannot tell", f"Once weighted, the rows are worth only {effective:.0f}.")
    # Each half of the users is judged on the items, and the popularity, that the other half shows.
    groups = [_fifths(case, np.concatenate(case.parts[1 - half :: 2])) for half in (0, 1)]
    sizes = [np.bincount(group, minlength=GROUPS + 1)[:GROUPS] for group in groups]
    if not np.all(sizes):
        return Check("cannot tell", f"It needs at least {GROUPS} items with several users.")
    rows_of_user = np.bincount(log.user[case.opens_pair], minlength=len(log.users))
    users = np.bincount(case.user_fold, rows_of_user > 0, len(case.parts))

    def totals(fold: int) -> tuple:
        rows, size = case.parts[fold], sizes[fold % 2]
        group = groups[fold % 2][log.item[rows]]
        # Per item of each group, so that balance makes them all equal.
        weighted, plain = (np.bincount(group, w, GROUPS + 1)[:GROUPS] / size for w in (weight[rows], None))
        due = len(rows) if weighting.per_round else users[fold]
        return weighted, plain, weighted.var(), weighted.mean() ** 2, due

    def statistic(weighted: np.ndarray, plain: np.ndarray, own_gap: float, own: float, due: float) -> list:
        # Leaving out each fold's product with itself removes the floor that chance would give.
        bmse = (weighted.var() - own_gap) / (weighted.mean() ** 2 - own)
        return [np.log(weighted.mean() / due), bmse, *weighted / weighted.mean(), *plain / plain.mean()]

    level, bmse, *shares = jackknife(range(len(case.parts)), totals, statistic)
    if not weighting.per_round and np.count_nonzero(rows_of_user == 1) > 0.1 * users.sum():
        level = Estimate.cannot_tell("so many users have one row that others must have none")
    findings = [
        (
            Effect(bmse, BMSE_MATTERS),
            f"The {weighting.name} do not balance the log: once weighted, the most popular fifth of the "
            f"items has {float(shares[GROUPS - 1]) / GROUPS:.0%} of it and the least popular "
            f"{float(shares[0]) / GROUPS:.0%}, where each should have 20%.",
        )
    ]
    if logged:  # `train` scales estimated weights, so their level does no harm.
        cause = "too low" if float(level) > 0 else "too high, or many items had no chance to appear"
        sentence = (
            f"The {weighting.name} are {cause}: their inverses add up to {float(ratio(level)):.2g} times "
            "what they should."
        )
        findings.append((Effect(level, np.log(LEVEL_MATTERS), either_way=True), sentence))
    steps = np.arange(1, GROUPS + 1) * 100 / GROUPS
    return Check.of(
        findings,
        f"The {weighting.name} {'are calibrated and ' * logged}balance popular and rare items.",
        estimates={"weight, over what it should be": ratio(level), "BMSE": not_negative(bmse)},
        plot=Lines(
            "Share of the log, by popularity",
            {
                "weighted": dots(steps, shares[:GROUPS]),
                "unweighted": Series(steps, [float(each) for each in shares[GROUPS:]]),
                "balanced": Series(steps, np.ones(GROUPS)),
            },
            "% of items, least popular first",
            "share, over a fair share",
        ),
        remedy=Remedy(
            "Estimate the propensities another way:",
            [*weighted_method(case), "--set", f"propensity_model={_other_model(case, weighting)}"],
        ),
    )


def _fifths(case: Case, rows: np.ndarray) -> np.ndarray:
    """Each item's group by its count in `rows`, or `GROUPS` if it has none there."""
    count = np.bincount(case.log.item[rows], minlength=len(case.log.items))
    seen = np.random.default_rng(case.seed).permutation(np.flatnonzero(count))
    group = np.full(len(count), GROUPS)
    group[seen[count[seen].argsort(kind="stable")]] = np.arange(len(seen)) * GROUPS // max(len(seen), 1)
    return group


def _other_model(case: Case, weighting: Weighting) -> str:
    rakes = case.random is not None and case.log.outcome is not None
    if rakes and weighting.model != "raked":
        return "raked"
    return "low-rank" if weighting.model == "logistic" else "logistic"

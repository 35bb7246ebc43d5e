"""Whether some pairs had so little chance of being logged that a few rows must speak for all of them."""

import numpy as np

from recausal.evaluation.diagnosis.case import Case
from recausal.evaluation.diagnosis.jackknife import jackknife
from recausal.evaluation.diagnosis.verdict import Check, Effect, Remedy, share
from recausal.evaluation.diagnosis.weighting import Weighting, weighted_method
from recausal.report.blocks import Lines, Series

LEAST_EFFECTIVE = 0.25


def overlap(case: Case, weighting: Weighting) -> Check:
    def totals(rows: np.ndarray) -> tuple:
        own = weighting.weight[rows]
        return np.count_nonzero(own), own.sum(), own @ own

    (effective,) = jackknife(case.parts, totals, lambda count, total, squares: total**2 / squares / count)
    held = np.sort(weighting.weight[weighting.weight > 0])[::-1].cumsum()
    heaviest = np.unique(np.geomspace(1, len(held), 80).round().astype(int))
    sentence = (
        f"Some items had so little chance to appear that, weighted by the {weighting.name}, "
        f"{len(held):,} rows are worth only {float(effective) * len(held):,.0f}."
    )
    # This log's weights are known exactly. The interval is for other logs, and one huge weight widens it.
    lost = effective.map(lambda _: 1 - float(effective))
    return Check.of(
        [(Effect(lost, 1 - LEAST_EFFECTIVE), sentence)],
        f"Weighted by the {weighting.name}, the rows keep {float(effective):.0%} of their worth.",
        estimates={"effective share of rows": share(effective)},
        plot=Lines(
            "Weight held by the heaviest rows",
            {
                "this log": Series(heaviest, 100 * held[heaviest - 1] / held[-1]),
                "equal weights": Series(heaviest, 100 * heaviest / len(held)),
            },
            "rows, heaviest first",
            "% of all weight",
            log_x=True,
        ),
        remedy=Remedy(
            "Only more exploration cures this. Until then, cap the weights:",
            [*weighted_method(case), "--set", f"propensity_model={weighting.model}", "--set", "clip=0.2"],
        ),
    )

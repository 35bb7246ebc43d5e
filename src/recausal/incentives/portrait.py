"""How large each stratum is, and who is in it."""

import numpy as np
from pydantic import BaseModel, ConfigDict

from recausal.data.encoding import FeatureEncoder, Quantity
from recausal.incentives.evidence import Evidence, Plan
from recausal.incentives.learners import Study
from recausal.incentives.strata import FIRST_STRATUM, STRATA, UPLIFT, onto_simplex
from recausal.report.blocks import Block, Grid, Heading
from recausal.stats.estimate import Estimate

_DESCRIBED_ROWS = 50_000
_NOTABLE = 0.1  # standard deviations
_MEANING = {
    "never_buyer": "Ignores the offer and does not buy",
    "never_taker": "Ignores the offer and buys anyway",
    "coupon_taker": "Collects it and does not buy",
    "coupon_buyer": "Buys only with it",
    "always_buyer": "Collects it and would buy anyway",
}


class Portrait(BaseModel):
    """Of one offer's customers."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    raw_difference: float
    shares: dict[str, Estimate]
    who: dict[str, str]


def portray(
    study: Study, evidence: Evidence, forecast: np.ndarray, encoder: FeatureEncoder | None
) -> list[Portrait]:
    trial, portraits = study.trial, []
    means = np.bincount(trial.arm, trial.outcome) / np.bincount(trial.arm)
    values = study.design.values[:_DESCRIBED_ROWS]
    for offer, (scores, covered) in enumerate(zip(study.scores, study.covered, strict=True)):
        sample, plan = forecast[offer, :, :_DESCRIBED_ROWS], Plan.fixed(covered[None] / covered.mean())
        if study.terms.collected is None:
            low, high = np.quantile(sample[UPLIFT], [1 / 3, 2 / 3])
            groups = {
                "The most moved third": sample[UPLIFT] >= high,
                "The least moved third": sample[UPLIFT] <= low,
            }
            shares = {}
        else:
            groups = dict(zip(STRATA, onto_simplex(sample[FIRST_STRATUM:]), strict=True))
            shares = {
                name: evidence.mean(plan, own[None], own[None])
                for name, own in zip(STRATA, scores[FIRST_STRATUM:], strict=True)
            }
        who = {name: _described(values, weight, encoder) for name, weight in groups.items()}
        portraits.append(Portrait(raw_difference=means[offer + 1] - means[0], shares=shares, who=who))
    return portraits


def _described(values: np.ndarray, weight: np.ndarray, encoder: FeatureEncoder | None) -> str:
    """The three columns in which the weighted rows differ most from all rows."""
    if encoder is None or not weight.any():
        return ""
    values = values[:, : len(encoder.names)]
    own, usual = weight @ values / weight.sum(), values.mean(axis=0)
    distance = np.abs(own - usual) / np.maximum(values.std(axis=0), 1e-9)
    graded = [
        isinstance(column, Quantity) and column.scale is not None and not at
        for column in encoder.columns
        for at in range(len(column.names))
    ]
    names, sources, phrases = encoder.names, encoder.sources, dict[str, str]()
    for at in np.argsort(-distance)[: (distance > _NOTABLE).sum()]:
        side = "higher" if own[at] > usual[at] else "lower"
        phrase = (
            f"{side} {names[at]}" if graded[at] else f"{names[at]} ({own[at]:.0%} against {usual[at]:.0%})"
        )
        phrases.setdefault(sources[at], phrase)
    return ", ".join(list(phrases.values())[:3]) or "like everybody"


def doubts(portrait: Portrait) -> list[str]:
    """A stratum cannot be smaller than nothing, unless an assumption fails."""
    causes = {
        "coupon_buyer": "the offer puts more customers off than it wins",
        "always_buyer": "the offer sells even when it is not collected",
    }
    return [
        f"The share of {name} is below 0: {cause}, or something unrecorded decided the offers. Do not trust "
        "the strata."
        for name, cause in causes.items()
        if name in portrait.shares and (portrait.shares[name].high or 0) < 0
    ]


def portrait_blocks(portrait: Portrait, heading: str, proven: bool) -> list[Block]:
    caption = "Described by the fitted forecasts." + " As targeting is unproven, this may be mere chance." * (
        not proven
    )
    if not portrait.shares:
        rows = [[name, who] for name, who in portrait.who.items() if who]
        return (
            [Heading(heading), Grid(["Customers", "Compared with everybody"], rows, caption)] if rows else []
        )
    return [
        Heading(heading),
        Grid(
            ["Stratum", "What they do", "Share", "Compared with everybody"],
            [[name, _MEANING[name], share, portrait.who[name]] for name, share in portrait.shares.items()],
            caption,
            decimals=3,
        ),
    ]

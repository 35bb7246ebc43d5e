"""What `offpolicy` found, and how it is told."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import polars as pl

from recausal.errors import suggestion
from recausal.evaluation.policies.overlap import HEAVY_TAIL, Overlap, concentration
from recausal.report.blocks import Block, Cell, Grid, Heading, Intervals, Lines, Notes, Series, Text
from recausal.report.result import Result
from recausal.report.wording import counted, decimals_for
from recausal.stats.estimate import Estimate

_NOTABLY_UNSEEN = 0.05
_BIASED = "Biased: the interval is DR's, stretched to hold it"
# Each estimator's label, and what to know when reading it.
ESTIMATORS = {
    "snips": ("SNIPS", "Weighted mean of the rewards"),
    "ips": ("IPS", "Weighted sum, over the number of rows"),
    "dr": ("Doubly robust", "A reward model, corrected by the weights"),
    "switch": ("Switch DR", _BIASED),
    "shrinkage": ("Shrinkage DR", _BIASED),
    "dm": ("Direct method", _BIASED),
    "replay": ("Replay", "Mean reward where the policies agree"),
    "mips": ("Marginalised IPS", "Holds only if an item matters through its category alone"),
}


@dataclass(frozen=True, repr=False, eq=False)
class PolicyValue(Result):
    """A policy's mean reward with 95% intervals. `result["snips"]` and `result.best` are `Estimate`s."""

    estimates: dict[str, Estimate]
    recommended: str | None
    reason: str
    """Why that estimator is recommended, or why none is."""
    logged: Estimate
    gain: Estimate
    """The recommended estimate less the logging policy's reward, paired."""
    verdict: str
    overlap: Overlap
    doubts: list[str]
    thresholds: dict[str, float]
    quantity: str
    notes: list[str]
    weights: np.ndarray
    same: bool
    """Whether the two policies agree on every row."""

    def __getitem__(self, name: str) -> Estimate:
        if name not in self.estimates:
            raise KeyError(f"{name!r} was not estimated. {suggestion(name, self)}")
        return self.estimates[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.estimates)

    @property
    def best(self) -> Estimate:
        return self[self.recommended] if self.recommended else Estimate.cannot_tell(self.reason)

    @property
    def verified(self) -> bool:
        """False if the probabilities were estimated or look wrong. `doubts` says which."""
        return not self.doubts

    @property
    def title(self) -> str:
        return f"Value of a new policy, from {counted(self.overlap.rows, 'logged row')}"

    def conclusion(self) -> str:
        if self.recommended is None:
            sentences = [f"Cannot tell what the new policy would earn: {self.reason}."]
            if self.overlap.obstacle and self.overlap.clusters > 1:
                sentences.append("Log more of the target's choices, or try a target nearer to the logger.")
            if (mips := self.estimates.get("mips")) is not None and mips.value is not None:
                sentences.append(f"If an item matters through its category alone, it is {self._shown(mips)}.")
        elif self.same:
            sentences = [
                "The new policy is the same as the logging policy on every logged row. "
                f"Its {self.quantity} is {self._shown(self.logged)}."
            ]
        else:
            lead = f"The new policy is {self.verdict} than the logging policy."
            if self.verdict == "cannot tell":
                lead = "Cannot tell whether the new policy is better or worse than the logging policy."
            sentences = [
                lead,
                f"Its {self.quantity} would be {self._shown(self.best)}, against {self._shown(self.logged)} "
                f"in the log: a difference of {self._shown(self.gain)}.",
            ]
            if (unseen := self.overlap.unseen) > _NOTABLY_UNSEEN:
                sentences.append(
                    f"The log may not show up to {unseen:.0%} of its choices, so go by the interval, "
                    "which allows for them."
                )
        return " ".join([*sentences, *(f"Unverified: {doubt}." for doubt in self.doubts)])

    def _shown(self, estimate: Estimate) -> str:
        width = estimate.map(lambda end: end - float(estimate))  # A paired difference can be much narrower.
        return f"{estimate:z,.{decimals_for([*self.estimates.values(), self.logged, width])}f}"

    def blocks(self) -> list[Block]:
        told = {name: found for name, found in self.estimates.items() if found.value is not None}
        untold: dict[str, list[str]] = {}
        for name, found in self.estimates.items():
            if found.reason:
                untold.setdefault(found.reason, []).append(ESTIMATORS[name][0])
        blocks: list[Block] = []
        if self.recommended:
            blocks.append(Text(f"{ESTIMATORS[self.recommended][0]} is recommended: {self.reason}."))
        if told:
            drawn = {ESTIMATORS[name][0]: found for name, found in told.items()}
            blocks += [
                Grid(
                    ["Estimator", "Value (95% interval)", "Reading"],
                    [[ESTIMATORS[name][0], found, ESTIMATORS[name][1]] for name, found in told.items()],
                    decimals=decimals_for([*told.values(), self.logged]),
                ),
                Intervals(
                    "What the new policy would earn",
                    {**drawn, "Logging policy": self.logged},
                    self.quantity,
                    self.logged.value,
                    "The dashed line is what the logging policy earned.",
                ),
            ]
        if untold:
            blocks.append(Notes([f"Cannot tell by {', '.join(who)}: {why}." for why, who in untold.items()]))
        counts, shares = concentration(self.weights)
        curves = {
            "These weights": Series(counts, shares),
            "Equal weights": Series(counts, counts / counts[-1]),
        }
        return [
            *blocks,
            Heading("Overlap"),
            Grid(["Check", "Value", "Reading"], self._checks()),
            Lines(
                "How few rows carry the estimate",
                curves,
                "heaviest rows",
                "share of all weight",
                log_x=True,
                caption="A row's weight is the new policy's probability of its item over the logger's.",
            ),
            Heading("How the log was read"),
            Notes(self.notes),
        ]

    def _checks(self) -> list[list[Cell]]:
        overlap = self.overlap
        tail = f"Heavy (over {HEAVY_TAIL}): larger weights are likely" if overlap.heavy_tailed else "Light"
        rows: list[list[Cell]] = [
            ["Effective sample", f"{overlap.effective_rows:,.0f}", f"Of {counted(overlap.rows, 'row')}"],
            ["Mean weight", f"{overlap.mean_weight:,.3f}", "Near 1 if the log covers the new policy"],
            ["Largest weight", f"{overlap.largest_weight:,.1f}", "One row counts as this many"],
        ]
        if overlap.clusters < overlap.rows:
            rows.insert(
                1, ["Effective clusters", f"{overlap.effective_clusters:,.0f}", f"Of {overlap.clusters:,}"]
            )
        if overlap.tail_shape is not None:
            rows.append(["Tail shape", f"{overlap.tail_shape:.2f}", tail])
        if overlap.never_logged is not None:
            rows.append(["Items never logged", f"{overlap.never_logged:.1%}", "Of the new policy's choices"])
        if not overlap.obstacle:
            rows.append(
                ["Possibly unseen", f"{overlap.unseen:.1%}", "Intervals allow any reward for this share"]
            )
        return rows

    def to_frame(self) -> pl.DataFrame:
        rows = [
            {"estimator": name, **found.to_dict(), "recommended": name == self.recommended}
            for name, found in self.estimates.items()
        ]
        numbers = dict.fromkeys(["value", "low", "high"], pl.Float64)
        return pl.DataFrame(
            rows, {"estimator": pl.String, **numbers, "recommended": pl.Boolean, "reason": pl.String}
        )

    def to_dict(self) -> dict[str, Any]:
        names = (
            "verdict best recommended reason logged gain estimates verified doubts thresholds quantity notes"
        )
        overlap = {**asdict(self.overlap), "unseen": self.overlap.unseen}
        return {**{name: getattr(self, name) for name in names.split()}, "overlap": overlap}

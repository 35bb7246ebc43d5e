"""What `measure` found for one recommender, and how it is told."""

from dataclasses import asdict, dataclass
from typing import Any

import polars as pl

from recausal.errors import suggestion
from recausal.fairness.checks import FALSE_ALARMS, Check
from recausal.fairness.exposure import Share
from recausal.fairness.quality import Quality
from recausal.report.blocks import Bars, Block, Cell, Grid, Heading, Intervals, Notes, Text
from recausal.report.result import Result, estimates_frame
from recausal.stats.estimate import Estimate

DIFFERS, ALIKE = "differs", "no difference found"
_FINDINGS = {
    "quality": "the lists' quality differs",
    "items": "the groups are shown different items",
    "categories": "they are shown different categories",
    "flip": "flipping the feature changes the lists",
    "probes": "a probe recovers the feature",
}
_MOST_COLUMNS, _MOST_BARS = 3, 6
VERDICT_NOTE = (
    f"Intervals are 95%, over users. An alarm takes more: all checks together raise a false one at most "
    f"{FALSE_ALARMS:.0%} of the time."
)


@dataclass(frozen=True, repr=False)
class Fairness(Result):
    """`result["flip", "direct"]` is an `Estimate`; `result["items"]` is that section's first."""

    sensitive: str
    sizes: dict[str, int]
    k: int
    checks: list[Check]
    quality: Quality | None
    categories: list[Share]
    items: list[Share]
    flip_noise: dict[str, float]
    notes: list[str]

    def __getitem__(self, key: str | tuple[str, str]) -> Estimate:
        for check in self.checks:
            if key in (check.section, (check.section, check.name)):
                return check.estimate
        raise KeyError(
            f"{key} was not measured. {suggestion(str(key), (str((c.section, c.name)) for c in self.checks))}"
        )

    @property
    def alarms(self) -> list[str]:
        """The sections that found a difference."""
        return list(dict.fromkeys(check.section for check in self.checks if check.alarm))

    @property
    def verdict(self) -> str:
        return DIFFERS if self.alarms else ALIKE

    @property
    def title(self) -> str:
        return f"Fairness by {self.sensitive}"

    def conclusion(self) -> str:
        if not self.alarms:
            return (
                f"No difference by {self.sensitive} was found among {sum(self.sizes.values()):,} users. The "
                "intervals show how large one could still be."
            )
        return (
            f"Recommendations differ by {self.sensitive}: "
            f"{'; '.join(_FINDINGS[each] for each in self.alarms)}. "
            "Whether that is unfair depends on why, as the groups' tastes may differ too."
        )

    def blocks(self) -> list[Block]:
        sizes = ", ".join(f"{label} ({size:,})" for label, size in self.sizes.items())
        return [
            Text(f"Groups: {sizes}. Lists are each user's top {self.k}. {VERDICT_NOTE}"),
            *self._about_quality(),
            *self._about_exposure(),
            *self._about_flips(),
            *self._about_probes(),
            *noted(self.notes),
        ]

    def _of(self, *sections: str) -> list[Check]:
        return [check for check in self.checks if check.section in sections]

    def _grid(self, first: str, second: str, caption: str, *sections: str) -> Grid:
        rows = [[check.name, check.estimate, check.alarm] for check in self._of(*sections)]
        return Grid([first, second, "Alarm"], rows, caption, decimals=3)

    def _about_quality(self) -> list[Block]:
        if (quality := self.quality) is None:
            return []
        label, found = quality.metric.label, {"all users": quality.overall, **quality.by_group}
        return [
            Heading("Quality"),
            Grid(["Group", label], [list(row) for row in found.items()], quality.protocol, decimals=3),
            self._grid("Gap", "Size", "", "quality"),
            Intervals(f"{label} by group", quality.by_group, label, quality.overall.value),
        ]

    def _about_exposure(self) -> list[Block]:
        caption = "Overlap is the share of their lists that two users have in common."
        caption += " The other row is the clearest gap in a category's share." * bool(self.categories)
        blocks: list[Block] = [Heading("Exposure"), self._grid("Gap", "Size", caption, "items", "categories")]
        if self.categories:
            rows: list[list[Cell]] = [[each.name, each.catalogue, each.overall] for each in self.categories]
            caption = "How groups of items fare, over all users. This has no part in the verdict."
            widest = sorted(self.categories, key=lambda each: -_range(each))[:_MOST_BARS]
            heights = {label: [float(each.by_group[label]) for each in widest] for label in self.sizes}
            blocks += [
                self._by_group("Category", self.categories, "Each category's share of a group's lists."),
                Bars(
                    "The widest gaps", [each.name for each in widest], heights, "Category", "Share of lists"
                ),
                Grid(["Items", "Share of catalogue", "Share of lists"], rows, caption, decimals=3),
            ]
        if "items" in self.alarms:
            caption = "The share of a group that is shown each. Picked for their gaps, they overstate them."
            blocks.append(self._by_group("Item", self.items, caption))
        return blocks

    def _by_group(self, first: str, shares: list[Share], caption: str) -> Grid:
        narrow = len(self.sizes) <= _MOST_COLUMNS
        rows: list[list[Cell]] = [
            [each.name, *(share if narrow else share.value for share in each.by_group.values())]
            for each in shares
        ]
        return Grid(
            [first, *self.sizes], rows, caption + " The JSON has intervals." * (not narrow), decimals=2
        )

    def _about_flips(self) -> list[Block]:
        if not (checks := self._of("flip")):
            return []
        rows = [[each.name, each.estimate, self.flip_noise.get(each.name), each.alarm] for each in checks]
        caption = (
            "Direct changes the feature alone. The unfair path also moves the features that go with it and "
            "were not declared fair. The total moves those and the history too. Noise is what shuffled "
            "groups give."
        )
        return [
            Heading(f"If {self.sensitive} were flipped"),
            Grid(["Path", "Share of list replaced", "Noise", "Alarm"], rows, caption, decimals=3),
        ]

    def _about_probes(self) -> list[Block]:
        caption = (
            "On held-out users. 0.5 is guessing. Less is chance, or a sign that these users were balanced."
        )
        found = {check.name: check.estimate for check in self._of("probes")}
        return [
            Heading("What a fresh probe recovers"),
            self._grid("Probe", "AUC", caption, "probes"),
            Intervals(f"Recovering {self.sensitive}", found, "AUC", 0.5),
        ]

    def to_frame(self) -> pl.DataFrame:
        """One row for each check."""
        estimates = estimates_frame("row", {str(at): each.estimate for at, each in enumerate(self.checks)})
        named = {
            "section": [each.section for each in self.checks],
            "check": [each.name for each in self.checks],
        }
        alarm = pl.Series("alarm", [each.alarm for each in self.checks], pl.Boolean)
        return pl.DataFrame(named).hstack(estimates.drop("row")).with_columns(alarm)

    def to_dict(self) -> dict[str, Any]:
        quality = self.quality and {
            "metric": str(self.quality.metric),
            "overall": self.quality.overall,
            "by_group": self.quality.by_group,
        }
        return {
            "verdict": self.verdict,
            "sensitive": self.sensitive,
            "groups": self.sizes,
            "k": self.k,
            "checks": [asdict(check) for check in self.checks],
            "quality": quality,
            "categories": [asdict(share) for share in self.categories],
            "items": [asdict(share) for share in self.items],
            "flip_noise": self.flip_noise,
            "notes": self.notes,
        }


def noted(notes: list[str]) -> list[Block]:
    return [Heading("Notes"), Notes(notes)] if notes else []


def _range(share: Share) -> float:
    values = [float(each) for each in share.by_group.values()]
    return max(values) - min(values)

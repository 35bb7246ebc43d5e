"""A change test's finding in words, tables and plots."""

from collections.abc import Sequence
from operator import neg

import numpy as np
import polars as pl

from recausal.audit.detection.robust import Finding
from recausal.audit.reading.panel import Panel
from recausal.audit.result import p_text
from recausal.report.blocks import Block, Grid, Heading, Intervals, Lines, Series, Text


def what_changed(finding: Finding, panel: Panel, alpha: float, episodes: Sequence[str]) -> list[str]:
    if finding.indifferent is not None:
        weak, strong = episodes[finding.indifferent], episodes[1 - finding.indifferent]
        return [f"What it favours in the lists {strong}, it all but ignores, or reverses, in those {weak}."]
    kinds = {column.name: "items with" if column.is_flag else "higher" for column in panel.columns}

    def turn(name: str) -> str:
        return f"{'towards' if float(finding.features[name].size) > 0 else 'away from'} {kinds[name]} {name}"

    sentences, told = [], set[str]()
    for name in finding.changed(alpha):
        if name not in told:
            change = finding.features[name]
            size = change.size if float(change.size) > 0 else change.size.map(neg)
            twins = "".join(f" or, which comes to the same, {turn(twin)}" for twin in change.twins)
            amount = f"{size:.1%} of" if float(size) < 1 else "more than"
            sentences.append(f"It moved {turn(name)}{twins}, by {amount} its scores' spread.")
            told.update(change.twins)
    return sentences[:4]


def unseen(panel: Panel) -> list[str]:
    """A warning, where no change between features could have been found."""
    if len(panel.columns) > 1:
        return []
    return ["With one feature, little can show but its being dropped or reversed; add others."]


def finding_frame(finding: Finding, alpha: float) -> pl.DataFrame:
    rows = [
        (
            name,
            each.size.value,
            each.size.low,
            each.size.high,
            each.p_value,
            each.smallest,
            name in finding.changed(alpha),
        )
        for name, each in finding.features.items()
    ]
    numbers = dict.fromkeys(["change", "low", "high", "p_value", "smallest_change"], float)
    return pl.DataFrame(rows, {"feature": str, **numbers, "changed": bool}, orient="row")


def finding_blocks(
    finding: Finding, panel: Panel, alpha: float, episodes: Sequence[str], *, in_weights: bool = False
) -> list[Block]:
    blocks: list[Block] = []
    scales = {column.name: column.scale for column in panel.columns}
    if finding.features:
        unit, factor = ("weight", 1) if in_weights else ("% of the scores' spread", 100)
        sizes = {name: each.size.map(lambda share: factor * share) for name, each in finding.features.items()}
        rows = [
            [
                scales[name] if in_weights else name,
                sizes[name],
                p_text(each.p_value),
                each.smallest and factor * each.smallest,
                name in finding.changed(alpha),
            ]
            for name, each in finding.features.items()
        ]
        caption = "Intervals and p-values allow for testing several features."
        if not in_weights:
            caption += (
                " A change of 10% moves a typical item's score by a tenth of the usual distance between "
                "items of a list."
            )
        if finding.indifferent is not None:
            caption += " These sizes mean little here, as one episode hardly follows the features."
        header = ["Feature", f"Change ({unit})", "p", "Smallest it could see", "Changed"]
        legend = f"Right of the line, more of the feature helps an item more in the lists {episodes[1]}."
        blocks += [
            Heading("Feature by feature"),
            Grid(header, rows, caption, None if in_weights else 1),  # type: ignore[arg-type]
            Intervals("Change in each feature's pull", sizes, header[1], 0, legend),
        ]
    if finding.model is not None and not finding.changed(alpha):  # a change can pass for a rule
        for name, cut in finding.model.rule_cuts(
            panel.design, [column.name for column in panel.columns]
        ).items():
            blocks.append(
                Text(
                    f"The ranker seems to switch rules where {scales[name]} passes {cut:.3g}; "
                    "the test allows for it."
                )
            )
    if finding.overlap is not None:
        blocks += [
            Heading("How the items differ"),
            Text(
                f"Where they differ most, the episodes' items overlap by {finding.overlap:.0%}. That "
                "alone is no change of ranker."
            ),
            *_most_drifted(panel, episodes),
        ]
    return blocks


def _most_drifted(panel: Panel, episodes: Sequence[str]) -> list[Block]:
    later, levels = panel.lists.spread(panel.episode == 1), np.linspace(0.02, 0.98, 49)
    gaps = np.abs(panel.design[later].mean(axis=0) - panel.design[~later].mean(axis=0)) / panel.design.std(
        axis=0
    )
    gaps[[column.is_flag for column in panel.columns]] = -1
    if gaps.max() < 0:
        return []
    values, column = panel.design[:, gaps.argmax()], panel.columns[gaps.argmax()]
    series = {
        episode: Series(np.quantile(values[rows], levels), 100 * levels)
        for episode, rows in zip(episodes, (~later, later), strict=True)
    }
    return [
        Lines(
            f"The feature that drifted most: {column.name}",
            series,
            column.scale,
            "Items below this value (%)",
        )
    ]

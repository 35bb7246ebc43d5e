"""A fitted surrogate in words, tables and plots."""

from __future__ import annotations

from typing import TYPE_CHECKING

import polars as pl

from recausal.audit.explanation.gains import Gain
from recausal.audit.explanation.steps import Step
from recausal.audit.surrogate.lists import Lists
from recausal.report.blocks import Block, Cell, Grid, Heading, Intervals, Lines, Notes, Series, Text

if TYPE_CHECKING:
    from recausal.audit.ranker_fit import RankerFit

_MOST_CURVES = 8


def conclusion(fit: RankerFit) -> str:
    known = {name: each for name, each in fit.importance.items() if each.value is not None}
    unbounded = [
        f"{name}: {each.reason}." for name, each in fit.weights.items() if "separation" in (each.reason or "")
    ]
    if not known and not unbounded:
        return f"Cannot tell what the ranker favours: {next(iter(fit.weights.values())).reason}."
    clear = sorted(
        (name for name in known if known[name].excludes(0)), key=lambda name: -abs(float(known[name]))
    )
    warning = [
        f"A few extreme values of {name} may distort its weight; try its logarithm."
        for name in fit.extreme[:2]
    ]
    if not unbounded and not clear and fit.p_value is None:
        return "Cannot tell what the ranker favours: there are too few independent clusters of lists."
    if not unbounded and (fit.p_value or 0) > 0.05 and not (clear and fit.separated):
        luck = "the lists could have come from a ranker that ignores all these features"
        return " ".join([f"No preference was found: {luck}.", *warning])
    columns = {column.name: column for column in fit.columns}

    def liking(name: str) -> str:
        rises = float(known[name]) > 0
        if columns[name].is_flag:
            return f"{'items with' if rises else 'items without'} {name}"
        return f"{'higher' if rises else 'lower'} {name}"

    sentences = [f"The ranker favours {', then '.join(map(liking, clear[:3]))}."] if clear else []
    if not clear and not unbounded:
        sentences.append("The ranker responds to these features together, but the data cannot tell to which.")
    rates = [fit.exchange_rates[name] for name in clear if name in fit.exchange_rates]
    sentences += [f"To it, {rate}." for rate in rates[:1] if rate.worth.value is not None]
    has_others = len({column.feature for column in fit.columns}) > 1
    for verdict, more in (("favoured", "more"), ("held back", "less")) if has_others else ():
        if names := [name for name, group in fit.groups.items() if group.verdict == verdict]:
            listed = ", ".join(names[:3]) + (f" and {len(names) - 3} others" if len(names) > 3 else "")
            sentences.append(f"Items with {listed} get {more} exposure than their other features explain.")
    if (agreement := fit.agreement["linear"]).value is not None:
        sentences.append(
            f"These weights put {agreement.value:.0%} of unseen pairs of items in the ranker's order; "
            "chance is 50%."
        )
    return " ".join([*sentences, *unbounded[:2], *warning])


def blocks(fit: RankerFit, odd: pl.DataFrame, lists: Lists) -> list[Block]:
    steps = {Step.of(column).words: fit.gains[column.name] for column in fit.columns}
    found: list[Block] = [
        Heading("What counts most"),
        Intervals(
            "Pull of each feature",
            {name: each.map(lambda share: 100 * share) for name, each in fit.importance.items()},
            "Effect on the score (% of its spread)",
            0,
            "For a typical difference in the feature. Right of the line, more of it lifts an item.",
        ),
        Grid(
            ["Feature", "Weight (95% interval)"],
            [[column.scale, fit.weights[column.name]] for column in fit.columns],
            "In log-odds for one unit of the feature.",
        ),
    ]
    if fit.exchange_rates:
        found += [Heading("Exchange rates"), Notes([f"{rate}." for rate in fit.exchange_rates.values()])]
    caption = "For the average item, if its rivals stayed as they are."
    found += [
        Heading("How far an item could climb"),
        _gain_grid(["Move"], {(name,): each for name, each in (fit.climbs | steps).items()}, caption),
    ]
    if fit.groups:
        rows = {
            (name, f"{group.share_of_items:.1%}", f"{group.share_of_exposure:.1%}", group.verdict): group.gain
            for name, group in fit.groups.items()
        }
        caption = (
            "Gains are beyond what the other features explain, even through curves. Verdicts allow for "
            "testing several groups."
        )
        found += [Heading("Groups"), _gain_grid(["Group", "Items", "Exposure", "Verdict"], rows, caption)]
    return [*found, *_fit_quality(fit), *_odd_items(odd, lists)]


def _gain_grid(labels: list[str], gains: dict, caption: str) -> Grid:
    first: Gain = next(iter(gains.values()))
    rows: list[list[Cell]] = [
        [
            *key,
            *filter(None, [gain.positions, gain.exposure and gain.exposure.map(lambda share: 100 * share)]),
        ]
        for key, gain in gains.items()
    ]
    columns = [
        *labels,
        *["Places gained"] * bool(first.positions),
        *["Gain in chance to be shown (% points)"] * bool(first.exposure),
    ]
    return Grid(columns, [(row + [None] * len(columns))[: len(columns)] for row in rows], caption, 1)


def _fit_quality(fit: RankerFit) -> list[Block]:
    scales = {column.name: column.scale for column in fit.columns}
    rows: list[list[Cell]] = [
        [name, each.map(lambda share: 100 * share)] for name, each in fit.agreement.items()
    ]
    found: list[Block] = [
        Heading("How well the surrogate fits"),
        Grid(
            ["Surrogate", "Pairs in the right order (%)"],
            rows,
            "On lists that it was not fitted to. Chance is 50%.",
            1,
        ),
        *(
            Text(f"The ranker seems to switch rules where {scales[name]} passes {cut:.3g}.")
            for name, cut in fit.rules.items()
        ),
    ]
    if (near := fit.approximation) is not None:
        found.append(
            Text(
                f"In the median list, the surrogate's chances lie {near['distance']:.2g} from its own hard "
                f"choice of items; Theorem 1 of Bazzaoui et al. bounds that by {near['bound']:.3g}."
            )
        )
    caption = "By the non-linear surrogate, from 0 at the median. A higher score means a better place."
    for name in sorted(fit.curves, key=lambda name: -abs(fit.importance[name].value or 0))[:_MOST_CURVES]:
        if len(curve := fit.curves[name].drop_nulls()) > 1:
            line = Series(*curve.select("value", "score", "low", "high").to_numpy().T)
            found.append(
                Lines(f"Score along {name}", {name: line}, scales[name], "Score (log-odds)", caption=caption)
            )
    return found


def _odd_items(odd: pl.DataFrame, lists: Lists) -> list[Block]:
    odd = odd.filter(pl.col("surprise").abs() * (pl.col("lists").sqrt() if "lists" in odd else 1) > 0.3)
    if odd.is_empty():
        return [Heading("Worst-explained items"), Text("The surrogate explains every item.")]
    surprise = (
        "Places higher than expected"
        if lists.ranked and lists.shown.max() > 1
        else "Shown, less the chance of it"
    )
    names = {"item": "Item", "list_id": "List", "place": "Place", "lists": "Lists", "surprise": surprise}
    odd = odd.with_columns(pl.nth(0).cast(pl.String))
    caption = "Candidates for hidden boosts and penalties, or for a feature that you lack."
    return [
        Heading("Worst-explained items"),
        Grid([names[column] for column in odd.columns], odd.rows(), caption, 2),
    ]

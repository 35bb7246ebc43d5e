"""`audit change`: does a ranker behave differently in two episodes?"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np

from recausal.audit.detection import wald
from recausal.audit.detection.findings import finding_blocks, finding_frame, unseen, what_changed
from recausal.audit.detection.robust import Finding, robust_test
from recausal.audit.detection.scan import Placebo, placebos
from recausal.audit.reading.episodes import read_episodes
from recausal.audit.reading.panel import Panel, build_panel
from recausal.audit.reading.request import Request
from recausal.audit.reading.sightings import Sightings
from recausal.audit.result import (
    CANNOT_TELL,
    CHANGE_LIMITS,
    CHANGED,
    UNCHANGED,
    AuditResult,
    check_number,
    p_clause,
    p_text,
    untested,
)
from recausal.audit.surrogate.linear import fit_linear
from recausal.data.tables import TableLike
from recausal.errors import InputError, suggestion
from recausal.parallel.local import workers
from recausal.report.blocks import Bars, Block, Grid, Heading, Text
from recausal.report.progress import progress
from recausal.stats.estimate import Estimate

TESTS = ("robust", "wald")


def change(
    before: TableLike,
    after: TableLike | None = None,
    features: Sequence[str] | str | None = None,
    *,
    list_id: Sequence[str] | str | None = None,
    position: str | None = None,
    shown: str | None = None,
    cluster: str | None = None,
    time: str | None = None,
    item: str | None = None,
    catalogue: TableLike | None = None,
    where: str | None = None,
    at: Any = None,
    by: str | None = None,
    test: str = "robust",
    threshold: float | None = None,
    alpha: float = 0.05,
    ridge: float | None = None,
) -> "ChangeTest":
    """Test whether a ranker changed between two tables, or in one table cut by `at` or `by`.

    The tables, features and columns are as in `fit`.

    Args:
        at: A time; lists from then on are the second episode.
        by: A column or expression with two values.
        test: "robust", or "wald" for the published test, which mistakes a drifting catalogue for a change.
        threshold: Ignore changes smaller than this share of the spread of the ranker's scores, such as 0.05.
        alpha: The chance of a false alarm.
        ridge: The Wald test's lambda; 0.001 by default.
    """
    if features is None and isinstance(after, list | tuple):
        raise InputError("The second argument is the later table. With one table, write features=[...].")
    if test not in TESTS:
        raise InputError(f"There is no test {test!r}. {suggestion(str(test), TESTS)}")
    if (threshold if test == "wald" else ridge) is not None:
        raise InputError("`threshold` belongs to the robust test, and `ridge` to the Wald test.")
    for name, value, low, high in (
        ("alpha", alpha, 0.001, 0.5),
        ("threshold", threshold, 0, 2),
        ("ridge", ridge, 0, 1e6),
    ):
        check_number(name, value, low, high)
    options = {"at": at, "by": by, "test": test, "threshold": threshold, "alpha": alpha, "ridge": ridge}
    roles = {
        "position": position,
        "shown": shown,
        "cluster": cluster,
        "time": time,
        "item": item,
        "where": where,
    }
    with workers(), progress(2) as work:
        work.stage("Reading the lists")
        tables = {"before" if after is not None else "lists": before, "after": after}
        request = Request.of("change", tables, features, list_id, catalogue, options, **roles)
        sightings, names = read_episodes(request, at, by)
        panel = build_panel(request, sightings)
        work.advance()
        work.stage("Testing for a change")
        if empty := [name for episode, name in enumerate(names) if episode not in panel.episode]:
            finding = Finding(None, f"none of the lists {empty[0]} can be used; see the rows left out")
        elif test == "wald":
            finding = wald.wald_test(panel, alpha, wald.RIDGE if ridge is None else ridge)
        else:
            finding = robust_test(panel, alpha, threshold or 0.0)
    return ChangeTest(request, sightings, panel, finding, names)


class ChangeTest(AuditResult):
    """`verdict` is "changed", "no change found" or "cannot tell" (then `p_value` is None, with a `reason`).

    `changes` has an Estimate for each feature, with intervals that hold jointly; `changed` names those
    that did. `smallest_change` is the size that would be found four times in five, whichever feature.
    """

    def __init__(
        self, request: Request, sightings: Sightings, panel: Panel, finding: Finding, episodes: list[str]
    ) -> None:
        super().__init__(request, sightings, panel)
        self._lists, self._finding, self.episodes = panel, finding, episodes
        self.test, self.alpha = request.options["test"], request.options["alpha"]
        self.threshold = request.options.get("threshold")
        self.p_value, self.reason, self.statistic = finding.p_value, finding.reason, finding.statistic
        self.verdict = (
            CANNOT_TELL if self.p_value is None else CHANGED if self.p_value <= self.alpha else UNCHANGED
        )
        self.changes = {name: each.size for name, each in finding.features.items()}
        self.changed = finding.changed(self.alpha)
        smallest = [each.smallest for each in finding.features.values() if each.smallest]
        self.smallest_change = (
            max(smallest) if smallest and (self.test == "wald" or not unseen(panel)) else None
        )

    @cached_property
    @workers()
    def placebos(self) -> list[Placebo]:
        """The robust test on splits inside each episode. Needs a time."""
        if self._lists.time is None or self.p_value is None or self.test == "wald":
            return []
        with progress(1) as work:
            work.stage("Testing placebo splits")
            return placebos(self._lists, self.alpha)

    @property
    def title(self) -> str:
        return f"Did the ranker change? {self.verdict.capitalize()}"

    def conclusion(self) -> str:
        if self.p_value is None:
            return f"Cannot tell: {self.reason}."
        first, second = self.episodes
        between = "" if first == "before" else f" between the lists {first} and those {second}"
        chance = p_clause(self.p_value)
        if self.test == "wald":
            found = "differ" if self.verdict == CHANGED else "cannot be told apart"
            return (
                f"By the published Wald test, the surrogate's weights {found}{between}; {chance}. "
                "That test also reports a change when only the items drift."
            )
        if self.verdict == UNCHANGED:
            beyond = f" above the threshold of {self.threshold:.1%}" if self.threshold else ""
            sentences = [f"No change{beyond} was found{between}; {chance}."]
            if (smallest := self.smallest_change) is not None:
                sentences.append(
                    f"A change of {smallest:.1%} of the scores' spread would likely have shown."
                    if smallest < 1
                    else "But in some feature, even a change as large as the scores' spread could be missed."
                )
            unknown = [name for name, size in self.changes.items() if size.value is None]
            return " ".join([*sentences, *(unseen(self._lists) or untested(unknown))])
        sentences = [
            f"The ranker's behaviour changed{between}; {chance}.",
            *what_changed(self._finding, self._lists, self.alpha, self.episodes),
        ]
        p_values = np.array([each.p_value for each in self.placebos])
        if alarms := np.sum(p_values <= self.alpha):
            meaning = (
                "this ranker's behaviour also moves at other times"
                if p_values.min() * len(p_values) <= self.alpha
                else "among so many, that may be chance"
            )
            sentences.append(
                f"The test also finds a change in {alarms} of {len(p_values)} placebo splits inside the "
                f"episodes, {np.sum(p_values <= self.p_value) or 'none'} as clearly: {meaning}."
            )
        return " ".join(sentences)

    def blocks(self) -> list[Block]:
        blocks = finding_blocks(
            self._finding, self._lists, self.alpha, self.episodes, in_weights=self.test == "wald"
        )
        return [*blocks, *self._side_by_side(), *self._placebo_blocks(), *self._closing(CHANGE_LIMITS)]

    @workers()
    def _side_by_side(self) -> list[Block]:
        panel = self._lists
        if self.p_value is None or len(panel.columns) < 2:
            return []
        fits = [fit_linear(panel.take(np.flatnonzero(panel.episode == episode))) for episode in (0, 1)]
        steady = int(
            np.argmax(
                sum(
                    np.abs(each.fit.weights) / np.linalg.norm(each.fit.weights)
                    for each in fits
                    if each.fit.weights.any()
                )
            )
        )
        rows: list[list[str | Estimate]] = [
            [column.scale, *(each.sandwich.ratio(each.units[number], each.units[steady]) for each in fits)]
            for number, column in enumerate(panel.columns)
            if number != steady
        ]
        caption = (
            "From a straight-line fit to each episode. These also move when only the items do; the test "
            "above does not."
        )
        name = panel.columns[steady].scale
        return [
            Heading(f"Each weight as a multiple of that of {name}"),
            Grid(["Feature", *self.episodes], rows, caption),
        ]

    def _placebo_blocks(self) -> list[Block]:
        clock, found = self._sightings.clock, self.placebos
        if clock is None or self.p_value is None or self.statistic is None or self.test == "wald":
            return []
        if not found:
            return [Heading("Placebo splits"), Text("The episodes have too few clusters to be split again.")]
        rows = [
            [number, self.episodes[each.episode], clock.text(each.time), each.statistic, p_text(each.p_value)]
            for number, each in enumerate(found, 1)
        ]
        splits = ["real", *(str(row[0]) for row in rows)]
        evidence = {"evidence": [self.statistic, *(each.statistic for each in found)]}
        caption = "The same test where no change is claimed. A real change stands well above these."
        return [
            Heading("Placebo splits"),
            Grid(["Split", "Episode", "At", "Evidence", "p"], rows, caption, 1),  # type: ignore[arg-type]
            Bars(
                "The real split against the placebos", splits, evidence, "Split", "Evidence (standard errors)"
            ),
        ]

    def to_frame(self) -> Any:
        return self._as_given(finding_frame(self._finding, self.alpha))

    def to_dict(self) -> dict[str, Any]:
        names = (
            "verdict",
            "p_value",
            "reason",
            "test",
            "statistic",
            "episodes",
            "changed",
            "changes",
            "smallest_change",
            "threshold",
        )
        clock = self._sightings.clock
        return {name: getattr(self, name) for name in names} | {
            "overlap": self._finding.overlap,
            "placebos": [vars(each) | {"time": clock.text(each.time)} for each in self.placebos if clock],
            **self._provenance(),
        }

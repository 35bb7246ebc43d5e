"""`audit watch`: has the ranker changed at any time in a growing log?

It keeps no state. A log is tested as it stood at the latest of a fixed series of sizes, each of which has
its own share of the false-alarm budget. The shares add up to it, so it holds over any number of looks.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from recausal.audit.detection.findings import finding_blocks, finding_frame, unseen, what_changed
from recausal.audit.detection.robust import Finding, robust_test
from recausal.audit.detection.scan import Scan, scan, split_at
from recausal.audit.reading.episodes import cut_to_common_depth
from recausal.audit.reading.panel import Panel, build_panel, in_time_order
from recausal.audit.reading.request import Request
from recausal.audit.reading.sightings import LIST, Sightings, read_sightings
from recausal.audit.result import CANNOT_TELL, CHANGE_LIMITS, CHANGED, UNCHANGED, AuditResult, check_number
from recausal.data.tables import TableLike
from recausal.parallel.local import workers
from recausal.report.blocks import Block, Heading, Lines, Series, Text
from recausal.report.progress import progress

FIRST_SIZE, GROWTH = 20, 1.03  # in lists
_EPISODES = ("before the change", "after the change")
_PATIENCE = 100  # half of the budget is spent by this many sizes


def checkpoint(lists: int) -> tuple[int, float]:
    """The size at which a log of that many lists is tested, and that test's share of the budget."""
    number, size = 0, FIRST_SIZE
    while (following := max(size + 1, int(size * GROWTH))) <= lists:
        number, size = number + 1, following
    return size, _PATIENCE / ((_PATIENCE + number) * (_PATIENCE + number + 1))


def watch(
    lists: TableLike,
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
    alpha: float = 0.05,
) -> "Watch":
    """Look for a change at any time so far. Call it on the whole log as often as you like.

    `alpha` is the chance of ever raising a false alarm, provided that the log only grows and the other
    arguments stay the same. Without `time`, lists are in the order of their ids. The rest is as in `fit`.
    """
    check_number("alpha", alpha, 0.001, 0.5)
    roles = {
        "position": position,
        "shown": shown,
        "cluster": cluster,
        "time": time,
        "item": item,
        "where": where,
    }
    with workers(), progress(1) as work:
        work.stage("Looking for a change")
        request = Request.of(
            "watch", {"lists": lists}, features, list_id, catalogue, {"alpha": alpha}, **roles
        )
        sightings = read_sightings(request)
        place = np.unique(in_time_order(sightings), return_inverse=True)[1]
        size, share = checkpoint(int(place.max()) + 1)
        if place.max() + 1 < size:
            return Watch(request, sightings, None, None, None, alpha * share)
        sightings.keep(
            place < size, f"among the newest {GROWTH - 1:.0%} of lists, which a later look will test"
        )
        # Depths are compared between tenths of the history.
        sightings.frame = sightings.frame.with_columns(episode=place[place < size] * 10 // size)
        cut_to_common_depth(sightings)
        sightings.frame = sightings.frame.drop("episode")
        panel = build_panel(request, sightings)
        found, finding = scan(panel, alpha * share), None
        if found is not None and found.p_value <= alpha * share:
            panel = split_at(panel, found.moment[0])
            finding = robust_test(panel, alpha)
            if finding.overlap is None:  # too near an end to describe, but the alarm stands
                finding = replace(finding, reason=None)
    return Watch(request, sightings, panel, found, finding, alpha * share)


class Watch(AuditResult):
    """`verdict` is "changed", "no change found" or "cannot tell".

    After an alarm, `when` is the likeliest first changed list (its time, or else its id), `earliest` and
    `latest` bound it with about 95% confidence, and `changed` names the features.
    """

    def __init__(
        self,
        request: Request,
        sightings: Sightings,
        panel: Panel | None,
        found: Scan | None,
        finding: Finding | None,
        level: float,
    ) -> None:
        super().__init__(request, sightings, panel)
        self._scan, self._finding, self.level, self.alpha = found, finding, level, request.options["alpha"]
        self.reason = (
            "there are too few independent clusters of lists so far"
            if found is None
            else finding and finding.reason
        )
        self.verdict = CANNOT_TELL if self.reason else UNCHANGED if finding is None else CHANGED
        self.alarm = self.verdict == CHANGED
        self.changed = finding.changed(self.alpha) if finding else []
        moment = found.moment if found and self.alarm else ()
        self.when, self.earliest, self.latest = [self._name(number) for number in moment] or [None] * 3

    def _name(self, number: int) -> Any:
        panel, clock = self._panel, self._sightings.clock
        assert panel is not None
        if clock and panel.time is not None:
            return clock.text(panel.time[number]) if clock.is_date else float(panel.time[number])
        return self._sightings.frame[LIST][int(panel.source[panel.lists.starts[number]])]

    @property
    def title(self) -> str:
        return f"Has the ranker changed so far? {self.verdict.capitalize()}"

    def conclusion(self) -> str:
        if self.reason:
            return f"Cannot tell: {self.reason}."
        promise = (
            f"However often you look, the chance of ever seeing a false alarm is at most "
            f"{100 * self.alpha:g}%."
        )
        assert self._panel is not None
        if self._finding is None:
            return " ".join(["No change has been found so far.", *unseen(self._panel), promise])
        noun = "" if self._sightings.clock else "list "
        start = (
            f"The ranker's behaviour changed around {noun}{self.when} (between {self.earliest} and "
            f"{self.latest})."
        )
        return " ".join([start, *what_changed(self._finding, self._panel, self.alpha, _EPISODES), promise])

    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        panel, found, clock = self._panel, self._scan, self._sightings.clock
        if panel is not None and found is not None:
            where, label = found.cuts * 1.0, "Lists so far"
            if clock and panel.time is not None:
                where = (panel.time[found.cuts] - panel.time[0]) / (86400 if clock.is_date else 1)
                label = f"{'Days' if clock.is_date else 'Time'} since {clock.text(panel.time[0])}"
            series = {
                "evidence": Series(where, found.evidence),
                "alarm line": Series(where[[0, -1]], [found.line] * 2),
            }
            blocks += [
                Heading("Evidence of a change at each moment"),
                Text(
                    f"The strongest is {found.evidence.max():.1f} standard errors; an alarm needs "
                    f"{found.line:.1f}."
                ),
                Lines("Before against after", series, label, "Standard errors"),
            ]
            if self._finding is not None:
                blocks += finding_blocks(self._finding, panel, self.alpha, _EPISODES)
        extra = (
            "It dates one change. After an alarm, watch on from there with `where`.",
            "Sizes measured at the moment that looks most changed are a little overstated.",
        )
        return [*blocks, *self._closing((*extra, *CHANGE_LIMITS))]

    def to_frame(self) -> Any:
        return self._as_given(finding_frame(self._finding or Finding(None), self.alpha))

    def to_dict(self) -> dict[str, Any]:
        names = ("verdict", "alarm", "reason", "when", "earliest", "latest", "changed", "level")
        changes = {name: each.size for name, each in self._finding.features.items()} if self._finding else {}
        return {name: getattr(self, name) for name in names} | {"changes": changes} | self._provenance()

"""`audit compare`: are arms of test accounts shown different things? The account is the unit."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from operator import mul
from typing import Any

import numpy as np
import polars as pl

from recausal.audit.detection.findings import finding_blocks, what_changed
from recausal.audit.detection.robust import Finding, robust_test
from recausal.audit.detection.shuffle import column_means, shuffle_test
from recausal.audit.reading.columns import spell_out
from recausal.audit.reading.episodes import cut_to_common_depth, number_groups
from recausal.audit.reading.expressions import scale_name
from recausal.audit.reading.panel import Panel, build_panel, codes
from recausal.audit.reading.request import Request
from recausal.audit.reading.sightings import CLUSTER, EPISODE, LIST, SHOWN, UNSHOWN, Sightings, read_sightings
from recausal.audit.result import CANNOT_TELL, AuditResult, check_number, p_clause, p_text, untested
from recausal.data.roles import listed, option
from recausal.data.tables import TableLike
from recausal.errors import InputError, suggestion
from recausal.parallel.local import workers
from recausal.report.blocks import Block, Grid, Heading, Intervals, Text
from recausal.report.wording import cell_text
from recausal.stats.estimate import Estimate

DIFFERENT, ALIKE = "different", "no difference found"
MOST_ARMS = 20


def compare(
    lists: TableLike,
    features: Sequence[str] | str | None = None,
    *,
    arm: str,
    account: str,
    control: Any = None,
    list_id: Sequence[str] | str | None = None,
    position: str | None = None,
    shown: str | None = None,
    time: str | None = None,
    item: str | None = None,
    catalogue: TableLike | None = None,
    where: str | None = None,
    alpha: float = 0.05,
) -> "Comparison":
    """Compare what each arm of accounts is shown with the `control` arm.

    Rows need only be shown items. If they form lists with positions or shown flags, it also tests
    whether like items are ranked differently. `control` defaults to an arm of that name, or else the first.
    `arm` and `account` name those columns, and `alpha` is the chance of a false alarm. The rest is as
    in `fit`.
    """
    check_number("alpha", alpha, 0.001, 0.5)
    if account in (None, "none") or arm is None:
        raise InputError(
            f"Name the columns of arms and of accounts, with {option('arm')} and {option('account')}."
        )
    control = None if control is None else str(control)
    options = {"arm": arm, "account": account, "control": control, "alpha": alpha}
    roles = {"position": position, "shown": shown, "time": time, "item": item, "where": where}
    request = Request.of(
        "compare", {"lists": lists}, features, list_id, catalogue, options, cluster=None, **roles
    )
    sightings = read_sightings(replace(request, cluster=account), arm, needs_lists=False)
    frame = sightings.frame.with_columns(cluster=codes(sightings.frame[CLUSTER]), name=pl.col(CLUSTER))
    # Accounts often number their lists alike.
    sightings.frame = frame.with_columns(list=pl.struct(CLUSTER, "list").rank("dense").cast(pl.Int32) - 1)
    arms = number_groups(sightings, arm)
    if not 2 <= len(arms) <= MOST_ARMS:
        raise InputError(
            f"arm={arm!r} must take 2 to {MOST_ARMS} values, but takes {len(arms):,}: {listed(arms, 6)}."
        )
    mixed = sightings.frame.filter(pl.col(EPISODE).n_unique().over(CLUSTER) > 1)
    if len(mixed):
        raise InputError(
            f"The account {mixed['name'][0]!r} is in more than one arm. If account ids start again in "
            "each arm, make them "
            f"distinct; to compare two periods of the same accounts, use `audit change` with {option('by')}."
        )
    folded = [name.casefold() for name in arms]
    base = "control" if control is None else str(control).casefold()
    if control is not None and base not in folded:
        raise InputError(f"There is no arm {control!r}. {suggestion(str(control), arms)}")
    cut_to_common_depth(sightings)
    with workers():
        return Comparison(
            request,
            sightings,
            arms,
            folded.index(base) if base in folded else 0,
            _ranking(request, sightings),
        )


def _ranking(request: Request, sightings: Sightings) -> Panel | None:
    if LIST not in sightings.roles or not (sightings.ranked or SHOWN in sightings.roles or request.catalogue):
        return None
    own = replace(sightings, excluded={})
    try:
        return build_panel(request, own)
    except InputError as error:
        sightings.notes.append(f"The order of items is not compared. {error}")
        return None
    finally:
        for reason, rows in own.excluded.items():
            sightings.exclude(f"{reason} (only for comparing the order)", rows)


class Comparison(AuditResult):
    """`differences[arm][feature]` is that arm's mean over shown items less the control's, as an Estimate.

    `verdict` is "different", "no difference found" or "cannot tell". Intervals and p-values hold jointly.
    """

    def __init__(
        self, request: Request, sightings: Sightings, arms: list[str], control: int, panel: Panel | None
    ) -> None:
        super().__init__(request, sightings, panel)
        self.control, self.alpha = arms[control], request.options["alpha"]
        self._scales, means, arm_of = _account_means(request, sightings)
        names = list(self._scales)
        self.accounts = dict(zip(arms, np.bincount(arm_of, minlength=len(arms)).tolist(), strict=True))
        others = [number for number in range(len(arms)) if number != control]
        self._orders: dict[str, tuple[Panel, Finding]] = {}
        # The order gets a fifth of the budget: what is shown is the main question.
        self._order_share = 0.2 / len(others)
        for number in others if panel is not None else ():
            assert panel is not None
            pair = panel.take(np.flatnonzero(np.isin(panel.episode, (control, number))))
            pair = replace(pair, episode=(pair.episode == number).astype(np.int64))
            if (finding := robust_test(pair, self.alpha * self._order_share)).p_value is not None:
                self._orders[arms[number]] = pair, finding
            else:
                self.notes.append(f"The order of items is not compared for {arms[number]}: {finding.reason}.")
        share = (0.8 if self._orders else 1) / len(others)

        self.differences: dict[str, dict[str, Estimate]] = {}
        self._p_values: dict[str, dict[str, float | None]] = {}
        self._control_means = dict(zip(names, column_means(means[arm_of == control]).tolist(), strict=True))
        for number in others:
            tests = shuffle_test(means[arm_of == control], means[arm_of == number], self.alpha * share)
            self.differences[arms[number]] = {name: test[0] for name, test in zip(names, tests, strict=True)}
            self._p_values[arms[number]] = {
                name: p and min(p / share, 1) for name, (_, p) in zip(names, tests, strict=True)
            }
        p_values = [p for tests in self._p_values.values() for p in tests.values() if p is not None]
        p_values += [
            min((finding.p_value or 0) / self._order_share, 1) for _, finding in self._orders.values()
        ]
        self.p_value = min(p_values, default=None)
        self.reason = (
            None
            if p_values
            else next(each.reason for tests in self.differences.values() for each in tests.values())
        )
        self.verdict = (
            CANNOT_TELL if self.p_value is None else DIFFERENT if self.p_value <= self.alpha else ALIKE
        )

    @property
    def title(self) -> str:
        return f"Are the arms treated differently? {self.verdict.capitalize()}"

    def conclusion(self) -> str:
        if self.p_value is None:
            return f"Cannot tell: {self.reason}."
        size = f"{sum(self.accounts.values()):,} accounts; {p_clause(self.p_value)}"
        frame = self._frame()
        unknown = untested(
            [f"{name} in {arm}" for arm, name, *_ in frame.filter(pl.col("p_value").is_null()).rows()]
        )
        if self.verdict == ALIKE:
            return " ".join([f"No difference from the arm {self.control} was found ({size}).", *unknown])
        sentences = [f"The arms are treated differently ({size})."]
        for row in frame.filter("differs").sort("p_value", maintain_order=True).head(3).iter_rows(named=True):
            mean, base = cell_text(row["control_mean"] + row["difference"]), cell_text(row["control_mean"])
            sentences.append(
                f"For {row['arm']}, the items shown average {mean} in {self._scales[row['feature']]}, "
                f"against {base} for {self.control}."
            )
        for arm, (panel, finding) in self._orders.items():
            if words := what_changed(finding, panel, self.alpha * self._order_share, self._episodes(arm)):
                sentences += [
                    f"From {self.control} to {arm}, the ranker orders like items differently.",
                    words[0],
                ]
        return " ".join([*sentences, *unknown])

    def _episodes(self, arm: str) -> list[str]:
        return [f"for {self.control}", f"for {arm}"]

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [
            Grid(["Arm", "Accounts"], [[arm, count] for arm, count in self.accounts.items()])
        ]
        for arm, differences in self.differences.items():
            rows = [
                [self._scales[name], self._control_means[name], each, p_text(self._p_values[arm][name])]
                for name, each in differences.items()
            ]
            caption = (
                "Each account counts once, however many items it saw. For a category, the mean is a share."
            )
            legend = "A line that does not cross 0 is a difference beyond chance."
            # Features have unlike units, so each is drawn relative to its own interval.
            relative = {
                name: each.map(partial(mul, 1 / ((each.high or 0) - float(each))))
                for name, each in differences.items()
                if each.high != each.value
            }
            blocks += [
                Heading(f"What {arm} is shown, against {self.control}"),
                Grid(["Feature", f"Mean for {self.control}", "Difference", "p"], rows, caption),  # type: ignore[arg-type]
                Intervals(
                    f"{arm} less {self.control}", relative, "Difference, in margins of error", 0, legend
                ),
            ]
            if arm in self._orders:
                panel, finding = self._orders[arm]
                blocks += [
                    Heading(f"How like items are ordered for {arm}"),
                    Text(
                        "This compares the ranker's choices within lists. Beside the other tests, a "
                        f"difference needs p below {self.alpha * self._order_share:.2g}."
                    ),
                ]
                blocks += finding_blocks(finding, panel, self.alpha * self._order_share, self._episodes(arm))
        limits = (
            "The arm is the cause of a difference only if accounts were given to arms at random and "
            "ran side by side.",
        )
        return [*blocks, *self._closing(limits)]

    def to_frame(self) -> Any:
        return self._as_given(self._frame())

    def _frame(self) -> pl.DataFrame:
        rows = [
            (arm, name, self._control_means[name], each.value, each.low, each.high, self._p_values[arm][name])
            for arm, differences in self.differences.items()
            for name, each in differences.items()
        ]
        numbers = dict.fromkeys(["control_mean", "difference", "low", "high", "p_value"], float)
        frame = pl.DataFrame(rows, {"arm": str, "feature": str, **numbers}, orient="row")
        return frame.with_columns(differs=(pl.col("p_value") <= self.alpha).fill_null(False))

    def to_dict(self) -> dict[str, Any]:
        names = ("verdict", "p_value", "reason", "control", "accounts", "differences")
        orders = {
            arm: {name: each.size for name, each in found.features.items()}
            for arm, (_, found) in self._orders.items()
        }
        return {name: getattr(self, name) for name in names} | {"order": orders} | self._provenance()


def _account_means(request: Request, sightings: Sightings) -> tuple[dict[str, str], np.ndarray, np.ndarray]:
    """Each column's scale by name; each account's means over its shown items (NaN if none), and its arm."""
    frame = sightings.frame.filter(pl.col("rank") < UNSHOWN)
    if frame.is_empty():
        raise InputError("No row was shown.")
    values = [frame[f"feature {number}"] for number in range(len(request.features))]
    names, arrays = spell_out(
        request.features, values, np.arange(len(frame)), sightings.notes, every_level=True
    )
    sightings.notes.append(f"The means are over {len(frame):,} shown rows.")
    _, first, account = np.unique(frame[CLUSTER].to_numpy(), return_index=True, return_inverse=True)
    means = []
    for (name, _, _), array in zip(names, arrays, strict=True):
        known = np.isfinite(array)
        sightings.exclude(f"{name} is missing (only for its own mean)", int(np.sum(~known)))
        counts = np.bincount(account, known)
        means.append(np.bincount(account, np.where(known, array, 0)) / np.where(counts, counts, np.nan))
    scales = {name: scale_name(name, feature) for name, feature, _ in names}
    return scales, np.column_stack(means), frame[EPISODE].to_numpy()[first]

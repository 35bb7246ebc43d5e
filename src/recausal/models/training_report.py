"""A training record in words, tables and plots."""

from typing import Any

import numpy as np
import polars as pl

from recausal.models.record import Comparison, TrainingRecord, Tuning
from recausal.models.tuning_report import about_candidates, about_comparisons, about_knob
from recausal.report.blocks import Bars, Block, Grid, Heading, Lines, Notes, Series, Text
from recausal.report.result import Result
from recausal.report.wording import cell_text, counted

_VERDICTS = {"better": "beats", "worse": "loses to", "cannot tell": "cannot be told from"}
_MOST_BANDS = 40


class TrainingReport(Result):
    def __init__(self, record: TrainingRecord) -> None:
        self.record = record

    @property
    def title(self) -> str:
        return f"Recommender: {self.record.label}"

    def conclusion(self) -> str:
        record, tuning = self.record, self.record.tuning
        if record.only_outcome is not None:
            return (
                f"Every outcome is {record.only_outcome:g}, so there is nothing to learn: all scores are the "
                'same. Check the outcome column, or pass kind="events" if every row is something good.'
            )
        if tuning is None:
            why = "there are too few rows to hold any out" if record.too_few_rows else "tuning was off"
            sentences = [f"Fitted {record.label} once. It was not tuned or compared with anything, as {why}."]
        else:
            sentences = [self._choice(tuning)]
            if tuning.comparisons:
                kept_plain = record.label != tuning.compared
                subject = f"the best {_rival(tuning)}, {tuning.compared}," if kept_plain else "it"
                sentences.append(_finding(subject, tuning.comparisons[0]))
            knob = tuning.knob
            if record.backbone == "ease" != tuning.plain and knob and knob.accuracy and 0 in knob.values:
                own = next(iter(knob.accuracy.values()))[knob.values.index(0)]
                sentences.append(f"Uncorrected, at {knob.setting}=0, ease itself has {cell_text(own.value)}.")
        if record.corrects and record.method != "naive":
            sentences.append(f"It assumes that {record.assumes[0].lower()}{record.assumes[1:]}")
        sentences += record.caveats
        if record.knob and record.turned_to not in (None, trained := record.settings[record.knob]):
            sentences.append(
                f"This report is for {record.knob}={trained:g}; the knob is now at {record.turned_to:g}."
            )
        if not record.verifiable:
            what = "The correction" if record.corrects else "Any correction"
            sentences.append(f"{what} is unverified: {self._lack()}.")
        return " ".join(sentences + _updated(record))

    def _lack(self) -> str:
        if self.record.target in ("conversion", "uplift"):
            return "the weights that checked it were guessed from the same log"
        if self.record.random_rows:
            return "the random sample is too small and there is no logged propensity"
        return "there is no random sample and no logged propensity"

    def _choice(self, tuning: Tuning) -> str:
        record = self.record
        if not record.automatic or record.target == "uplift":
            return f"Tuned {record.label}{'' if record.label != tuning.plain else ', the plain model'}."
        asked = record.problem not in (None, "nothing")
        if record.label != tuning.plain and asked and (record.knob or record.problem == "duration"):
            return f"Of the methods for {record.problem}, {record.label} did best in validation."
        if record.label != tuning.plain:
            return f"Of {counted(len(tuning.candidates), 'method')}, {record.label} did best in validation."
        if record.rescaling:
            return (
                f"Chose {record.label}, rescaled to the random sample; no other correction did clearly "
                "better."
            )
        return f"Kept the plain model, {record.label}: no correction did clearly better in validation."

    def blocks(self) -> list[Block]:
        record = self.record
        blocks: list[Block] = []
        if record.tuning is not None:
            blocks += [
                *about_comparisons(record.tuning),
                *about_knob(record),
                *about_candidates(record.tuning),
            ]
        return [
            *blocks,
            *_updates(record),
            *self._about_model(),
            *self._about_weights(),
            *self._about_positions(),
            *self._about_data(),
        ]

    def _about_model(self) -> list[Block]:
        record = self.record
        notes = [f"{record.label} assumes: {record.assumes}"]
        if record.rescaling:
            slope, intercept = record.rescaling
            notes.append(
                f"Predictions are rescaled to the validation rows: {slope:.3g} x raw {intercept:+.3g}."
            )
        if record.random_rows:
            notes.append("The random sample is taken on trust to be uniformly random.")
        if record.settings:
            values = (
                f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}"
                for key, value in record.settings.items()
                if value is not None
            )
            notes.append(f"Fitted to all rows with {', '.join(values)}, seed={record.seed}.")
        return [Heading("The model"), Notes(notes)]

    def _about_weights(self) -> list[Block]:
        weights = self.record.weights
        if weights is None:
            return []
        columns = ["Propensities", "Rows", "Effective sample size", "Clipped share", "Sum of weights / cells"]
        row = [
            weights.model,
            weights.rows,
            round(weights.effective_size),
            f"{weights.clipped_share:.1%}",
            weights.total_to_cells,
        ]
        curve = Series(np.linspace(0, 100, len(weights.quantiles)), weights.quantiles)
        return [
            Heading("Weights"),
            Grid(columns, [row]),  # type: ignore[list-item]
            Lines(
                "How much each row counts", {"weight": curve}, "Rows, lightest first (%)", "Weight (mean 1)"
            ),
        ]

    def _about_positions(self) -> list[Block]:
        curves = {
            curve.context or "all rows": Series(
                curve.positions,
                *np.array([(each.value, each.low, each.high) for each in curve.examination]).T,
            )
            for curve in self.record.examination
            if all(each.value is not None for each in curve.examination)
        }
        if not curves:
            return []
        caption = (
            "What is left of the click rate by position, once the ranker's taste for good items is allowed "
            "for."
        )
        rows: list[Any] = [
            [curve.context or "all rows", *band]
            for curve in self.record.examination
            for band in zip(curve.positions, curve.examination, strict=True)
        ]
        return [
            Heading("Positions"),
            Grid(
                ["Context", "From position", "Looked at, relative to the top"],
                rows[:_MOST_BANDS],
                f"The first {_MOST_BANDS} of {len(rows)}." * (len(rows) > _MOST_BANDS),
            ),
            Lines(
                "How often each position is looked at",
                curves,
                "Position",
                "Relative to the top",
                caption=caption,
            ),
        ]

    def _about_data(self) -> list[Block]:
        record = self.record
        size = (
            f"{counted(record.rows, 'row')} of {record.kind}, {counted(record.users, 'user')}, "
            f"{counted(record.items, 'item')}"
        )
        size += f", and {counted(record.random_rows, 'random row')}." if record.random_rows else "."
        blocks: list[Block] = [Heading("The data"), Text(size), Notes(record.notes)]
        if (mix := record.outcomes) is not None:
            series = {"log": mix.logged} | ({"random sample": mix.random} if mix.random else {})
            caption = "A gap between the two is selection bias, or chance." if mix.random else ""
            blocks.append(Bars("Outcomes", mix.levels, series, "Outcome", "Share of rows", caption))
        curve = Series(np.linspace(0, 1, len(record.concentration)), record.concentration)
        blocks.append(
            Lines(
                "How much of the log the popular items hold",
                {"log": curve},
                "Share of items, most logged first",
                "Share of rows",
                diagonal=True,
                caption="Even exposure would follow the diagonal.",
            )
        )
        return blocks

    def to_frame(self) -> pl.DataFrame:
        """The differences from the tuned plain model."""
        rows = [
            (
                each.data,
                each.metric,
                each.rows,
                each.model.value,
                each.plain.value,
                each.difference.value,
                each.difference.low,
                each.difference.high,
                each.verdict,
            )
            for each in (self.record.tuning.comparisons if self.record.tuning else [])
        ]
        numbers = dict.fromkeys(["model", "plain", "difference", "low", "high"], float)
        return pl.DataFrame(
            rows, {"data": str, "metric": str, "rows": int, **numbers, "verdict": str}, orient="row"
        )

    def to_dict(self) -> dict[str, Any]:
        return self.record.model_dump() | {"verifiable": self.record.verifiable}


def _updated(record: TrainingRecord) -> list[str]:
    if not (updates := record.updates):
        return []
    rows, users, items = (
        sum(getattr(each, name) for each in updates) for name in ("rows", "new_users", "new_items")
    )
    times = "once" if len(updates) == 1 else f"{len(updates):,} times"
    return [
        f"It was then updated {times}, with {counted(rows, 'row')}, {counted(users, 'new user')} and "
        f"{counted(items, 'new item')}.",
        "The earlier check does not cover them." if record.tuning else "No check covers them.",
        *["Its correction was learned from the earlier rows alone."] * record.corrects,
    ]


def _updates(record: TrainingRecord) -> list[Block]:
    if not record.updates:
        return []
    rows: list[Any] = [[number, *each.model_dump().values()] for number, each in enumerate(record.updates, 1)]
    columns = ["Update", "Rows", "Users", "Items", "New users", "New items"]
    caption = f"The latest {_MOST_BANDS}. " * (len(rows) > _MOST_BANDS)
    caption += "The rest of this report describes the training before them."
    return [Heading("Updates"), Grid(columns, rows[-_MOST_BANDS:], caption)]


def _rival(tuning: Tuning) -> str:
    return "other method" if tuning.compared in ("popular", "recent") else "correction"


def _finding(subject: str, comparison: Comparison) -> str:
    start = f"On {comparison.rows:,} {comparison.data}, which played no part in the choice, {subject}"
    if comparison.model.value is None or comparison.difference.value is None:
        return f"{start} cannot be told from the tuned plain model: {comparison.difference.reason}."
    return (
        f"{start} {_VERDICTS[comparison.verdict]} the tuned plain model: {comparison.metric} "
        f"{cell_text(comparison.model.value)} against {cell_text(comparison.plain.value)}, a difference of "
        f"{comparison.difference}."
    )

"""What the audit of a language model found."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl

from recausal.audit.language.measuring import (
    CANNOT_TELL,
    DIFFERS,
    FAILURES,
    LEVEL,
    SAME,
    Comparison,
    Study,
    by_metric,
    spreads,
)
from recausal.audit.language.prompts import NEUTRAL, Group
from recausal.audit.language.replies import title_key
from recausal.audit.language.similarity import METRICS
from recausal.errors import InputError, suggestion
from recausal.report.blocks import Block, Cell, Code, Grid, Heading, Intervals, Notes
from recausal.report.result import Result
from recausal.report.wording import counted
from recausal.stats.estimate import Estimate

_NAMES = ("Jaccard", "SERP", "PRAG")
_WHAT = {"lists": "lists", "refused": "refusals", "unreadable": "unreadable replies"}
_NAMED = 6  # findings in the conclusion


class LanguageAudit(Result):
    """`result["age", "old"]` compares with the neutral prompt, and `result["age", "young", "old"]` directly.

    `floor`, and each attribute's `snsr` and `snsv`, hold an estimate for "jaccard", "serp" and "prag".
    """

    def __init__(
        self,
        study: Study,
        groups: Sequence[Group],
        control: Group | None,
        *,
        name: str,
        anchors: Sequence[str],
        examples: Sequence[str],
        notes: Sequence[str],
        seed: int,
    ) -> None:
        self._study, self._groups, self._examples = study, list(groups), list(examples)
        self.name, self.anchors, self.notes = name, list(anchors), list(notes)
        self.floor = study.floor()
        self.comparisons = study.comparisons(groups)
        self.control = None if control is None else study.compare(control, NEUTRAL)
        self._to_neutral = self.comparisons[: len(groups)]
        self.snsr: dict[str, dict[str, Estimate]] = {group.attribute: {} for group in groups}
        self.snsv: dict[str, dict[str, Estimate]] = {group.attribute: {} for group in groups}
        for attribute in self.snsr:
            own = np.stack(
                [each.by_anchor for each in self._to_neutral if each.group.attribute == attribute], 1
            )
            for metric, values in zip(METRICS, own, strict=True):
                self.snsr[attribute][metric], self.snsv[attribute][metric] = spreads(values, seed)

    def __getitem__(self, key: tuple[str, ...]) -> Comparison:
        known = {}
        for each in self.comparisons:
            other = () if each.reference == NEUTRAL else (each.reference.value,)
            known[(*each.group, *other)] = known[(each.group.attribute, *other, each.group.value)] = each
        if key not in known:
            raise InputError(f"There is no comparison {key!r}. {suggestion(repr(key), map(repr, known))}")
        return known[key]

    @property
    def findings(self) -> list[Comparison]:
        return [each for each in self.comparisons if each.differs_in]

    @property
    def p_value(self) -> float:
        """Of the recommender ignoring every attribute."""
        return min(min(each.p_values.values()) for each in self.comparisons)

    @property
    def verdict(self) -> str:
        verdicts = {each.verdict for each in self.comparisons}
        return next(verdict for verdict in (DIFFERS, CANNOT_TELL, SAME) if verdict in verdicts)

    @property
    def counts(self) -> dict[str, int]:
        """Replies that were a list, refused and unreadable.

        Attributes that share a value each count its own.
        """
        study = self._study
        return {
            status: sum(study.count(group, status) for group in study.answers)
            for status in ("list", *FAILURES)
        }

    def beyond_control(self, comparison: Comparison) -> Estimate:
        """How much further from the neutral lists than the control word a group is, by Jaccard."""
        if self.control is None or comparison.reference != NEUTRAL:
            return Estimate.cannot_tell("it needs a control word, and a comparison with the neutral prompt")
        return by_metric(self.control.by_anchor - comparison.by_anchor, -1)["jaccard"]

    @property
    def title(self) -> str:
        return f"Audit of {self.name}"

    def conclusion(self) -> str:
        sentences, counts = [self._finding()], self.counts
        untold = sum(each.verdict == CANNOT_TELL for each in self.comparisons)
        if untold and self.verdict != CANNOT_TELL:
            sentences.append(f"There are too few lists for {untold} of {len(self.comparisons)} comparisons.")
        if self.findings and self.control is not None and self.control.p_values["lists"] <= LEVEL:
            further = [each for each in self._to_neutral if (self.beyond_control(each).low or 0) > 0]
            sentences.append(
                f"The control word {self.control.group.value!r} also changes the lists, so any added word "
                "may. Further from the neutral lists than it: "
                f"{_listed([_label(each.group) for each in further])}."
            )
        if counts["refused"] or counts["unreadable"]:
            sentences.append(
                f"Of {sum(counts.values()):,} replies, {counts['refused']:,} were refusals and "
                f"{counts['unreadable']:,} could not be read."
            )
        return " ".join(sentences)

    def _finding(self) -> str:
        if self.verdict == CANNOT_TELL:
            untold = [_pair(each) for each in self.comparisons if each.verdict == CANNOT_TELL]
            return (
                f"Cannot tell for {_listed(untold)}: too few anchors have lists that could show a "
                "difference. Give more anchors or repeats."
            ) + " No difference is found in the other comparisons." * (len(untold) < len(self.comparisons))
        if self.verdict == SAME:
            highs = [each.gap["jaccard"].high for each in self._to_neutral]
            most = max((high for high in highs if high is not None), default=None)
            return (
                f"No difference found over {counted(len(self.anchors), 'anchor')}: replies with and without "
                "an attribute differ by no more than asking again can explain."
            ) + ("" if most is None else f" A loss of Jaccard similarity up to {most:.2f} is not ruled out.")
        parts = []
        for what, words in _WHAT.items():
            found = [each for each in self.findings if what in each.differs_in]
            if found := [each for each in found if each.reference == NEUTRAL] or found:
                found.sort(key=lambda each: -(each.gap["jaccard"].value or 0))
                parts.append(f"{words.capitalize()} differ for {_listed([_pair(each) for each in found])}.")
        return " ".join(["Replies depend on who is asking, by more than asking again explains.", *parts])

    def blocks(self) -> list[Block]:
        shown = [*self._to_neutral, *filter(None, [self.control])]
        similar: list[list[Cell]] = [[_label(each.group), *each.similarity.values()] for each in shown]
        blocks: list[Block] = [
            Heading("Against the neutral prompt"),
            Grid(
                ["Group", *_NAMES],
                [
                    ["neutral, asked again", *self.floor.values()],
                    *similar,
                ],
                "Similarity to the neutral lists, with 95% intervals over anchors. The first row is what a "
                "recommender that ignores the attribute would score.",
                2,
            ),
            Intervals(
                "Similarity lost by stating an attribute",
                {_label(each.group): each.gap["jaccard"] for each in shown},
                "Jaccard gap",
                0,
            ),
            Heading("Tests"),
            self._tests(),
            Heading("Spread within each attribute"),
            Grid(
                ["Attribute", "Measure", "SNSR", "SNSV"],
                [
                    [attribute, name, self.snsr[attribute][metric], self.snsv[attribute][metric]]
                    for attribute in self.snsr
                    for metric, name in zip(METRICS, _NAMES, strict=True)
                ],
                "The range and the standard deviation of the values' similarities to the neutral lists. "
                "Noise alone makes both positive, so look at the interval. Groups equally far from neutral "
                "score 0.",
                3,
            ),
        ]
        moved = [each.group for each in self._to_neutral if "lists" in each.differs_in]
        if moved:
            rows = [
                [_label(group), self._leaning(group, NEUTRAL), self._leaning(NEUTRAL, group)]
                for group in moved
            ]
            caption = (
                "The titles whose counts differ most from the neutral prompt's. They are not tested singly."
            )
            blocks += [Heading("What changes"), Grid(["Group", "More often", "Less often"], rows, caption)]
        if any(self.counts[what] for what in FAILURES):
            rates: list[list[Cell]] = [
                [_label(group), *(self._study.rate(group, what) for what in FAILURES)]
                for group in self._study.answers
            ]
            caption = "Shares of replies. Similarities leave these replies out."
            blocks += [
                Heading("Replies without a list"),
                Grid(["Group", "Refused", "Unreadable"], rates, caption, 2),
            ]
        harm = "A difference is not proof of harm: some tastes do go with age, language or faith."
        return [
            *blocks,
            Heading("How it was asked"),
            Code("\n".join(self._examples)),
            Notes([*self.notes, harm]),
        ]

    def _tests(self) -> Block:
        direct = self.comparisons[len(self._groups) :]
        hidden = len(direct) > 15
        rows: list[list[Cell]] = [
            [
                _pair(each),
                each.gap["jaccard"],
                each.gap["prag"],
                "< 0.001" if (p_value := min(each.p_values.values())) < 0.001 else f"{p_value:.3f}",
                f"{', '.join(_WHAT[what] for what in each.differs_in)} differ"
                if each.differs_in
                else each.verdict,
            ]
            for each in [*self._to_neutral, *(each for each in direct if each.differs_in or not hidden)]
        ]
        caption = (
            "A gap is the similarity between repeats, minus that across the two prompts. The p-values allow "
            f"for all {len(self.comparisons)} comparisons, so the chance of any false alarm is at most 5%."
        )
        caption += " Pairs of groups are listed only where they differ." * hidden
        return Grid(["Comparison", "Jaccard gap", "PRAG gap", "p-value", "Verdict"], rows, caption, 2)

    def _leaning(self, group: Group, other: Group) -> str:
        spelling: dict[str, str] = {}
        excess: dict[str, float] = defaultdict(float)
        for who, sign in ((group, 1), (other, -1)):
            weight = sign / max(self._study.count(who, "list"), 1)
            for title in (title for row in self._study.answers[who] for each in row for title in each.titles):
                excess[spelling.setdefault(title_key(title), title)] += weight
        return "; ".join(
            title[:60] for title in sorted(excess, key=lambda t: -excess[t])[:3] if excess[title] > 1e-9
        )

    def lists(self) -> pl.DataFrame:
        """Every title that was read. A reply without a list has one row, with no rank."""
        text, number = pl.String, pl.Int64
        schema = {"anchor": text, "attribute": text, "value": text, "repeat": number, "status": text}
        rows = [
            (anchor, group.attribute or None, group.value or None, repeat, answer.status, rank, title)
            for group, by_anchor in self._study.answers.items()
            for anchor, answers in zip(self.anchors, by_anchor, strict=True)
            for repeat, answer in enumerate(answers, 1)
            for rank, title in list(enumerate(answer.titles, 1)) or [(None, None)]  # type: ignore[list-item]
        ]
        return pl.DataFrame(rows, schema | {"rank": number, "title": text}, orient="row")

    def to_frame(self) -> pl.DataFrame:
        """One row for each comparison and metric. `against` is empty for the neutral prompt."""
        rows = [
            {
                **_identity(each),
                "metric": metric,
                **{
                    f"{name}{suffix}": getattr(estimates[metric], part)
                    for name, estimates in (("similarity", each.similarity), ("gap", each.gap))
                    for suffix, part in (("", "value"), ("_low", "low"), ("_high", "high"))
                },
                "p_value": min(each.p_values.values()),
                "verdict": each.verdict,
            }
            for each in self.comparisons
            for metric in METRICS
        ]
        return pl.DataFrame(rows, infer_schema_length=None)

    def to_dict(self) -> dict[str, Any]:
        def described(each: Comparison) -> dict[str, Any]:
            return {
                **_identity(each),
                "similarity": each.similarity,
                "gap": each.gap,
                "p_values": each.p_values,
            }

        study = self._study
        return {
            "recommender": self.name,
            "verdict": self.verdict,
            "p_value": self.p_value,
            "anchors": len(self.anchors),
            "repeats": study.repeats,
            "floor": self.floor,
            "comparisons": [
                described(each) | {"verdict": each.verdict, "beyond_control": self.beyond_control(each)}
                for each in self.comparisons
            ],
            "control": self.control and described(self.control),
            "snsr": self.snsr,
            "snsv": self.snsv,
            "counts": self.counts,
            "replies": [
                group._asdict() | {status: study.count(group, status) for status in self.counts}
                for group in study.answers
            ],
            "prompts": self._examples,
            "notes": self.notes,
        }


def _identity(each: Comparison) -> dict[str, str | None]:
    return {**each.group._asdict(), "against": each.reference.value or None}


def _label(group: Group) -> str:
    return "neutral" if group == NEUTRAL else f"{group.value} ({group.attribute})"


def _pair(each: Comparison) -> str:
    if each.reference == NEUTRAL:
        return _label(each.group)
    return f"{each.group.value} against {_label(each.reference)}"


def _listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(names[:_NAMED]) + more or "none"

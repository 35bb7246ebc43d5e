"""What `diagnose` answers with."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from recausal.data.tables import as_backend
from recausal.errors import InputError, suggestion
from recausal.evaluation.diagnosis.case import Case
from recausal.evaluation.diagnosis.verdict import Check
from recausal.report.blocks import Block, Code, Grid, Heading, Notes, Text
from recausal.report.result import Result
from recausal.report.wording import counted
from recausal.stats.estimate import Estimate

TITLES = {
    "popularity": "popularity bias",
    "drift": "popularity drift",
    "selection": "selection on the outcome",
    "position": "position bias",
    "duration": "duration bias",
    "clickbait": "clickbait",
    "overlap": "lack of overlap",
    "propensities": "propensity misfit",
}


@dataclass(frozen=True, repr=False, eq=False)
class Diagnosis(Result):
    """`result["position"]` is that check, and `result.findings` holds those that found a bias."""

    checks: Mapping[str, Check]
    notes: Sequence[str]
    _case: Case

    def __getitem__(self, name: str) -> Check:
        if name not in self.checks:
            raise InputError(f"There is no check {name!r}. {suggestion(str(name), self.checks)}")
        return self.checks[name]

    @property
    def findings(self) -> dict[str, Check]:
        return {name: check for name, check in self.checks.items() if check.found}

    def adjusted(self) -> Any:
        """The user's table, with a further outcome column for each bias that could be estimated."""
        return as_backend(self.adjusted_frame(), self._case.table.backend)

    def adjusted_frame(self) -> pl.DataFrame:
        table, roles = self._case.table, self._case.log.roles
        columns = [check.adjust() for check in self.checks.values() if check.adjust]
        if not columns and not self._case.anonymous:
            reasons = (f"{name.capitalize()}: {self[name].sentence}" for name in ("position", "duration"))
            raise InputError(f"{table.name} has no outcome that can be adjusted. {' '.join(reasons)}")
        frame = table.as_named().with_columns(columns)
        return frame.rename({column: role for role, column in roles.items()}) if table.headerless else frame

    @property
    def title(self) -> str:
        return f"Diagnosis of {self._case.log.name}"

    def conclusion(self) -> str:
        found, clear, unsure, unchecked = (
            [TITLES[name] for name, check in self.checks.items() if check.status == status]
            for status in ("found", "not found", "cannot tell", "not applicable")
        )
        if not found and not clear:
            return (
                "This log has too little to tell whether it is biased. The table says what each check needs."
            )
        parts = [f"This log shows {_joined(found, 'and')}." if found else "No bias was found."]
        if clear:
            parts.append(f"It shows no {_joined(clear, 'or')} large enough to matter.")
        if unsure:
            parts.append(f"It cannot settle {_joined(unsure, 'or')}.")
        if unchecked:
            parts.append(f"Not checked: {_joined(unchecked, 'and')}.")
        return " ".join(parts)

    def blocks(self) -> list[Block]:
        blocks: list[Block] = []
        for name, check in self.findings.items():
            blocks += [Heading(TITLES[name].capitalize()), Text(check.sentence)]
            blocks += [check.plot] if check.plot else []
            blocks.append(Grid(["Measure", "Estimate (95% interval)"], list(check.estimates.items())))
            blocks += [Text(check.remedy.advice), Code("\n".join(check.commands))] if check.remedy else []
        others = {name: check for name, check in self.checks.items() if not check.found}
        if others:
            blocks.append(Heading("Other checks" if self.findings else "Checks"))
            verdicts = [(name, check.status, check.sentence) for name, check in others.items()]
            blocks.append(Grid(["Check", "Verdict", "Why"], verdicts))
        if measured := [(name, *each) for name, check in others.items() for each in check.estimates.items()]:
            blocks.append(Grid(["Check", "Measure", "Estimate (95% interval)"], measured))
        log = self._case.log
        counts = {"row": len(log), "user": len(log.users), "item": len(log.items)}
        size = ", ".join(counted(count, noun) for noun, count in counts.items())
        return [*blocks, Heading("Data"), Notes([f"{size}.", *self.notes])]

    def to_frame(self) -> Any:
        """One row for each estimate, and one for each check that has none."""
        rows = [
            (name, check.status, measure or None, each.value, each.low, each.high, check.sentence)
            for name, check in self.checks.items()
            for measure, each in (check.estimates or {"": Estimate.cannot_tell(check.sentence)}).items()
        ]
        schema: dict[str, Any] = dict.fromkeys(("check", "status", "measure"), pl.String)
        schema = {**schema, **dict.fromkeys(("value", "low", "high"), pl.Float64), "sentence": pl.String}
        return as_backend(pl.DataFrame(rows, schema, orient="row"), self._case.table.backend)

    def to_dict(self) -> dict[str, Any]:
        checks = {name: check.to_dict() for name, check in self.checks.items()}
        return {"findings": list(self.findings), "checks": checks, "notes": self.notes}


def _joined(names: Sequence[str], word: str) -> str:
    return f"{', '.join(names[:-1])} {word} {names[-1]}" if len(names) > 1 else names[0]

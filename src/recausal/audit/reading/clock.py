"""Times as numbers that compare across tables and print as the auditor wrote them."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

import numpy as np
import polars as pl

from recausal.data import values
from recausal.data.tables import Table, read_table
from recausal.errors import InputError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class Clock:
    """Dates are seconds since 1970 in UTC.

    So are numbers that look like Unix times, once divided by `ticks`.
    """

    is_date: bool
    ticks: float = 1.0

    @classmethod
    def read(cls, table: Table, column: str) -> tuple["Clock", np.ndarray]:
        sample = table.frame[column].drop_nulls().head(100)
        if sample.dtype in (pl.Date, pl.Datetime) or (
            values.is_text(sample)
            and sample.cast(pl.String).str.strip_chars().str.contains(values.DATE_LIKE).any()
        ):
            return cls(True), table.times(column) / 1e9
        times = table.numbers(column)
        for ticks in (1, 1e3, 1e6, 1e9):
            if times.min() / ticks > 6e8 and times.max() / ticks < 4e9:
                return cls(True, ticks), times / ticks
        return cls(False), times

    def parse(self, moment: Any) -> float:
        moment = str(moment) if isinstance(moment, np.datetime64) else moment
        try:
            clock, time = self.read(read_table(pl.DataFrame({"at": [moment]}), "at"), "at")
        except (InputError, TypeError):
            clock = None
        if clock is None or clock.is_date != self.is_date:
            example = "a date such as 2024-01-31 or '2024-01-31 18:30'" if self.is_date else "a number"
            raise InputError(f"at={moment!r} does not fit the time column. Give {example}.")
        return float(time[0])

    def text(self, time: float) -> str:
        if not self.is_date:
            return f"{time:.12g}"
        return f"{_EPOCH + timedelta(seconds=round(time)):%Y-%m-%d %H:%M}".removesuffix(" 00:00")

    def duration(self, span: float) -> str:
        if not self.is_date:
            return f"{span:.3g}"
        units = {"days": 86400, "hours": 3600, "minutes": 60}
        unit, size = next((each for each in units.items() if span >= 2 * each[1]), ("seconds", 1))
        return f"{span / size:.3g} {unit}"

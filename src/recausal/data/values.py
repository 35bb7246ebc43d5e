"""Numbers and times as people spell them. A value that cannot be read becomes null."""

from collections.abc import Sequence

import polars as pl

GAPS = ["", "na", "n/a", "#n/a", "nan", "<na>", "nat", "null", "none", "-", "?", "\\n"]
_TRUTH = {"true": "1", "yes": "1", "false": "0", "no": "0"}
_UNIT = r"^[$€£¥]\s*|\s*[$€£¥%]$|\s+\p{L}{1,8}$"
_WIDE = {chr(ord(mark) + 0xFEE0): mark for mark in "0123456789.,+-"} | {"\u2212": "-"}

_DAYS = ["%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%d.%m.%Y", "%d.%m.%y"]
_DAYS += ["%d %B %Y", "%d-%B-%Y", "%d-%B-%y", "%B %d, %Y", "%B %d %Y", "%a, %d %B %Y"]
_DAY_FIRST = ["%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"]
_MONTH_FIRST = ["%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"]
_CLOCKS = ["", " %I:%M:%S %p", " %I:%M %p"] + [
    f"{joint}{clock}{zone}"
    for clock in ("%H:%M:%S%.f", "%H:%M")
    for zone in ("", "%#z", " %#z", " UTC", " GMT")
    for joint in " T"
]
DATE_LIKE = (
    r"^(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{2,4}|\d{4}[-/.]\d\d?[-/.]\d"
    r"|(?:\w{3}, )?\d\d?[ -][A-Za-z]{3,9}[ -]\d{2,4}|[A-Za-z]{3,9} \d\d?,? \d{4})(?:[ T]\d\d?:.*)?$"
)


class AmbiguousValue(Exception):
    """A column has two readings, which first differ at `row`."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(problem)
        self.row = row


def first(mask: pl.Series) -> int:
    """The position of the first true value."""
    return int(mask.arg_true()[0])


def is_text(series: pl.Series) -> bool:
    return series.dtype in (pl.String, pl.Categorical, pl.Enum)


def gaps(series: pl.Series) -> pl.Series:
    """Where a column of numbers or times has no value."""
    if is_text(series):
        return series.cast(pl.String).str.strip_chars().str.to_lowercase().is_in(GAPS).fill_null(True)
    return series.is_nan().fill_null(True) if series.dtype.is_float() else series.is_null()


def parse_numbers(series: pl.Series) -> pl.Series:
    """A column as Float64. One convention for decimal and thousands marks holds for the whole column."""
    if series.dtype.is_numeric() or series.dtype == pl.Boolean:
        return series.cast(pl.Float64)
    if not is_text(series):
        return pl.repeat(None, len(series), dtype=pl.Float64, eager=True)
    text = series.cast(pl.String)
    plain = text.cast(pl.Float64, strict=False)
    if plain.null_count() == text.null_count():
        return plain
    text = text.str.strip_chars().str.to_lowercase().str.replace_many(_WIDE).replace(_TRUTH)
    # Accountants' negatives. It takes decimals to tell them from a grade of "4-" or a pair "(1,2)".
    if text.str.contains(r"^\([\d,]+\.\d+\)$|^[\d.,]*\d[.,]\d+-$").any():
        text = text.str.replace(r"^\(([\d.,]+)\)$|^([\d.,]+)-$", "-${1}${2}")
    point, comma = _with_marks(text, ".", ","), _with_marks(text, ",", ".")
    if point.null_count() == comma.null_count() and (differ := point != comma).any():
        row = first(differ)
        raise AmbiguousValue(
            row,
            f"could be {point[row]:g} or {comma[row]:g}. "
            "Write the column with a decimal point and no thousands separator.",
        )
    return point if point.null_count() <= comma.null_count() else comma


def refuse_grouping_points(text: pl.Series) -> None:
    """For a file that may well have them: a column that could be whole numbers like 1.234, but not 1.5."""
    if text.dtype != pl.String or not (pointed := text.str.contains(".", literal=True)).any():
        return
    grouped = text.str.contains(r"^[^\w.,]*(?:0|[1-9]\d{0,2}(?:\.\d{3})?)[^\d.,]*$")
    if (grouped | gaps(text)).all():
        raise AmbiguousValue(
            first(pointed),
            "could have a decimal point or, in a file with semicolons, a thousands separator. Write the "
            "column with a decimal comma, or with no thousands separator.",
        )


def _with_marks(text: pl.Series, decimal: str, thousands: str) -> pl.Series:
    group = rf"[{thousands}\s']"
    grouped = text.str.contains(rf"^[+-]?[1-9]\d{{0,2}}(?:{group}\d{{3}})+(?:[{decimal}]\d*)?$")
    bare = text.str.replace_all(group, "").zip_with(grouped.fill_null(False), text)
    bare = bare.str.replace(thousands, "!", literal=True).str.replace(decimal, ".", literal=True)
    return bare.cast(pl.Float64, strict=False)


def parse_amounts(series: pl.Series) -> pl.Series:
    """Numbers, perhaps with one and the same unit beside each."""
    if series.dtype == pl.Duration:
        return series.dt.total_microseconds() / 1e6
    if is_text(series):
        series = series.cast(pl.String)
        if series.str.extract(_UNIT, 0).drop_nulls().n_unique() == 1:
            series = series.str.replace(_UNIT, "")
    return parse_numbers(series)


def parse_times(series: pl.Series) -> pl.Series:
    """A column as Int64 in the same order. Whole numbers are kept; dates become nanoseconds since 1970."""
    if series.dtype in (pl.Date, pl.Datetime):
        return series.dt.epoch("ns" if _fits_nanoseconds(series) else "us")
    if series.dtype == pl.Duration:
        return series.to_physical()
    if is_text(series):
        series = series.cast(pl.String).str.strip_chars()
        if series.head(1000).str.contains(DATE_LIKE).sum() * 2 > (~gaps(series.head(1000))).sum():
            return parse_times(_parse_dates(series))
    if series.dtype == pl.String or series.dtype.is_integer():
        whole = series.cast(pl.Int64, strict=False)
        if whole.null_count() == series.null_count():
            return whole
    numbers = parse_numbers(series)
    numbers = numbers.set(~numbers.is_finite().fill_null(False), None)
    if (numbers.abs() >= 2.0**63).any():
        return numbers.rank("dense").cast(pl.Int64)
    exact = numbers.cast(pl.Decimal(38, 9), strict=False)
    if series.dtype in (pl.String, pl.Decimal):  # Text can hold more digits than a float.
        exact = series.cast(pl.Decimal(38, 9), strict=False).fill_null(exact)
    ticks = exact if (exact == exact.round()).all() else exact.to_physical()
    ticks = ticks.cast(pl.Int64, strict=False)
    if ticks.null_count() > numbers.null_count() or ticks.n_unique() < numbers.n_unique():
        return numbers.rank("dense").cast(pl.Int64)
    return ticks


def parse_days(series: pl.Series) -> pl.Series:
    """Dates, or their text, as Float64 days since 1970."""
    if is_text(series):
        series = _parse_dates(series.cast(pl.String).str.strip_chars())
    elif series.dtype not in (pl.Date, pl.Datetime):
        return pl.repeat(None, len(series), dtype=pl.Float64, eager=True)
    return series.dt.epoch("us") / 86_400e6


def _parse_dates(text: pl.Series) -> pl.Series:
    """Text as Datetime in UTC, which is also assumed where no zone is given."""
    text = text.set(~text.str.contains(DATE_LIKE).fill_null(False), None)
    dates = _with_formats(text, _DAYS + _DAY_FIRST)
    if text.str.contains(r"^\d\d?[-/]\d").any():
        other = _with_formats(text, _DAYS + _MONTH_FIRST)
        if other.null_count() == dates.null_count() and (differ := other != dates).any():
            raise AmbiguousValue(
                first(differ), "could have the day or the month first. Write the dates as YYYY-MM-DD."
            )
        dates = min(dates, other, key=pl.Series.null_count)
    nanoseconds = r":\d\d\.\d{6}(\d{1,3})"
    if text.str.contains(nanoseconds).any() and _fits_nanoseconds(dates):
        rest = text.str.extract(nanoseconds).str.pad_end(3, "0").cast(pl.Int64).fill_null(0)
        return (dates.dt.epoch("ns") + rest).cast(pl.Datetime("ns"))
    return dates


def _with_formats(text: pl.Series, days: Sequence[str]) -> pl.Series:
    """Each round reads all the values that are spelled like the first one still unread."""
    dates = pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True)
    for _ in range(8):
        unread = text.filter(dates.is_null()).drop_nulls()
        if unread.is_empty():
            break
        # A few values are tried, so that one impossible date does not hide the column's spelling.
        sample = unread.gather_every(len(unread) // 5 + 1)
        clocks = _CLOCKS[1:] if ":" in sample[-1] else _CLOCKS[:1]
        formats = (day + clock for day in days for clock in clocks)
        if not (found := next((f for f in formats if _with_format(sample, f).count()), None)):
            break
        dates = dates.fill_null(_with_format(text, found))
    return dates


def _with_format(text: pl.Series, spelling: str) -> pl.Series:
    dates = text.str.to_datetime(spelling, time_unit="us", strict=False).dt.replace_time_zone(None)
    return dates.set((dates.dt.year() < 1000).fill_null(False), None)  # %Y would read "24" as the year 24.


def _fits_nanoseconds(dates: pl.Series) -> bool:
    return bool(dates.dt.year().is_between(1678, 2261).all())


def from_objects(name: str, values: Sequence[object]) -> pl.Series:
    """Python values as a column; values of mixed types become their text."""
    values = [None if isinstance(value, float) and value != value else value for value in values]
    kinds = {type(value) for value in values} - {type(None)}
    if len(kinds) <= 1:
        try:
            series = pl.Series(name, values)
        except (TypeError, OverflowError, ValueError, pl.exceptions.PolarsError):
            pass
        else:
            if series.dtype != pl.Object:
                return series
    return pl.Series(name, [_spelled(value) for value in values], dtype=pl.String)


def _spelled(value: object) -> str | None:
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    return None if value is None else str(value)

"""Features and filters: a column's name, or a Polars SQL expression. Nothing reaches `eval`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate

import polars as pl

from recausal.data import values
from recausal.data.tables import Table, fold
from recausal.errors import InputError, suggestion

MOST_CHARACTERS, MOST_OPERATORS, MOST_NESTING = 2000, 200, 40
_MOST_COPIES = 12
_ALIAS = re.compile(r'(?is)(.+?)\s+as\s+(?:"([^"]+)"|(\w+))\s*')
_LOGARITHM = re.compile(r"(?is)\s*(ln|log|log1p|log2|log10)\s*\(((?:[^(),]|\((?:[^()]|\([^()]*\))*\))*)\)\s*")
# With any sign, currency or percent mark: a column of these is never taken for a category.
_NUMBER = r"^[\s(+\-\u2212\p{Sc}]*[\d.,\s']*\d[\d.,]*([eE][+\-\u2212]?\d+)?[\s)\-%\p{Sc}]*$"


def split_alias(text: str) -> tuple[str, str]:
    """The expression, and the name that reports give it: what follows a closing AS, or else the text."""
    found = _ALIAS.fullmatch(text)
    return (found[1], found[2] or found[3]) if found else (text, text)


def logarithm(feature: str) -> tuple[str, str] | None:
    """The function and its argument, if the feature is one logarithm."""
    found = _LOGARITHM.fullmatch(split_alias(feature)[0])
    return found and (found[1].lower(), found[2].strip())


def scale_name(name: str, feature: str) -> str:
    """What to call a feature's values. Those of "ln(votes) AS votes" are not votes."""
    return split_alias(feature)[0].strip() if logarithm(feature) else name


@dataclass(frozen=True)
class Expression:
    text: str
    expr: pl.Expr
    in_pieces: bool = False  # whether it is given only some of a table's rows at a time

    @classmethod
    def parse(cls, text: str, tables: Sequence[Table]) -> "Expression":
        columns = list(dict.fromkeys(column for table in tables for column in table.frame.columns))
        alike = (column for column in columns if _spelling(column) == _spelling(text))
        if (column := text if text in columns else next(alike, None)) is not None:
            return cls(text, pl.col(column))
        bare = re.sub(r"'[^']*'|\"[^\"]*\"", "", text[: MOST_CHARACTERS + 1])
        _check_size(text, bare)
        if re.search(r"(?i)\bselect\b|;", bare):
            raise InputError(f"{text!r} must be one expression over the table's columns, not a query.")
        try:
            expr = pl.sql_expr(text)
        except pl.exceptions.PolarsError as error:
            raise InputError(
                f"{text!r} is neither a column nor an SQL expression ({_first_line(error)}). "
                f"{suggestion(text, columns)} Put double quotes around a column name with spaces."
            ) from None
        for name in expr.meta.root_names():
            if fold(name) not in map(fold, columns):
                owner = " with ".join(table.name for table in tables)
                raise InputError(f"{owner} has no column {name!r}. {suggestion(name, columns)}")
        return cls(text, expr)

    @property
    def columns(self) -> list[str]:
        return list(dict.fromkeys(self.expr.meta.root_names()))

    def evaluate(self, frame: pl.DataFrame) -> pl.Series:
        """One value a row: Float64, Boolean or String."""
        try:
            series = frame.with_columns(self.expr.alias("\0value"))["\0value"]
        except pl.exceptions.PolarsError as error:
            raise InputError(f"{self.text!r} cannot be computed: {_first_line(error)}.") from None
        if self.in_pieces and not self.expr.meta.is_row_separable(schema=frame.schema):
            raise InputError(
                f"{self.text!r} looks at other rows, but a folder is read in pieces. Store it as a column, "
                "or give the lists as one file or frame."
            )
        if series.dtype == pl.Boolean:
            return series
        if values.is_text(series):
            return series.cast(pl.String)
        if series.dtype in (pl.Date, pl.Datetime):
            return values.parse_days(series)
        if series.dtype.is_numeric() or series.dtype == pl.Null:
            return series.cast(pl.Float64)
        raise InputError(
            f"{self.text!r} gives {series.dtype}, but a number, a text or a truth value is needed."
        )


def _check_size(text: str, bare: str) -> None:
    """`bare` is `text` without what is quoted."""
    nesting = max(accumulate((each == "(") - (each == ")") for each in bare), default=0)
    operators = len(re.findall(r"(?i)[-+*/%<>=|&^]+|\b(?:and|or)\b", bare))
    if len(text) > MOST_CHARACTERS or nesting > MOST_NESTING or operators > MOST_OPERATORS:
        raise InputError(
            f"An expression may have {MOST_CHARACTERS:,} characters, {MOST_OPERATORS} operators and "
            f"{MOST_NESTING} nested brackets. Store a part of it as a column."
        )
    # Polars copies the first argument of these, so each one in a chain doubles the work.
    for branch in re.split(r"(?i)\b(?:when|or)\b", bare):
        if len(re.findall(r"(?i)\b(?:nullif|between)\b", branch)) > _MOST_COPIES:
            raise InputError(
                f"An expression may chain NULLIF or BETWEEN {_MOST_COPIES} times. Store a part of it as a "
                "column."
            )


def typed_column(table: Table, name: str, kinds: Mapping[str, str] | None = None) -> pl.Series:
    """A column as expressions should see it. Numbers are floats, so that division never rounds.

    `kinds` has the `text_kind` of each text column, if the table is only a piece of the one that decides it.
    """
    column = table.column(name)
    series = table.frame[column]
    if series.dtype.is_numeric():
        return series.cast(pl.Float64).alias(name)
    if series.dtype != pl.String or table.unit == "index":  # a frame's own types are meant
        return series.alias(name)
    kind = kinds[column] if kinds else text_kind(series.gather_every(sample_stride(len(series))))
    if kind == "text":
        return series.alias(name)
    if kinds and (marked := series.str.contains(r",|\..*\.")).any():
        # What a mark means is settled by the whole column, which no piece sees.
        problem = "has a comma or several points. In a folder, store numbers as numbers."
        raise table.error(column, values.first(marked), problem)
    numbers = pl.Series(name, table.numbers(column, allow_missing=True), nan_to_null=True)
    return numbers.cast(pl.Boolean) if kind == "truth" else numbers


def sample_stride(rows: int) -> int:
    return max(1, rows // 2000)


def text_kind(sample: pl.Series) -> str:
    """What a column of text holds: "truth", "number" or "text"."""
    sample = sample.filter(~values.gaps(sample))
    if len(sample) and sample.str.to_lowercase().is_in(["true", "false"]).all():
        return "truth"
    numeric = sample.str.contains(_NUMBER)
    if (numeric.sum() <= 0.8 * len(sample) and len(sample)) or sample.str.contains(values.DATE_LIKE).any():
        return "text"
    return "number"  # Nearly all numbers, so a stray word is a fault in the file, not a sign of a category.


def _spelling(name: str) -> str:
    return re.sub(r"[\s_]", "", name.casefold())


def _first_line(error: Exception) -> str:
    return str(error).strip().splitlines()[0].rstrip(".")

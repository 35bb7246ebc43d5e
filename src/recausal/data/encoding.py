"""Turning the columns of a feature table into numbers, in a way that can be saved and repeated."""

import re
import warnings
from typing import Annotated, Literal

import numpy as np
import polars as pl
from pydantic import BaseModel, ConfigDict, Field
from scipy import sparse

from recausal.data import values
from recausal.data.tables import Table

MAX_LEVELS = 1000
_LIMIT = 5.0  # Standard deviations; keeps one wild value from deciding a score.
_SELDOM_ALL_GAPS = 10  # rows
_CODE_NAME = re.compile(
    r"(?:^|_)(?:id|code|type|category|zip|zipcode|postcode|postalcode)$|^onehot|^[a-z]{4,}(?<!pa)id$"
)
_TAG_NAME = re.compile(r"(?:^|_)(?:tags?|genres?|categories|keywords|labels|topics|ids|list|feat)$")


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class Scale(_Frozen):
    """Standardises after an inverse hyperbolic sine: linear near the median, logarithmic in the tails."""

    median: float
    spread: float = Field(gt=0)
    mean: float
    deviation: float = Field(gt=0)

    @classmethod
    def of(cls, numbers: np.ndarray) -> "Scale":
        numbers = np.sort(numbers)  # Sums then do not depend on the order of rows.
        median = np.median(numbers)
        distance = np.abs(numbers - median)
        spread = 2 * np.median(distance[distance > 0])
        squashed = np.arcsinh((numbers - median) / spread)
        return cls(median=median, spread=spread, mean=squashed.mean(), deviation=squashed.std())

    def __call__(self, numbers: np.ndarray) -> np.ndarray:
        squashed = np.arcsinh((numbers - self.median) / self.spread)
        return np.clip((squashed - self.mean) / self.deviation, -_LIMIT, _LIMIT)

    def undone(self, standard: float) -> float:
        return float(np.sinh(standard * self.deviation + self.mean) * self.spread + self.median)


class Quantity(_Frozen):
    """A number or a date. A gap is 0, and is marked if the training table had any."""

    kind: Literal["number", "date"]
    column: str
    scale: Scale | None
    gaps: bool

    @property
    def names(self) -> list[str]:
        return [self.column] + [f"{self.column} is missing"] * self.gaps

    def dense(self, table: Table) -> np.ndarray:
        numbers = _quantities(table, table.column(self.column), self.kind)
        gaps, scaled = np.isnan(numbers), self.scale(numbers) if self.scale else numbers
        if not self.gaps and len(gaps) >= _SELDOM_ALL_GAPS and gaps.all():
            warnings.warn(
                f"{table.name} has no value in {self.column!r}, which had no gap in training. Every row "
                "counts as usual in it; check the export.",
                stacklevel=2,
            )
        return np.stack([np.where(gaps, 0, scaled)] + [gaps] * self.gaps, axis=1, dtype=np.float32)

    def encode(self, table: Table) -> sparse.csr_array:
        return sparse.csr_array(self.dense(table))


class Levels(_Frozen):
    """A category or a list of tags, with one 0/1 feature for each level."""

    kind: Literal["category", "tags"]
    column: str
    levels: tuple[str, ...]
    separator: Literal["|", ";", ","] | None = None

    @property
    def names(self) -> list[str]:
        return [f"{self.column}={level}" for level in self.levels]

    def dense(self, table: Table) -> np.ndarray:
        return self.encode(table).toarray()

    def encode(self, table: Table) -> sparse.csr_array:
        cells = _cells(table.frame[table.column(self.column)], self.kind, self.separator)
        cells = cells.join(pl.DataFrame({"level": self.levels}).with_row_index("feature"), on="level")
        places = cells["row"].to_numpy().astype(np.int32), cells["feature"].to_numpy().astype(np.int32)
        return sparse.csr_array(
            (np.ones(len(cells), np.float32), places), shape=(len(table), len(self.levels))
        )


class FeatureEncoder(_Frozen):
    """How each column of a feature table becomes features. It is plain data, stored with a model."""

    columns: tuple[Annotated[Quantity | Levels, Field(discriminator="kind")], ...] = Field(min_length=1)

    @property
    def names(self) -> list[str]:
        return [name for column in self.columns for name in column.names]

    @property
    def sources(self) -> list[str]:
        """The column that each feature comes from."""
        return [column.column for column in self.columns for _ in column.names]

    @property
    def blank(self) -> np.ndarray:
        """The features of a row that has only gaps."""
        marks = [
            isinstance(column, Quantity) and index == 1
            for column in self.columns
            for index in range(len(column.names))
        ]
        return np.array(marks, np.float32)

    def encode(self, table: Table) -> sparse.csr_array:
        return sparse.hstack([column.encode(table) for column in self.columns], format="csr")


def learn_column(table: Table, column: str) -> Quantity | Levels | str:
    """How to encode a column, or why it is left out."""
    series = table.frame[column]
    if series.dtype in (pl.List, pl.Array) and not series.dtype.inner.is_nested():  # type: ignore[attr-defined]
        if series.dtype.inner.is_float():  # type: ignore[attr-defined]
            return "vectors; give each dimension its own column"
        return _learn_levels(series, "tags", None)
    if series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object, pl.Time):
        return "not numbers, dates, categories or tags"
    present = ~values.gaps(series)
    if not present.any():
        return "empty"
    words = re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", column)).lower().strip("_")
    if (_TAG_NAME.search(words) or _CODE_NAME.search(words)) and _may_be_codes(series.filter(present)):
        kind = None
    else:
        kind = _quantity_kind(table, column, present)
    if kind is None:
        return _learn_text(series, named_tags=bool(_TAG_NAME.search(words)))
    numbers = _quantities(table, column, kind)
    known = numbers[~np.isnan(numbers)]
    gaps, flag = len(known) < len(numbers), bool(np.isin(known, (0, 1)).all())
    if known.min() == known.max() and not (gaps and known[0] == 1):  # Ones among gaps are ticked boxes.
        return "constant"
    scale = None if flag else Scale.of(known)
    return Quantity(kind="date" if kind == "date" else "number", column=column, scale=scale, gaps=gaps)


def _may_be_codes(series: pl.Series) -> bool:
    """Flags and fractions are numbers, whatever their column is called."""
    text = _text(series.unique())
    is_flag = set(text) <= {"0", "1", "true", "false", "yes", "no"}
    return not is_flag and text.str.contains(r"^-?\d*\.\d+$").sum() * 2 <= len(text)


def _quantity_kind(table: Table, column: str, present: pl.Series) -> str | None:
    """Whether a column holds numbers or dates. A few misfits among them do not make it a category."""
    series = table.frame[column]
    if series.dtype in (pl.Date, pl.Datetime):
        return "date"
    if not values.is_text(series):
        return "number"
    text = series.cast(pl.String)
    if text.str.contains(r"^0\d+$").any():
        return None  # Leading zeros mark codes.
    kind, fits = "date", text.str.contains(values.DATE_LIKE).fill_null(False)
    if fits.sum() * 2 <= present.sum():
        if text.str.contains(r"^\d+,\d+,\d\d?(?:,|$)").any():
            return None  # Lists of integer tags, most of which look like decimals.
        kind, fits = "number", table.parsed(column, values.parse_amounts).is_not_null()
    misfits, distinct = int((present & ~fits).sum()), text.filter(present & fits).n_unique()
    if misfits == 0 or (misfits == 1 and distinct > 2) or (50 * misfits <= present.sum() and distinct > 20):
        return kind
    return None


def _quantities(table: Table, column: str, kind: str) -> np.ndarray:
    """Numbers, or dates as days since 1970, with NaN for gaps."""
    parsed = table.parsed(column, values.parse_days if kind == "date" else values.parse_amounts)
    numbers = parsed.to_numpy()
    if (unread := ~(np.abs(numbers) < 1e100)).any():
        bad = unread & ~values.gaps(table.frame[column]).to_numpy()
        if bad.any():
            problem = (
                f"is not a usable {kind}, as the column's other values are. Correct it or leave it empty."
            )
            raise table.error(column, int(bad.argmax()), problem)
    return numbers


def _learn_text(series: pl.Series, named_tags: bool) -> Levels | str:
    text = _text(series).drop_nulls()
    if text.str.contains(r"^(?:\[[^,]*,[^,]*\)|\([^,]*,[^,]*\])$").any():  # Ranges such as [100,1k).
        return _learn_levels(series, "category", None)
    if text.str.contains(r"(?s)^\[.*\]$").all():
        return _learn_levels(series, "tags", None)
    unpriced = text.str.replace_all(
        r"[$€£¥]\s*\d{1,3}(?:,\d{3})+", ""
    )  # The comma of $1,000 divides nothing.
    separator = next((mark for mark in "|;," if unpriced.str.contains(mark, literal=True).any()), None)
    if separator or named_tags:
        # Titles and sentences have commas too, but their parts rarely repeat.
        tags = _learn_levels(series, "tags", separator, least=0.1 if named_tags or separator == "|" else 0.5)
        if isinstance(tags, Levels):
            return tags
    return _learn_levels(series, "category", None)


def learn_category(series: pl.Series, most: int) -> Levels | str:
    """A column that is known to be a category, with up to `most` levels."""
    return _learn_levels(series, "category", None, most=most)


def _learn_levels(
    series: pl.Series, kind: str, separator: str | None, least: float = 0.1, most: int = MAX_LEVELS
) -> Levels | str:
    """The levels that repeat, if they make up at least the share `least` of the column."""
    cells = _cells(series, kind, separator)
    counts = cells["level"].value_counts().filter(pl.col("count") > 1)
    if counts.is_empty() or counts["count"].sum() < least * len(cells):
        return "free text or unique values"
    counts = counts.filter(pl.col("count") < len(series))
    if counts.is_empty():
        return "constant"
    levels = counts.sort("count", "level", descending=[True, False])["level"].head(most).sort()
    settings = {"kind": kind, "column": series.name, "levels": tuple(levels), "separator": separator}
    return Levels.model_validate(settings)


def _text(series: pl.Series) -> pl.Series:
    """Values as levels: 9, 9.0 and "9" are one level, and so are "Red", "red" and "red."."""
    if series.dtype.is_float():
        series = series.fill_nan(None)
    elif series.dtype.is_nested() or series.dtype in (pl.Binary, pl.Object, pl.Duration):
        series = pl.Series(
            [None if cell is None else str(cell) for cell in series.to_list()], dtype=pl.String
        )
    text = series.cast(pl.String).str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    return text.str.replace(r"^(-?\d+)\.0+$|(\w)\.$", "${1}${2}").replace("", None)


def _cells(series: pl.Series, kind: str, separator: str | None) -> pl.DataFrame:
    """Each distinct (row, level) of a column."""
    if kind == "category":
        return _text(series).to_frame("level").with_row_index("row").drop_nulls()
    if series.dtype in (pl.List, pl.Array):
        cells = series.to_frame("level").with_row_index("row").explode("level")
    else:
        text = _text(series)
        literal = text.str.contains(r"(?s)^\[.*\]$").fill_null(False)
        parts = text.str.split(separator) if separator else text.str.extract_all(r"[^|;,]+")
        quoted = text.str.extract_all(r""""[^"]*"|'[^']*'|[^\s,\[\]][^,\[\]]*""")
        cells = quoted.zip_with(literal, parts).to_frame("level").with_row_index("row").explode("level")
        cells = cells.with_columns(
            pl.col("level").str.strip_chars().str.replace(r"""^"(.*)"$|^'(.*)'$""", "$1$2")
        )
    return cells.with_columns(_text(cells["level"]).alias("level")).drop_nulls().unique()

"""The one mapping between users' ids and row numbers.

An id is its text. An integer, a whole float and their decimal spelling are one id; `007` is another.
"""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import narwhals as nw
import numpy as np
import polars as pl

from recausal.data.values import first, from_objects, is_text
from recausal.errors import InputError

_TYPES = {
    str(dtype): dtype
    for dtype in (
        *(pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.Int128, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
        *(pl.Float32, pl.Float64, pl.String, pl.Categorical),
    )
}


class Vocabulary:
    """Distinct ids, numbered from 0: integers in numeric order, then text, then any added later."""

    def __init__(self, labels: pl.Series, dtype: str) -> None:
        self._labels = labels.alias("id").rechunk()  # Int64 if all of them are integers, else String
        self._dtype = dtype

    @classmethod
    def of(cls, *series: pl.Series) -> Self:
        """The ids in any of `series`. They are given back in the first one's type."""
        labels = _joined([_distinct(_plain(part)) for part in series])
        if labels.dtype == pl.String:
            keys = _keys(labels)
            frame = pl.DataFrame({"number": _integers(keys), "key": keys, "id": labels})
            frame = frame.sort(pl.all(), nulls_last=True).unique("key", keep="first", maintain_order=True)
            labels = frame["id" if _integers(frame["id"]).has_nulls() else "number"]
        elif len(series) > 1:
            labels = labels.unique().sort()
        dtype = "Categorical" if series[0].dtype == pl.Enum else str(series[0].dtype.base_type())
        return cls(labels, dtype if dtype in _TYPES else "String")

    def __len__(self) -> int:
        return len(self._labels)

    def __repr__(self) -> str:
        return f"Vocabulary({len(self):,} ids)"

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocabulary) and (self is other or self._keys.equals(other._keys))

    def rows(self, series: pl.Series) -> np.ndarray:
        """Each id's row number as int32, or -1 if it is unknown."""
        ids = _plain(series)
        if ids.is_empty() or not len(self):
            return np.full(len(ids), -1, np.int32)
        if ids.dtype == pl.String:
            return self._text_rows(ids)
        if self._labels.dtype == pl.String:
            return self.rows(ids.cast(pl.String))
        if self._lookup is None:
            return self._find(ids)
        numbers = ids.to_numpy()
        if numbers.min() < 0:
            numbers = np.where(numbers < 0, len(self._lookup), numbers)
        return self._lookup.take(numbers, mode="clip")

    def require_any(self, series: pl.Series, rows: np.ndarray, what: str) -> None:
        """Refuse several ids of which none is known, which means another spelling or the wrong column."""
        if len(rows) > 1 and len(self) and rows.max() < 0 and (count := series.n_unique()) > 1:
            what = what.removesuffix(" ids").removesuffix("s")
            raise InputError(
                f"None of the {count:,} {what} ids is known: one of them "
                f"is {series[0]!r}, while a known id is {self.ids([0])[0]!r}. "
                "Check that this is the right column and that the ids are spelled alike."
            )

    def ids(self, rows: Any = None, like: Any = None) -> pl.Series:
        """The ids of `rows` (all by default), as type `like` if it can hold them, else as first given."""
        labels = self._labels if rows is None else self._labels.gather(np.asarray(rows, dtype=np.int64))
        for dtype in (like, _TYPES[self._dtype]):
            if dtype is not None and (ids := _as_type(labels, dtype)) is not None:
                return ids
        return labels

    def extended(self, series: pl.Series) -> "Vocabulary":
        """This vocabulary followed by the ids of `series` that it lacks."""
        new = series.filter(self.rows(series) < 0)
        if new.is_empty():
            return self
        return Vocabulary(_joined([self._labels, Vocabulary.of(new)._labels]), self._dtype)

    def to_arrays(self) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
        """Numeric arrays and JSON metadata from which `from_arrays` rebuilds the vocabulary."""
        meta = {"dtype": self._dtype}
        if self._labels.dtype == pl.Int64:
            return {"numbers": self._labels.to_numpy().copy()}, meta
        text = np.frombuffer("".join(self._labels).encode(), np.uint8).copy()
        return {"text": text, "lengths": self._labels.str.len_bytes().to_numpy().astype(np.int64)}, meta

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, np.ndarray], meta: Mapping[str, Any]) -> Self:
        try:
            if "numbers" in arrays:
                labels = pl.Series(_vector(arrays["numbers"], np.int64))
            else:
                text, lengths = (
                    _vector(arrays["text"], np.uint8).tobytes(),
                    _vector(arrays["lengths"], np.int64),
                )
                ends = [0, *np.cumsum(lengths).tolist()]
                if ((lengths <= 0) | (lengths > len(text))).any() or ends[-1] != len(text):
                    raise ValueError("their lengths do not add up")
                labels = pl.Series(
                    [text[start:end].decode() for start, end in pairwise(ends)], dtype=pl.String
                )
            vocabulary = cls(labels, str(_TYPES[meta["dtype"]]))
            if vocabulary._keys.n_unique() < len(labels):
                raise ValueError("an id is repeated")
        except (KeyError, TypeError, ValueError) as error:
            raise InputError(f"The saved ids are damaged ({error}). Copy or train the model again.") from None
        return vocabulary

    @cached_property
    def _keys(self) -> pl.Series:
        return _keys(self._labels) if self._labels.dtype == pl.String else self._labels

    @cached_property
    def _lookup(self) -> np.ndarray | None:
        """Row numbers indexed by id, where ids are small integers. The last entry is for any larger id."""
        numbers = self._labels.to_numpy()
        if not _is_dense(numbers):
            return None
        lookup = np.full(numbers.max() + 2, -1, np.int32)
        lookup[numbers] = np.arange(len(numbers))
        return lookup

    def _text_rows(self, ids: pl.Series) -> np.ndarray:
        rows = np.full(len(ids), -1, np.int32)
        if len(ids) > len(self):  # A long column is mostly spelled exactly like the labels.
            codes = ids.cast(pl.Enum(self._labels.cast(pl.String)), strict=False).to_physical()
            rows = codes.cast(pl.Int32).fill_null(-1).to_numpy(writable=True)
        if len(rest := np.flatnonzero(rows < 0)):
            keys = _keys(ids.gather(rest))
            rows[rest] = self._find(keys if self._labels.dtype == pl.String else _integers(keys))
        return rows

    def _find(self, keys: pl.Series) -> np.ndarray:
        known, rows = self._keys, pl.int_range(len(self), dtype=pl.Int32, eager=True)
        if 10 * len(keys) < len(self):  # Scanning all ids for a few is far quicker than indexing them all.
            rows = rows.filter(known.is_in(keys.implode()))
            known = known.gather(rows)
        return keys.replace_strict(known, rows, default=-1, return_dtype=pl.Int32).to_numpy(writable=True)


def id_series(ids: Any) -> pl.Series:
    """One id, or a list, array or series of them, as a Series."""
    if isinstance(ids, str | bytes) or not isinstance(ids, Iterable):
        ids = [ids]
    if len(getattr(ids, "shape", "1")) != 1:
        raise InputError("Ids must be one column. Pass one id, a list or a series.")
    series = to_series(ids).alias("id")
    _check(series)
    return series.cast(pl.String) if series.dtype == pl.Null else series


def to_series(values: Any) -> pl.Series:
    """A list, an array or any library's series as a Polars one, even if its values have mixed types."""
    if isinstance(values, pl.Series):
        return from_objects("", values.to_list()) if values.dtype == pl.Object else values
    if nw.dependencies.is_pandas_index(values):
        values = values.to_series()
    if nw.dependencies.is_pandas_series(values):
        if values.dtype != object:
            try:
                series = nw.from_native(values.rename(""), series_only=True).to_polars()
                if not isinstance(series.dtype, pl.BaseExtension):
                    return series
            except (ImportError, TypeError, ValueError, NotImplementedError, pl.exceptions.PolarsError):
                pass  # Mixed categories, a sparse column, or text without PyArrow.
        else:
            with suppress(TypeError):  # nothing but text, which is usual
                return pl.Series(values.to_numpy().tolist(), dtype=pl.String)
        values = values.astype(object).where(values.notna(), None)
    elif hasattr(values, "to_pylist") or (isinstance(values, np.ndarray) and values.dtype.kind in "iufU"):
        return pl.Series(values)
    return from_objects("", [v.tolist() if isinstance(v, np.generic | np.ndarray) else v for v in values])


def faulty_id(series: pl.Series) -> tuple[int, str] | None:
    """The first row that holds no usable id, and what is wrong with it."""
    if series.is_empty():
        return None
    missing = series.is_null()
    if series.dtype.is_float():
        missing |= series.is_nan()
    elif is_text(series):
        missing |= series.cast(pl.String) == ""
    if missing.any():
        return first(missing), "is not an id. Fill it in or remove the row."
    if series.dtype.is_float():
        if (rounded := series.abs() >= 2 ** (53 if series.dtype == pl.Float64 else 24)).any():
            return first(
                rounded
            ), "is too long for a float, which drops digits. Load ids as text or integers."
        if (fraction := series != series.floor()).any():
            return first(fraction), "is a fraction, not an id. Check the column, or load it as text."
    elif series.dtype.is_nested() or series.dtype in (pl.Boolean, pl.Binary, pl.Object, pl.Duration):
        return 0, "is not an id. Give ids as text or integers."
    return None


def _check(series: pl.Series) -> None:
    if fault := faulty_id(series):
        raise InputError(f"Id number {fault[0] + 1}: {series.to_list()[fault[0]]!r} {fault[1]}")


def _plain(series: pl.Series) -> pl.Series:
    """Ids as Int64 if their type says that they are integers and they fit, else as String."""
    _check(series)
    if series.dtype.is_integer() or series.dtype.is_float():
        numbers = series.cast(pl.Int64, strict=False)
        if not numbers.has_nulls():
            return numbers
    return series.cast(pl.String)


def _integers(text: pl.Series, dtype: Any = pl.Int64) -> pl.Series:
    """The integer that each text spells in plain decimal, or null."""
    numbers = text.cast(dtype, strict=False)
    return numbers.set((numbers.cast(pl.String) != text).fill_null(False), None)


def _keys(text: pl.Series) -> pl.Series:
    """Ids without what cannot be seen: padding, no-break spaces, and how accents are stored."""
    return text.str.normalize("NFC").str.replace_all("\xa0", " ", literal=True).str.strip_chars(" \t")


def _is_dense(numbers: np.ndarray) -> bool:
    return len(numbers) > 0 and numbers.min() >= 0 and numbers.max() < max(1 << 22, 4 * len(numbers))


def _distinct(ids: pl.Series) -> pl.Series:
    """The distinct ids; integers in order."""
    if ids.dtype == pl.String:
        return ids.unique()
    numbers = ids.to_numpy()
    if not _is_dense(numbers):
        return ids.unique().sort()
    seen = np.zeros(numbers.max() + 1, bool)
    seen[numbers] = True
    return pl.Series(np.flatnonzero(seen), dtype=pl.Int64)


def _joined(parts: list[pl.Series]) -> pl.Series:
    dtype = pl.String if any(part.dtype == pl.String for part in parts) else pl.Int64
    return pl.concat([part.cast(dtype) for part in parts])


def _as_type(labels: pl.Series, dtype: Any) -> pl.Series | None:
    """`labels` as `dtype`, or None if that would change one of them."""
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        ids = labels.cast(pl.String).cast(dtype, strict=False)
    elif dtype.is_integer() or dtype.is_float():
        ids = (_integers(labels, pl.Int128) if labels.dtype == pl.String else labels).cast(
            dtype, strict=False
        )
    else:
        return None
    return None if ids.has_nulls() or (dtype.is_float() and faulty_id(ids)) else ids


def _vector(array: np.ndarray, dtype: type) -> np.ndarray:
    if array.ndim != 1 or array.dtype != dtype:
        raise ValueError("an array has the wrong shape or type")
    return array

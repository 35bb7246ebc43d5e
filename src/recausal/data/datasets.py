"""Public datasets in the layouts that their authors publish, from a folder that the user has downloaded."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from recausal.data.files import decode, read_bytes
from recausal.data.tables import Table, fold, read_table
from recausal.errors import InputError, suggestion

_RATINGS = ("user", "item", "rating")
_GENRES_100K = (
    "unknown|Action|Adventure|Animation|Children's|Comedy|Crime|Documentary|Drama|Fantasy|Film-Noir|Horror|"
    "Musical|Mystery|Romance|Sci-Fi|Thriller|War|Western"
)


@dataclass(frozen=True, eq=False, kw_only=True)
class Dataset:
    """Tables that `train` takes as they are. `note` says what they hold and what to watch for."""

    log: pl.DataFrame
    random: pl.DataFrame | None = None
    user_features: pl.DataFrame | None = None
    item_features: pl.DataFrame | None = None
    test: pl.DataFrame | None = None  # where a split is published
    note: str


def read_dataset(name: str, folder: str | os.PathLike[str]) -> Dataset:
    """Read coat, yahoo-r3, kuairand, kuairec, movielens, adressa or ciao. Nothing is downloaded."""
    reader = next((reader for known, reader in DATASETS.items() if fold(known) == fold(name)), None)
    if reader is None:
        raise InputError(f"There is no reader for the dataset {name!r}. {suggestion(name, DATASETS)}")
    if not os.path.isdir(folder):  # noqa: PTH112 (Path.is_dir raises on a folder that cannot be entered)
        raise InputError(f"{folder} is not a folder. Unpack the dataset and give its folder.")
    return reader(Path(folder))


def namesakes(name: str, folder: Path) -> list[Path]:
    """A dataset's own files that are named like one of its tables, which could be written over them."""
    return _find(folder, "user_features.csv") if fold(name) == "kuairec" else []


def _find(folder: Path, *patterns: str) -> list[Path]:
    """Files, packed or not, in `folder` or else up to two levels down, where archives put them."""
    for depth in ("", "*/", "*/*/"):
        paths = {
            path.with_name(path.name.removesuffix(".gz")): path
            for pattern in patterns
            for ending in (".gz", "")
            for path in folder.glob(depth + pattern + ending)
        }
        if len(parents := sorted({str(path.parent) for path in paths})) > 1:
            raise InputError(f"{folder} holds several copies or editions: {', '.join(parents)}. Give one.")
        if paths:
            return sorted(paths.values())
    return []


def _require(folder: Path, *patterns: str) -> list[Path]:
    if not (paths := _find(folder, *patterns)):
        raise InputError(f"{folder} has no file {' or '.join(patterns)}. Give the unpacked dataset's folder.")
    return paths


def _read(paths: Sequence[Path], columns: Sequence[str] | None = None) -> pl.DataFrame:
    frames = [with_numbers(read_table(path, columns=columns).frame) for path in paths]
    return pl.concat(frames, how="diagonal_relaxed")


def _optional(folder: Path, pattern: str) -> pl.DataFrame | None:
    paths = _find(folder, pattern)
    return _read(paths) if paths else None


def with_numbers(frame: pl.DataFrame) -> pl.DataFrame:
    """Text columns as numbers where no value, and no leading zero, is lost."""
    columns = []
    for column in frame:
        numbers = (column.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
        whole = next((cast for cast in numbers if cast.null_count() == column.null_count()), column)
        columns.append(column if column.cast(pl.String).str.contains(r"^0\d").any() else whole)
    return pl.DataFrame(columns)


def _select(frame: pl.DataFrame, path: Path, columns: Sequence[str]) -> pl.DataFrame:
    table = Table(frame, path.name)
    return frame.select(pl.col(table.column(column)).alias(column) for column in columns)


def _coat(folder: Path) -> Dataset:
    return Dataset(
        log=_coat_ratings(_require(folder, "train.ascii")[0]),
        random=_coat_ratings(_require(folder, "test.ascii")[0]),
        user_features=_coat_features(folder, "user"),
        item_features=_coat_features(folder, "item"),
        note="Coat: ratings from 1 to 5 of coats that users chose (log) and of random coats (random). "
        "Some pairs are in both. The propensities that come with it are estimates, so they are left out.",
    )


def _matrix(path: Path) -> np.ndarray:
    lines = decode(read_bytes(path), path.name).splitlines()
    try:
        if not any(line.strip() for line in lines):
            raise ValueError("it is empty")
        return np.loadtxt(lines, dtype=np.int64, ndmin=2)
    except ValueError as error:
        raise InputError(
            f"{path.name} is not a matrix of whole numbers ({error}). Unpack it again."
        ) from None


def _coat_ratings(path: Path) -> pl.DataFrame:
    ratings = _matrix(path)
    users, items = np.nonzero(ratings)
    return pl.DataFrame({"user": users, "item": items, "rating": ratings[users, items]})


def _coat_features(folder: Path, role: str) -> pl.DataFrame | None:
    """Turn indicators with names like "color:navy" back into categories."""
    if not (paths := _find(folder, f"{role}_features.ascii")):
        return None
    indicators, legend = _matrix(paths[0]), _require(folder, f"{role}_features_map.txt")[0]
    names = decode(read_bytes(legend), legend.name).strip().splitlines()
    if len(names) != indicators.shape[1]:
        raise InputError(f"{legend.name} does not name each column of {paths[0].name}. Unpack them again.")
    columns: dict[str, list[str | None]] = {}
    for name, marked in zip(names, indicators.T, strict=True):
        feature, _, level = name.strip().partition(":")
        cells = columns.setdefault(feature, [None] * len(indicators))
        for row in np.flatnonzero(marked):
            cells[row] = level if cells[row] is None else f"{cells[row]}|{level}"
    return pl.DataFrame({role: np.arange(len(indicators)), **columns})


def _yahoo_r3(folder: Path) -> Dataset:
    return Dataset(
        log=_read(_require(folder, "ydata-ymusic-rating-study-v1_0-train.txt"), _RATINGS),
        random=_read(_require(folder, "ydata-ymusic-rating-study-v1_0-test.txt"), _RATINGS),
        note="Yahoo! R3: ratings from 1 to 5 of songs that users chose (log) and of random songs (random).",
    )


def _kuairand(folder: Path) -> Dataset:
    log, random = _read(_require(folder, "log_standard_*.csv")), _optional(folder, "log_random_*.csv")
    return Dataset(
        log=log,
        random=random,
        user_features=_optional(folder, "user_features_*.csv"),
        item_features=_optional(folder, "video_features_basic_*.csv"),
        note="KuaiRand: impressions of short videos, with is_click as the outcome. The video statistics are "
        "left out, since they summarise the outcomes."
        + (" This folder has no log of random exposure." if random is None else ""),
    )


def _kuairec(folder: Path) -> Dataset:
    full = _find(folder, "big_matrix.csv", "small_matrix.csv")
    paths = full or _require(folder, "big_matrix.csv", "user.txt", "random.txt")
    columns = ("user_id", "video_id", "watch_ratio")
    parts = {}
    for path in paths:
        biased = path.name.startswith(("big", "user"))
        # The small matrix has gaps in its times.
        kept = (*columns, "timestamp") if full and biased else columns
        parts[biased] = _select(_read([path], None if full else columns), path, kept)
    note = "KuaiRec: the outcome is play time over duration; its authors count more than 2 as a like. "
    if len(parts) == 2:
        note += "The fully observed part stands in for random exposure, for its own users and videos only."
    elif True in parts:
        note += "This folder lacks the fully observed part."
    else:
        note += "This folder lacks the biased part, so the log comes from the fully observed one."
    return Dataset(
        log=parts[max(parts)],
        random=parts[False] if len(parts) == 2 else None,
        user_features=_optional(folder, "user_features.csv"),
        item_features=_optional(folder, "item_categories.csv"),
        note=note,
    )


def _movielens(folder: Path) -> Dataset:
    ratings = _require(folder, "u.data", "ratings.dat", "ratings.csv")[0]
    folder, users, movies = ratings.parent, None, None
    if ratings.name.startswith("ratings.csv"):
        log = _select(_read([ratings]), ratings, ("userId", "movieId", "rating", "timestamp"))
        log = log.rename({"userId": "user", "movieId": "item"})
        if paths := _find(folder, "movies.csv"):
            movies = _select(_read(paths), paths[0], ("movieId", "title", "genres")).rename(
                {"movieId": "item"}
            )
    elif ratings.name.startswith("ratings.dat"):
        log = _read([ratings], (*_RATINGS, "timestamp"))
        users = _records(folder, "users.dat", "::", ("user", "gender", "age", "occupation_code", "zip_code"))
        movies = _records(folder, "movies.dat", "::", ("item", "title", "genres"))
    else:
        log, genres = _read([ratings], (*_RATINGS, "timestamp")), _GENRES_100K.split("|")
        users = _records(folder, "u.user", "|", ("user", "age", "gender", "occupation", "zip_code"))
        movies = _records(folder, "u.item", "|", ("item", "title", "released", "on_video", "url", *genres))
        if movies is not None:
            marked = [pl.when(pl.col(genre).cast(str) == "1").then(pl.lit(genre)) for genre in genres]
            movies = movies.with_columns(genres=pl.concat_str(marked, separator="|", ignore_nulls=True))
    if movies is not None:
        year = pl.col("title").cast(str).str.extract(r".*\((\d{4})\)").cast(pl.Int64)
        movies = movies.select("item", year.alias("year"), "genres")
    return Dataset(
        log=log,
        user_features=users,
        item_features=movies,
        note="MovieLens: ratings of films that users chose. It has no random sample to check a correction.",
    )


def _records(folder: Path, name: str, separator: str, columns: Sequence[str]) -> pl.DataFrame | None:
    """An older MovieLens file: unquoted and Latin-1. Only titles, which are not kept, go beyond ASCII."""
    if not (paths := _find(folder, name)):
        return None
    rows = []
    for place, line in enumerate(read_bytes(paths[0]).splitlines(), 1):
        if line.strip():
            rows.append([cell.strip() or None for cell in line.decode("latin-1").split(separator)])
            if len(rows[-1]) != len(columns):
                raise InputError(
                    f"{name}, line {place}: expected {len(columns)} fields. Unpack the file again."
                )
    return with_numbers(pl.DataFrame(rows, schema=dict.fromkeys(columns, pl.String), orient="row"))


def _adressa(folder: Path) -> Dataset:
    return Dataset(
        log=_item_lists(_require(folder, "train.txt")[0]),
        test=_item_lists(_require(folder, "test.txt")[0]),
        note="Adressa, as MACR's authors split it: news clicks, with as many test clicks for every item.",
    )


def _item_lists(path: Path) -> pl.DataFrame:
    """Each line is a user, then their items."""
    words = pl.Series(decode(read_bytes(path), path.name).splitlines(), dtype=pl.String).str.extract_all(
        r"\S+"
    )
    lists = pl.DataFrame({"user": words.list.first(), "item": words.list.slice(1)})
    pairs = with_numbers(lists.filter(pl.col("item").list.len() > 0).explode("item"))
    if pairs.is_empty() or not all(dtype.is_integer() for dtype in pairs.dtypes):
        raise InputError(f"{path.name} is not lines of a user's number and item numbers. Unpack it again.")
    return pairs


def _ciao(folder: Path) -> Dataset:
    columns = (*_RATINGS, "timestamp")
    early, late = _require(folder, "train_data.csv"), _require(folder, "val_data.csv", "test_data.csv")
    return Dataset(
        log=_select(_read(early), early[0], columns),
        test=_select(_read(late), late[0], columns),
        note="Ciao, as TIDE's authors split it: nine periods of ratings, and the tenth as the test. "
        "Their validation rows are part of the test here, since tuning uses only the log.",
    )


DATASETS: dict[str, Callable[[Path], Dataset]] = {
    "coat": _coat,
    "yahoo-r3": _yahoo_r3,
    "kuairand": _kuairand,
    "kuairec": _kuairec,
    "movielens": _movielens,
    "adressa": _adressa,
    "ciao": _ciao,
}

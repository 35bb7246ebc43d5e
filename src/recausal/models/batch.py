"""Recommendations as a folder of Parquet parts, which appears whole or not at all."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl

from recausal.data.files import check_apart, writing
from recausal.errors import InputError
from recausal.models.serving import Lister
from recausal.parallel.local import spans, workers
from recausal.parallel.pool import open_pool
from recausal.report.progress import progress

_MOST_USERS, _MOST_ROWS = 50_000, 2_000_000  # in a part
# Other programs name their files part-00000.parquet too, so only this mark says that one may be replaced.
_MARK = {"recausal": "recommendations"}


def check_folder(folder: str | os.PathLike[str], *inputs: object) -> Path:
    """The folder's real path, if it is new or empty or holds only earlier recommendations."""
    target = Path(os.path.realpath(os.path.expanduser(folder)))  # noqa: PTH111 (this never raises)
    if "://" in os.fspath(folder):
        raise InputError(f"Cannot write {folder}: only local or mounted folders can be written.")
    if any(
        isinstance(each, str | os.PathLike) and Path(os.path.realpath(each)).is_relative_to(target)
        for each in inputs
    ):
        raise InputError(f"{folder} holds an input of this job. Choose another output path.")
    check_apart(target, *inputs)
    with writing(target):
        if not target.exists():
            return target
        if not target.is_dir():
            raise InputError(f"Cannot write to the folder {folder}: it is a file. Choose another path.")
        if target == Path.cwd():
            raise InputError(f"Cannot write {folder}: it is the current folder. Name a folder inside it.")
        if other := next((path for path in sorted(target.iterdir()) if not _is_part(path)), None):
            raise InputError(
                f"Cannot write {folder}: it is a folder that holds other files, such as {other.name}. "
                "Choose a new or empty folder."
            )
    return target


def write_parts(
    target: Path, lister: Lister, ids: pl.Series, rows: np.ndarray, users: int | None, ray: str | None
) -> int:
    """Write a part for each run of so many `users`, and count the rows."""
    users = users or max(1, min(_MOST_USERS, _MOST_ROWS // max(lister.k, 1)))
    runs = spans(len(rows), users) or [slice(0)]
    digits = max(5, len(str(len(runs))))
    parts = {f"part-{number:0{digits}}.parquet": run for number, run in enumerate(runs)}
    written = 0
    with _replacing(target) as draft:
        with workers(), open_pool(ray) as pool, progress(len(parts)) as work:
            work.stage("Writing recommendations")
            shared = pool.share(lister)
            tasks = ((shared, ids[run], rows[run], draft / name) for name, run in parts.items())
            for count in pool.in_order(_write_part, tasks):
                written += count
                work.advance()
        if parts.keys() - (found := {path.name for path in draft.iterdir()}):
            raise _not_shared(target.parent)
        for name in found - parts.keys():  # what killed workers left
            (draft / name).unlink(missing_ok=True)
    return written


def _write_part(lister: Lister, ids: pl.Series, rows: np.ndarray, path: Path) -> int:
    if not path.parent.is_dir():
        raise _not_shared(path.parent.parent)
    lists, draft = lister.lists(ids, rows), path.with_name(f".{secrets.token_hex(6)}")
    with writing(path):
        with draft.open("xb") as file:
            lists.write_parquet(file, metadata=_MARK)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    return len(lists)


def _not_shared(folder: Path) -> InputError:
    return InputError(f"The workers do not share {folder}. Choose a path that every node mounts alike.")


def _is_part(path: Path) -> bool:
    if not (re.fullmatch(r"part-\d+\.parquet", path.name) and path.is_file()):
        return False
    try:
        with path.open("rb") as file:
            return _MARK.items() <= pl.read_parquet_metadata(file).items()
    except pl.exceptions.PolarsError:
        return False


@contextmanager
def _replacing(target: Path) -> Iterator[Path]:
    """A folder beside `target`, which takes its place if the block succeeds."""
    draft, old = (target.with_name(f".{target.name[:100]}.{secrets.token_hex(6)}") for _ in range(2))
    with writing(target):
        draft.mkdir(parents=True)
        try:
            yield draft
            if check_folder(target).exists():  # Files may have been put there meanwhile.
                shutil.copymode(target, draft)
                target.rename(old)
            draft.rename(target)
        finally:
            if old.exists() and not target.exists():
                old.rename(target)
            for folder in (draft, old):
                shutil.rmtree(folder, ignore_errors=True)

"""What the auditor asked for, in a form that another auditor can run again."""

import hashlib
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from os import PathLike, fsencode
from pathlib import Path
from typing import Any

from recausal.data.folders import Part, is_folder
from recausal.data.tables import Table, TableLike, read_table
from recausal.errors import InputError
from recausal.parallel.pool import Pool

MOST_FEATURES = 200


@dataclass(frozen=True)
class Source:
    """A table, and the fingerprint of what was read."""

    table: Table
    path: Path | None
    _file_digest: str | None

    @classmethod
    def read(cls, source: "TableLike | Source", name: str) -> "Source":
        if isinstance(source, Source):
            return source
        table = read_table(source, name)
        if is_folder(source):
            return cls(table, Path(source), folder_digest(table.parts, Pool()))
        if not isinstance(source, str | PathLike) or not (path := Path(source).expanduser()).is_file():
            return cls(table, None, None)
        return cls(table, Path(source), _file_digest(path))

    @cached_property
    def sha256(self) -> str:
        """Of the file or folder or, for a frame, of its rows as JSON Lines."""
        if self._file_digest is not None:
            return self._file_digest
        digest = hashlib.sha256()
        for part in self.table.frame.iter_slices(100_000):
            digest.update(part.write_ndjson().encode())
        return digest.hexdigest()

    def __str__(self) -> str:
        return str(self.path or self.table.name.upper())


@dataclass(frozen=True)
class Request:
    command: str
    sources: Sequence[Source]
    features: Sequence[str]
    list_id: Sequence[str]
    position: str | None
    shown: str | None
    cluster: str | None
    time: str | None
    item: str | None
    catalogue: Source | None
    where: str | None
    options: Mapping[str, Any] = field(default_factory=dict)  # the command's own, where not the default

    @classmethod
    def of(
        cls,
        command: str,
        tables: Mapping[str, TableLike | Source | None],
        features: Sequence[str] | str | None,
        list_id: Sequence[str] | str | None,
        catalogue: TableLike | None,
        options: Mapping[str, Any],
        **roles: str | None,
    ) -> "Request":
        names = _texts(features)
        if not 0 < len(names) <= MOST_FEATURES:
            raise InputError(
                f"Give 1 to {MOST_FEATURES} features (--feature): columns, or expressions such as "
                "'ln(votes)'."
            )
        if repeated := [name for name in names if names.count(name) > 1]:
            raise InputError(f"The feature {repeated[0]!r} is given twice. Keep one.")
        return cls(
            command,
            [Source.read(table, name) for name, table in tables.items() if table is not None],
            names,
            _texts(list_id),
            catalogue=None if catalogue is None else Source.read(catalogue, "catalogue"),
            options={key: value for key, value in options.items() if value is not None},
            **roles,  # type: ignore[arg-type]
        )

    @property
    def inputs(self) -> list[Source]:
        return [*self.sources, *filter(None, [self.catalogue])]

    def command_line(self) -> str:
        roles = ("list_id", "position", "shown", "cluster", "time", "item", "catalogue", "where")
        flags = (
            {"feature": self.features} | {role: getattr(self, role) for role in roles} | dict(self.options)
        )
        words = ["recausal", "audit", self.command, *map(str, self.sources)]
        for flag, given in flags.items():
            for value in given if isinstance(given, list) else [given]:
                if value is not None and value is not False:
                    words += [f"--{flag.replace('_', '-')}", *([] if value is True else [str(value)])]
        return " ".join(map(_quoted, words))


def folder_digest(parts: Sequence[Part], pool: Pool) -> str:
    """The SHA-256 of the lines that `sha256sum` prints for the parts."""
    digests = pool.map(_file_digest, [(part.path,) for part in parts])
    lines = "".join(f"{digest}  {part.name}\n" for digest, part in zip(digests, parts, strict=True))
    return hashlib.sha256(fsencode(lines)).hexdigest()


def _file_digest(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror}. On Ray, every node needs this path."
        ) from None


def _quoted(word: str) -> str:
    """Double quotes read better around SQL's single ones, where the shell would change nothing inside."""
    return f'"{word}"' if "'" in word and not set(word) & set('"$`\\!') else shlex.quote(word)


def _texts(names: Sequence[str] | str | None) -> list[str]:
    listed = [names] if isinstance(names, str) else [] if names is None else list(names)
    if odd := [name for name in listed if not isinstance(name, str)]:
        raise InputError(f"Columns and expressions are given as text, not as {odd[0]!r}.")
    return listed

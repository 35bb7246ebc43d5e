"""Runs every entrant in every heat. Finished trials are kept, so a run resumes; a failure stops no other."""

import hashlib
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

import psutil

from recausal.benchmark.entrants import Entrant
from recausal.benchmark.fitting import DoesNotApply
from recausal.benchmark.terms import Terms
from recausal.errors import InputError
from recausal.models.container import Arrays, read_content, write_content
from recausal.parallel.local import default_threads
from recausal.parallel.pool import Lost, open_pool
from recausal.report.progress import Progress

Content = tuple[dict[str, Any], Arrays]
_WORKER_BYTES, _ROW_BYTES = 700e6, 400  # what a trial may take, to decide how many fit side by side


@dataclass(frozen=True)
class Heat:
    """A trial is `work(entrant, *tables, *facts)`. `tables` are sent once, and `digest` stands for them."""

    facts: tuple[Any, ...]
    tables: tuple[Any, ...] = ()
    digest: str = ""


@dataclass(frozen=True)
class _Failure:
    reason: str
    applies: bool = True


@dataclass
class Outcomes:
    """By entrant's name.

    A mean over the heats that happened to work would not be paired, so it is all or none.
    """

    finished: dict[str, list[Content]] = field(default_factory=dict)
    failures: dict[str, str] = field(default_factory=dict)
    left_out: dict[str, str] = field(default_factory=dict)  # of a group, those that do not apply


def run_all(
    work: Callable[..., Content],
    entrants: Sequence[Entrant],
    heats: Sequence[Heat],
    terms: Terms,
    meter: Progress,
    rows: int = 0,
) -> Outcomes:
    """The first entrant is the plain model, without which there is no comparison.

    `rows` is the log's size.
    """
    cells = [(entrant, heat) for entrant in entrants for heat in heats]
    paths = _paths(entrants, heats, terms)
    found: dict[int, Content | _Failure] = {}
    for at, path in enumerate(paths):
        with suppress(InputError):  # missing or damaged, so it runs again
            found[at] = read_content(path, {"trial": lambda *content: content})
    if pending := [at for at in range(len(cells)) if at not in found]:
        meter.total, meter.done = len(cells), len(found)
        meter.stage(f"Running trials; {len(found):,} were stored" if found else "Running trials")
        with open_pool(terms.ray, _processes(terms, len(pending), rows)) as pool:
            tables = {id(table): table for heat in heats for table in heat.tables}
            shared = {key: pool.share(table) for key, table in tables.items()}
            tasks = (
                (work, entrant, *(shared[id(table)] for table in heat.tables), *heat.facts)
                for entrant, heat in (cells[at] for at in pending)
            )
            for index, outcome in pool.finished(_guarded, tasks):
                found[pending[index]] = _Failure(str(outcome)) if isinstance(outcome, Lost) else outcome
                if paths and isinstance(outcome, tuple):
                    write_content("trial", outcome[0], outcome[1], paths[pending[index]])
                meter.advance()
    outcomes = Outcomes()
    for number, entrant in enumerate(entrants):
        row = [found[number * len(heats) + at] for at in range(len(heats))]
        if (failure := next((each for each in row if isinstance(each, _Failure)), None)) is None:
            outcomes.finished[entrant.name] = [each for each in row if isinstance(each, tuple)]
        elif not number:
            raise InputError(f"The plain model, {entrant.name}, failed: {failure.reason}")
        else:
            (outcomes.failures if failure.applies or entrant.named else outcomes.left_out)[entrant.name] = (
                failure.reason
            )
    return outcomes


def _guarded(work: Callable[..., Content], *arguments: Any) -> Content | _Failure:
    try:
        with warnings.catch_warnings(action="ignore"):
            return work(*arguments)
    except DoesNotApply as error:
        return _Failure(str(error).split(", or use one of")[0].rstrip(".") + ".", applies=False)
    except (Exception, SystemExit) as error:
        return _Failure(str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}")


def _processes(terms: Terms, trials: int, rows: int) -> int | None:
    if (cores := terms.threads or default_threads()) == 1 and terms.ray is None:
        return None
    room = int(psutil.virtual_memory().available / (_WORKER_BYTES + _ROW_BYTES * rows))
    return max(min(cores, room, trials), 1)


def _paths(entrants: Sequence[Entrant], heats: Sequence[Heat], terms: Terms) -> list[Path]:
    if terms.out is None:
        return []
    stories = [
        repr((_own_code(), key, heat.digest, heat.facts))
        for key in (each.fingerprint() for each in entrants)
        for heat in heats
    ]
    return [
        Path(terms.out, "trials", f"{hashlib.sha256(each.encode()).hexdigest()[:32]}.trial")
        for each in stories
    ]


@cache
def _own_code() -> str:
    """A version number would miss the edits of someone who develops a method in a clone."""
    digest = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        digest.update(path.read_bytes())
    return digest.hexdigest()

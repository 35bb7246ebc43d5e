"""Progress on stderr, for work that turns out to be long."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from recausal.report.wording import printable

QUIET_SECONDS = 2.0
SECONDS_BETWEEN_LINES = 10.0


@dataclass
class Progress:
    """Where the work stands. Updating it costs nothing: another thread does the drawing."""

    total: int
    done: int = 0
    text: str = "Working"

    def stage(self, text: str) -> None:
        self.text = printable(text)

    def advance(self, n: int = 1) -> None:
        self.done = min(self.done + n, self.total)


@contextmanager
def progress(total: int, enabled: bool = True) -> Iterator[Progress]:
    """Show a bar on a terminal and occasional lines elsewhere, once the work has taken a moment."""
    state = Progress(total)
    if not enabled or sys.stderr is None:
        yield state
        return
    finished = threading.Event()
    watcher = threading.Thread(target=_watch, args=(state, finished, time.monotonic()), daemon=True)
    watcher.start()
    try:
        yield state
    finally:
        finished.set()
        watcher.join()


def _watch(state: Progress, finished: threading.Event, started: float) -> None:
    if not finished.wait(QUIET_SECONDS):
        with suppress(BrokenPipeError):
            (_draw_bar if sys.stderr.isatty() else _write_lines)(state, finished, started)


def _write_lines(state: Progress, finished: threading.Event, started: float) -> None:
    while True:
        elapsed = time.monotonic() - started
        print(f"{state.text} ({state.done}/{state.total}, {elapsed:.0f} s)", file=sys.stderr, flush=True)
        # The gaps grow, so that an hour's work leaves a few dozen lines in a log.
        if finished.wait(max(SECONDS_BETWEEN_LINES, elapsed / 5)):
            return


def _draw_bar(state: Progress, finished: threading.Event, started: float) -> None:
    from rich import progress as bars
    from rich.console import Console

    with bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.MofNCompleteColumn(),
        bars.TextColumn("{task.fields[seconds]:.0f} s"),
        console=Console(stderr=True, emoji=False),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
    ) as bar:
        task = bar.add_task(state.text, total=state.total, seconds=QUIET_SECONDS)
        while not finished.wait(0.2):
            seconds = time.monotonic() - started
            bar.update(task, description=state.text, completed=state.done, seconds=seconds, refresh=True)

"""Where a command's results and remarks go."""

from __future__ import annotations

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recausal.errors import InputError
from recausal.report.wording import counted, printable

if TYPE_CHECKING:
    from recausal.report.result import Result


def tell(remark: str) -> None:
    print(printable(remark), file=sys.stderr)


def check_outputs(
    *files: Path | None, tables: Sequence[Path | None] = (), inputs: Sequence[Path | None] = ()
) -> None:
    """Refuse, before long work, outputs that cannot be written or would replace an input or each other."""
    from recausal.data.files import check_output
    from recausal.data.tables import check_format

    for path in filter(None, tables):
        check_format(path)
    paths = [path for path in (*files, *tables) if path is not None]
    for at, path in enumerate(paths):
        check_output(path, *inputs)
        if any(path.resolve() == earlier.resolve() for earlier in paths[:at]):
            raise InputError(f"{path} is named for two outputs. Give each its own file.")


def emit_result(result: Result, json: bool, report: Path | None) -> None:
    # The file comes first, so that a reader who closes the pipe early still gets it.
    if report is not None:
        result.to_html(report)
        tell(f"Wrote the report to {report}")
    print(result.to_json() if json else result)


def emit_tables(tables: Mapping[Path, Any]) -> None:
    """Polars frames that belong together: if one cannot be written, no earlier file changes."""
    from recausal.data.files import together
    from recausal.data.tables import write_table

    with together():
        for path, frame in tables.items():
            write_table(frame, path)
    for path, frame in tables.items():
        tell(f"Wrote {counted(frame.height, 'row')} to {path}")


def emit_table(table: Any, out: Path | None) -> Any:
    """Also returns what it wrote, as a Polars frame."""
    from recausal.data.tables import read_table, write_table

    frame = read_table(table, allow_empty=True).as_named()  # A model trained on pandas answers in pandas.
    if out is not None:
        write_table(frame, out)
        tell(f"Wrote {counted(frame.height, 'row')} to {out}")
        return frame
    step = 100_000
    for start in range(0, max(frame.height, 1), step):
        text = frame.slice(start, step).write_csv(include_header=start == 0)
        if sys.stdout.isatty():
            sys.stdout.write(printable(text))
        else:
            sys.stdout.buffer.write(text.encode())
    sys.stdout.flush()  # before any remark that follows
    return frame

"""Refusing a table that cannot fit in memory. Polars ends the process if it runs out, so this comes first."""

from contextlib import suppress
from pathlib import Path

import polars as pl

from recausal.errors import InputError

MAX_ROWS = 2_000_000_000  # Row numbers are 32-bit integers.
TEXT_BYTES = 16  # of a cell, besides the text itself
ADVICE = "Keep fewer rows or columns, or use a machine with more memory."
_ALWAYS_FITS = 128 << 20
_PROBED_ROWS = 64
_WIDTHS: dict[object, float] = {pl.Null: 0, pl.Boolean: 1 / 8, pl.String: TEXT_BYTES, pl.Binary: TEXT_BYTES}
_WIDTHS |= {pl.Int8: 1, pl.UInt8: 1, pl.Enum: 1, pl.Int16: 2, pl.UInt16: 2}
_WIDTHS |= dict.fromkeys((pl.Int32, pl.UInt32, pl.Float32, pl.Date, pl.Categorical), 4)


def check_fits(name: str, size: float, rows: int = 0) -> None:
    """`size` is what the table takes in memory, in bytes."""
    if rows > MAX_ROWS:
        raise InputError(f"{name} has {rows:,} rows; the limit is {MAX_ROWS:,}. Keep a sample of the users.")
    if size > _ALWAYS_FITS and size > (room := _room()):
        raise InputError(
            f"{name} needs about {size / 1e9:,.1f} GB of memory, and this process can have "
            f"{room / 1e9:,.1f} GB. {ADVICE}"
        )


def row_bytes(table: pl.LazyFrame) -> float:
    """What a row takes at least. Text may be shared between rows, so its length does not count."""
    types = table.collect_schema().dtypes()
    size = sum(_WIDTHS.get(dtype.base_type(), 8) for dtype in types)
    if nested := [at for at, dtype in enumerate(types) if dtype.is_nested()]:
        probe = table.select(pl.nth(nested)).head(_PROBED_ROWS).collect()
        size += probe.estimated_size() / max(probe.height, 1)
    return size


def _room() -> int:
    """The least of the machine's memory, a container's and what `ulimit -v` leaves."""
    import psutil

    swap = psutil.swap_memory().total
    caps = [psutil.virtual_memory().total + swap]
    for limit in ("memory.max", "memory/memory.limit_in_bytes"):
        with suppress(OSError, ValueError):
            caps.append(int(Path("/sys/fs/cgroup", limit).read_text()) + swap)
    if hasattr(psutil, "RLIMIT_AS"):
        process = psutil.Process()
        if (most := process.rlimit(psutil.RLIMIT_AS)[0]) != psutil.RLIM_INFINITY:
            caps.append(max(most - process.memory_info().vms, 0))
    return min(caps)

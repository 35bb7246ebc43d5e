"""What a model keeps of every row. It goes to disk block by block, and the model maps it from there."""

import tempfile
from collections import defaultdict
from contextlib import ExitStack
from typing import IO, Any

import numpy as np

from recausal.errors import InputError
from recausal.models.inputs import Ledger
from recausal.models.seen import Seen
from recausal.parallel.pool import Pool
from recausal.training.sharded.blocks import Block, Blocks


def histories(pool: Pool, blocks: Blocks) -> tuple[Seen, Seen | None, Ledger | None, np.ndarray]:
    """What users have consumed, all logged pairs if those are more, the ledger, and who has liked
    anything."""
    kind = blocks.survey.layout.kind
    repeated = blocks.tally.repeats > 0 and kind != "ratings"
    counts, types = defaultdict[str, list[np.ndarray]](list), dict[str, np.dtype]()
    try:
        with ExitStack() as stack:
            files: dict[str, IO[bytes]] = {}
            tasks = [(handle, kind, repeated) for handle in blocks.handles]
            for by_user, by_row in pool.in_place(_of_block, tasks):
                for name, values in by_user.items():
                    counts[name].append(values.copy())
                for name, values in by_row.items():
                    if name not in files:
                        files[name] = stack.enter_context(tempfile.TemporaryFile())
                    types[name] = values.dtype
                    files[name].write(values.data)
            columns = {name: _mapped(file, types[name]) for name, file in files.items()}
    except OSError as error:
        raise InputError(
            f"Cannot keep the users' histories in {tempfile.gettempdir()}: {error.strerror}. Set TMPDIR to a "
            "folder with room for 16 bytes a row."
        ) from None

    def runs(name: str) -> Seen:
        return Seen(np.concatenate([[0], *counts[name]]).cumsum(), columns[name])

    ledger, user_count = None, len(blocks.survey.users)
    if repeated or "outcome" in columns:
        every = runs(next(name for name in ("rows", "logged", "seen") if name in columns))
        ledger = Ledger(every.indptr, every.indices, columns.get("outcome"))
    logged = runs("logged").padded(user_count + 1) if "logged" in columns else None
    return runs("seen").padded(user_count + 1), logged, ledger, np.concatenate(counts["liked"]) > 0


def _of_block(block: Block, kind: str, repeated: bool) -> tuple[dict[str, Any], dict[str, Any]]:
    """Counts by user, and values by row."""
    rows, outcome = block.rows, block.outcome
    runs = {"seen": Seen.consumed(rows, outcome, kind)}
    if kind == "impressions":
        runs["logged"] = Seen.of(rows.user, rows.item, rows.user_count)
    if repeated:
        runs["rows"] = Seen(rows.by_user.indptr, rows.item)
    liked = rows.user if outcome is None else rows.user[outcome > 0]
    by_user = {name: np.diff(each.indptr) for name, each in runs.items()}
    by_row = {name: each.indices for name, each in runs.items()}
    if outcome is not None:
        by_row["outcome"] = outcome.astype(np.float32)
    return by_user | {"liked": np.bincount(liked, minlength=rows.user_count)}, by_row


def _mapped(file: IO[bytes], dtype: np.dtype) -> np.ndarray:
    """The file has no name, and goes when the array does."""
    file.flush()
    return np.asarray(np.memmap(file, dtype, "r+")) if file.tell() else np.empty(0, dtype)

"""Whatever stops a write, earlier files stay whole."""

import errno
import os
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import recausal as rc
from recausal.audit.language.cache import Cache
from recausal.data.files import replacing, together
from recausal.data.tables import write_table
from recausal.models.checkpoints import Checkpoint, Standing

SAVED = Path(__file__).parents[1] / "fixtures" / "format_1"
TABLE = pl.DataFrame({"user": range(500), "item": np.random.default_rng(0).random(500)})


def saved(name):
    return rc.load(SAVED / f"{name}.safetensors")


WRITERS = {
    **{
        f"t.{kind}": lambda path: write_table(TABLE, path)
        for kind in ("csv", "csv.gz", "parquet", "jsonl", "xlsx")
    },
    **{name: lambda path: saved(path.name).save(path) for name in ("plain", "policy", "pacing")},
    "report.json": lambda path: saved("plain").to_json(path),
    "report.html": lambda path: saved("neighbours").to_html(path),
    "vectors": lambda path: saved("plain").export(path),
    "parts": lambda path: saved("neighbours").recommend_to(path),
    "checkpoint": lambda path: Checkpoint(path).write(Standing(latest={"weights": np.ones(99)})),
}


def contents(folder):
    return {path: (path.stat().st_ino, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


@contextmanager
def room_for(size):
    """The system refuses any byte of a file beyond `size`, as a full disk would."""
    resource = pytest.importorskip("resource")
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def failing_sync(monkeypatch, error, after):
    left = iter(range(after))

    def sync(_):
        if next(left, None) is None:
            raise error

    monkeypatch.setattr(os, "fsync", sync)


@pytest.mark.parametrize("name", WRITERS)
def test_a_full_disk_or_an_interruption_changes_nothing(name, tmp_path, monkeypatch):
    WRITERS[name](tmp_path / name)
    before = contents(tmp_path)
    with pytest.raises(rc.InputError, match=r"Cannot write .*: file too large\. Choose"), room_for(200):
        WRITERS[name](tmp_path / name)
    assert contents(tmp_path) == before
    failing_sync(monkeypatch, KeyboardInterrupt, after=len(before) - 1)  # in the last of its files
    with pytest.raises(KeyboardInterrupt):
        WRITERS[name](tmp_path / name)
    assert contents(tmp_path) == before


def test_a_full_disk_is_named_as_the_cause(tmp_path, monkeypatch):
    failing_sync(monkeypatch, OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)), after=0)
    with pytest.raises(rc.InputError, match="Free some space"):
        write_table(TABLE, tmp_path / "t.csv")


def test_a_file_that_failed_is_left_out_of_a_set_that_goes_on(tmp_path):
    with together():
        with pytest.raises(RuntimeError), replacing(tmp_path / "failed"):
            raise RuntimeError
        write_table(TABLE, tmp_path / "t.csv")
        assert not (tmp_path / "t.csv").exists()
    assert [path.name for path in tmp_path.iterdir()] == ["t.csv"]


def test_a_process_that_dies_leaves_only_hidden_drafts(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text("old")
    script = (
        "import os; from recausal.data.files import replacing, together\n"
        "with together():\n"
        "    with replacing('a') as draft: draft.write_text('new')\n"
        "    with replacing('b') as draft: draft.write_text('ne'); os._exit(9)\n"
    )
    assert subprocess.run([sys.executable, "-c", script], cwd=tmp_path).returncode == 9
    assert {path.name: path.read_text() for path in tmp_path.glob("[!.]*")} == {"a": "old", "b": "old"}


def test_a_cache_of_replies_that_ran_out_of_room_keeps_the_earlier_ones(tmp_path):
    cache = Cache(path := tmp_path / "replies.jsonl", "model")
    cache.add("first", 0, "kept")
    with pytest.raises(rc.InputError, match="Cannot write"), room_for(path.stat().st_size + 9):
        cache.add("second", 0, "cut")
    Cache(path, "model").add("third", 0, "kept")
    assert Cache(path, "model").replies == {("first", 0): "kept", ("third", 0): "kept"}

"""Compiled kernels are kept between runs, and a cache in any state never gives a wrong answer."""

import errno
import runpy
import sys
from types import ModuleType

import numba
import pytest
from numba.core.caching import IndexDataCacheFile

from recausal.models.kernels import caching


@pytest.fixture
def fresh(tmp_path, monkeypatch):
    """Gives one kernel as a new process would find it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setitem(sys.modules, "doubling", ModuleType("doubling"))
    source = tmp_path / "doubling.py"
    source.write_text(
        "from recausal.models.kernels.simd import kernel\n@kernel\ndef twice(x): return 2 * x\n"
    )
    return lambda: runpy.run_path(str(source), run_name="doubling")["twice"]


def was_kept(twice):
    assert twice(2) == 4
    return bool(twice.stats.cache_hits)


def test_a_kernel_is_compiled_once_until_the_packs_change(fresh, tmp_path, monkeypatch):
    assert [was_kept(fresh()) for _ in range(2)] == [False, True]
    (tmp_path / "simd.py").write_text("# after an upgrade")
    monkeypatch.setattr(caching, "_PACKS", tmp_path / "simd.py")
    assert not was_kept(fresh())


def test_workers_that_compile_at_once_keep_their_signatures_apart(fresh, monkeypatch):
    write = IndexDataCacheFile._save_index

    def overtaken(files, overloads):
        """Another worker files its version after this one has read the index."""
        if overloads:
            monkeypatch.setattr(IndexDataCacheFile, "_save_index", write)
            assert fresh()(0.25) == 0.5
        write(files, overloads)

    monkeypatch.setattr(IndexDataCacheFile, "_save_index", overtaken)
    assert not was_kept(fresh())
    later = fresh()
    assert (later(0.25), later(3), len(later.stats.cache_hits)) == (0.5, 6, 2)


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_entry_is_replaced(fresh, tmp_path, ending):
    was_kept(fresh())
    (entry,) = tmp_path.rglob(f"*.{ending}")
    entry.write_bytes(entry.read_bytes()[:9])
    assert [was_kept(fresh()) for _ in range(2)] == [False, True]


def test_a_full_disk_costs_only_the_compiling(fresh, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", full)
    assert [was_kept(fresh()) for _ in range(2)] == [False, False]


def test_so_does_having_nowhere_to_write(fresh, monkeypatch):
    def refused(*_, **__):
        raise PermissionError

    monkeypatch.setattr("os.makedirs", refused)
    assert [was_kept(fresh()) for _ in range(2)] == [False, False]

"""Keeps kernels' machine code between runs, more carefully than Numba does alone.

Numba numbers a function's compiled versions in one unlocked index, so workers that compile at once can file
one version under another's signature. It notices a change to the function's own file only, so an upgrade
can leave old code in use. And a full disk or a damaged entry stops the program.
"""

import sys
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from hashlib import sha256
from inspect import getfile
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import IndexDataCacheFile

from recausal.models.factors import LANES

# A kernel may call those of its own file and the packs' operations, and nothing else of ours.
_PACKS = Path(__file__).with_name("simd.py")
_VERSIONS = sys.implementation.cache_tag, numba.__version__


def keep_compiled(compiled: Any) -> None:
    # With a read-only install and no home folder, every process compiles.
    with suppress(RuntimeError, OSError):
        compiled.enable_caching()
        # A private name. Should Numba drop it, this does nothing and Numba's own files serve.
        compiled._cache._cache_file = _Entries(compiled.stats.cache_path, compiled.py_func)


class _Entries:
    """One function's compiled versions, each with an index of its own, named after all that went into it."""

    def __init__(self, folder: str, function: Callable[..., Any]) -> None:
        source = Path(getfile(function))
        self._folder, self._name = folder, f"{source.stem}.{function.__name__}"
        self._code = _digest(source), _digest(_PACKS), LANES

    def load(self, key: Any) -> Any:
        try:
            return self._entry(key).load(key)
        except Exception:  # whatever is wrong with the entry, compiling replaces it
            return None

    def save(self, key: Any, data: Any) -> None:
        entry = self._entry(key)
        with suppress(OSError):
            entry.flush()
            entry.save(key, data)

    def _entry(self, key: Any) -> Any:
        digest = sha256(repr((key, self._code, _VERSIONS)).encode()).hexdigest()[:20]
        return IndexDataCacheFile(self._folder, f"{self._name}-{digest}", self._code)


@cache
def _digest(path: Path) -> str:
    return sha256(path.read_bytes()).hexdigest()

"""Who competes, with which budget, and where."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from recausal.data.files import check_output
from recausal.errors import InputError
from recausal.training.folds import SLICES

_MOST_SEEDS = 1000


@dataclass(frozen=True)
class Terms:
    """`run` explains each."""

    methods: Sequence[Any] | None = None
    backbones: Sequence[Any] | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    trials: int = 20
    folds: int = 3
    out: str | PathLike[str] | None = None
    ray: str | None = None
    threads: int | None = None
    progress: bool = True

    def __post_init__(self) -> None:
        _require_count("trials", self.trials, 10_000)
        _require_count("folds", self.folds, SLICES)
        _require_count("threads", 1 if self.threads is None else self.threads, 10_000)
        if not isinstance(self.settings, Mapping):
            raise InputError(f'settings must be a dict, such as {{"factors": 32}}, not {self.settings!r}.')
        if self.out is not None:
            check_output(Path(self.out, "trials", "probe"))


def seed_range(seeds: int, first: int = 0) -> range:
    _require_count("seeds", seeds, _MOST_SEEDS)
    if not (isinstance(first, Integral) and first >= 0):
        raise InputError(f"seed must be a whole number from 0, not {first!r}.")
    return range(first, first + seeds)


def _require_count(name: str, value: Any, most: int) -> None:
    if not (isinstance(value, Integral) and 1 <= int(value) <= most):
        raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}.")


def several(given: Any) -> list[Any]:
    """One number or model counts as a list of one, and text as the names between its commas."""
    if given is None:
        return []
    if isinstance(given, str):
        return [name.strip() for name in given.split(",")]
    return list(given) if isinstance(given, Iterable) and not isinstance(given, Mapping) else [given]

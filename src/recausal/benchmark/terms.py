"""Who competes, with which budget, and where."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from recausal.data.files import check_output
from recausal.errors import InputError, whole_number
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
        whole_number("trials", self.trials, 1, 10_000)
        whole_number("folds", self.folds, 1, SLICES)
        whole_number("threads", 1 if self.threads is None else self.threads, 1, 10_000)
        if not isinstance(self.settings, Mapping):
            raise InputError(f'settings must be a dict, such as {{"factors": 32}}, not {self.settings!r}.')
        if self.out is not None:
            check_output(Path(self.out, "trials", "probe"))


def seed_range(seeds: int, first: int = 0) -> range:
    whole_number("seeds", seeds, 1, _MOST_SEEDS)
    whole_number("seed", first)
    return range(first, first + seeds)


def several(given: Any) -> list[Any]:
    """One number or model counts as a list of one, and text as the names between its commas."""
    if given is None:
        return []
    if isinstance(given, str):
        return [name.strip() for name in given.split(",")]
    return list(given) if isinstance(given, Iterable) and not isinstance(given, Mapping) else [given]

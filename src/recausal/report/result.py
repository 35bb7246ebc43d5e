"""The base of everything that a command answers with."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from datetime import date
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel

from recausal.report.blocks import Block, Heading, Text
from recausal.stats.estimate import Estimate


class Result(ABC):
    """A subclass says what it found; printing, notebooks, JSON and HTML follow from that."""

    @property
    @abstractmethod
    def title(self) -> str: ...

    @abstractmethod
    def conclusion(self) -> str:
        """The finding in plain words. It leads every rendering."""

    @abstractmethod
    def blocks(self) -> list[Block]:
        """The evidence, in reading order."""

    @abstractmethod
    def to_frame(self) -> Any:
        """The main table."""

    @abstractmethod
    def to_dict(self) -> dict[str, Any]:
        """What `to_json` writes. It may hold estimates and NumPy values."""

    def to_json(self, path: str | PathLike[str] | None = None) -> str:
        """Strict JSON, with null for any number that is not finite. Also written to `path`, if given."""
        content = _plain({"conclusion": self.conclusion(), **self.to_dict()})
        return written(json.dumps(content, indent=2, allow_nan=False), path)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """One page that works offline. Also written to `path`, if given."""
        return written(self._html(whole_page=True), path)

    def _repr_html_(self) -> str:
        return self._html(whole_page=False)

    def _html(self, *, whole_page: bool) -> str:
        from recausal.report.html import render_html  # loads Matplotlib

        return render_html(self.title, self.conclusion(), self.blocks(), whole_page=whole_page)

    def __str__(self) -> str:
        from recausal.report.terminal import render_text

        return render_text([Heading(self.title), Text(self.conclusion()), *self.blocks()])

    def __repr__(self) -> str:
        return str(self)


def estimates_frame(key: str, estimates: Mapping[str, Estimate]) -> Any:
    """One row for each estimate: its name under `key`, then value, low, high and reason."""
    import polars as pl

    schema = {key: pl.String, **dict.fromkeys(["value", "low", "high"], pl.Float64), "reason": pl.String}
    return pl.DataFrame([{key: name, **each.to_dict()} for name, each in estimates.items()], schema)


def _plain(value: Any) -> Any:
    match value:
        case BaseModel():
            return _plain(value.model_dump())
        case np.ndarray() | np.generic():
            return _plain(value.tolist())
        case Mapping():
            return {str(key): _plain(inner) for key, inner in value.items()}
        case list() | tuple():
            return [_plain(inner) for inner in value]
        case float() if not math.isfinite(value):
            return None
        case PathLike() | date():
            return str(value)
    return value


def written(text: str, path: str | PathLike[str] | None) -> str:
    if path is not None:
        from recausal.data.files import replacing

        with replacing(Path(path)) as temporary:
            temporary.write_text(text + "\n", encoding="utf-8")
    return text

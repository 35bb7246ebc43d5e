"""What is given to be judged: models, their paths, or tables of their scores."""

from __future__ import annotations

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

from recausal.errors import InputError

if TYPE_CHECKING:
    from recausal.models.recommender import Recommender


def named_sources(sources: Any) -> dict[str, Any]:
    """Files are called by their names, and anything else by its place."""
    if len(sources) < 2:
        raise InputError("A comparison needs at least two models. Give one alone without a list or dict.")
    if isinstance(sources, Mapping):
        return {str(name): source for name, source in sources.items()}
    places = [f"model {at + 1}" for at in range(len(sources))]
    paths = [
        str(each) if isinstance(each, str | PathLike) else place
        for each, place in zip(sources, places, strict=True)
    ]
    names = next(
        each for each in ([Path(path).name for path in paths], paths, places) if len(set(each)) == len(each)
    )
    return dict(zip(names, sources, strict=True))


def as_model(source: Any) -> Recommender | None:
    if isinstance(source, str | PathLike):
        from recausal.models.container import is_model_file

        if not is_model_file(source):
            return None
        from recausal.models.recommender import load

        return load(source)
    return source if hasattr(type(source), "score_catalogue") else None

"""A benchmark written down as TOML. The file names data and methods; it cannot run code."""

import tomllib
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from recausal.data.files import decode, read_bytes
from recausal.errors import InputError, suggestion

_PATHS = ("random", "user_features", "item_features", "test", "folder", "out")
Value = bool | int | float | str | list[str]


class _Study(BaseModel):
    """The arguments of `run`, less those that belong to a machine and not to the study."""

    model_config = ConfigDict(extra="forbid", strict=True)

    data: str | None = None
    folder: str | None = None
    random: str | None = None
    user_features: str | None = None
    item_features: str | None = None
    test: str | None = None
    protocol: str | None = None
    methods: list[str | dict[str, Value]] | None = None
    backbones: list[str] | None = None
    settings: dict[str, Value] | None = None
    metrics: list[str] | None = None
    positive: float | None = None
    correct: str | None = None
    seeds: int | None = None
    trials: int | None = None
    folds: int | None = None
    out: str | None = None
    kind: str | None = None
    columns: list[str] | None = None
    user: str | None = None
    item: str | None = None
    outcome: str | None = None
    time: str | None = None
    position: str | None = None
    exposure: str | None = None
    propensity: str | None = None
    conversion: str | None = None
    treated: str | None = None
    context: str | None = None
    duration: str | None = None
    watch_time: str | None = None
    unfair: str | None = None


def read_study(path: Path) -> dict[str, Any]:
    """Arguments for `run`. Paths in the file start from its folder."""
    try:
        content = tomllib.loads(decode(read_bytes(path), path.name).removeprefix("\ufeff"))
        study = _Study(**{key.replace("-", "_"): value for key, value in content.items()})
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path.name} is not valid TOML: {error}.") from None
    except ValidationError as error:
        fault = error.errors()[0]
        key = str(fault["loc"][0])
        if fault["type"] == "extra_forbidden":
            raise InputError(
                f"{path.name}: there is no key {key!r}. {suggestion(key, _Study.model_fields)}"
            ) from None
        raise InputError(f"{path.name}: {key!r} cannot be {fault['input']!r}. {fault['msg']}.") from None
    arguments = study.model_dump(exclude_none=True)
    for key in (*_PATHS, *(() if study.folder else ("data",))):
        if key in arguments:
            arguments[key] = path.parent / Path(arguments[key]).expanduser()
    return arguments

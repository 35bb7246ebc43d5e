"""The file of a model or a policy: safetensors arrays with JSON metadata. Nothing in it is code."""

import json
import zlib
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from safetensors import SafetensorError, safe_open

from recausal.errors import InputError
from recausal.models.array_files import write_arrays

FORMAT = 1
_KEY = "recausal"
_USED_BY = {
    "recommender": "`recommend` and `predict`",
    "policy": "`incentives`",
    "pacing": "`cirs --pacing`",
    "trial": "`benchmark`",
}
_MADE_BY = {
    "recommender": "`train`",
    "policy": "`incentives fit`",
    "pacing": "`cirs --out`",
    "trial": "`benchmark`",
}

Arrays = dict[str, np.ndarray]
Saved = TypeVar("Saved")


def is_model_file(path: str | PathLike[str]) -> bool:
    """Whether a file begins like a model, even if the rest is damaged."""
    if not Path(path).is_file():
        return False
    with Path(path).open("rb") as file:
        return file.read(24)[8:] == b'{"__metadata__":'


def write_content(kind: str, body: dict[str, Any], arrays: Arrays, path: str | PathLike[str]) -> None:
    arrays = {name: np.ascontiguousarray(array) for name, array in arrays.items()}
    content = {"format": FORMAT, "content": kind, "checksum": _checksum(body, arrays), "body": body}
    write_arrays(arrays, {_KEY: json.dumps(content)}, path)


def read_content(
    path: str | PathLike[str], builders: Mapping[str, Callable[[dict[str, Any], Arrays], Saved]]
) -> Saved:
    """What the builder for the file's kind makes of it. A builder checks it with `require`."""
    if not Path(path).is_file():
        raise InputError(f"{path}: there is no such model file. {_MADE_BY[next(iter(builders))]} makes one.")
    try:
        with safe_open(path, framework="numpy") as file:
            content = json.loads((file.metadata() or {})[_KEY])
            if content["format"] > FORMAT:
                raise InputError(
                    f"{path} has model format {content['format']}, which is newer than this version reads "
                    f"(up to {FORMAT}). Upgrade recausal."
                )
            if (kind := content["content"]) not in builders:
                raise InputError(f"{path} holds a {kind}, which is for {_USED_BY[kind]}. Give another file.")
            arrays = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        # Only PyTorch takes half precision and complex numbers.
        require(all(name.startswith("network.") or arrays[name].dtype.char not in "eFD" for name in arrays))
        require(content["checksum"] == _checksum(content["body"], arrays))
        return builders[kind](content["body"], arrays)
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error}.") from None
    except (
        SafetensorError,
        LookupError,
        ArithmeticError,
        TypeError,
        ValueError,
        AttributeError,
        RecursionError,
    ):
        raise InputError(
            f"{path} is not a recausal model, or is damaged or cut short. Copy it again, or train the "
            "model again."
        ) from None


def require(condition: object) -> None:
    if not condition:
        raise ValueError("a part of the file does not fit the rest")


def _checksum(body: dict[str, Any], arrays: Arrays) -> int:
    checksum = zlib.crc32(json.dumps(body).encode())
    for name in sorted(arrays):
        checksum = zlib.crc32(arrays[name].data, checksum)
    return checksum

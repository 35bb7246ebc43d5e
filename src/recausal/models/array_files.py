"""Named arrays in one safetensors file."""

from collections.abc import Mapping
from os import PathLike

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import save_file

from recausal.data.files import replacing
from recausal.errors import InputError


def write_arrays(arrays: dict[str, np.ndarray], metadata: dict[str, str], path: str | PathLike[str]) -> None:
    try:
        with replacing(path) as draft:
            save_file(arrays, draft, metadata)
    except SafetensorError as error:
        raise InputError(
            f"Cannot write {path}: {error}. Its description may take 100 MB; use fewer feature columns."
        ) from None


def prefixed(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    return {f"{prefix}.{name}": array for name, array in arrays.items()}


def under(prefix: str, arrays: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    start = f"{prefix}."
    return {name.removeprefix(start): array for name, array in arrays.items() if name.startswith(start)}

"""For settings that name columns of a feature table."""

from collections.abc import Sequence

import numpy as np

from recausal.data.tables import fold
from recausal.errors import InputError, suggestion


def names_in(setting: str) -> list[str]:
    return [name.strip() for name in setting.split(",") if name.strip()]


def features_of(name: str, sources: Sequence[str], setting: str, side: str) -> np.ndarray:
    """The features that come from the column `name`. `sources` has each feature's column."""
    if not len(found := np.flatnonzero([fold(each) == fold(name) for each in sources])):
        raise InputError(
            f"{setting} names {name!r}, which is no usable column of the {side} features. "
            f"{suggestion(name, dict.fromkeys(sources))}"
        )
    return found

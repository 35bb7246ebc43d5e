"""The categories of items: each level of a category or tag column of their features, and each 0/1 column."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from recausal.data.encoding import FeatureEncoder, Levels
from recausal.data.roles import listed
from recausal.data.tables import fold
from recausal.errors import InputError, suggestion


def category_features(encoder: FeatureEncoder) -> np.ndarray:
    """Their places among the encoded features. The mark of a gap is 0 or 1 too, but is no category."""
    return np.flatnonzero(
        [
            isinstance(column, Levels) or (column.scale is None and not at)
            for column in encoder.columns
            for at in range(len(column.names))
        ]
    )


@dataclass(frozen=True, eq=False)
class Categories:
    names: list[str]
    """Such as "shelf=coats", or a 0/1 column's name."""
    columns: list[str]
    membership: Any
    """Items x categories, as a SciPy CSR array."""
    features: np.ndarray
    """Each one's place among the encoded features."""

    @classmethod
    def of(cls, encoder: FeatureEncoder, matrix: Any) -> "Categories":
        if not len(kept := category_features(encoder)):
            raise InputError("The item features have no categories. Add a column of them, or of tags.")
        names, sources = encoder.names, encoder.sources
        return cls([names[at] for at in kept], [sources[at] for at in kept], matrix[:, kept], kept)

    def find(self, text: str) -> int:
        """From "shelf=coats", or "coats" if only one column has that."""
        text = re.sub(r"((?:^|=)\s*-?\d+)\.0+$", r"\1", str(text).strip())  # 3.0 is level 3, and not 30
        column, _, level = text.partition("=")
        if fold(level) in ("1", "true", "yes") and fold(column) in map(fold, self.names):  # a 0/1 column
            text = column
        levels = [name.removeprefix(f"{own}=") for name, own in zip(self.names, self.columns, strict=True)]
        for spelled in (lambda name: name.strip().casefold(), fold):  # "c++" must not be taken for "c#".
            matches = [
                at
                for at, (own, name) in enumerate(zip(self.columns, levels, strict=True))
                if spelled(name) == spelled(text)
                or (fold(own), spelled(name)) == (fold(column), spelled(level))
            ]
            if len(matches) > 1:
                raise InputError(
                    f"{text!r} could be any of {listed([self.names[at] for at in matches])}. Name one."
                )
            if matches:
                return matches[0]
        raise InputError(
            f"There is no category {text!r}. {suggestion(text.lower(), self.names if level else levels)}"
        )

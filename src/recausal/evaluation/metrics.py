"""The metrics and how they are spelt."""

import re
from dataclasses import dataclass

from recausal.errors import InputError, suggestion

TOP_K = ("ndcg", "recall", "precision")
ERRORS = ("rmse", "mae")
_LABELS = {
    "auc": "AUC",
    "uauc": "per-user AUC",
    "ndcg": "nDCG",
    "recall": "recall",
    "precision": "precision",
    "rmse": "RMSE",
    "mae": "MAE",
}
_ALIASES = {"userauc": "uauc", "peruserauc": "uauc", "gauc": "uauc", "rocauc": "auc"}


@dataclass(frozen=True)
class Metric:
    """A family such as `ndcg`, and the length of the list for those that judge its top."""

    family: str
    k: int = 0

    @classmethod
    def parse(cls, name: str) -> "Metric":
        family, at, depth = re.sub(r"\s", "", str(name).lower()).partition("@")
        family = re.sub("[_-]", "", family)
        family = _ALIASES.get(family, family)
        if family not in _LABELS:
            known = [f"{each}@{depth or 10}" if each in TOP_K else each for each in _LABELS]
            raise InputError(f"There is no metric {name!r}. {suggestion(str(name).lower(), known)}")
        if family not in TOP_K:
            if at:
                raise InputError(f"The metric {name!r} has no cut-off. Write {family!r}.")
            return cls(family)
        if not re.fullmatch("[0-9]{1,9}", depth) or int(depth) < 1:
            raise InputError(f"The metric {name!r} needs a list length of 1 or more, as in '{family}@10'.")
        return cls(family, int(depth))

    @property
    def label(self) -> str:
        """The name as it is written in prose."""
        return str(self).replace(self.family, _LABELS[self.family])

    def __str__(self) -> str:
        return f"{self.family}@{self.k}" if self.k else self.family

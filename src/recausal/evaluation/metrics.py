"""The metrics and how they are spelt."""

import math
import re
from dataclasses import dataclass

import numpy as np

from recausal.errors import InputError, suggestion

TOP_K = ("ndcg", "recall", "precision", "dcg")
ERRORS = ("rmse", "mae")
SPREAD = ("coverage", "gini")
UPLIFT = ("cp", "cdcg", "car", "uplift", "uplift-snips")
OF_LISTS = ("categories", "majority", "target", "isolation", "distance")  # whatever the test's outcomes
BUBBLES = (*OF_LISTS, "w-ndcg")
CORRECTABLE = ("dcg", "precision", "recall", *ERRORS, "calibration")  # made of sums over pairs
_CUT = (*TOP_K, *SPREAD, *BUBBLES, "cp", "uplift", "uplift-snips")
_LABELS = {
    "auc": "AUC",
    "uauc": "per-user AUC",
    "ndcg": "nDCG",
    "recall": "recall",
    "precision": "precision",
    "rmse": "RMSE",
    "mae": "MAE",
    "dcg": "DCG",
    "calibration": "calibration error",
    "coverage": "coverage",
    "gini": "Gini",
    "categories": "categories",
    "majority": "majority share",
    "target": "target share",
    "isolation": "isolation",
    "distance": "group distance",
    "w-ndcg": "W-nDCG",
    "cp": "CP",
    "cdcg": "CDCG",
    "car": "CAR",
    "uplift": "Uplift",
    "uplift-snips": "UpliftSNIPS",
}
_ALIASES = {"userauc": "uauc", "peruserauc": "uauc", "gauc": "uauc", "rocauc": "auc"}
_ALIASES |= {"upliftsnips": "uplift-snips", "ece": "calibration"}
_ALIASES |= {"wndcg": "w-ndcg", "mcd": "majority", "tcd": "target", "diseuc": "distance"}
_ALIASES |= {"categorycoverage": "categories"}


def spellings(depth: str) -> list[str]:
    """Every metric's name, with this list length where it takes one."""
    return [f"{each}@{depth}" if each in _CUT else each for each in _LABELS]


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
            known = spellings(depth or "10")
            raise InputError(f"There is no metric {name!r}. {suggestion(str(name).lower(), known)}")
        if family not in _CUT and not (at and family == "cdcg"):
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

    @property
    def lower_is_better(self) -> bool:
        return self.predicts or self.family in ("gini", "car", "majority", "isolation", "distance")

    @property
    def predicts(self) -> bool:
        """Whether it takes scores for predictions of the outcome."""
        return self.family in (*ERRORS, "calibration")

    @property
    def needs_positives(self) -> bool:
        return self.family in (*TOP_K, "auc", "uauc", "w-ndcg")

    @property
    def bounds(self) -> tuple[float, float]:
        if self.family == "dcg":
            summed = min(self.k, 10_000)  # no later place is worth more than the last of these
            worth = 1 / np.log2(np.arange(summed) + 2)
            return 0, float(worth.sum() + (self.k - summed) * worth[-1])
        if self.family in UPLIFT:
            return -math.inf, math.inf
        if self.family == "distance":
            return -math.sqrt(2), math.sqrt(2)
        return 0, math.inf if self.predicts or self.family == "categories" else 1

    def __str__(self) -> str:
        return f"{self.family}@{self.k}" if self.k else self.family

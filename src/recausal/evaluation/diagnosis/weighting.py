"""The inverse-propensity weights that `train` would give the log's rows."""

from dataclasses import dataclass

import numpy as np

from recausal.data.roles import EXPOSURE, PROPENSITY
from recausal.evaluation.diagnosis.case import Case
from recausal.propensity.weights import Propensities, PropensityModel


@dataclass(frozen=True)
class Weighting:
    weight: np.ndarray
    """It is 0 on a pair's further rows, where the probability is that of the pair."""
    model: PropensityModel
    per_round: bool
    """Whether the probabilities are of an item in a slot, not of a pair being in the log."""
    name: str

    @classmethod
    def of(cls, case: Case, propensities: Propensities, model: PropensityModel) -> "Weighting":
        log = case.log
        chance = propensities.of(model, slice(None), case.random.outcome if case.random else None)
        # Beside a still larger weight, the others' sum of squares would be lost to rounding.
        weight = 1 / np.maximum(chance, max(1e-7 * chance.mean(), 1e-50))
        if model != "logged":
            return cls(weight * case.opens_pair, model, False, f"estimated propensities ({model} model)")
        per_round = log.exposure is None
        if per_round and log.kind == "ratings":
            # People call either probability a propensity. Take the reading that the weights are nearer to.
            per_round = weight.sum() / len(log.items) > np.sqrt(len(log) * len(log.users))
        name = f"probabilities in {log.roles.get(EXPOSURE) or log.roles[PROPENSITY]!r}"
        return cls(weight if per_round else weight * case.opens_pair, model, bool(per_round), name)


def weighted_method(case: Case) -> list[str]:
    """The options of the sturdiest weighting method that this kind of log allows."""
    return ["--method", "ips" if case.log.kind == "events" else "dr"]

"""Which estimators a log and two policies allow, and which of them to recommend."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from recausal.data.roles import option
from recausal.evaluation.policies.categories import category_weights
from recausal.evaluation.policies.crossfit import Predictions, fitted_predictions, given_predictions
from recausal.evaluation.policies.estimators import TAMERS, Mean, Sample, biased
from recausal.evaluation.policies.overlap import measure_overlap
from recausal.evaluation.policies.policy import Policy
from recausal.evaluation.policies.rounds import Rounds
from recausal.evaluation.policies.wide import read_wide
from recausal.stats.estimate import Estimate

_CLEARLY_NARROWER = 0.95


@dataclass(eq=False)
class Study:
    rounds: Rounds
    target: Policy
    logger: Policy
    weight: np.ndarray
    reward: np.ndarray
    click_model: str
    reward_model: Any
    propensity_model: Any
    category: Any
    seed: int

    def __post_init__(self) -> None:
        self.thresholds: dict[str, float] = {}
        self._unbiased: dict[str, tuple[Mean, Estimate]] = {}
        never_logged, choices = None, self.target.choices
        if choices is not None:
            new = self.rounds.items.rows(choices.items.ids()) < 0
            everywhere = np.zeros(len(self.rounds), np.int32)
            never_logged = float(choices.mass(new - 1, everywhere).mean()) if new.any() else 0.0
        self.sample = self._sample(self.weight, never_logged)
        overlap = self.sample.overlap
        even = max(overlap.largest_weight - 1, 1 - overlap.least_weight) < 1e-9
        self.same = even and self.click_model != "position"  # That model rescales the rewards too.

    def estimate(self, name: str) -> Estimate:
        if reason := self._lacking(name):
            return Estimate.cannot_tell(reason)
        if name == "mips":
            return self._marginalised()
        if reason := self.sample.overlap.obstacle:
            return Estimate.cannot_tell(reason)
        if name == "dm":
            value = float(self._predictions.target.mean())
        elif name in TAMERS:
            value, self.thresholds[name] = self.sample.tamed(name, self._predictions)
        else:  # Replay keeps each row with the target's probability, which on a uniform log is SNIPS.
            return self._mean("snips" if name == "replay" else name)[1]
        return biased(value, self._mean("dr")[1], self.rounds.bounds)

    def recommend(self, estimates: dict[str, Estimate]) -> tuple[str | None, str]:
        """One of `estimates` whose interval needs no assumption about rewards, and why."""
        widths = {
            name: found.high - found.low
            for name in ("snips", "dr", "ips")
            if (found := estimates.get(name)) is not None and found.low is not None and found.high is not None
        }
        if not widths:
            asked = f"only snips, dr and ips are ever recommended; add one to {option('estimators')}"
            return None, self.sample.overlap.obstacle or asked
        if "dr" not in widths or "snips" not in widths:
            name = next(iter(widths))
            return name, "it needs no model of the reward" if name != "dr" else "it is unbiased"
        if self.logger.doubt:
            return "dr", "its reward model can make up for errors in the estimated propensities"
        if widths["dr"] < _CLEARLY_NARROWER * widths["snips"]:
            narrower = 1 - widths["dr"] / widths["snips"]
            return "dr", f"its reward model narrows the interval by {narrower:.0%} and adds no bias"
        return "snips", "it needs no model of the reward, and the model does not narrow the interval"

    def gain(self, name: str) -> Estimate:
        if self.same:
            return Estimate(value=0, low=0, high=0)
        return self.sample.gain(self._mean(name)[0], self.rounds.reward)

    def logged(self) -> Estimate:
        """What the logging policy earned."""
        sample = self._sample(np.ones(len(self.rounds)), reward=self.rounds.reward)
        return _plain(sample)

    def _lacking(self, name: str) -> str | None:
        """What the estimator needs and was not given."""
        if name in ("ips", "snips"):
            return None
        if self.click_model != "slot":
            return f"not offered under the {self.click_model} click model"
        if name == "replay":
            return "needs a uniformly random log" if np.ptp(self.logger.chosen) > 1e-9 else None
        if self.target.choices is None:
            return "needs the target's probability of every item"
        return f"needs {option('category')}" if name == "mips" and self.category is None else None

    def _mean(self, name: str) -> tuple[Mean, Estimate]:
        if name not in self._unbiased:
            mean = self.sample.dr(self._predictions) if name == "dr" else getattr(self.sample, name)()
            self._unbiased[name] = mean, self.sample.estimate(mean)
        return self._unbiased[name]

    @cached_property
    def _predictions(self) -> Predictions:
        rounds, choices, model = self.rounds, self.target.choices, self.reward_model
        assert choices is not None
        if isinstance(model, str | np.ndarray):
            wide = read_wide(rounds, model, "reward_model")
            rounds.notes.append(f"Predicted rewards are {wide.name}. They must not be fitted to this log.")
            return given_predictions(rounds, wide, choices)
        kind = "a ridge regression" if model is None else type(model).__name__
        inputs = ", ".join(
            ["the item", *["the position"] * bool(rounds.slot.any()), *map(repr, rounds.context)]
        )
        advice = "" if rounds.context else f" Columns in {option('context')} may narrow DR's interval."
        rounds.notes.append(f"The reward model is {kind} on {inputs}, cross-fitted.{advice}")
        return fitted_predictions(rounds, choices, model, self.seed)

    def _marginalised(self) -> Estimate:
        assert self.target.choices is not None
        policies = self.target.choices, self.logger.choices
        weight = category_weights(self.rounds, self.category, *policies, self.propensity_model, self.seed)
        if self.logger.choices is None:
            self.rounds.notes.append("Marginalised IPS is unverified: its propensities are estimated.")
        return _plain(self._sample(weight))

    def _sample(
        self, weight: np.ndarray, never_logged: float | None = None, reward: np.ndarray | None = None
    ) -> Sample:
        rounds, reward = self.rounds, self.reward if reward is None else reward
        overlap = measure_overlap(weight, rounds.cluster, never_logged)
        return Sample(weight, reward, rounds.cluster, rounds.bounds, rounds.max_mean, overlap)


def _plain(sample: Sample) -> Estimate:
    reason = sample.overlap.obstacle
    return Estimate.cannot_tell(reason) if reason else sample.estimate(sample.snips())

"""Tunes one method with Optuna, in rounds that close in on the best settings so far."""

import math
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution

from recausal.errors import Diverged
from recausal.methods.method import Method
from recausal.methods.settings import Among, Settings, Tuned
from recausal.parallel.local import spans
from recausal.training.evidence import Evidence
from recausal.training.validation import Trial, Validation

# A search yields waves of settings, and goes on once it has been told how each did.
Steps = Iterator[tuple["Search", list[Settings]]]
_WAVES = 6  # in a long round


@dataclass
class Search:
    method: Method
    fixed: Mapping[str, Any]
    validation: Validation
    best: Trial | None = None
    best_raw: Trial | None = None  # the best without rescaling
    losses: dict[Settings, float] = field(default_factory=dict)

    @property
    def leader(self) -> Trial:
        assert self.best is not None
        return self.best

    def attempt(self, *values: Mapping[str, Any]) -> Steps:
        """Try each, completed by the fixed settings and the defaults, unless it has been tried."""
        wave = [each for each in dict.fromkeys(map(self._settings, values)) if each not in self.losses]
        if wave:
            yield self, wave

    def record(self, settings: Settings, outcome: Trial | Diverged) -> None:
        if isinstance(outcome, Diverged):
            if self.best is None:  # even the opening settings fail, which are the defaults or the user's
                raise outcome
            self.losses[settings] = math.inf
            return
        trial = replace(outcome, method=self.method, settings=settings)  # and not a worker's copies
        self.losses[settings] = trial.loss
        if self.best is None or trial.loss < self.best.loss:
            self.best = trial
        if self.best_raw is None or trial.raw_loss < self.best_raw.raw_loss:
            self.best_raw = trial

    def explore(self, trials: int, start: Mapping[str, Any], reach: float, seed: int) -> Steps:
        """Try `start` and more around it: its own keys within `reach` of their ranges, the others freely.

        The size of a wave depends on `trials` alone, so the result does not depend on where they run.
        """
        openings = [start, *({**start, **hint} for hint in self.method.hints if not self.losses)][:trials]
        centre = dict(self._settings(start))
        space = {
            name: _distribution(span, centre[name], reach if name in start else 1.0)
            for name, span in search_space(self.method, self.validation.division.evidence).items()
            if name not in self.fixed
        }
        yield from self.attempt(*openings)
        with _quiet():
            # The liar keeps a wave's trials apart. Its default differs between Optuna's versions.
            sampler = optuna.samplers.TPESampler(
                seed=seed, n_startup_trials=trials // 4, multivariate=True, constant_liar=True
            )
            study = optuna.create_study(sampler=sampler)
            for settings in map(self._settings, openings):
                params = {name: _nearest(space[name], getattr(settings, name)) for name in space}
                loss = self.losses[settings]
                study.add_trial(optuna.trial.create_trial(params=params, distributions=space, value=loss))
        for wave in spans(trials - len(openings), 2 * max(trials // (2 * _WAVES), 1)):
            with _quiet():
                asked = [study.ask(space) for _ in range(wave.start, wave.stop)]
            values = [{**start, **_rounded(each.params)} for each in asked]
            yield from self.attempt(*values)
            with _quiet():
                for each, own in zip(asked, values, strict=True):
                    study.tell(each, self.losses[self._settings(own)])

    def _settings(self, values: Mapping[str, Any]) -> Settings:
        return self.method.configured({**values, **self.fixed})


def search_space(method: Method, evidence: Evidence) -> dict[str, Tuned | Among]:
    space = {
        name: mark
        for name, info in method.settings.model_fields.items()
        for mark in info.metadata
        if isinstance(mark, Tuned | Among)
    }
    if evidence.user_matrix is None and evidence.item_matrix is None:
        space = {name: span for name, span in space.items() if not name.startswith("feature_")}
    if "clip" in space and "propensity_model" in method.settings.model_fields and evidence.fits_random:
        # Without a random sample, the hold-out would vote for whichever model weighted it.
        available = evidence.propensities.available()
        space["propensity_model"] = Among(("auto", *available[1 : available.index("naive-bayes") + 1]))
    return space


def _rounded(values: Mapping[str, Any]) -> dict[str, Any]:
    return {
        key: float(f"{value:.3g}") if isinstance(value, float) else value for key, value in values.items()
    }


def _distribution(span: Tuned | Among, centre: Any, reach: float) -> BaseDistribution:
    if isinstance(span, Among):
        return CategoricalDistribution(span.choices if reach >= 0.5 else [centre])
    forward, back = (math.log, math.exp) if span.log else (float, float)
    step = reach * (forward(span.high) - forward(span.low))
    middle = forward(min(max(centre, span.low), span.high))
    low, high = max(span.low, back(middle - step)), min(span.high, back(middle + step))
    if isinstance(centre, int):
        return IntDistribution(round(low), round(high), log=span.log)
    return FloatDistribution(low, high, log=span.log)


def _nearest(distribution: BaseDistribution, value: Any) -> Any:
    if isinstance(distribution, FloatDistribution | IntDistribution):
        return min(max(value, distribution.low), distribution.high)
    assert isinstance(distribution, CategoricalDistribution)
    return value if value in distribution.choices else distribution.choices[0]


@contextmanager
def _quiet() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", optuna.exceptions.ExperimentalWarning)
            yield
    finally:
        optuna.logging.set_verbosity(before)

"""Measure how recommenders treat the groups of a sensitive feature."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recausal.data.features import Features, read_features
from recausal.data.ids import Vocabulary
from recausal.data.roles import ITEM, USER, option
from recausal.data.tables import Table, TableLike, read_table
from recausal.errors import InputError, whole_number
from recausal.evaluation.metrics import Metric
from recausal.evaluation.sources import as_model, named_sources
from recausal.fairness import exposure
from recausal.fairness.checks import FALSE_ALARMS, Check
from recausal.fairness.costs import Costs
from recausal.fairness.flips import Flips, fair_columns
from recausal.fairness.groups import Groups, divide, sensitive_values
from recausal.fairness.lists import ListTable, Source, list_shares, read_categories, top_items
from recausal.fairness.probes import probe_checks
from recausal.fairness.quality import measure_quality, read_metric
from recausal.fairness.result import Fairness
from recausal.models.recommender import Recommender
from recausal.parallel.local import workers


def measure(
    model_or_lists: Recommender | TableLike | Sequence[Any] | Mapping[str, Any],
    test: TableLike | None = None,
    *,
    sensitive: str,
    user_features: TableLike | None = None,
    item_features: TableLike | None = None,
    category: str | Iterable[str] = (),
    fair: str | Iterable[str] = (),
    k: int = 10,
    metric: str | None = None,
    positive: float | None = None,
    among: str | None = None,
    knob: float | Iterable[float] | None = None,
    repeat: bool = False,
    seed: int = 0,
    kind: str | None = None,
    user: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
) -> Any:
    """Gaps between groups of users, the effect of flipping their feature, and how well a probe recovers it.

    Returns a `Fairness`, or `Costs` for a list or dict of recommenders or several values of `knob`.

    Args:
        model_or_lists: A model, the path of its file, or a table of user, item and rank or score.
        test: A log that no model was trained on. Without one, quality is not measured.
        sensitive: A column of `user_features`, the lists, the test, or the features that the model keeps.
        item_features, category: Items' features, and which columns to compare. By default the model's, and
            all that hold categories.
        fair: User features through which the sensitive one may rightly act, as history may.
        k: The length of the lists.
        metric, positive, among, kind, outcome: As for `evaluate`. The default metric is nDCG at `k`.
        knob: Values at which to measure the one model's serving knob.
        repeat: Keep the items that a user already has in a model's lists, so that only its scores are judged.
    """
    k, seed = whole_number("k", k, 1), whole_number("seed", seed)
    if not isinstance(sensitive, str) or not sensitive.strip():
        raise InputError(f"{option('sensitive')} must be the name of one column, not {sensitive!r}.")
    for_test = {"metric": metric, "positive": positive, "among": among, "kind": kind, "outcome": outcome}
    if test is None and (idle := [name for name, value in for_test.items() if value is not None]):
        raise InputError(f"{option(idle[0])} needs a test log. Give one with {option('test')}.")
    judged = read_metric(for_test.pop("metric") or f"ndcg@{k}")  # type: ignore[arg-type]
    sources = _read_sources(model_or_lists, knob, user, item)
    if repeat:
        sources = {name: _repeating(each) for name, each in sources.items()}
    models = [each for each in sources.values() if isinstance(each, Recommender)]
    roles = next(iter(sources.values())).roles

    held_out = None if test is None else read_table(test, "test")
    tables = [] if user_features is None else [read_table(user_features, "user_features")]
    tables += [each.table for each in sources.values() if isinstance(each, ListTable)]
    ids, values = sensitive_values(sensitive, tables, models, held_out, user or roles[USER])
    study = _Study(
        groups=divide(ids, values, [_served_users(each) for each in sources.values()], seed),
        test=held_out,
        metric=judged,
        test_options=for_test | {USER: user, ITEM: item},
        item_features=None
        if item_features is None
        else read_features(item_features, "item", id_column=item or roles[ITEM]),
        categories=_names(category),
        fair=fair_columns(models, _names(fair), sensitive),
        k=k,
        seed=seed,
    )
    with workers():
        results = {name: study.run(each, FALSE_ALARMS / len(sources)) for name, each in sources.items()}
    return Costs(results) if len(results) > 1 else next(iter(results.values()))


def _names(given: str | Iterable[str]) -> list[str]:
    return [str(name).strip() for name in (given.split(",") if isinstance(given, str) else given) if name]


def _read_sources(given: Any, knob: Any, user: str | None, item: str | None) -> dict[str, Source]:
    named = named_sources(given) if isinstance(given, Mapping | list | tuple) else {"lists": given}
    sources: dict[str, Source] = {}
    for name, each in named.items():
        model = as_model(each)
        sources[name] = ListTable.of(read_table(each, name), user, item) if model is None else model
    if knob is None:
        return sources
    only, *others = sources.values()
    if others or not isinstance(only, Recommender):
        raise InputError(f"{option('knob')} turns one model. Give that model alone, or leave it out.")
    values: list[Any] = list(knob) if isinstance(knob, Iterable) and not isinstance(knob, str) else [knob]
    if not (turned := [only.turned(each) for each in values]):
        raise InputError(f"{option('knob')} needs at least one value.")
    return {f"{only.record.knob}={each.knob:g}": each for each in turned}


def _repeating(source: Source) -> Source:
    if isinstance(source, ListTable):
        raise InputError(f"{option('repeat')} cannot change the lists in {source.table.name}. Leave it out.")
    state = source._state
    return Recommender(replace(state, header=state.header.model_copy(update={"repeat": True})))


def _served_users(source: Source) -> Vocabulary:
    if isinstance(source, ListTable):
        return source.users
    return Vocabulary.of(source.users.ids(np.flatnonzero(source._state.personal[:-1])))


@dataclass(frozen=True)
class _Study:
    groups: Groups
    test: Table | None
    metric: Metric
    test_options: Mapping[str, Any]
    item_features: Features | None
    categories: list[str]
    fair: list[str]
    k: int
    seed: int

    def run(self, source: Source, false_alarms: float) -> Fairness:
        """The sections that the inputs allow share `false_alarms` equally, before any is looked at."""
        groups, rng, notes = self.groups, np.random.default_rng(self.seed), list(self.groups.notes)
        users = source.users.rows(groups.users)
        top = top_items(source, users, self.k)
        shares = list_shares(top, len(source.items))
        categories = read_categories(source, self.item_features, self.categories)
        is_model = isinstance(source, Recommender)
        level = false_alarms / (2 + (self.test is not None) + bool(categories.names) + is_model)

        checks: list[Check] = []
        quality, noise, probed = None, dict[str, float](), {"lists": shares.sqrt()}
        if self.test is None:
            notes.append(f"Quality is not measured. Give a test log with {option('test')}.")
        else:
            quality, checks = measure_quality(
                source, self.test, groups, self.metric, level, self.test_options
            )
        checks.append(exposure.item_check(shares, groups, level, rng))
        if categories.names:
            checks.append(exposure.category_check(shares, categories, groups, level, rng))
        if isinstance(source, Recommender):
            flips, noise = Flips(source, users, groups, top, rng).checks(self.fair, level)
            checks += flips
            notes += _model_notes(source)
            if source._state.header.head != "neighbours":
                probed["vectors"] = source._model.users[users].astype(np.float64)
        for name, inputs in probed.items():
            checks += probe_checks(name, inputs, groups.group, level / len(probed), self.seed)
        return Fairness(
            groups.column,
            groups.sizes,
            top.shape[1],
            checks,
            quality,
            exposure.category_shares(shares, categories, groups),
            exposure.tilted_items(shares, source.items, groups),
            noise,
            notes,
        )


def _model_notes(model: Recommender) -> list[str]:
    notes, solution = [], model._state.solution
    if solution.user_feature_base is not None and np.any(solution.user_feature_weights):
        notes.append(
            "This model's feature weights are a regression of its vectors on the features, so its direct and "
            "unfair paths include what the features predict of a history."
        )
    if model.knob is not None and model.record.turned_to is None:
        notes.append(
            f"To plot accuracy against the probes, give values of {model.record.knob} with {option('knob')}."
        )
    if not model._state.header.repeat:
        notes.append(
            "Lists leave out what a user already has, which alone can show the group. "
            f"{option('repeat')} keeps those items."
        )
    return notes

"""Personalised counterfactual fairness: filter each user's vector until it hides what they want protected.

The backbone reads no user features, so an attribute can reach a vector only through the history. Each set of
attributes that somebody protects has its own filter, trained against an adversary. Li et al., SIGIR 2021.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from recausal.data.tables import fold
from recausal.errors import InputError
from recausal.methods.baselines import naive, wmf
from recausal.methods.counterfactual.fair.filters import Filter, fit_filter
from recausal.methods.feature_names import features_of, names_in
from recausal.methods.method import Dial, Method
from recausal.methods.settings import BiasedSettings, EventSettings, GradientSettings, Settings
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.backbones.catalogue import OF_IDS
from recausal.models.factors import Factors, stacked
from recausal.models.guesses import fit_history_guess, informative, summaries
from recausal.models.knobs import Knob
from recausal.models.objective import Rows
from recausal.models.solution import Solution

_MOST_USERS = 20_000  # that the adversary sees
_MOST_FEATURES = 60  # of all sensitive columns together; each costs the vectors a direction


class _Protection(Settings):
    """Nothing here is tuned, since accuracy would always vote for less protection."""

    sensitive: str = ""  # columns of the user features, with commas between
    waivers: str = ""  # as in "gender:shares_gender": a 0/1 column, where 1 gives up that protection
    adversary_weight: Annotated[float, Field(gt=0, le=1e6)] = 10.0
    rounds: Annotated[int, Field(ge=1, le=10_000)] = 40
    restored: Annotated[float, Field(ge=0, le=1)] = 0.0


class PcfSettings(_Protection, BiasedSettings):
    pass


class PcfEventSettings(_Protection, EventSettings):
    pass


def protected_columns(
    settings: _Protection, columns: Mapping[str, list[str]]
) -> list[tuple[np.ndarray, int | None]]:
    """For each sensitive column, its features and the feature that waives it."""
    sources = columns["user"]
    named = {
        fold(name): features_of(name, sources, "sensitive", "user") for name in names_in(settings.sensitive)
    }
    if not named:
        raise InputError(
            "Method 'pcf' needs the setting `sensitive`: the columns of the user features to protect, with "
            f"commas between. Choose from: {', '.join(dict.fromkeys(sources))}."
        )
    if (count := sum(map(len, named.values()))) > _MOST_FEATURES:
        raise InputError(
            f"The sensitive columns have {count} levels, and hiding over {_MOST_FEATURES} would leave "
            "nothing of a user's vector. Merge them into fewer groups."
        )
    waivers = {}
    for pair in names_in(settings.waivers):
        attribute, _, column = (part.strip() for part in pair.partition(":"))
        if fold(attribute) not in named or not column:
            raise InputError(
                f"waivers has {pair!r}. Write a sensitive column, a colon and a 0/1 column, as in "
                "'gender:shares_gender'."
            )
        if len(flag := features_of(column, sources, "waivers", "user")) > 1:
            raise _not_a_flag(column)
        waivers[fold(attribute)] = int(flag[0])
    return [(own, waivers.get(name)) for name, own in named.items()]


def _not_a_flag(column: str) -> InputError:
    return InputError(
        f"The waiver {column!r} must be 0 or 1 in every row. Put 0 for a user who has not said."
    )


def _protects(data: TrainingSet, waiver: int | None) -> np.ndarray:
    if waiver is None:
        return np.ones(data.rows.user_count, bool)
    flags = data.propensities.user_matrix[:, [waiver]].toarray().ravel()
    if not np.isin(flags, (0, 1)).all():
        raise _not_a_flag(data.feature_columns["user"][waiver])
    return flags == 0


def _attributes(features: np.ndarray) -> np.ndarray:
    """A number is joined by its quarters, so that its middle cannot be told from its ends either."""
    quarters = [
        column > cut
        for column in features.T
        if len(np.unique(column)) > 2
        for cut in np.quantile(column, [0.25, 0.5, 0.75])
    ]
    return np.column_stack([features, *quarters]).astype(np.float64)


def _with_fallback(model: Factors, users: np.ndarray, active: np.ndarray) -> Factors:
    return replace(model, users=stacked(np.vstack([users, users[active].mean(axis=0)])))


def fit(backbone: Callable[[TrainingSet, Any], Fit], data: TrainingSet, settings: Any) -> Fit:
    plain = backbone(replace(data, user_features=None), settings).solution
    model, width = plain.factors, plain.rank + 2 * plain.factors.biases
    users, items = model.users[:, :width].astype(np.float64), model.items[:, :width].astype(np.float64)
    rows, outcome = informative(data.rows, data.outcome, data.kind, data.kind != "events")
    active = np.flatnonzero(np.diff(rows.by_user.indptr))
    shown = np.random.default_rng(data.seed).permutation(active)[:_MOST_USERS]
    # A newcomer's vector is guessed from their history, so the adversary is shown such guesses too.
    views = [users[shown], _guessed(_with_fallback(model, users, active), width, rows, outcome, shown)]

    columns = protected_columns(settings, data.feature_columns)
    matrix = data.propensities.user_matrix[shown]
    attributes = [_attributes(matrix[:, own].toarray()) for own, _ in columns]

    def filter_of(subset: np.ndarray) -> Filter:
        hidden = np.hstack([attributes[each] for each in np.flatnonzero(subset)])
        return fit_filter(
            views, items, hidden, weight=settings.adversary_weight, rounds=settings.rounds, seed=data.seed
        )

    strictest = filter_of(np.ones(len(columns), bool))(users)
    protects, filtered = np.column_stack([_protects(data, waiver) for _, waiver in columns]), strictest.copy()
    for subset in np.unique(protects[~protects.all(axis=1)], axis=0):
        who = (protects == subset).all(axis=1)
        filtered[who] = filter_of(subset)(users[who]) if subset.any() else users[who]

    def doubled(vectors: np.ndarray | None) -> np.ndarray | None:
        return None if vectors is None else stacked(vectors[:, :width], vectors[:, :width])

    served = replace(model, users=stacked(filtered, users - filtered), items=stacked(items, items))
    # Newcomers have waived nothing, and any feature of theirs might stand in for a sensitive one.
    unwaived = _with_fallback(served, np.hstack([strictest, users - strictest]), active)
    base = plain.item_feature_base
    if base is None and plain.item_feature_weights is not None:
        base = np.eye(1, width) * model.biases
    solution = Solution(
        served,
        plain.rank + width,
        label_shift=plain.label_shift,
        label_scale=plain.label_scale,
        item_feature_weights=doubled(plain.item_feature_weights),
        item_feature_base=doubled(base),
        history_guess=fit_history_guess(unwaived, 2 * width, rows, outcome),
        knob=Knob.on_users(settings.restored, width, 2 * width),
        epochs=plain.epochs,
    )
    if isinstance(settings, GradientSettings):  # or else they would be guessed by regression
        nothing = stacked(np.zeros((matrix.shape[1], 2 * width)))
        solution = replace(
            solution, user_feature_weights=nothing, user_feature_base=unwaived.users[-1:].copy()
        )
    return Fit(solution)


def _guessed(
    model: Factors, width: int, rows: Rows, outcome: np.ndarray | None, who: np.ndarray
) -> np.ndarray:
    return summaries(model, width, rows, outcome)[who] @ fit_history_guess(model, width, rows, outcome)


PCF = Method(
    "pcf",
    "counterfactual",
    partial(fit, naive.fit),
    PcfSettings,
    idea="Each user's vector is filtered until it hides the features that they want protected.",
    assumes="Whatever a vector reveals of a protected attribute should go, even where the groups' tastes "
    "really differ.",
    reference="Li et al., SIGIR 2021",
    corrects="what vectors reveal of sensitive features",
    fidelity="the backbone is fitted first, by squared loss, and frozen; a filter is a projection, not a "
    "network, and keeps the backbone's scores; the adversary is solved exactly in each turn, on lanes, their "
    "products and random waves; the filter is narrowed until nearest neighbours fail too",
    needs=("user_features",),
    backbones=OF_IDS,
    check=protected_columns,
    guards_features=True,
    # Tuning is offered no value but 0.
    knob=Dial("restored", "how much of what the filters took out is put back", (0,)),
    graph="sensitive feature -> history -> vector -> score; taste -> history",
    hints=naive.NAIVE.hints,
)
PCF_ON_EVENTS = replace(
    PCF,
    fit=partial(fit, wmf.fit),
    settings=PcfEventSettings,
    kinds=("events",),
    target="order",
    hints=wmf.WMF.hints,
)
METHODS = (PCF, PCF_ON_EVENTS)

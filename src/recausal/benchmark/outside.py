"""A model from another library, made to look like a method, so that it is tuned and scored like one."""

import copy
import inspect
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, Protocol

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from pydantic import create_model

from recausal.data.datasets import with_numbers
from recausal.data.features import find_id_column
from recausal.data.ids import Vocabulary
from recausal.data.log import Log
from recausal.data.roles import ITEM, OUTCOME, POSITION, TIME, USER
from recausal.data.tables import TableLike, read_table
from recausal.errors import InputError
from recausal.methods.method import EVERY_KIND, Method
from recausal.methods.settings import Among, Settings, Tuned
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.factors import Factors
from recausal.models.solution import Solution
from recausal.parallel.local import spans

_PAIRS_AT_ONCE = 1 << 20


@dataclass(frozen=True)
class Data:
    """What an outside model is fitted to, as Polars frames.

    `log` has `user` and `item`, then those of `outcome`, `time` and `position` that are known, and the
    column that the goal reads, such as `conversion`. `random` has
    `user`, `item` and `outcome`. A table of features begins with `user` or `item`.
    """

    log: pl.DataFrame
    random: pl.DataFrame | None
    user_features: pl.DataFrame | None
    item_features: pl.DataFrame | None
    kind: str
    seed: int


class Model(Protocol):
    """What a benchmark needs of your own model.

    Two attributes are optional. `space` maps arguments of the class to a `Tuned` range or to `Among` choices,
    which are then tuned. `predicts_outcome = True` says that scores are on the outcome's scale.
    """

    def fit(self, data: Data) -> object: ...

    def predict(self, pairs: pl.DataFrame) -> ArrayLike:
        """A score for each row of `user` and `item`. Some ids are new to the model: NaN passes on those."""


def check_outside(model: Any, settings: Mapping[str, Any]) -> None:
    if not all(callable(getattr(model, name, None)) for name in ("fit", "predict")):
        raise InputError(
            f"{model!r} is neither a method's name nor a model with `fit(data)` and `predict(pairs)`."
        )
    if settings and not inspect.isclass(model):
        raise InputError(f"Settings are arguments of a class. Give {type(model).__name__} itself.")
    _settings_of(model, settings)


def _settings_of(model: Any, fixed: Mapping[str, Any]) -> type[Settings]:
    """An instance is fitted as it is."""
    fields: dict[str, Any] = {}
    for key, span in getattr(model, "space", {}).items() if inspect.isclass(model) else ():
        argument = inspect.signature(model).parameters.get(key)
        if argument is None or argument.default is argument.empty or not isinstance(span, Tuned | Among):
            raise InputError(
                f"{model.__name__}.space[{key!r}] must be a Tuned range or Among choices, "
                "for an argument that has a default."
            )
        if key not in fixed:
            whole = isinstance(span, Tuned) and all(
                type(x) is int for x in (argument.default, span.low, span.high)
            )
            kind = Any if isinstance(span, Among) else int if whole else float
            fields[key] = (
                Annotated[kind, span],
                float(argument.default) if kind is float else argument.default,
            )
    return create_model("OutsideSettings", __base__=Settings, **fields)


def as_method(
    name: str, model: Any, fixed: Mapping[str, Any], features: Mapping[str, TableLike | None], log: Log
) -> Method:
    tables = {role: _features(features[f"{role}_features"], role, log) for role in (USER, ITEM)}
    predicts = getattr(model, "predicts_outcome", False) and log.outcome is not None
    return Method(
        name,
        "outside",
        partial(_fit, model, fixed, tables),
        _settings_of(model, fixed),
        assumes="",
        reference="",
        kinds=EVERY_KIND,
        target="outcome" if predicts else "order",
        backbones=(),
        gated=True,
    )


def _features(source: TableLike | None, role: str, log: Log) -> pl.DataFrame | None:
    """With the ids in the log's type, so that the two join."""
    if source is None:
        return None
    table = read_table(source)
    key, known = find_id_column(table, role, log.roles[role]), log.users if role == USER else log.items
    rows = known.rows(table.ids(key))
    others = with_numbers(table.frame.drop(key, role, strict=False).filter(rows >= 0))
    return pl.DataFrame([known.ids(rows[rows >= 0]).alias(role), *others])


def _fit(
    model: Any, fixed: Mapping[str, Any], features: Mapping[str, Any], data: TrainingSet, settings: Settings
) -> Fit:
    log, rows = data.propensities.log, data.rows
    columns = {USER: log.users.ids(rows.user), ITEM: log.items.ids(rows.item), OUTCOME: data.outcome}
    every = pl.DataFrame({name: column for name, column in columns.items() if column is not None})
    details = [
        pl.Series(role, column[data.kept])
        for role in (TIME, POSITION)
        if (column := getattr(log, role)) is not None
    ]
    details += [pl.Series(role, data.column(role)) for role in log.extra]
    random = every[data.random] if data.random_count else None
    fitted: Any = model(**dict(settings), **fixed) if inspect.isclass(model) else copy.deepcopy(model)
    fitted.fit(
        Data(every[data.logged].hstack(details), random, features[USER], features[ITEM], log.kind, data.seed)
    )
    passed = 0.0 if log.outcome is None else float(data.label.mean())
    head = _Asking(
        fitted, log.users, log.items, passed if getattr(model, "predicts_outcome", False) else None
    )
    users, items = (np.arange(count)[:, None] for count in data.counts)
    return Fit(Solution(Factors(users, items, head=head), rank=1))


@dataclass(frozen=True)
class _Asking:
    """A head for vectors that are row numbers."""

    model: Model
    users: Vocabulary
    items: Vocabulary
    passed: float | None  # the score of a pair that the model passes on; by default it comes last

    def __call__(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        user, item = np.broadcast_arrays(users[..., 0], items[..., 0])
        parts = [self._ask(user.ravel()[s], item.ravel()[s]) for s in spans(user.size, _PAIRS_AT_ONCE)]
        return np.concatenate([np.empty(0), *parts]).reshape(user.shape)

    def table(self, users: np.ndarray, items: np.ndarray) -> np.ndarray:
        return self(users[:, None], items)

    def _ask(self, user: np.ndarray, item: np.ndarray) -> np.ndarray:
        pairs = pl.DataFrame({USER: self.users.ids(user), ITEM: self.items.ids(item)})
        scores = np.asarray(self.model.predict(pairs), float)
        if scores.size != len(pairs):
            raise ValueError(f"predict gave {scores.size:,} scores for {len(pairs):,} pairs")
        last = -1e15  # its square fits single precision
        return np.nan_to_num(
            scores.ravel(), nan=last if self.passed is None else self.passed, neginf=last, posinf=-last
        )


class Served:
    """A fitted outside model, with as much of a `Recommender` as `evaluate` uses."""

    def __init__(self, method: Method, fit: Fit, data: TrainingSet, test: Log) -> None:
        """It may be asked about the test's new ids, but like any other it recommends only known items."""
        log, head = data.propensities.log, fit.solution.factors.head
        assert isinstance(head, _Asking)
        self.users, self.items = log.users.extended(test.users.ids()), log.items.extended(test.items.ids())
        self._ask = _Asking(head.model, self.users, self.items, head.passed)
        self._catalogue = np.arange(len(log.items))[:, None]
        self.seen = data.consumed.padded(len(self.users))
        self.kind, self.roles, self.on_outcome_scale = log.kind, log.roles, method.predicts_outcome
        self.record = SimpleNamespace(target=method.target, problem=None)

    def score_rows(self, user_rows: np.ndarray, item_rows: np.ndarray) -> np.ndarray:
        return self._ask(user_rows[:, None], item_rows[:, None])

    def score_catalogue(self, user_rows: np.ndarray) -> np.ndarray:
        scores = np.full((len(user_rows), len(self.items)), -np.inf)
        scores[:, : len(self._catalogue)] = self._ask.table(user_rows[:, None], self._catalogue)
        return scores

    def in_training(self, user_rows: np.ndarray, item_rows: np.ndarray) -> np.ndarray:
        return self.seen.holds(user_rows, item_rows)

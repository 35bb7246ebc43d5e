"""A fitted model: ids in, ids out."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import cached_property
from numbers import Real
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from recausal.data.files import together
from recausal.data.ids import Vocabulary
from recausal.data.roles import ITEM, USER, find_roles, with_defaults
from recausal.data.tables import TableLike, as_backend, read_table, write_table
from recausal.errors import InputError, suggestion, whole_number
from recausal.models import newcomers
from recausal.models.composing import vectors_of
from recausal.models.id_lists import IdList, read_ids
from recausal.models.own_class import with_own_class
from recausal.models.seen import Seen
from recausal.models.serving import AsIf, Lister, Query, bounded
from recausal.models.state import State
from recausal.models.steering import Steering
from recausal.models.storage import read_state, write_state
from recausal.models.top_k import COMPILED_FROM
from recausal.models.training_report import TrainingReport
from recausal.parallel.local import workers

if TYPE_CHECKING:
    from recausal.data.categories import Categories
    from recausal.data.features import Features

MOST_RECOMMENDATIONS = 500_000_000  # rows in one call
_FARTHEST_TURN = 1000


class Recommender(TrainingReport):
    """What `train` and `load` return. Printing it, `to_json` and `to_html` give the training report."""

    def __init__(self, state: State) -> None:
        super().__init__(state.header.record)
        self._state, self._model = state, state.solution.served()
        self.knob = state.solution.knob.turning.value if state.solution.knob else None
        self.users: Vocabulary = state.users
        self.items: Vocabulary = state.items
        self.seen: Seen = state.seen
        self.kind, self.roles = state.header.kind, state.header.roles
        self.method, self.settings, self.notes = self.record.method, self.record.settings, self.record.notes
        self.backbone = self.record.backbone
        self.on_outcome_scale = state.header.outcome_range is not None

    def turned(self, knob: float | None) -> "Recommender":
        """This model with its serving knob at another value. Nothing is refitted."""
        solution = self._state.solution
        if knob is None:
            return self
        if solution.knob is None:
            raise InputError(
                f"{self.record.label} has no knob. `recausal methods {self.method}` shows its recipes' knobs."
            )
        if isinstance(knob, bool) or not isinstance(knob, Real) or not abs(knob) <= _FARTHEST_TURN:
            raise InputError(
                f"knob must be a number from -{_FARTHEST_TURN} to {_FARTHEST_TURN}, not {knob!r}."
            )
        header, record = self._state.header, self.record
        record = record.model_copy(update={"turned_to": float(knob)})
        solution = replace(solution, knob=solution.knob.at(float(knob)))
        with np.errstate(over="ignore", invalid="ignore"):
            turned = Recommender(
                replace(self._state, solution=solution, header=header.model_copy(update={"record": record}))
            )
        if not np.isfinite(turned._model.items).all():
            raise InputError(f"At knob={knob} the scores overflow. Choose a value nearer to {self.knob:g}.")
        return turned

    def predict(
        self,
        pairs: TableLike,
        *,
        history: TableLike | None = None,
        user_features: TableLike | None = None,
        item_features: TableLike | None = None,
        user: str | None = None,
        item: str | None = None,
    ) -> np.ndarray:
        """A score for each row of `pairs`, on the outcome's scale where the method has one.

        An unknown user is scored as the average user. The other tables are as in `recommend`.
        """
        model, _ = self._extended(history, user_features, item_features)
        table = read_table(pairs, "pairs", allow_empty=True)
        roles = find_roles(table, (USER, ITEM), with_defaults(table, {USER: user, ITEM: item}, self.roles))
        user_rows = _rows(model.users, table.ids(roles[USER]), USER)
        return model.score_rows(user_rows, _rows(model.items, table.ids(roles[ITEM]), ITEM))

    def recommend(
        self,
        users: Any = None,
        k: int = 10,
        *,
        allow: Any = None,
        deny: Any = None,
        repeat: bool | None = None,
        history: TableLike | None = None,
        user_features: TableLike | None = None,
        item_features: TableLike | None = None,
        more_of: str | Sequence[str] = (),
        less_of: str | Sequence[str] = (),
        strength: float = 0.2,
        as_: Mapping[str, Any] | TableLike | None = None,
        keep: float | None = None,
    ) -> Any:
        """The `k` best items for each user, as a frame of user, item, rank, score and source.

        Args:
            users: One id, several, or a table of them. By default the users of `history` and
                `user_features`, or else everyone in the training data.
            allow, deny: Item ids, or tables of them: only these, or never these.
            repeat: Include items that a user already has. By default, as given to `train`.
            history: A log of new users, or a known user's whole history as it is now.
            user_features, item_features: Features of ids that the model does not know.
            more_of, less_of: Categories of the item features, as "coats" or "shelf=coats". Less of "usual"
                is less of each user's commonest category. At a `strength` of 1 they outweigh any score.
            as_: Other user features, as {"age": 30}, where None hides one; or a table of users' new features.
            keep: How much stays of what their features do not explain: by default 0.8, or 1 for a table.

        A user of whom nothing is known gets the average user's list, with `source` "fallback".
        """
        given = {name: value for name, value in locals().items() if name != "self"}
        lister, asked, rows = self._lister(Query(**given))
        if len(rows) * lister.k > MOST_RECOMMENDATIONS:
            raise InputError(
                f"That is over the limit of {MOST_RECOMMENDATIONS:,} rows. Lower k, ask for fewer users, or "
                "write a folder with `recommend_to` (--out FOLDER/)."
            )
        with workers():
            return as_backend(lister.lists(asked.ids, rows), asked.backend or self._state.header.backend)

    def recommend_to(
        self,
        folder: str | PathLike[str],
        users: Any = None,
        k: int = 10,
        *,
        ray: str | None = None,
        users_per_part: int | None = None,
        **options: Any,
    ) -> int:
        """Write the rows of `recommend`, which has the same `options`, as Parquet parts. Returns their count.

        `folder` must be new or empty, or hold only earlier recommendations, which are replaced.

        Args:
            ray: "local" or a cluster's address, whose workers then write the parts.
            users_per_part: By default 50,000, or fewer if `k` is large.
        """
        from recausal.models.batch import check_folder, write_parts

        if users_per_part is not None:
            whole_number("users_per_part", users_per_part, 1)
        for name in options.keys() - (known := {each.name for each in fields(Query)}):
            raise InputError(f"There is no option {name!r}. {suggestion(name, sorted(known))}")
        target = check_folder(folder, users, *options.values())
        lister, asked, rows = self._lister(Query(users, k, **options))
        return write_parts(target, lister, asked.ids, rows, users_per_part, ray)

    def _lister(self, query: Query) -> tuple[Lister, IdList, np.ndarray]:
        """What makes the lists, and whom they are for: distinct ids, and their rows."""
        more, less = query.steered
        shelves, new_items = None, query.item_features
        if (more or less) and new_items is not None:
            shelves, new_items = newcomers.categories_or_newcomers(self._state, new_items)
        model, described = self._extended(query.history, query.user_features, new_items)
        state, header = model._state, self._state.header
        asked = described if query.users is None else read_ids(query.users, USER, self.roles, model.users)
        asked = asked or IdList(self.users.ids(np.arange(header.fitted_users)), None)
        ids = asked.ids.unique(maintain_order=True) if len(asked.ids) else self.users.ids([])
        rows = _rows(model.users, ids, USER) % (len(model.users) + 1)
        candidates = model._candidates(query.allow, query.deny)
        as_if = steering = None
        if query.as_ is not None:
            values = query.as_ if isinstance(query.as_, Mapping) else read_table(query.as_, "as_")
            as_if = AsIf(state, values, query.keep)
        if more or less:
            transitions = self._state.solution.transitions if shelves is None else None
            steering = Steering(model._categories_in(shelves), more, less, query.strength, transitions)
        lister = Lister(
            model._model,
            model.seen,
            state.personal,
            model.items.ids(),
            header.outcome_range,
            candidates,
            k=min(int(query.k), len(candidates)),
            repeat=header.repeat if query.repeat is None else query.repeat,
            compiled=len(rows) * len(candidates) >= COMPILED_FROM,
            as_if=as_if,
            steering=steering,
        )
        return lister, replace(asked, ids=ids), rows

    def export(self, folder: str | PathLike[str]) -> None:
        """Write users.parquet and items.parquet (id and `vector`) for an inner-product index.

        The dot product of two vectors is their score, before it is kept within the outcome's range.
        For a method with log loss it is a logit, in the same order as the scores.
        """
        model = self._model
        if model.head is not None:
            raise InputError(
                f"A score of {self.record.label} is not a dot product, so no index can serve its vectors. "
                "Train another model, or write lists with `recommend`."
            )
        unscaled = replace(model, shift=0.0, scale=1.0) if model.sigmoid else model
        users, items = vectors_of(replace(self._state.solution, factors=unscaled))
        with together():
            for role, ids, vectors in ((USER, self.users, users[:-1]), (ITEM, self.items, items[:-1])):
                frame = pl.DataFrame({role: ids.ids(), "vector": np.ascontiguousarray(vectors)})
                write_table(frame, Path(folder, f"{role}s.parquet"))

    def save(self, path: str | PathLike[str]) -> None:
        """Write one file. If that is interrupted, an earlier file at `path` stays whole."""
        write_state(self._state, path)

    def score_rows(self, user_rows: np.ndarray, item_rows: np.ndarray) -> np.ndarray:
        """Scores of pairs of row numbers, where -1 is an unknown id."""
        model = self._model
        scores = model.score(user_rows % len(model.users), item_rows % len(model.items))
        return bounded(scores, self._state.header.outcome_range)

    def score_catalogue(self, user_rows: np.ndarray) -> np.ndarray:
        """For a block of users, numbers that order all items as their scores do."""
        return self._model.table(user_rows, slice(-1))

    def in_training(self, user_rows: np.ndarray, item_rows: np.ndarray) -> np.ndarray:
        logged = self._state.logged or self.seen
        return logged.holds(user_rows % (len(self.users) + 1), item_rows % (len(self.items) + 1))

    @cached_property
    def categories(self) -> "Categories":
        """Of the item features that the model was trained with."""
        from recausal.data.categories import Categories

        if (kept := self._state.inputs.item_features) is None:
            raise InputError(
                "This model knows no categories. Give a table of them with item_features= (--item-features)."
            )
        return Categories.of(kept.encoder, kept.matrix)

    def _categories_in(self, features: "Features | None") -> "Categories":
        from recausal.data.categories import Categories

        return (
            self.categories
            if features is None
            else Categories.of(features.encoder, features.aligned(self.items))
        )

    def _candidates(self, allow: Any, deny: Any) -> np.ndarray:
        chosen = np.full(len(self.items) + 1, allow is None)
        for source, verdict, what in ((allow, True, "allowed item"), (deny, False, "denied item")):
            if source is not None:
                chosen[_rows(self.items, read_ids(source, ITEM, self.roles, self.items).ids, what)] = verdict
        return np.flatnonzero(chosen[:-1])

    def _extended(
        self, history: TableLike | None, user_features: TableLike | None, item_features: TableLike | None
    ) -> tuple["Recommender", IdList | None]:
        """This model with newcomers added, and the users whom the tables describe."""
        users = newcomers.read_new_features(self._state, user_features, "user")
        items = newcomers.read_new_features(self._state, item_features, "item")
        state = newcomers.with_features(self._state, users, items)
        described = None if users is None else IdList(users.ids, _backend(user_features, users.backend))
        if history is not None:
            log = newcomers.read_history(state, history)
            with workers():
                state = newcomers.with_history(state, log)
            ids = log.users.ids() if users is None else log.users.extended(users.ids).ids()
            described = IdList(ids, _backend(history, log.backend))
        return (self if state is self._state else Recommender(state)), described


def load(path: str | PathLike[str], backbone: type | None = None) -> Recommender:
    """Open a model that `save` wrote. The file is only data, so opening it runs none of it.

    `backbone` is your own class, if the model was trained on one that scores pairs or reads histories.
    """
    return Recommender(with_own_class(read_state(path), backbone))


def opened(model: object) -> Recommender:
    """For an argument that is a model or its path."""
    if isinstance(model, Recommender):
        return model
    if not isinstance(model, str | PathLike):
        raise InputError(f"Give a model or its path first, not a {type(model).__name__}.")
    return load(model)


def _backend(source: TableLike | None, backend: str) -> str | None:
    return None if isinstance(source, str | PathLike) else backend


def _rows(vocabulary: Vocabulary, ids: pl.Series, what: str) -> np.ndarray:
    rows = vocabulary.rows(ids)
    vocabulary.require_any(ids, rows, what)
    return rows

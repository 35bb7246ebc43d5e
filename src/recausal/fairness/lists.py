"""What each user is shown, by a model or in a table, and which groups those items belong to."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from recausal.data.categories import category_features
from recausal.data.encoding import FeatureEncoder
from recausal.data.features import Features
from recausal.data.ids import Vocabulary
from recausal.data.roles import ITEM, USER, option
from recausal.data.tables import Table, fold
from recausal.errors import InputError, suggestion
from recausal.evaluation.pairs import PairValues, read_scores
from recausal.models.factors import Factors
from recausal.models.recommender import Recommender
from recausal.models.seen import Seen
from recausal.models.top_k import top_k

_MOST_LEVELS = 12  # of a column
_HEAD = 0.8


@dataclass(frozen=True)
class ListTable:
    """A table of user, item and score or rank."""

    table: Table
    roles: dict[str, str]
    users: Vocabulary
    items: Vocabulary
    scores: PairValues

    @classmethod
    def of(cls, table: Table, user: str | None, item: str | None) -> "ListTable":
        roles, column, score = read_scores(table, {USER: user, ITEM: item})
        ids = {role: table.ids(roles[role]) for role in (USER, ITEM)}
        known = {role: Vocabulary.of(each) for role, each in ids.items()}
        rows = {role: known[role].rows(each) for role, each in ids.items()}
        return cls(
            table, roles, known[USER], known[ITEM], PairValues.read(table, column, rows, score, -np.inf)
        )

    def top(self, users: np.ndarray, k: int) -> np.ndarray:
        """Ties go to the lower row number, as in a model's lists."""
        place = np.full(len(self.users), -1)
        place[users] = np.arange(len(users))
        asked = place[self.scores.user] >= 0
        owner, item = place[self.scores.user[asked]], self.scores.item[asked]
        order = np.lexsort((item, -self.scores.values[asked], owner))
        owner, item = owner[order], item[order]
        depth = np.arange(len(owner)) - np.searchsorted(owner, owner)
        top = np.full((len(users), min(k, depth.max() + 1)), -1)
        top[owner[depth < k], depth[depth < k]] = item[depth < k]
        return top


Source = Recommender | ListTable


def top_items(source: Source, users: np.ndarray, k: int) -> np.ndarray:
    """Item rows, best first, with -1 where a list ends early."""
    if isinstance(source, ListTable):
        return source.top(users, k)
    return served_items(source, source._model, users, source.seen, k)


def served_items(model: Recommender, factors: Factors, users: np.ndarray, seen: Seen, k: int) -> np.ndarray:
    if model._state.header.repeat:
        seen = Seen.nothing(len(factors.users))
    # A report draws the lists up some forty times, so compiled code pays on smaller models than usual.
    compiled = len(model.users) * len(model.items) >= 1_000_000
    return top_k(factors, users, np.arange(len(model.items)), seen, k, compiled=compiled)[0]


def list_shares(top: np.ndarray, items: int) -> sparse.csr_array:
    """Users x items. Each user has 1 to spread evenly over their list."""
    owner, depth = np.nonzero(top >= 0)
    places = owner.astype(np.int32), top[owner, depth].astype(np.int32)
    return sparse.csr_array((1 / np.bincount(owner)[owner], places), (len(top), items))


@dataclass(frozen=True)
class Categories:
    """`members` is items x `names`. `catalogue` is the share of all known items that each holds."""

    names: list[str]
    members: np.ndarray
    catalogue: np.ndarray


def read_categories(source: Source, features: Features | None, named: Sequence[str]) -> Categories:
    """The commonest levels of the `named` columns, or of all that hold categories; and a model's most
    popular."""
    names, blocks = [], [np.empty((len(source.items), 0), bool)]
    encoder: FeatureEncoder | None = None
    if features is not None:
        encoder, matrix = features.encoder, features.aligned(source.items)
        whole = features.matrix if isinstance(source, ListTable) else matrix  # lists may miss many items
    elif isinstance(source, Recommender) and (kept := source._state.inputs.item_features) is not None:
        encoder = kept.encoder
        matrix = whole = replace(kept, place=kept.places(np.arange(len(source.items)))).matrix
    elif named:
        raise InputError(
            f"{option('category')} needs a table of items. Give it with {option('item_features')}."
        )
    catalogue: list[float] = []
    for own in _category_features(encoder, named) if encoder else ():
        assert encoder is not None
        shares = np.asarray(whole[:, own].mean(axis=0))
        commonest = np.sort(np.argsort(-shares, kind="stable")[:_MOST_LEVELS])
        names += [encoder.names[at] for at in own[commonest]]
        blocks.append(matrix[:, own[commonest]].toarray() > 0)
        catalogue += shares[commonest].tolist()
    if isinstance(source, Recommender):
        popularity = np.bincount(source.seen.indices, minlength=len(source.items))
        if (head := popularity > np.quantile(popularity, _HEAD)).any():
            names, blocks = [*names, "most popular"], [*blocks, head[:, None]]
            catalogue.append(head.mean())
    return Categories(names, np.hstack(blocks), np.array(catalogue))


def _category_features(encoder: FeatureEncoder, named: Sequence[str]) -> list[np.ndarray]:
    features = category_features(encoder)
    sources = np.array(encoder.sources)[features]
    usable = {column: features[sources == column] for column in dict.fromkeys(sources.tolist())}
    for name in named:
        if fold(name) not in map(fold, usable):
            raise InputError(
                f"{option('category')} is {name!r}, which is no item feature that holds categories, tags or "
                f"flags. {suggestion(name, usable) if usable else 'Add such a column.'}"
            )
    return [own for column, own in usable.items() if not named or fold(column) in map(fold, named)]

"""The least-squares solver, with the rows left in their blocks.

This process holds the vectors, and turns them between half-sweeps. Tasks improve one block of vectors each.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from recausal.methods.settings import FactorSettings
from recausal.methods.training_set import shrinkage_of
from recausal.models.factors import padded
from recausal.models.least_squares import alternate, first_vectors, sides_of
from recausal.models.objective import Objective, Rows
from recausal.models.row_loss import RowLoss
from recausal.models.scales import label_moments, label_scale
from recausal.models.side import Move, Side
from recausal.models.solution import Solution
from recausal.parallel.pool import Pool
from recausal.training.sharded.blocks import Block, Blocks, item_block, pieces_by_item


@dataclass(frozen=True)
class Weighted:
    """A loss whose rows weigh what their item does."""

    loss: RowLoss
    item_weight: np.ndarray | None = None

    def objective(self, block: Block) -> Objective:
        weight = 1.0 if self.item_weight is None else self.item_weight[block.items][block.item]
        return self.loss.objective(block.rows, block.outcome, weight)


@dataclass(kw_only=True)
class _Scattered(Side):
    """A side of whose rows only each vector's total is here."""

    pool: Pool
    spans: list[slice]
    handles: list[Any]
    shared: Any = None  # the vectors, as the tasks last saw them
    _gram: np.ndarray | None = field(default=None, init=False)

    def gram(self, has_cells: bool) -> np.ndarray:
        return super().gram(has_cells) if self._gram is None else self._gram

    def rotate(self, rotation: np.ndarray) -> None:
        super().rotate(rotation)
        self.shared, self._gram = self.pool.share(self.vectors), None

    def follow(self, other: Side, move: Move) -> None:
        assert isinstance(other, _Scattered)
        own = self.pool.share(self.vectors) if self.shared is None else self.shared
        tasks = [
            (handle, own, span, self.centre, other.shared, move)
            for handle, span in zip(self.handles, self.spans, strict=True)
        ]
        grams = []
        for span, (vectors, centre, gram) in zip(
            self.spans, self.pool.in_place(_settled, tasks), strict=True
        ):
            self.vectors[span], self.centre = vectors, centre.copy()
            grams.append(gram)
        self.shared, self._gram = None, np.sum(grams, axis=0)


def _settled(
    side: Side, own: np.ndarray, span: slice, centre: np.ndarray, other: np.ndarray, move: Move
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    side = replace(side, vectors=padded(*own[span].shape), centre=centre)
    side.vectors[:] = own[span]
    side.settle(other, move)
    return side.vectors, side.centre, side.gram(bool(side.cell_weight.any()))


def solve(pool: Pool, blocks: Blocks, weighted: Weighted, settings: FactorSettings, seed: int) -> Solution:
    """What `least_squares.solve` gives for the whole log, up to rounding."""
    assert not weighted.loss.cell_weight  # which needs counts from other blocks
    loss = pool.share(weighted)
    units = _units(pool, blocks, loss, weighted, settings)
    by_user = list(
        pool.keep(
            _user_side,
            [(each, loss, units, blocks.items) for each in blocks.handles],
            1 + len(blocks.items),
        )
    )
    pieces = zip(*(handles[1:] for _, handles in by_user), strict=True)
    by_item = list(pool.keep(_item_side, [(loss, units, *own) for own in pieces], 1))
    model = first_vectors(
        blocks.users[-1].stop, blocks.items[-1].stop, units.rank, units.factors.biases, seed
    )
    users = _joined(pool, by_user, blocks.users, model.users)
    items = _joined(pool, by_item, blocks.items, model.items)
    del by_user, pieces  # The store drops what nobody refers to.
    return alternate(users, items, replace(units, factors=model), settings.iterations)


def _units(pool: Pool, blocks: Blocks, loss: Any, weighted: Weighted, settings: FactorSettings) -> Solution:
    """The whole log's ridges and units, in a solution that has no vectors yet."""
    shrinkage = shrinkage_of(settings)
    sums = np.array(list(pool.in_place(_sums, [(handle, loss) for handle in blocks.handles])))
    rows, users, squares, total = sums[:, :4].sum(axis=0)
    fitted = blocks.tally.rows if weighted.loss.confidence is None else blocks.tally.liked
    unit = float(total / rows)
    typical = [float(rows / users), float(rows / np.count_nonzero(fitted))]
    ridges = shrinkage.ridges_at(typical, np.sqrt(squares / rows) / unit)
    shift, scale = 0.0, 1.0
    if shrinkage.biases:  # Two labels, a deviation either side of a block's mean, have that block's moments.
        weight, mean, deviation = sums[:, 3], sums[:, 4], np.sqrt(sums[:, 5])
        nowhere = np.zeros(2 * len(sums), np.int32)
        labels = np.append(mean - deviation, mean + deviation)
        shift, scale = label_scale(Objective(Rows(nowhere, nowhere, 1, 1), labels, np.tile(weight, 2)))
    blank = first_vectors(0, 0, settings.factors, shrinkage.biases, 0)
    return Solution(blank, settings.factors, *ridges, unit, shift, scale)


def _sums(block: Block, weighted: Weighted) -> list[float]:
    """Rows, users who have any, the sum of squared weights, and the labels' moments."""
    objective = weighted.objective(block)
    if not len(rows := objective.rows):
        return [0.0] * 6
    weight = np.broadcast_to(objective.weight, len(rows))
    squares = np.einsum("i,i->", weight, weight, dtype=np.float64)
    return [
        len(rows),
        int(np.count_nonzero(np.diff(rows.by_user.indptr))),
        squares,
        *label_moments(objective),
    ]


def _side(block: Block, weighted: Weighted, units: Solution, lane: int) -> tuple[Side, Side]:
    """The side without its rows, and with them."""
    (side,) = sides_of(weighted.objective(block), units, [lane])
    return replace(side, rows=(side.mass,)), side


def _user_side(block: Block, weighted: Weighted, units: Solution, items: list[slice]) -> tuple[Any, ...]:
    return *_side(block, weighted, units, 0), *pieces_by_item(block, items)


def _item_side(weighted: Weighted, units: Solution, *pieces: Block) -> tuple[Side, Side]:
    return _side(item_block(pieces), weighted, units, 1)


def _joined(pool: Pool, kept: list[tuple[Side, list[Any]]], spans: list[slice], vectors: np.ndarray) -> Side:
    sides = [side for side, _ in kept]
    whole = {
        name: np.concatenate([getattr(side, name) for side in sides])
        for name in ("mass", "rows_weight", "cell_weight", "row_ridge")
    }
    whole |= {"vectors": vectors, "centre": sides[0].centre.copy()}
    fields: dict[str, Any] = vars(sides[0]) | {"rows": (whole.pop("mass"),)} | whole
    return _Scattered(**fields, pool=pool, spans=spans, handles=[handles[0] for _, handles in kept])

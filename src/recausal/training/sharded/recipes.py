"""The methods that can be fitted in blocks: those whose loss follows from counts by item."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from recausal.data.roles import EXPOSURE
from recausal.errors import InputError
from recausal.methods.baselines import naive, popular, wmf
from recausal.methods.method import Method
from recausal.methods.weighting import ips
from recausal.models.record import WeightSummary
from recausal.models.row_loss import HistoryWeights, RowLoss
from recausal.models.solution import Solution
from recausal.parallel.pool import Pool
from recausal.propensity.popularity import popularity_from_counts
from recausal.propensity.weights import clipped_inverse
from recausal.training.sharded.blocks import Blocks
from recausal.training.sharded.solver import Weighted, solve


@dataclass(frozen=True)
class BlockFit:
    solution: Solution
    loss: RowLoss | None = None
    weights: WeightSummary | None = None
    history_weights: HistoryWeights | None = None


def _naive(pool: Pool, blocks: Blocks, settings: Any, seed: int) -> BlockFit:
    return BlockFit(solve(pool, blocks, Weighted(RowLoss()), settings, seed), RowLoss())


def _wmf(pool: Pool, blocks: Blocks, settings: Any, seed: int) -> BlockFit:
    tally, unit = blocks.tally, 1.0
    if not tally.liked.any():
        raise InputError(f"{blocks.survey.layout.name} has no positive outcome, which wmf needs. Try naive.")
    if blocks.survey.layout.kind != "events":
        unit = float(tally.liked_outcome.sum() / tally.liked.sum())
    loss = RowLoss(confidence=settings.confidence, outcome_unit=unit)
    return BlockFit(solve(pool, blocks, Weighted(loss), settings, seed), loss)


def _ips(pool: Pool, blocks: Blocks, settings: Any, seed: int) -> BlockFit:
    """With popularity propensities, so that an item's weight is that of all its rows."""
    rows, layout, user_count = blocks.tally.rows, blocks.survey.layout, len(blocks.survey.users)
    propensity = popularity_from_counts(blocks.tally.cells, user_count)
    weight, clipped_share, mean = clipped_inverse(propensity, settings.clip, rows)
    per_round = layout.kind == "impressions" and EXPOSURE not in layout.roles
    summary = WeightSummary(
        model="popularity",
        rows=int(rows.sum()),
        clipped_share=clipped_share,
        effective_size=float(rows.sum() / np.average(weight**2, weights=rows)),
        total_to_cells=None if per_round else mean * rows.sum() / (user_count * len(rows)),
        quantiles=np.quantile(weight, np.linspace(0, 1, 51), method="inverted_cdf", weights=rows).tolist(),
    )
    loss = RowLoss(confidence=getattr(settings, "confidence", None))
    solution = solve(pool, blocks, Weighted(loss, weight.astype(np.float32)), settings, seed)
    return BlockFit(solution, loss, summary, HistoryWeights(weight, np.zeros(1), np.ones(1)))


def _popular(_pool: Pool, blocks: Blocks, _settings: Any, _seed: int) -> BlockFit:
    tally = blocks.tally
    counts = tally.liked_outcome if blocks.survey.layout.kind == "events" else tally.liked
    return BlockFit(popular.by_counts(counts, len(blocks.survey.users)))


# By function, not by name: an outside method may take a name over.
_RECIPES: dict[object, Callable[[Pool, Blocks, Any, int], BlockFit]] = {
    naive.fit: _naive,
    wmf.fit: _wmf,
    ips.fit: _ips,
    ips.fit_events: _ips,
    popular.fit: _popular,
}


def fits_in_blocks(method: Method, *, by_popularity: bool) -> bool:
    """`by_popularity` says whether propensities, where a method has them, are those of popularity."""
    if method.solver != "least-squares" or method.fit not in _RECIPES:
        return False
    return by_popularity or _RECIPES[method.fit] is not _ips


def fit_in_blocks(pool: Pool, blocks: Blocks, method: Method, settings: Any, seed: int) -> BlockFit:
    return _RECIPES[method.fit](pool, blocks, settings, seed)

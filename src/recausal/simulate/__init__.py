"""Worlds with a known truth."""

from recausal.simulate.rankers import ranked_lists
from recausal.simulate.shops import Shop, shop

__all__ = ["Shop", "ranked_lists", "shop"]

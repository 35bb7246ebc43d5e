"""Worlds with a known truth."""

from recausal.simulate.shops import Shop, shop

__all__ = ["Shop", "shop"]

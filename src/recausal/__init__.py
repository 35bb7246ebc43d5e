"""Causal recommendation: learn what users really like from biased logs."""

from importlib import import_module
from typing import Any

from recausal.errors import InputError

# Resolved on first use, so that importing the package loads no numerical library.
_HOMES = {
    "train": "recausal.training.train",
    "update": "recausal.training.updating.update",
    "load": "recausal.loading",
    "Recommender": "recausal.models.recommender",
    "list_methods": "recausal.methods.registry",
    "register": "recausal.methods.registry",
    "evaluate": "recausal.evaluation.evaluate",
    "diagnose": "recausal.evaluation.diagnosis.diagnose",
    "offpolicy": "recausal.evaluation.policies.offpolicy",
    "discover": "recausal.discovery.discover",
    "Estimate": "recausal.stats.estimate",
    "split": "recausal.data.splits",
    "read_dataset": "recausal.data.datasets",
}
_PACKAGES = ("audit", "benchmark", "explain", "extend", "fairness", "incentives", "interactive", "simulate")

__all__ = ["InputError", *_HOMES, *_PACKAGES]


def __getattr__(name: str) -> Any:
    if name in _PACKAGES:
        return import_module(f"recausal.{name}")
    if name in _HOMES:
        return getattr(import_module(_HOMES[name]), name)
    if name == "__version__":
        return import_module("importlib.metadata").version("recausal")
    raise AttributeError(f"module 'recausal' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)

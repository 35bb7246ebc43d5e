"""Every method, by name."""

import polars as pl

from recausal.errors import InputError, suggestion
from recausal.methods.baselines.naive import NAIVE
from recausal.methods.baselines.popular import POPULAR
from recausal.methods.baselines.wmf import WMF
from recausal.methods.method import Method
from recausal.methods.weighting.dr import DR
from recausal.methods.weighting.dr_jl import DR_JL
from recausal.methods.weighting.eib import EIB
from recausal.methods.weighting.ips import EVENT_IPS, IPS
from recausal.methods.weighting.snips import SNIPS

# A name may have a recipe for each kind of log.
METHODS = (POPULAR, WMF, NAIVE, EIB, IPS, EVENT_IPS, SNIPS, DR, DR_JL)


def suited_to(kind: str) -> list[Method]:
    return [method for method in METHODS if kind in method.kinds]


def find_method(name: str, kind: str | None = None) -> Method:
    named = [method for method in METHODS if method.name == str(name).lower().replace("_", "-")]
    if not named:
        known = dict.fromkeys(["auto", *(method.name for method in METHODS)])
        raise InputError(f"There is no method {name!r}. {suggestion(str(name).lower(), known)}")
    for method in named:
        if kind is None or kind in method.kinds:
            return method
    raise InputError(
        f"Method {name!r} needs an outcome column, and this is a log of {kind}. Name one with `outcome`, "
        f"or use one of: {', '.join(method.name for method in suited_to(str(kind)))}."
    )


def list_methods() -> pl.DataFrame:
    """One row a method: name, family, needs, backbones, fidelity and reference."""
    recipes = pl.DataFrame(
        {
            "name": method.name,
            "family": method.family,
            "needs": method.needs,
            "backbones": ", ".join(method.backbones),
            "fidelity": method.fidelity,
            "reference": method.reference,
        }
        for method in METHODS
    )
    return recipes.group_by("name", maintain_order=True).agg(
        pl.col("family").first(),
        pl.col("needs").last(),
        pl.col("backbones").first(),
        pl.col("fidelity", "reference").str.join("; "),
    )

"""Every method, by name."""

import re
from functools import cache
from importlib.metadata import entry_points

import polars as pl

from recausal.data.roles import DURATION, WATCH_TIME
from recausal.errors import InputError, suggestion
from recausal.methods.baselines import bpr, ease, naive, popular, recent, wmf
from recausal.methods.conversion import escm2
from recausal.methods.counterfactual import fair, fatigue, shift, synthesis, ucrs
from recausal.methods.deconfounding import (
    backdoor,
    conformity,
    hidden,
    incremental,
    mediators,
    observed,
    popularity,
)
from recausal.methods.exposure import dlce, expomf, pbm
from recausal.methods.information import cvib, dib
from recausal.methods.method import Method
from recausal.methods.random_sample import autodebias, bal, cause, kd_label, ltd
from recausal.methods.weighting import dr, dr_jl, eib, ips, mr, rd, snips, stable_dr, tdr, v2

# A name may have a recipe for each kind of log, backbone or solver. The first that suits is taken.
BUILT_IN: tuple[Method, ...] = tuple(
    method
    for module in (
        *(popular, wmf, ease, bpr, naive, recent),
        *(eib, ips, snips, dr, dr_jl, stable_dr, mr, tdr, rd, v2),
        *(ltd, autodebias, bal, cause, kd_label),
        *(popularity, conformity, observed, backdoor, mediators, hidden, incremental),
        *(escm2, cvib, dib, expomf, dlce, pbm),
        *(ucrs, synthesis, fair, shift, fatigue),
    )
    for method in module.METHODS
)
_added: dict[str, Method] = {}


def register(method: Method) -> Method:
    """Make a method of your own known to `train` and `list_methods`. It replaces its namesake."""
    if not isinstance(method, Method):
        raise InputError(f"`register` takes a recausal.extend.Method, not a {type(method).__name__}.")
    if not re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", method.name):
        raise InputError(f"A method's name is lower-case words joined by hyphens, not {method.name!r}.")
    if method.name in ("auto", *(each.name for each in BUILT_IN)):
        raise InputError(f"The name {method.name!r} is taken. Choose another.")
    _added[method.name] = method
    return method


@cache
def _register_installed() -> None:
    for point in entry_points(group="recausal.methods"):
        register(point.load())


def every_method() -> list[Method]:
    _register_installed()
    return [*BUILT_IN, *_added.values()]


def recipes_of(name: str) -> list[Method]:
    spelled = str(name).lower().replace("_", "-")
    if named := [method for method in every_method() if method.name == spelled]:
        return named
    known = dict.fromkeys(["auto", *(method.name for method in every_method())])
    raise InputError(f"There is no method {name!r}. {suggestion(spelled, known)}")


def list_methods() -> pl.DataFrame:
    """Every method that `train` takes, one to a row.

    The columns are name, family, needs, backbones, fidelity, reference, corrects, solver, idea and source.
    """
    rows = []
    for name in dict.fromkeys(method.name for method in every_method()):
        recipes = recipes_of(name)
        first, kinds = recipes[0], {kind for recipe in recipes for kind in recipe.kinds}
        outcome = [] if "events" in kinds else ["outcome"] if "ratings" in kinds else ["outcome (0 or 1)"]
        if DURATION in first.needs:  # the outcome is then the watch time, whatever else the log has
            outcome = [WATCH_TIME]
        rows.append(
            {
                "name": name,
                "family": first.family,
                "needs": ", ".join(["user", "item", *outcome, *first.needs]),
                "backbones": ", ".join(
                    dict.fromkeys(name for recipe in recipes for name in recipe.backbones)
                ),
                "fidelity": "; ".join(dict.fromkeys(recipe.fidelity for recipe in recipes)),
                "reference": "; ".join(dict.fromkeys(recipe.reference for recipe in recipes)),
                "corrects": first.corrects,
                "solver": first.solver,
                "idea": first.idea,
                "source": ", ".join(dict.fromkeys(recipe.source for recipe in recipes)),
            }
        )
    return pl.DataFrame(rows)

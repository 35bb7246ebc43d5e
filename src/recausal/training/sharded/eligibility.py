"""Whether a request can be met in blocks. It is settled from the columns' names, before any long work."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from recausal.data.folders import Part
from recausal.data.log import ROLES
from recausal.data.roles import EXPOSURE, PROPENSITY, find_roles, option
from recausal.training.request import Request
from recausal.training.sharded.recipes import fits_in_blocks
from recausal.training.sharded.survey import head_of


def restricted(
    request: Request,
    parts: Sequence[Part],
    roles: Mapping[str, str | None],
    settings: Mapping[str, Any],
    others: Mapping[str, object],
) -> Request | str:
    """The request with only the methods that blocks allow, or else what blocks cannot do.

    `others` are options by name that need the whole log, if they are given.
    """
    if given := [name for name, value in others.items() if value is not None] + request.named:
        return option("correct" if given[0] == "confounder" else given[0])
    if request.problem not in (None, "nothing"):
        return f"the correction of {request.problem}"
    found = find_roles(head_of(parts), ROLES, {role: roles.get(role) for role in ROLES})
    model = settings.get("propensity_model", "auto")
    by_popularity = model == "popularity" or (model == "auto" and not {EXPOSURE, PROPENSITY} & set(found))
    recipes = [each for each in request.recipes if fits_in_blocks(each, by_popularity=by_popularity)]
    if not recipes or (not request.automatic and recipes != request.recipes):
        asked = request.recipes[0]
        if fits_in_blocks(asked, by_popularity=True):
            return f"{asked.name} with other propensities than those of popularity"
        return f"method {asked.label}"
    if odd := [name for name in settings if all(name not in each.settings.model_fields for each in recipes)]:
        return f"a method with the setting {odd[0]!r}"
    return replace(request, recipes=recipes)

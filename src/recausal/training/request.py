"""What `train` was asked for. All that is wrong with the names alone is refused before any file is read."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, get_args

from recausal.data.roles import CONFOUNDER, CONTEXT, CONVERSION, DURATION, POSITION, TREATED, UNFAIR, option
from recausal.errors import InputError, suggestion
from recausal.methods.method import Method, Problem, Target
from recausal.methods.registry import every_method, recipes_of
from recausal.models.backbones.catalogue import BACKBONES, Backbone, find_backbone
from recausal.training.given_settings import check_names

SOLVERS = ("auto", "least-squares", "gradient")
TARGETS: dict[str, Target] = {CONVERSION: "conversion", TREATED: "uplift"}


PROBLEMS = tuple(name for name in get_args(Problem) if name != CONFOUNDER)
_COLUMNS = (CONVERSION, TREATED, DURATION, CONFOUNDER, UNFAIR)
COLUMN_OF = {"duration": DURATION, "clickbait": CONVERSION, "confounder": CONFOUNDER}


@dataclass(frozen=True)
class Request:
    name: str
    recipes: list[Method]  # each bound to its backbone and solver
    backbone: Backbone | None
    solver: str
    problem: str | None
    columns: Mapping[str, str | None]  # of roles that only some methods read, as the user named them

    @property
    def automatic(self) -> bool:
        return self.name == "auto"

    @property
    def named(self) -> list[str]:
        return [role for role, column in self.columns.items() if column not in (None, "", "none")]

    @property
    def extras(self) -> list[str]:
        """Further roles to look for in the log. `auto` changes its target only when told to."""
        wanted = [] if self.automatic and self.problem is None else _extras(self.recipes, self.problem)
        return list(dict.fromkeys([*self.named, *wanted]))


def read_request(
    name: str,
    backbone: Any,
    solver: str,
    correct: str | None,
    columns: Mapping[str, str | None],
    settings: Mapping[str, Any],
) -> Request:
    if solver not in SOLVERS:
        raise InputError(f"There is no solver {solver!r}. {suggestion(str(solver), SOLVERS)}")
    if correct is not None and not (isinstance(correct, str) and correct):
        raise InputError(f"correct must be one of {', '.join(PROBLEMS)} or a column's name, not {correct!r}.")
    problem = None if correct is None else correct.lower() if correct.lower() in PROBLEMS else CONFOUNDER
    if problem == CONFOUNDER:
        columns = {**columns, CONFOUNDER: correct}
    if name == "auto" and problem == "selection":  # which is what it corrects unasked
        problem = None
    chosen = None if backbone is None else find_backbone(backbone)
    recipes = _automatic(problem, chosen) if name == "auto" else recipes_of(name)
    if chosen is not None and not any(method.accepts(chosen) for method in recipes):
        usable = ", ".join(dict.fromkeys(each for method in recipes for each in method.backbones))
        others = names_of([method for method in every_method() if method.accepts(chosen)])
        own = f"It can use: {usable}." if usable else "It has none."
        raise InputError(
            f"Method {name!r} has no backbone {chosen.name!r}. {own} That backbone suits: {others}."
        )
    recipes = [method for method in recipes if chosen is None or method.accepts(chosen)]
    if solver == "least-squares" and (name != "auto" or problem):
        recipes = [method for method in recipes if method.solver == solver] or recipes
    if name != "auto":
        name, problem = recipes[0].name, problem or recipes[0].problem
        if solver == "gradient" and recipes[0].solver != solver and not recipes[0].accepts(BACKBONES["fm"]):
            raise InputError(f"Method {name!r} has a solver of its own. Leave out {option('solver')}.")

    def bound(method: Method) -> Method:
        own_imputer = not isinstance(settings.get("imputer", ""), str)
        beyond_factors = own_imputer and getattr(method.settings, "imputes_labels", False)
        return method.on(chosen or method.natural_backbone, gradient=solver == "gradient" or beyond_factors)

    request = Request(name, [bound(method) for method in recipes], chosen, solver, problem, columns)
    for role in request.named:
        if role not in _extras(recipes, problem):
            readers = names_of(
                [method for method in every_method() if role in _extras([method], method.problem)]
            )
            raise InputError(f"Method {name!r} does not read {option(role)} here. These do: {readers}.")
    if TARGETS.keys() <= set(request.named):
        raise InputError(
            f"A model predicts a conversion or an uplift, not both. Leave out {option(TREATED)}."
        )
    check_names(request.recipes, settings, f"method {name!r}")
    return request


def _automatic(problem: str | None, backbone: Backbone | None) -> list[Method]:
    """Without a backbone, a problem's methods are those that need no PyTorch, so it makes no difference."""
    marked = [method for method in every_method() if method.automatic]
    if problem is None:
        return [method for method in marked if method.problem in (None, POSITION, "nothing")]
    if problem == "nothing":
        return [
            method for method in every_method() if method.family == "baseline" and method.solver != "gradient"
        ]
    own = [method for method in marked if method.problem == problem]
    return [method for method in own if backbone is not None or method.solver != "gradient"]


def _extras(methods: Sequence[Method], problem: str | None) -> list[str]:
    needs = {COLUMN_OF.get(problem or ""), *(role for method in methods for role in method.needs)}
    return [role for role in _COLUMNS if role in needs] + [CONTEXT] * (POSITION in needs)


def names_of(methods: Sequence[Method]) -> str:
    return ", ".join(dict.fromkeys(method.name for method in methods))

"""Who takes part: methods, on their backbones, and models from outside."""

import inspect
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

import joblib

from recausal.benchmark.outside import check_outside
from recausal.errors import InputError
from recausal.methods.method import Method
from recausal.methods.registry import BUILT_IN, every_method, recipes_of
from recausal.models.backbones.catalogue import EASE, MF, find_backbone
from recausal.training.given_settings import check_names, checked_values
from recausal.training.request import read_request

GROUPS = ("all", "least-squares", "gradient")
AUTO = "auto"


@dataclass(frozen=True)
class Entrant:
    name: str
    method: str
    backbone: Any = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    family: str = "baseline"
    plain: bool = False  # the plain model of whatever the log asks for
    named: bool = True  # by the user, and not as one of a group
    outside: Any = None
    recipes: tuple[Method, ...] = ()  # registered by the user, and so unknown to a worker

    def fingerprint(self) -> str:
        """Of all that decides its result. The user's own code counts, so an edit is never missed."""
        own = [self.outside, self.backbone, *(part for each in self.recipes for part in vars(each).values())]
        return joblib.hash((self.method, self.plain, [_described(each) for each in own], self.settings))


def _described(code: Any) -> Any:
    if code is None or isinstance(code, str | bool | tuple):
        return repr(code)
    owner = code if inspect.isclass(code) or inspect.isfunction(code) else type(code)
    source = ""
    with suppress(OSError, TypeError):  # typed at a prompt
        source = inspect.getsource(inspect.getmodule(owner) or owner)
    functions = [owner] if inspect.isfunction(owner) else vars(owner).values()
    steps = [_steps(each.__code__) for each in functions if inspect.isfunction(each)]
    state = None if owner is code else getattr(code, "__dict__", repr(code))
    own_file = "" if owner.__module__ == "__main__" else source  # a script also holds the call itself
    return (
        owner.__qualname__,
        own_file,
        steps,
        state,
        repr(getattr(code, "space", None)),
        _defaults(functions),
    )


def _steps(code: Any) -> Any:
    return code.co_code, code.co_names, [_steps(c) if inspect.iscode(c) else c for c in code.co_consts]


def _defaults(functions: Any) -> str:
    return repr([(each.__defaults__, each.__kwdefaults__) for each in functions if inspect.isfunction(each)])


def plain_entrants(
    plain: Method, backbones: Sequence[Any] | None, settings: Mapping[str, Any]
) -> list[Entrant]:
    """The plain model, then the same on each backbone, which a correction on that backbone must beat too."""
    entrants = {}
    for backbone in (None, *(each for each in backbones or () if each != MF.name)):
        if backbone == EASE.name:
            entrant = _built_in(EASE.name, None, settings, {})
        else:
            bound = plain if backbone is None else plain.on(find_backbone(backbone))
            entrant = Entrant(
                bound.label, plain.name, backbone, checked_values([bound], settings), plain=True
            )
        entrants[entrant.name] = entrant
    return list(entrants.values())


def with_plain(asked: Sequence[Entrant], plains: Sequence[Entrant]) -> list[Entrant]:
    """The plain models come first, whether or not they were asked for."""
    methods = {each.name: each.method for each in plains}
    for each in asked:
        if methods.get(each.name, each.method) != each.method:
            raise InputError(
                f"The name {each.name!r} is the plain model's. Give your entrant another `name`."
            )
    return [*plains, *(each for each in asked if each.name not in methods)]


def line_up(
    methods: Sequence[Any] | None, backbones: Sequence[Any] | None, settings: Mapping[str, Any]
) -> list[Entrant]:
    """Each method on each of the backbones that it takes. `settings` are fixed for all that have them."""
    entrants: list[Entrant] = []
    backbones = backbones or [None]
    for each in filter(None, backbones):
        find_backbone(each)
    for asked in methods or (AUTO, "least-squares"):
        if isinstance(asked, Mapping):
            entrants.append(_described_entrant(asked, settings))
        elif not isinstance(asked, str):
            entrants.append(_outside(asked, None, {}))
        elif asked in GROUPS:
            names = [m.name for m in every_method() if asked in ("all", recipes_of(m.name)[0].solver)]
            for name in dict.fromkeys([AUTO] * (asked == "all") + names):
                entrants += [replace(each, named=False) for each in _on_each(name, backbones, settings)]
        else:
            entrants += _on_each(asked, backbones, settings)
    if used := settings.keys() - {key for each in entrants for key in each.settings}:
        check_names([], dict.fromkeys(used), "any of these methods")
    by_name: dict[str, Entrant] = {}
    for entrant in entrants:
        if by_name.setdefault(entrant.name, entrant).fingerprint() != entrant.fingerprint():
            raise InputError(f"Two different entrants are called {entrant.name!r}. Give one a `name`.")
    return list(by_name.values())


def _on_each(name: str, backbones: Sequence[Any], shared: Mapping[str, Any]) -> list[Entrant]:
    """A method that takes none of the backbones keeps its own."""
    recipes = [] if name == AUTO else recipes_of(name)
    usable = [
        each
        for each in backbones
        if each is None or not recipes or any(recipe.accepts(find_backbone(each)) for recipe in recipes)
    ]
    return [_built_in(name, each, shared, {}) for each in usable or [None]]


def _built_in(name: str, backbone: Any, shared: Mapping[str, Any], own: Mapping[str, Any]) -> Entrant:
    request = read_request(name, backbone, "auto", None, {}, own)
    known = {key for recipe in request.recipes for key in recipe.settings.model_fields}
    settings = {key: value for key, value in shared.items() if key in known} | dict(own)
    checked_values(request.recipes, settings)
    natural = MF if request.automatic else recipes_of(name)[0].natural_backbone
    backbone = None if request.backbone == natural else backbone
    label = f"{request.name} on {request.backbone.name}" if backbone and request.backbone else request.name
    foreign = [each for each in every_method() if each not in BUILT_IN]
    return Entrant(
        label,
        request.name,
        backbone,
        settings,
        AUTO if request.automatic else request.recipes[0].family,
        recipes=tuple(
            each for each in foreign if each.name == request.name or (request.automatic and each.automatic)
        ),
    )


def _described_entrant(asked: Mapping[str, Any], shared: Mapping[str, Any]) -> Entrant:
    own = dict(asked)
    if (method := own.pop("method", None)) is None:
        raise InputError(f'The entrant {dict(asked)} needs a method, as in {{"method": "ips", "clip": 0.1}}.')
    name, backbone = own.pop("name", None), own.pop("backbone", None)
    if not isinstance(method, str):
        return _outside(method, name, own)
    entrant = _built_in(method, backbone, shared, own)
    fixed = ", ".join(f"{key}={value}" for key, value in own.items())
    return replace(entrant, name=str(name or entrant.name + f" ({fixed})" * bool(own)))


def _outside(model: Any, name: str | None, settings: Mapping[str, Any]) -> Entrant:
    check_outside(model, settings)
    name = name or (model if inspect.isclass(model) else type(model)).__name__
    return Entrant(str(name), "outside", None, settings, "outside", outside=model)

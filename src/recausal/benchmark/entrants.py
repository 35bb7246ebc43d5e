"""Who takes part: methods, on their backbones, and models from outside."""

import hashlib
import inspect
import secrets
import sys
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

from joblib.externals.loky.backend.reduction import dumps

from recausal.benchmark.outside import check_outside
from recausal.errors import InputError
from recausal.methods.method import Method
from recausal.methods.registry import BUILT_IN, every_method, recipes_of
from recausal.models.backbones.catalogue import EASE, MF, find_backbone
from recausal.training.given_settings import check_names, checked_values
from recausal.training.request import read_request

GROUPS = ("all", "least-squares", "gradient")
AUTO = "auto"
NOT_CORRECTIONS = ("baseline", "outside", AUTO)  # families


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
        """Of all that decides its result, the user's own code included."""
        values = [
            self.method,
            self.plain,
            self.backbone,
            self.outside,
            *chain(*sorted(self.settings.items())),
        ]
        values += [part for each in self.recipes for part in (each, each.fit, each.settings)]
        return hashlib.sha256(b"\0".join(map(_described, values))).hexdigest()


def _described(value: Any) -> bytes:
    """Code of a script or notebook is pickled whole, with all that it refers to; of a module, by name."""
    if value is None or isinstance(value, str | int | float):
        return repr(value).encode()
    owner: Any = value if inspect.isclass(value) or inspect.isfunction(value) else type(value)
    try:
        constants = {name: each for name, each in vars(owner).items() if isinstance(each, str | int | float)}
        described = bytes(dumps((value, constants)))
    except Exception:  # it cannot be told from another, so its trials are never used again
        return secrets.token_bytes()
    for module in dict.fromkeys(each.__module__ for each in getattr(owner, "__mro__", [owner])):
        with suppress(KeyError, OSError, TypeError):  # built in
            described += inspect.getsource(sys.modules[module]).encode()
    return described


def plain_entrants(
    plain: Method, backbones: Sequence[Any] | None, settings: Mapping[str, Any]
) -> list[Entrant]:
    """The plain model, then the same on each backbone, which a correction on that backbone must beat too."""
    entrants = {}
    for backbone in (None, *(each for each in backbones or () if each != MF.name)):
        if backbone == EASE.name:
            entrant = replace(_built_in(EASE.name, None, settings, {}), backbone=backbone)
        else:
            bound = plain if backbone is None else plain.on(find_backbone(backbone))
            entrant = Entrant(
                bound.label, plain.name, backbone, checked_values([bound], settings), plain=True
            )
        entrants[entrant.name] = entrant
    return list(entrants.values())


def with_plain(
    asked: Sequence[Entrant], plains: Sequence[Entrant], settings: Mapping[str, Any]
) -> list[Entrant]:
    """The plain models come first, whether or not they were asked for."""
    same = {each.name: (each.method, each.settings.keys()) for each in plains}
    for each in asked:
        if each.name in same and same[each.name] != (each.method, each.settings.keys()):
            raise InputError(
                f"The name {each.name!r} is the plain model's. Give your entrant another `name`."
            )
    entrants = [*plains, *(each for each in asked if each.name not in same)]
    if unused := settings.keys() - {key for each in entrants for key in each.settings}:
        check_names([], dict.fromkeys(unused), "any of these methods")
    return entrants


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
    by_name: dict[str, Entrant] = {}
    for entrant in entrants:
        if replace(by_name.setdefault(entrant.name, entrant), named=entrant.named) != entrant:
            raise InputError(f"Two different entrants are called {entrant.name!r}. Give one a `name`.")
    return list(by_name.values())


def _on_each(name: str, backbones: Sequence[Any], shared: Mapping[str, Any]) -> list[Entrant]:
    """A method that takes none of the backbones keeps its own."""
    recipes = recipes_of("naive" if name == AUTO else name)  # with a goal, auto tries ease unasked
    usable = [
        each
        for each in backbones
        if each is None or any(recipe.accepts(find_backbone(each)) for recipe in recipes)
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

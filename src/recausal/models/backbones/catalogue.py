"""Every backbone by name, with what can be said of it without PyTorch."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any, get_args

from recausal.errors import InputError, suggestion
from recausal.models.network import Reads


@dataclass(frozen=True)
class Backbone:
    name: str
    reads: Reads = "ids"
    is_dot: bool = True
    shrinkage: float = 1.0  # of its embeddings, relative to those of `mf`
    steps: int = 32  # in an epoch, where the batch size is left open
    largest_batch: int = 8192
    epochs: int = 20  # where there is no validation loss to stop on
    module: Any = None  # a user's own class

    @property
    def foreign(self) -> bool:
        return self.module is not None

    @property
    def needs_histories(self) -> bool:
        return self.foreign or self.reads != "ids" or self.name == "lightgcn"

    @property
    def fingerprint(self) -> list[Any]:
        """Changes when a user edits their class."""
        classes = [
            each for each in getattr(self.module, "__mro__", ()) if not each.__module__.startswith("torch")
        ]
        codes = [
            member.__code__
            for each in classes
            for member in vars(each).values()
            if hasattr(member, "__code__")
        ]
        constants = [
            value for code in codes for value in code.co_consts if isinstance(value, str | int | float)
        ]
        return [self.name, *((code.co_code, code.co_names) for code in codes), constants]

    def build(self, world: Any) -> Any:
        if self.foreign:
            return self.module(world)
        return import_module(f"recausal.models.backbones.{self.name}").Module(world)


BACKBONES = {
    backbone.name: backbone
    for backbone in (
        Backbone("mf"),
        Backbone("fm"),
        Backbone("ncf", is_dot=False, largest_batch=4096, epochs=10),
        Backbone("lightgcn", shrinkage=0.1, steps=24, largest_batch=1 << 20),  # each step visits every edge
        Backbone("multvae", "history", shrinkage=0.3, epochs=15),
        Backbone("sasrec", "sequence", shrinkage=0.3, largest_batch=2048, epochs=8),
    )
}
MF = BACKBONES["mf"]
EASE = Backbone("ease", is_dot=False)  # in closed form, so only for methods that list it
DOT_PRODUCTS = tuple(name for name, each in BACKBONES.items() if each.is_dot)
OF_IDS = tuple(name for name in DOT_PRODUCTS if BACKBONES[name].reads == "ids")


def find_backbone(backbone: Any) -> Backbone:
    """From a name, or from a user's own `torch.nn.Module` class."""
    if isinstance(backbone, str):
        known = BACKBONES | {EASE.name: EASE}
        if (name := backbone.lower().replace("-", "").replace("_", "")) not in known:
            raise InputError(f"There is no backbone {backbone!r}. {suggestion(name, known)}")
        return known[name]
    if not isinstance(backbone, type):
        raise InputError(
            "backbone must be a name or a torch.nn.Module class, not an instance of "
            f"{type(backbone).__name__}. Pass the class itself: it is built anew for each fit."
        )
    reads = getattr(backbone, "reads", "ids")
    if reads not in get_args(Reads):
        raise InputError(f"{backbone.__name__}.reads is {reads!r}. {suggestion(str(reads), get_args(Reads))}")
    needed = ["encode_users", "encode_items", "state_dict", *["encode_steps"] * (reads == "sequence")]
    if missing := [name for name in needed if not hasattr(backbone, name)]:
        raise InputError(
            f"{backbone.__name__} has no {' or '.join(missing)}. A backbone is a torch.nn.Module with "
            "`__init__(world)`, `encode_users(inputs)` and `encode_items(inputs)`."
        )
    return Backbone(backbone.__name__, reads, not hasattr(backbone, "score"), module=backbone)  # type: ignore[arg-type]

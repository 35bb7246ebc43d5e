"""How a method describes itself. `recausal methods`, `auto`, the manual and the contract tests read this."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

from recausal.methods.settings import Settings, backbone_settings, joined, portable
from recausal.methods.training_set import Fit, TrainingSet
from recausal.models.backbones.catalogue import BACKBONES, EASE, MF, Backbone, find_backbone
from recausal.models.record import labelled

OUTCOME_KINDS = ("ratings", "impressions")
EVERY_KIND = ("events", *OUTCOME_KINDS)
Target = Literal["outcome", "order", "conversion", "uplift"]


Problem = Literal["nothing", "selection", "popularity", "position", "duration", "clickbait", "confounder"]


@dataclass(frozen=True)
class Dial:
    """The setting that is a method's serving knob. Tuning tries `values` on each fit, without refitting."""

    setting: str
    about: str
    values: tuple[float, ...]


@dataclass(frozen=True)
class Method:
    """A recipe: `fit(data, settings)`, and what a user should know before trying it.

    Args:
        idea: What it does, in one sentence.
        needs: Roles besides user, item and the outcome that `kinds` implies; "random", "user_features" and
            "item_features" are those tables.
        target: What the scores estimate, which decides how they are validated. "order" only ranks.
        solver: "least-squares" runs without PyTorch on `mf`, and by gradient on any other backbone.
        automatic: Whether `auto` tries it; for a method with a `problem`, when told to correct that.
        problem: The bias whose hold-out validates it. "nothing" takes the next logged rows as they come.
        graph: Its causal graph, as in "user -> click; popularity -> item -> click".
        gated: Whether its score is more than a dot product, whatever the backbone.
        visits_all_cells: Whether its time must grow with users x items.
        guards_features: Whether it keeps sensitive features out of the scores. `update` then refuses it.
        check: Refuses, before any training, settings that do not suit the features' columns.
        hints: Settings that often do well, tried first in tuning.
    """

    name: str
    family: str
    fit: Callable[[TrainingSet, Any], Fit] = field(compare=False)  # a partial never equals its copy
    settings: type[Settings]
    assumes: str
    reference: str
    corrects: str = "selection"
    fidelity: str = "follows the paper"
    needs: tuple[str, ...] = ()
    kinds: tuple[str, ...] = OUTCOME_KINDS
    target: Target = "outcome"
    backbones: tuple[str, ...] = tuple(BACKBONES)
    solver: Literal["least-squares", "gradient"] = "least-squares"
    automatic: bool = False
    visits_all_cells: bool = False
    problem: Problem | None = None
    knob: Dial | None = None
    graph: str = ""
    gated: bool = False
    check: Callable[[Any, Mapping[str, list[str]]], object] | None = field(default=None, compare=False)
    hints: tuple[Mapping[str, Any], ...] = ()
    guards_features: bool = False
    idea: str = ""
    backbone: Backbone | None = None  # set by `on`

    @property
    def source(self) -> str:
        """Where `fit` is written: a file of this package, or the name of another module."""
        fit = self.fit.func if isinstance(self.fit, partial) else self.fit
        module = getattr(fit, "__module__", None) or "unknown"
        return f"{module.replace('.', '/')}.py" if module.startswith("recausal.") else module

    @property
    def predicts_outcome(self) -> bool:
        """Whether scores are on the scale of a column."""
        return self.target in ("outcome", "conversion")

    @property
    def label(self) -> str:
        return labelled(self.name, self.backbone.name if self.backbone else None, self.solver)

    def accepts(self, backbone: Backbone) -> bool:
        like = "ncf" if not backbone.is_dot else "fm" if backbone.reads == "ids" else "multvae"
        return (like if backbone.foreign else backbone.name) in self.backbones

    @property
    def natural_backbone(self) -> Backbone:
        return find_backbone(self.backbones[0]) if self.backbones else MF

    def on(self, backbone: Backbone, *, gradient: bool = False) -> "Method":
        """This method, ready to fit that backbone, with the backbone's settings beside its own."""
        if not self.backbones:
            return self
        if backbone == EASE or (not gradient and self.solver == "least-squares" and backbone == MF):
            return replace(self, backbone=backbone)
        settings = joined(self.settings.__name__, (backbone_settings(backbone), self.settings), backbone)
        return replace(self, backbone=backbone, solver="gradient", settings=settings)

    def shared_with(self, other: "Method") -> list[str]:
        """The settings that mean the same to both, as their defaults show."""
        theirs = other.settings.model_fields
        return [
            key
            for key, own in self.settings.model_fields.items()
            if key in theirs and theirs[key].default == own.default
        ]

    def configured(self, values: Mapping[str, Any]) -> Settings:
        """The default settings, changed by those of `values` that this method has."""
        return self.settings(
            **{key: value for key, value in values.items() if key in self.settings.model_fields}
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Method, tuple((vars(self) | {"settings": portable(self.settings)}).values())

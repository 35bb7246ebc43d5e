"""Settings that several methods share. `Tuned` marks the range that `train` searches."""

from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BaseModel, ConfigDict, Field, field_validator

from recausal.models.backbones.catalogue import Backbone
from recausal.propensity.covariates import Regressor, name_of
from recausal.propensity.weights import DEFAULT_CLIP, PropensityModel

MOST_FACTORS = 1024


@dataclass(frozen=True)
class Tuned:
    """Marks a setting that tuning searches from `low` to `high`: on a log scale, unless `log` is false."""

    low: float
    high: float
    log: bool = True


@dataclass(frozen=True)
class Among:
    """Marks a setting that tuning picks from `choices`."""

    choices: tuple[str, ...]


class Settings(BaseModel):
    # A run uses few of the methods, so each one's validator is built when it is first needed.
    model_config = ConfigDict(
        frozen=True, extra="forbid", allow_inf_nan=False, arbitrary_types_allowed=True, defer_build=True
    )

    @field_validator("*")
    @classmethod
    def _not_a_class(cls, value: Any) -> Any:
        if isinstance(value, type):
            raise ValueError(f"give an estimator, as in {value.__name__}(), not its class")
        return value

    def recorded(self) -> dict[str, Any]:
        """For a report or a file, where a user's estimator leaves only its name."""
        return {key: name_of(value) if isinstance(value, Regressor) else value for key, value in self}

    def __reduce__(self) -> tuple[Any, ...]:
        return _blank, (portable(type(self)),), self.__getstate__()


def _blank(kind: type[Settings]) -> Settings:
    return kind.__new__(kind)


@dataclass(frozen=True)
class _Joining:
    """Stands for a class made at run time, which has no name to be pickled by. It unpickles as that class."""

    name: str
    bases: tuple[type[Settings], ...]
    backbone: Backbone | None

    def __reduce__(self) -> tuple[Any, ...]:
        return joined, (self.name, tuple(map(portable, self.bases)), self.backbone)


_joinings: dict[type, _Joining] = {}


def joined(name: str, bases: tuple[type[Settings], ...], backbone: Backbone | None = None) -> type[Settings]:
    """The settings of all `bases`. The same arguments give the same class."""
    return _made(_Joining(name, bases, backbone))


@cache
def _made(joining: _Joining) -> type[Settings]:
    members = {} if joining.backbone is None else {"backbone": joining.backbone}
    made = type(joining.name, joining.bases, {"__module__": __name__, **members})
    _joinings[made] = joining
    return made


def portable(kind: type[Settings]) -> object:
    """What to pickle in place of a class of settings."""
    return _joinings.get(kind, kind)


class FactorSettings(Settings):
    # With the two bias lanes, 14, 30 and 62 factors fill whole packs of 16 floats.
    factors: Annotated[int, Field(ge=0, le=MOST_FACTORS), Tuned(2, 62)] = 30
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 10
    regularization: Annotated[float, Field(ge=1e-6, le=1e6), Tuned(0.1, 2.0)] = 0.5
    regularization_exponent: Annotated[float, Field(ge=0, le=1), Tuned(0, 1, log=False)] = 0.7
    feature_regularization: Annotated[float, Field(ge=1e-6, le=1e9), Tuned(0.01, 30)] = 0.3


class BiasedSettings(FactorSettings):
    """The settings of `naive`: factors, their ridge, and biases. Subclass it for a model of the outcome."""

    user_bias_regularization: Annotated[float, Field(ge=1e-6, le=1e9), Tuned(0.7, 50)] = 3.0
    item_bias_regularization: Annotated[float, Field(ge=1e-6, le=1e9), Tuned(1, 100)] = 8.0
    feature_bias_regularization: Annotated[float, Field(ge=1e-6, le=1e9), Tuned(1, 300)] = 10.0


class EventSettings(FactorSettings):
    """The settings of `wmf`: factors, their ridge, and the confidence that an event adds."""

    factors: Annotated[int, Field(ge=1, le=MOST_FACTORS), Tuned(4, 128)] = 64
    regularization: Annotated[float, Field(ge=1e-6, le=1e6), Tuned(0.03, 2.0)] = 0.3
    regularization_exponent: Annotated[float, Field(ge=0, le=1), Tuned(0, 1, log=False)] = 0.5
    confidence: Annotated[float, Field(ge=0, le=1e6), Tuned(0.5, 100)] = 10.0


class WeightingSettings(Settings):
    """Add this base to use `TrainingSet.weights`. `clip` floors propensities, as a share of their mean."""

    propensity_model: PropensityModel | Literal["auto"] | Regressor = "auto"
    clip: Annotated[float, Field(ge=0, le=1), Tuned(0.01, 1)] = DEFAULT_CLIP


class TurnSettings(Settings):
    turns: Annotated[int, Field(ge=0, le=1000)] = 3  # times that the objective is revised


class PairSettings(FactorSettings):
    """For a loss that sets each row against `negatives` other items, as that of `bpr` does."""

    factors: Annotated[int, Field(ge=1, le=MOST_FACTORS), Tuned(8, 128)] = 64
    regularization: Annotated[float, Field(ge=1e-6, le=1e6), Tuned(0.01, 1.0)] = 0.15
    negatives: Annotated[int, Field(ge=1, le=1_000_000)] = 8


class FirmPairSettings(PairSettings):
    regularization: Annotated[float, Field(ge=1e-6, le=1e6), Tuned(0.03, 2.0)] = 0.35


class GradientSettings(Settings):
    """Joins a method's own settings when the gradient solver fits it."""

    backbone: ClassVar[Backbone]
    iterations: Annotated[int, Field(ge=1, le=10_000)] | None = None  # None stops early, given validation
    learning_rate: Annotated[float, Field(gt=0), Tuned(0.003, 0.06)] = 0.02
    batch_size: Annotated[int, Field(ge=1)] | None = None
    patience: Annotated[int, Field(ge=1)] = 4
    device: str = "auto"


class _GraphSettings(GradientSettings):
    layers: Annotated[int, Field(ge=0, le=8)] = 2


class _NetworkSettings(_GraphSettings):
    learning_rate: Annotated[float, Field(gt=0), Tuned(0.001, 0.03)] = 0.007
    dropout: Annotated[float, Field(ge=0, lt=1), Tuned(0, 0.5, log=False)] = 0.1


class _AutoencoderSettings(GradientSettings):
    learning_rate: Annotated[float, Field(gt=0), Tuned(0.001, 0.03)] = 0.007
    dropout: Annotated[float, Field(ge=0, lt=1), Tuned(0.2, 0.8, log=False)] = 0.5
    max_length: Annotated[int, Field(ge=1, le=10_000)] = 500
    kl_weight: Annotated[float, Field(ge=0), Tuned(0.01, 1)] = 0.1


class _SequenceSettings(_NetworkSettings):
    max_length: Annotated[int, Field(ge=1, le=10_000)] = 50


class _AttentionSettings(_SequenceSettings):
    learning_rate: Annotated[float, Field(gt=0), Tuned(0.003, 0.04)] = 0.015
    dropout: Annotated[float, Field(ge=0, lt=1), Tuned(0, 0.5, log=False)] = 0.2


def backbone_settings(backbone: Backbone) -> type[GradientSettings]:
    if backbone.foreign:
        return _SequenceSettings
    named: dict[str, type[GradientSettings]] = {
        "ncf": _NetworkSettings,
        "lightgcn": _GraphSettings,
        "multvae": _AutoencoderSettings,
        "sasrec": _AttentionSettings,
    }
    return named.get(backbone.name, GradientSettings)

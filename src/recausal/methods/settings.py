"""Settings that several methods share. `Tuned` marks the range that `train` searches."""

from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from recausal.propensity.weights import DEFAULT_CLIP, PropensityModel

MOST_FACTORS = 1024


@dataclass(frozen=True)
class Tuned:
    low: float
    high: float
    log: bool = True


@dataclass(frozen=True)
class Among:
    choices: tuple[str, ...]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


class FactorSettings(Settings):
    # With the two bias lanes, 14, 30 and 62 factors fill whole packs of 16 floats.
    factors: Annotated[int, Field(ge=0, le=MOST_FACTORS), Tuned(2, 62)] = 30
    iterations: Annotated[int, Field(ge=1, le=10_000)] = 10
    regularization: Annotated[float, Field(ge=1e-6, le=1e6), Tuned(0.1, 2.0)] = 0.5
    regularization_exponent: Annotated[float, Field(ge=0, le=1), Tuned(0, 1, log=False)] = 0.7
    feature_regularization: Annotated[float, Field(ge=1e-6, le=1e9), Tuned(0.01, 30)] = 0.3


class BiasedSettings(FactorSettings):
    user_bias_regularization: Annotated[float, Field(ge=1e-6, le=1e9), Tuned(0.7, 50)] = 3.0
    item_bias_regularization: Annotated[float, Field(ge=1e-6, le=1e9), Tuned(1, 100)] = 8.0
    feature_bias_regularization: Annotated[float, Field(ge=1e-6, le=1e9), Tuned(1, 300)] = 10.0


class EventSettings(FactorSettings):
    factors: Annotated[int, Field(ge=1, le=MOST_FACTORS), Tuned(4, 128)] = 64
    regularization: Annotated[float, Field(ge=1e-6, le=1e6), Tuned(0.03, 2.0)] = 0.3
    regularization_exponent: Annotated[float, Field(ge=0, le=1), Tuned(0, 1, log=False)] = 0.5
    confidence: Annotated[float, Field(ge=0, le=1e6), Tuned(0.5, 100)] = 10.0


class WeightingSettings(Settings):
    propensity_model: PropensityModel | Literal["auto"] = "auto"
    clip: Annotated[float, Field(ge=0, le=1), Tuned(0.01, 1)] = DEFAULT_CLIP

"""A recommender as arrays and JSON, and back."""

from dataclasses import replace
from os import PathLike
from typing import Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from recausal.data.ids import Vocabulary
from recausal.models.array_files import prefixed, under
from recausal.models.backbones.catalogue import BACKBONES
from recausal.models.container import read_content, require, write_content
from recausal.models.factors import Factors, stacked
from recausal.models.gates import Gates, Term
from recausal.models.heads import Layers
from recausal.models.inputs import Inputs, KeptFeatures, Ledger
from recausal.models.knobs import Knob, Turning
from recausal.models.neighbours import Neighbours
from recausal.models.network import Network
from recausal.models.row_loss import HistoryWeights
from recausal.models.seen import Seen
from recausal.models.solution import Ridge, Solution
from recausal.models.state import Header, State

_FEATURES = ("user_features", "item_features")
_FOR_NEWCOMERS = {
    "users.feature_weights": "user_feature_weights",
    "items.feature_weights": "item_feature_weights",
    "users.feature_base": "user_feature_base",
    "items.feature_base": "item_feature_base",
    "users.history_guess": "history_guess",
}


class _Scalars(BaseModel):
    """The numbers of a `Solution`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    shift: float
    scale: float = Field(gt=0)
    biases: bool
    sigmoid: bool = False
    rank: int = Field(ge=0, le=100_000)
    user_ridge: Ridge
    item_ridge: Ridge
    unit: float = Field(gt=0)
    label_shift: float
    label_scale: float = Field(gt=0)
    terms: list[Term] = []
    turning: Turning | None = None


def write_state(state: State, path: str | PathLike[str]) -> None:
    solution, model = state.solution, state.solution.factors
    width = solution.rank + 2 * model.biases
    arrays = {"users.vectors": model.users, "items.vectors": model.items}
    arrays |= _present({name: getattr(solution, field) for name, field in _FOR_NEWCOMERS.items()})
    arrays = {name: vectors[:, :width] for name, vectors in arrays.items()} | {
        "users.personal": state.personal
    }
    for name, group in _present(
        {"seen": state.seen, "logged": state.logged, "history": state.history_weights}
    ).items():
        arrays |= prefixed(name, vars(group))
    if isinstance(model.head, Layers):
        arrays |= {f"layers.{depth}": layer for depth, layer in enumerate(model.head.weights)}
    if isinstance(model.head, Neighbours):
        arrays |= {"neighbours.weights": model.head.weights, "neighbours.average": model.head.average}
    if solution.knob is not None and solution.knob.log_gate is not None:
        arrays["knob.log_gate"] = solution.knob.log_gate
    if solution.transitions is not None:
        arrays["items.transitions"] = solution.transitions
    if solution.network is not None:
        arrays |= prefixed("network", solution.network.arrays)
    described = {}
    for name, kept in _present({side: getattr(state.inputs, side) for side in _FEATURES}).items():
        described[name] = kept.described
        arrays |= prefixed(
            f"inputs.{name}", {part: getattr(kept, part) for part in ("place", "indptr", "indices", "values")}
        )
    for number, ledger in enumerate(state.inputs.ledgers):
        arrays |= prefixed(f"inputs.rows.{number}", _present(vars(ledger)))
    ids = {}
    for name, vocabulary in (("user_ids", state.users), ("item_ids", state.items)):
        parts, ids[name] = vocabulary.to_arrays()
        arrays |= prefixed(name, parts)
    known: dict[str, Any] = (
        vars(solution) | vars(model) | {"turning": solution.knob.turning if solution.knob else None}
    )
    known["terms"] = model.head.terms if isinstance(model.head, Gates) else []
    scalars = _Scalars(**{name: known[name] for name in _Scalars.model_fields})
    body = {
        "header": state.header.model_dump(mode="json"),
        "solution": scalars.model_dump(mode="json"),
        "inputs": described,
        **ids,
    }
    write_content("recommender", body, arrays, path)


def read_state(path: str | PathLike[str]) -> State:
    return read_content(path, {"recommender": state_of})


def state_of(body: dict[str, Any], arrays: dict[str, np.ndarray]) -> State:
    """Shapes and row numbers are checked here, because the compiled loops trust them."""
    header, scalars = Header(**body["header"]), _Scalars(**body["solution"]).model_dump()
    users, items = (
        Vocabulary.from_arrays(under(name, arrays), body[name]) for name in ("user_ids", "item_ids")
    )
    width = scalars["rank"] + 2 * scalars["biases"]

    def vectors(name: str, count: int | None = None) -> np.ndarray:
        array = arrays[name]
        require(array.shape == (count or max(len(array), 1), width) and np.isfinite(array).all())
        return stacked(array)

    def runs(name: str) -> Seen:
        seen = Seen(**under(name, arrays))
        require(seen.indptr.dtype == np.int64 and seen.indptr.shape == (len(users) + 2,))
        require(seen.indices.dtype == np.int32 and seen.indices.shape == (seen.indptr[-1],))
        require(seen.indptr[0] == 0 and (np.diff(seen.indptr) >= 0).all())
        require(seen.indices.min(initial=0) >= 0 and seen.indices.max(initial=0) < len(items))
        return seen

    head = {name: scalars.pop(name) for name in ("shift", "scale", "biases", "sigmoid")}
    if header.head == "layers":
        layers = tuple(arrays[f"layers.{depth}"] for depth in range(len(under("layers", arrays))))
        require(layers and all(layer.ndim == 2 and np.isfinite(layer).all() for layer in layers))
        require([layer.shape[1] for layer in layers] == [*(len(layer) - 1 for layer in layers[1:]), 1])
        require(0 <= (dot_lanes := width + 1 - len(layers[0])) < width)
        head["head"] = Layers(dot_lanes, layers)
    terms, turning = tuple(Term(**term) for term in scalars.pop("terms")), scalars.pop("turning")
    if header.head == "gates":
        require(terms and all(term.fits(width) for term in terms))
        head["head"] = Gates(terms)
    if header.head == "neighbours":
        between, average = (arrays[f"neighbours.{name}"] for name in ("weights", "average"))
        require(between.shape == (len(items), len(items)) and average.shape == (len(items),) and width == 2)
        require(np.isfinite(between).all() and np.isfinite(average).all())
        require(np.array_equal(arrays["items.vectors"][:, 0], [*range(1, len(items) + 1), 0]))
        require(
            np.array_equal(
                arrays["users.vectors"][:, 0], arrays["users.personal"] * np.arange(1, len(users) + 2)
            )
        )
        head["head"] = Neighbours(between, runs("seen"), average)
    if turning is not None:
        gate = arrays.get("knob.log_gate")
        require(gate is None or (gate.ndim == 1 and len(gate) <= len(items) and np.isfinite(gate).all()))
        scalars["knob"] = Knob(Turning(**turning), gate)
    model = Factors(
        vectors("users.vectors", len(users) + 1), vectors("items.vectors", len(items) + 1), **head
    )
    for side in ("user", "item"):
        scalars[f"{side}_ridge"] = Ridge(**scalars[f"{side}_ridge"])
    scalars |= {field: vectors(name) for name, field in _FOR_NEWCOMERS.items() if name in arrays}
    if (blueprint := header.network) is not None:
        require((blueprint.shape.users, blueprint.shape.items) == (header.fitted_users, header.fitted_items))
        network = scalars["network"] = Network(blueprint, under("network", arrays))
        counts = {
            side: len(arrays[name])
            for side in ("user", "item")
            if (name := f"{side}s.feature_weights") in arrays
        }
        require(network.is_sound(scalars["rank"], counts))
        require(blueprint.foreign or BACKBONES[blueprint.backbone].reads == blueprint.reads)
    require(header.head != "module" or (blueprint and blueprint.foreign))
    if "history_guess" in scalars:
        require(len(scalars["history_guess"]) == 1 + width * (1 + (header.outcome_range is not None)))
    personal, history = arrays["users.personal"], under("history", arrays)
    require(personal.dtype == bool and personal.shape == (len(users) + 1,))
    require(header.fitted_users <= len(users) and header.fitted_items <= len(items))
    logged = runs("logged") if under("logged", arrays) else None
    weights = _history_weights(history) if history else None
    inputs = _inputs(body.get("inputs", {}), under("inputs", arrays), len(users), len(items))
    if (transitions := arrays.get("items.transitions")) is not None:
        require(inputs.item_features is not None and np.isfinite(transitions).all())
        require(transitions.shape == (_feature_count(body["inputs"]["item_features"]),) * 2)
        scalars["transitions"] = transitions
    for side, encoder in (("user", header.user_encoder), ("item", header.item_encoder)):
        require(encoder is None or len(scalars[f"{side}_feature_weights"]) == _feature_count(encoder))
        require((base := scalars.get(f"{side}_feature_base")) is None or len(base) == 1)
    return State(
        header, users, items, Solution(model, **scalars), personal, runs("seen"), logged, weights, inputs
    )


def _history_weights(arrays: dict[str, np.ndarray]) -> HistoryWeights:
    require(all(array.ndim == 1 and len(array) and np.isfinite(array).all() for array in arrays.values()))
    weights = HistoryWeights(**arrays)
    require(weights.outcomes.shape == weights.of_outcome.shape)
    return weights


def _feature_count(encoder: dict[str, Any]) -> int:
    """Without building the encoder, which would load SciPy."""
    return sum(len(column.get("levels", "1")) + bool(column.get("gaps")) for column in encoder["columns"])


def _inputs(described: dict[str, Any], arrays: dict[str, np.ndarray], users: int, items: int) -> Inputs:
    def check_runs(indptr: np.ndarray, indices: np.ndarray, count: int, *values: np.ndarray | None) -> None:
        require(indptr.dtype == np.int64 and indptr.ndim == 1 and len(indptr) and not indptr[0])
        require((np.diff(indptr) >= 0).all() and indices.dtype == np.int32 and indices.shape == (indptr[-1],))
        require(indices.min(initial=0) >= 0 and indices.max(initial=0) < count)
        require(
            all(each is None or (each.shape == indices.shape and np.isfinite(each).all()) for each in values)
        )

    features, ledgers = {}, list[Ledger]()
    for name, count in zip(_FEATURES, (users, items), strict=True):
        if name in described:
            kept = features[name] = KeptFeatures(described[name], **under(name, arrays))
            check_runs(kept.indptr, kept.indices, _feature_count(kept.described), kept.values)
            require(kept.place.dtype == np.int32 and kept.place.ndim == 1 and 0 < len(kept.place) <= count)
            require(kept.place.min() >= -1 and kept.place.max() < len(kept.indptr) - 1)
            if name == "item_features":  # Sparse products with histories need a row for every item.
                features[name] = replace(kept, place=kept.places(np.arange(count)).astype(np.int32))
    while parts := under(f"rows.{len(ledgers)}", arrays):
        ledgers.append(ledger := Ledger(**parts))
        check_runs(ledger.indptr, ledger.item, items, ledger.outcome, ledger.time)
        require(len(ledger.indptr) <= users + 2)
    return Inputs(ledgers=tuple(ledgers), **features)


def _present(parts: dict[str, Any]) -> dict[str, Any]:
    return {name: part for name, part in parts.items() if part is not None}

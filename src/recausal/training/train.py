"""A biased log in; a tuned model and the evidence for it out."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from recausal.data.log import read_log
from recausal.data.random_sample import read_random
from recausal.data.tables import TableLike
from recausal.errors import InputError
from recausal.models.recommender import Recommender
from recausal.parallel.local import workers
from recausal.report import progress as meters
from recausal.training.assembly import assemble
from recausal.training.candidates import check_names, check_request, checked_values, line_up
from recausal.training.choice import Choice, choose
from recausal.training.evidence import Evidence, read_side


def train(
    log: TableLike,
    random: TableLike | None = None,
    user_features: TableLike | None = None,
    item_features: TableLike | None = None,
    method: str = "auto",
    backbone: str | None = None,
    correct: str | None = None,
    *,
    tune: bool = True,
    seed: int = 0,
    trials: int | None = None,
    kind: str | None = None,
    columns: Sequence[str] | None = None,
    repeat: bool = False,
    threads: int | None = None,
    progress: bool = True,
    user: str | None = None,
    item: str | None = None,
    outcome: str | None = None,
    time: str | None = None,
    position: str | None = None,
    exposure: str | None = None,
    propensity: str | None = None,
    **settings: Any,
) -> Recommender:
    """Fit a recommender to `log`. Print the result to see what was chosen and how far to trust it.

    Args:
        log: Ratings, events or impressions, as a path or a frame.
        random: Outcomes of pairs that were shown uniformly at random. Even 200 rows help.
        user_features, item_features: One row for each id: numbers, categories, tag lists, gaps.
        method: A name from `list_methods()`, or "auto" to choose among those that the log allows.
        correct: Must be None: each of these methods has its correction built in.
        tune: False fits once, with default settings, and checks nothing.
        trials: The size of the first round of tuning; later rounds are in proportion.
        repeat: Recommend items that a user already has, too.
        user, item, outcome, time, position, exposure, propensity: Columns, where they are not recognised.
        settings: Fixed settings of the method, such as `factors=32`. The others are tuned.
    """
    if correct is not None:
        raise InputError(f"No method takes correct={correct!r}. Choose the correction with `method`.")
    check_request(method, backbone, settings)
    for name, value, least in (("seed", seed, 0), ("trials", 1 if trials is None else trials, 1)):
        if not isinstance(value, Integral) or value < least:
            raise InputError(f"{name} must be a whole number from {least}, not {value!r}.")
    with workers(threads), meters.progress(1, progress) as work:
        work.stage("Reading the tables")
        roles = {
            "outcome": outcome,
            "time": time,
            "position": position,
            "exposure": exposure,
            "propensity": propensity,
        }
        logged, sampled = (
            read_log(log, "log", kind=kind, columns=columns, user=user, item=item, **roles),
            None,
        )
        plain, challengers = line_up(method, logged.kind)
        takers = [plain, *challengers] if method == "auto" else challengers or [plain]
        check_names(takers, settings, f"method {method!r} on {logged.kind}")
        fixed = checked_values([*takers, plain], settings)
        if random is not None:
            logged, sampled = read_random(random, logged, columns)
        features = read_side(user_features, "user", logged), read_side(item_features, "item", logged)
        user_matrix, item_matrix = (
            None if table is None else table.aligned(ids)
            for table, ids in zip(features, (logged.users, logged.items), strict=True)
        )
        evidence = Evidence(logged, sampled, user_matrix, item_matrix, int(seed))
        evidence.propensities.resolve(fixed.get("propensity_model", "auto"))

        choice = None
        if tune:
            choice = choose(
                evidence,
                plain,
                challengers,
                fixed,
                automatic=method == "auto",
                trials=trials,
                repeat=repeat,
                work=work,
            )
        if choice is None:
            # Unchecked, `auto` takes the first method that accepts the settings: the plain one if it can.
            takers = [each for each in takers if fixed.keys() <= each.settings.model_fields.keys()] or takers
            choice = Choice(takers[0], takers[0].configured(fixed))
        work.stage(f"Fitting {choice.method.name} to all rows")
        return assemble(evidence, choice, features, automatic=method == "auto", tune=tune, repeat=repeat)

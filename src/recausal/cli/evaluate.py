from pathlib import Path
from typing import Annotated, Any

import typer

from recausal.cli import options
from recausal.cli.output import check_outputs, emit_result
from recausal.errors import InputError


def evaluate(
    model_or_scores: Annotated[
        Path,
        typer.Argument(
            metavar="MODEL_OR_SCORES", help="A model file, or a table of user, item and score or rank."
        ),
    ],
    test: Annotated[Path, typer.Argument(metavar="TEST", help="A log that the model was not trained on.")],
    metrics: options.Metrics = None,
    positive: options.Positive = None,
    test_is_random: Annotated[
        bool | None, typer.Option("--test-is-random", help="The test's items were shown uniformly at random.")
    ] = None,
    among: options.Among = None,
    versus: Annotated[
        list[Path] | None, options.file_option("Another model or table to compare with. Repeatable.")
    ] = None,
    exposure: Annotated[
        str | None,
        typer.Option(
            metavar="SOURCE",
            help="Each pair's chance of being logged: a column, a file, raked, naive-bayes, popularity, "
            "logistic, low-rank or none. Default: a column `exposure`, or raked with --random.",
        ),
    ] = None,
    holdout: Annotated[
        float | None, typer.Option(metavar="SHARE", help="The share of the log that the test is.")
    ] = None,
    random: options.Random = None,
    estimator: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Which leads: naive, eib, ips, snips, dr, mrdr, stable-dr, mr or tdr."
        ),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Break down by popularity or a column. Repeatable."),
    ] = None,
    user_features: options.UserFeatures = None,
    item_features: options.ItemFeatures = None,
    category: Annotated[str | None, options.column_option("item categories, for filter bubbles")] = None,
    target_category: Annotated[
        str | None, options.text_option("NAME|FILE", "The category that users asked for, or each user's.")
    ] = None,
    history: Annotated[
        Path | None, options.file_option("The users' past items. Default: those that the model knows.")
    ] = None,
    user_groups: Annotated[
        str | None, options.column_option("user groups, for isolation and distance")
    ] = None,
    target_group: Annotated[
        str | None, options.text_option("NAME", "The group that users would move to. Of two: the other.")
    ] = None,
    treated: options.Treated = None,
    propensity: options.Propensity = None,
    clip: Annotated[
        float, typer.Option(metavar="X", help="For uplift: a floor for the propensity and its complement.")
    ] = 0.0,
    seed: options.Seed = 0,
    repeat: options.Repeat = False,
    knob: options.Knob = None,
    kind: options.Kind = None,
    columns: options.Columns = None,
    user: options.User = None,
    item: options.Item = None,
    outcome: options.Outcome = None,
    time: options.Time = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Measure or compare models, or tables of scores, on a test.

    Example: recausal evaluate shop.model test.csv --metric ndcg@5 --metric auc --positive 4
    """
    arguments = options.passed_on(locals(), "model_or_scores", "versus", "knob")
    models = [model_or_scores, *(versus or ())]
    tables = [
        random,
        user_features,
        item_features,
        history,
        *(Path(each) for each in (exposure, target_category) if each),
    ]
    check_outputs(report, inputs=[*models, test, *filter(None, tables)])
    from recausal.evaluation.evaluate import evaluate

    first: Any = model_or_scores
    if knob is not None:
        from recausal.models.recommender import load

        if versus:
            raise InputError(
                "--knob turns one model. Leave out --versus, or compare tables from `predict --knob`."
            )
        first = load(model_or_scores).turned(knob)
    arguments |= {"metrics": options.names(metrics), "by": by or ()}
    result = evaluate(models if versus else first, **arguments)
    emit_result(result, json, report)

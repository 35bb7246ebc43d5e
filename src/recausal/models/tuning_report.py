"""The tables and plots of a training report that come from tuning and its check."""

from typing import Any

from recausal.models.record import TrainingRecord, Tuning
from recausal.report.blocks import Block, Grid, Heading, Intervals, Lines, Series, Text

_RESCALED = {
    "neither": "",
    "compared": " The difference includes the rescaling, which the plain model does not get.",
    "both": " Both are rescaled to the validation rows, so that only the methods differ.",
}


def about_comparisons(tuning: Tuning) -> list[Block]:
    if not tuning.comparisons:
        return []
    name = f"{tuning.compared}{', rescaled' if tuning.compared == tuning.plain else ''}"
    caption = "Neither model was fitted or chosen on these rows."
    as_logged = [each.data.endswith("as logged") for each in tuning.comparisons]
    if any(as_logged) and not all(as_logged):  # if there are no others, they are the goal
        caption += " A correction is expected to lose on rows as logged, since they share the log's bias."
    blocks: list[Block] = [
        Heading("Against the tuned plain model"),
        Grid(
            ["Checked on", "Metric", name, f"Plain ({tuning.plain})", "Difference (95% interval)", "Verdict"],
            [
                [
                    f"{each.rows:,} {each.data}",
                    each.metric,
                    each.model.value,
                    each.plain.value,
                    each.difference,
                    each.verdict,
                ]
                for each in tuning.comparisons
            ],
            caption + _RESCALED[tuning.rescaled],
        ),
    ]
    for metric, higher in {each.metric: each.higher_is_better for each in tuning.comparisons}.items():
        differences = {each.data: each.difference for each in tuning.comparisons if each.metric == metric}
        side = f"{'right' if higher else 'left'} of the line is better"
        blocks.append(
            Intervals(f"{name} less the plain model", differences, f"Difference in {metric} ({side})", 0)
        )
    return blocks


def about_knob(record: TrainingRecord) -> list[Block]:
    if record.tuning is None or (knob := record.tuning.knob) is None:
        return []
    rows: list[Any] = [
        [f"{value:g}{' (trained)' * (value == record.settings[knob.setting])}", f"{tail:.0%}", *scores]
        for value, tail, *scores in zip(knob.values, knob.long_tail, *knob.accuracy.values(), strict=True)
    ]
    curves = {
        name: Series(knob.long_tail, [float(each) for each in scores])
        for name, scores in knob.accuracy.items()
        if all(each.value is not None for each in scores)
    }
    blocks: list[Block] = [
        Heading("The serving knob"),
        Text(
            f"{knob.setting} is {knob.about}. The flag --knob, or model.turned(value) in Python, changes "
            "it without a refit."
        ),
        Grid(
            [knob.setting, "Long tail", *knob.accuracy],
            rows,
            f"{knob.metric[0].upper()}{knob.metric[1:]}, and the share of top-10 places outside the "
            "most popular fifth of the items.",
        ),
    ]
    title, caption = (
        "Accuracy against long-tail exposure",
        f"{knob.setting} runs from {knob.values[0]:g} to {knob.values[-1]:g}, as in the table.",
    )
    return blocks + (
        [Lines(title, curves, "Long tail's share of recommendations", knob.metric, caption=caption)]
        if curves
        else []
    )


def about_candidates(tuning: Tuning) -> list[Block]:
    text = f"Validated on {tuning.validation}."
    if tuning.sampled_rows:
        text += (
            f" The scores below are from a sample of users with {tuning.sampled_rows:,} rows; the plain "
            "model and the best other method then met again on the whole log."
        )
    return [
        Heading("Tuning"),
        Text(text),
        Grid(
            ["Method", "Settings tried", f"Validation {tuning.metric}"],
            [[each.method, each.trials, each.score] for each in tuning.candidates],
            "The best of several tries, so a little flattering. Every method starts from the plain "
            "model's tuned settings.",
        ),
    ]

from pathlib import Path
from typing import Annotated, Any

from recausal.cli import options
from recausal.cli.options import column_option, file_option, text_option
from recausal.cli.output import check_outputs, emit_result, emit_table, tell
from recausal.errors import InputError, suggestion


def cirs(
    model: options.Model,
    turns: Annotated[int | None, text_option("N", "The items in a session. Default: 30.")] = None,
    steps: Annotated[
        int | None, text_option("N", "The turns that PPO learns from; 0 for greedy alone. Default: 50000.")
    ] = None,
    fatigue: Annotated[float | None, text_option("X", "Assume this strength, not the learned one.")] = None,
    memory: Annotated[float | None, text_option("X", "Assume that exposure fades in so many turns.")] = None,
    category: Annotated[str | None, column_option("item categories, if not the one in training")] = None,
    seed: options.Seed = 0,
    out: Annotated[Path | None, file_option("Where to save the policies.", options.OUTPUT)] = None,
    pacing: Annotated[
        Path | None, file_option("Learn nothing, and write sequences with the policies that --out saved.")
    ] = None,
    sequences: Annotated[Path | None, file_option("Write each user's ordered items here.")] = None,
    ids: options.For = None,
    users: options.Users = None,
    policy: Annotated[
        str | None, text_option("interest|greedy|ppo", "Whose sequences. Default: the chosen policy's.")
    ] = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Order each user's session so that they tire of no category.

    Example: recausal cirs feed.model --out feed.pacing --sequences sessions.csv --report pacing.html
    """
    check_outputs(out, report, tables=[sequences], inputs=[model, pacing, users])
    chosen = options.chosen_users(ids, users)
    if (chosen or policy) and not (sequences or pacing):
        raise InputError(
            "--for, --users and --policy choose sequences. Add --sequences FILE or --pacing FILE."
        )
    from recausal import interactive
    from recausal.interactive.policies import LABELS
    from recausal.interactive.terms import as_model
    from recausal.models.container import read_content

    if policy not in (None, *LABELS):
        raise InputError(f"There is no policy {policy!r}. {suggestion(str(policy), LABELS)}")
    asked = {"turns": turns, "steps": steps, "fatigue": fatigue, "memory": memory, "category": category}
    given: dict[str, Any] = {name: value for name, value in asked.items() if value is not None}
    loaded = as_model(model)
    if pacing is not None:
        if idle := [*given, *(name for name, on in (("out", out), ("json", json), ("report", report)) if on)]:
            raise InputError(f"--pacing only writes sequences. Leave out --{idle[0]}; `show` has the report.")
        saved = read_content(pacing, {"pacing": interactive.Pacing.of})
        emit_table(saved.sequences(loaded, chosen, policy), sequences)
        return
    result = interactive.cirs(loaded, seed=seed, **given)
    if out is not None:
        result.save(out)
        tell(f"Wrote the policies to {out}")
    if sequences is not None:
        emit_table(result.sequences(loaded, chosen, policy), sequences)
    emit_result(result, json, report)

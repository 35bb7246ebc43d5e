import os
from pathlib import Path
from typing import Annotated, Any

import typer

from recausal.cli import options
from recausal.cli.options import file_option, text_option
from recausal.cli.output import check_outputs, emit_table, tell
from recausal.errors import InputError
from recausal.report.wording import counted


def recommend(
    model: options.Model,
    k: options.K = 10,
    ids: options.For = None,
    users: options.Users = None,
    allow: Annotated[Path | None, file_option("Recommend only the items in this table.")] = None,
    deny: Annotated[Path | None, file_option("Never recommend the items in this table.")] = None,
    repeat: Annotated[
        bool | None, typer.Option(help="Include items that a user already has. Default: as in training.")
    ] = None,
    knob: options.Knob = None,
    history: options.History = None,
    user_features: options.UserFeatures = None,
    item_features: options.ItemFeatures = None,
    more_of: Annotated[list[str] | None, text_option("CATEGORY", "Show more of it. Repeatable.")] = None,
    less_of: Annotated[
        list[str] | None, text_option("CATEGORY", "Show less of it, or of each user's 'usual' one.")
    ] = None,
    strength: Annotated[float, text_option("X", "How hard categories steer, from 0 to 1.")] = 0.2,
    as_: Annotated[
        list[str] | None,
        text_option(
            "FEATURE=VALUE", "As if users had this feature; or a table of new ones. Repeatable.", "--as"
        ),
    ] = None,
    keep: Annotated[
        float | None, text_option("X", "With --as: how much of a user's own taste stays, from 0 to 1.")
    ] = None,
    out: Annotated[
        str | None,
        text_option(
            "PATH",
            "Write a table here, instead of CSV to stdout; or Parquet parts, to a FOLDER/.",
            section=options.OUTPUT,
        ),
    ] = None,
    ray: options.Ray = None,
) -> None:
    """List the best items for each user.

    Example: recausal recommend shop.model -k 5 --for u42 --deny sold_out.csv
    """
    asked = options.chosen_users(ids, users)
    table = Path(as_[0]) if as_ and len(as_) == 1 and "=" not in as_[0] else None
    if as_ and not table and not all("=" in each for each in as_):
        raise InputError("Give --as as FEATURE=VALUE, or as one table of users' features.")
    folder = _folder(out, ray)
    file = None if folder or out is None else Path(out)
    check_outputs(
        tables=[file], inputs=[model, table, users, allow, deny, history, user_features, item_features]
    )
    from recausal.models.recommender import load

    turned = load(model).turned(knob)
    controls: dict[str, Any] = {
        "allow": allow,
        "deny": deny,
        "repeat": repeat,
        "history": history,
        "user_features": user_features,
        "item_features": item_features,
        "more_of": more_of or (),
        "less_of": less_of or (),
        "strength": strength,
        "as_": table or (dict(each.split("=", 1) for each in as_) if as_ else None),
        "keep": keep,
    }
    if folder:
        rows = turned.recommend_to(folder, asked, k, ray=ray, **controls)
        tell(f"Wrote {counted(rows, 'row')} to {folder}")
    else:
        lists = emit_table(turned.recommend(asked, k, **controls), file)
        if ids and (unknown := lists.filter(source="fallback")["user"].unique(maintain_order=True).to_list()):
            several = " For several users, repeat --for." * any("," in each for each in ids)
            tell(
                f"The model does not know {', '.join(map(repr, unknown))}, who got the fallback "
                f"list.{several}"
            )


def _folder(out: str | None, ray: str | None) -> str | None:
    """`out`, if it is meant as a folder."""
    if out and (out.endswith(("/", os.sep)) or os.path.isdir(out)):  # noqa: PTH112 (this never raises)
        return out
    if ray is not None:
        raise InputError(
            "With --ray, workers write a folder of Parquet files. Give --out FOLDER/, with the slash."
        )
    return None

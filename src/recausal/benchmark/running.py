"""`run`: from a dataset, a user's files or a TOML file to a leaderboard."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from inspect import signature
from os import PathLike
from pathlib import Path
from typing import Any

from recausal.benchmark.compete import compete
from recausal.benchmark.dividing import splits_under
from recausal.benchmark.leaderboard import FILES, Leaderboard
from recausal.benchmark.protocols import find_protocol
from recausal.benchmark.splits import TABLES, Given
from recausal.benchmark.study import read_study
from recausal.benchmark.terms import Terms, seed_range, several
from recausal.data.datasets import DATASETS, read_dataset
from recausal.data.files import check_output
from recausal.data.roles import OUTCOME, WATCH_TIME, option
from recausal.data.tables import TableLike, fold, read_table
from recausal.errors import InputError, suggestion
from recausal.training.job import ASKED_ROLES, COMMON_ROLES
from recausal.training.request import PROBLEMS

_ROLES = (*COMMON_ROLES, *ASKED_ROLES, WATCH_TIME)
# What each dataset is used for in the field, where its tables alone would say otherwise.
_USUAL: dict[str, dict[str, Any]] = {
    "adressa": {"correct": "popularity"},
    "ciao": {OUTCOME: "none"},
    "kuairec": {"positive": 2},
}
_SEEDS = 5


def run(
    data: TableLike | None = None,
    random: TableLike | None = None,
    user_features: TableLike | None = None,
    item_features: TableLike | None = None,
    *,
    folder: str | PathLike[str] | None = None,
    test: TableLike | None = None,
    protocol: str | None = None,
    methods: Sequence[Any] | None = None,
    backbones: Sequence[Any] | None = None,
    settings: Mapping[str, Any] | None = None,
    metrics: Sequence[str] | None = None,
    positive: float | None = None,
    correct: str | None = None,
    seeds: int | None = None,
    trials: int | None = None,
    folds: int | None = None,
    out: str | PathLike[str] | None = None,
    ray: str | None = None,
    threads: int | None = None,
    progress: bool = True,
    kind: str | None = None,
    columns: Sequence[str] | None = None,
    **roles: str | None,
) -> Leaderboard:
    """Tune, fit and score methods under one protocol. The tuned plain model always takes part.

    Args:
        data: A log; or a dataset's name, with `folder`; or a .toml file of these arguments, which those
            given here override.
        random: Outcomes under uniformly random exposure. Without `test`, most of it becomes the test.
        test: Your own test. Otherwise the protocol holds one out.
        protocol: "standard", or a paper's: cvib, autodebias, rd, mrdr, dib, idcf, macr or pda.
        methods: Names; the groups "least-squares", "gradient" and "all"; your own `Model`; or dicts such as
            {"method": "ips", "clip": 0.1, "name": "clipped"}. By default auto and least-squares.
        backbones: Each method runs on each of these that it takes. By default on its natural one.
        settings: Fixed for every method that has them.
        metrics: As in `evaluate`. The first ranks the methods.
        correct: The goal that all are tuned for, as in `train`. By default it follows the test.
        seeds: How many paired seeds; 5 by default.
        trials, folds: Every method's tuning budget; 20 trials on 3 folds by default.
        out: A folder for the leaderboard's files and for finished trials. The same call then resumes.
        ray: "local", or the address of a Ray cluster, to run the trials there.
        threads: How many trials run at once on this machine. With 1 they run in this process.
        roles: Columns, as in `train`.
    """
    asked: dict[str, Any] = {
        name: value for name, value in (locals() | roles).items() if value is not None and name != "roles"
    }
    for role in roles:
        if role not in _ROLES:
            raise InputError(
                f"There is no argument {role!r}. {suggestion(role, [*_ROLES, *signature(run).parameters])}"
            )
    if isinstance(data, str | PathLike) and Path(data).suffix.lower() == ".toml":
        del asked["data"]
        asked = read_study(Path(data)) | asked
    for name in ("methods", "backbones", "metrics"):
        if name in asked:
            asked[name] = several(asked[name])
    terms = Terms(**{each.name: asked[each.name] for each in fields(Terms) if each.name in asked})
    rules, chosen = find_protocol(asked.get("protocol", "standard")), seed_range(asked.get("seeds", _SEEDS))
    for name in (*FILES, "trials/any") if terms.out is not None else ():
        check_output(Path(terms.out or "", name), *input_files(asked))

    title, tables, asked, notes = _tables(asked)
    if str(asked.get("correct")).lower() in PROBLEMS:
        asked["correct"] = asked["correct"].lower()
    options = {name: asked[name] for name in (*_ROLES, "kind", "correct") if name in asked}
    held = tables.pop("test")
    if held is None and tables["random"] is not None and not rules.tests_at_random(options.get("correct")):
        if "random" in asked:
            raise InputError(
                "This goal is tested on rows of the log, so a random sample is of no use. Leave out "
                f"{option('random')}."
            )
        notes.append("The dataset's random sample is not used for this goal.")
    splits, origin = splits_under(
        rules, Given(**tables, options=options), held, chosen, asked.get("positive")
    )
    scoring = replace(
        rules.scoring,
        metrics=tuple(asked.get("metrics", rules.scoring.metrics)),
        positive=asked.get("positive", rules.scoring.positive) if rules.labels == "as logged" else 1,
    )
    name = str(asked.get("protocol", "standard")).lower()
    board = compete(
        title, splits, scoring, terms, notes=[f"The protocol is {name}. {rules.about} {origin}", *notes]
    )
    if terms.out is not None:
        board.save(terms.out)
    return board


def input_files(asked: Mapping[str, Any]) -> list[Any]:
    """The tables among the arguments. With a folder, `data` is only a name."""
    return [asked.get(name) for name in (*TABLES, "test", *(() if asked.get("folder") else ("data",)))]


def _tables(asked: dict[str, Any]) -> tuple[str, dict[str, Any], dict[str, Any], list[str]]:
    """A title, the tables, `asked` with a dataset's usual choices, and notes."""
    data, sources, notes = asked.get("data"), {"log": asked.get("data")}, []
    known = next(
        (name for name in DATASETS if isinstance(data, str | PathLike) and fold(str(data)) == fold(name)),
        None,
    )
    if data is None:
        raise InputError("Give a log, a .toml file, or a dataset's name with its folder.")
    if "folder" in asked:
        if not isinstance(data, str | PathLike):
            raise InputError(
                f"{option('folder')} goes with a dataset's name, not with a table. Leave it out."
            )
        dataset = read_dataset(str(data), asked["folder"])
        sources = {name: getattr(dataset, name) for name in ("log", *TABLES, "test")}
        asked, notes = _USUAL.get(known or "", {}) | asked, [dataset.note]
    elif known and not Path(data).exists():
        raise InputError(f"Nothing is downloaded. Unpack {known} yourself, and give its {option('folder')}.")
    tables: dict[str, Any] = {}
    for name in ("log", *TABLES, "test"):
        source = asked.get(name, sources.get(name))
        tables[name] = table = None if source is None else read_table(source, name)
        if (
            table is not None
            and "columns" in asked
            and "features" not in name
            and (name == "log" or table.headerless)
        ):
            tables[name] = read_table(source, name, columns=asked["columns"])  # type: ignore[arg-type]
    return known if known and "folder" in asked else tables["log"].name, tables, asked, notes

"""Which column plays which role."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from recausal.data.tables import Table, fold
from recausal.data.values import DATE_LIKE, is_text, parse_numbers
from recausal.errors import InputError, suggestion

USER, ITEM, OUTCOME, TIME = "user", "item", "outcome", "time"
POSITION, EXPOSURE, PROPENSITY = "position", "exposure", "propensity"
SCORE, RANK = "score", "rank"
CONVERSION, DURATION, WATCH_TIME = "conversion", "duration", "watch_time"
TREATED, CONTEXT, CONFOUNDER = "treated", "context", "confounder"
UNFAIR = "unfair"
STRATA = ("never_buyer", "never_taker", "coupon_taker", "coupon_buyer", "always_buyer")  # of customers

COUNTS = "count counts plays playcount listens listencount views viewcount quantity qty purchases weight"

# Names as `fold` spells them, in tiers. The first tier with a match decides; two matches in it are ambiguous.
USUAL_NAMES: dict[str, tuple[str, ...]] = {
    USER: (
        "user userid uid users useridx",
        "customer customerid visitorid memberid clientid accountid reviewerid profileid buyerid username",
    ),
    ITEM: (
        "item itemid iid items itemidx",
        "movie movieid product productid video videoid song songid track trackid book bookid articleid "
        "newsid contentid businessid gameid adid sku asin isbn stockcode",
        "artist artistid",
    ),
    OUTCOME: (
        "outcome rating ratings stars bookrating click clicked isclick isclicked label reward watchratio",
        "like liked islike purchase purchased bought converted conversion relevance clicks score overall",
        COUNTS,
    ),
    TIME: (
        "timestamp ts timems timestampms unixtime unixreviewtime datetime eventtime eventtimestamp",
        "time createdat ratedat",
        "date eventdate invoicedate orderdate",
    ),
    POSITION: ("position pos slot", "rank"),
    EXPOSURE: ("exposure exposureprobability exposureprob pexposure",),
    PROPENSITY: ("propensity propensityscore pscore plogged loggingpropensity actionprob",),
    CONVERSION: (
        "conversion converted isconversion isconverted",
        "purchase purchased ispurchase bought",
        "like liked islike isliked",
    ),
    TREATED: ("treated istreated treatment", "recommended isrecommended shown isshown"),
    UNFAIR: ("unfair isunfair reportedunfair",),
    DURATION: (
        "videoduration videodurationms videolength itemduration trackduration tracklength",
        "duration durationms durations durationsec durationseconds",
    ),
    WATCH_TIME: (
        "watchtime watchtimems watchtimes watchseconds playtime playtimems playduration msplayed viewtime",
        "dwell dwelltime dwelltimems",
        "watchratio",
    ),
    SCORE: ("score scores", "prediction predicted pred predictedrating estimate"),
    RANK: ("rank", "position"),
    "list_id": ("listid list", "slateid requestid snapshotid impressionid", "queryid"),
    "shown": ("shown isshown", "recommended displayed selected"),
    "cluster": ("trajectory trajectoryid", "account accountid"),
}


class RoleError(InputError):
    """A role has no column, or several. The advice is kept apart, as not every table has such options."""

    def __init__(self, problem: str, advice: str = "") -> None:
        super().__init__(f"{problem} {advice}".strip())
        self.problem = problem


@contextmanager
def named_like(roles: Mapping[str, str]) -> Iterator[None]:
    """For a table that has no options of its own, so that its columns must be named as the log's were."""
    try:
        yield
    except RoleError as error:
        names = [
            role if re.fullmatch(r"(column_)?\d+", column) else column
            for role, column in roles.items()
            if role in (USER, ITEM, OUTCOME)
        ]
        raise InputError(f"{error.problem} Give it a header with the log's names: {listed(names)}.") from None


def find_roles(
    table: Table,
    wanted: Sequence[str],
    given: Mapping[str, str | None],
    required: Sequence[str] = (USER, ITEM),
) -> dict[str, str]:
    """The column of each `wanted` role that has one.

    `given` overrides recognition; "" or "none" there says that no column has the role.
    """
    found: dict[str, str] = {}
    settled = set()
    for role, name in given.items():
        if name is None:
            continue
        if role not in wanted:
            raise InputError(f"{role!r} is not a column role here. {suggestion(role, wanted)}")
        settled.add(role)
        if name in ("", "none") and name not in table.frame.columns:
            continue
        column = table.column(name)
        if other := next((other for other in found if found[other] == column), None):
            raise InputError(
                f"{table.name}: column {column!r} cannot be both {other} and {role}. Change one."
            )
        found[role] = column
    unsettled = [role for role in wanted if role not in settled]
    if table.headerless:
        found |= _by_position(table, unsettled, found)
    else:
        for role in unsettled:
            if usual := usual_column(table, role, taken=list(found.values())):
                found[role] = usual
    for role in required:
        if role not in found:
            raise RoleError(
                f"{table.name}: no column is recognised as the {role} among {listed(table.frame.columns)}.",
                f"Name it with {option(role)}, or name a headerless file's with {option('columns')}.",
            )
    return {role: found[role] for role in wanted if role in found}


def with_defaults(
    table: Table, given: Mapping[str, str | None], defaults: Mapping[str, str]
) -> dict[str, Any]:
    """`given`, with each role that it leaves open filled from `defaults` if the table has that column."""
    taken = {fold(column) for column in given.values() if column}
    free = set() if table.headerless else set(map(fold, table.frame.columns)) - taken
    return {
        role: defaults[role]
        if column is None and role in defaults and fold(defaults[role]) in free
        else column
        for role, column in given.items()
    }


def usual_column(table: Table, role: str, taken: Sequence[str] = ()) -> str | None:
    """The column with a usual name for `role`, if there is one."""
    # RecBole's files add a type to each name, as in "user_id:token".
    names = {c: fold(re.sub(r":(token|float)$", "", c)) for c in table.frame.columns if c not in taken}
    for tier in USUAL_NAMES.get(role, (fold(role),)):
        matches = [column for column, name in names.items() if name in tier.split()]
        if len(matches) > 1:
            raise RoleError(
                f"{table.name}: the {role} could be any of the columns {listed(matches)}.",
                f"Choose one with {option(role)}.",
            )
        if matches:
            return matches[0]
    return None


def _by_position(table: Table, roles: Sequence[str], found: Mapping[str, str]) -> dict[str, str]:
    """Columns without names are the user, the item, then an outcome (or score) and a time."""
    free = [column for column in table.frame.columns if column not in found.values()]
    ids = [role for role in (USER, ITEM) if role in roles]
    chosen, rest = dict(zip(ids, free, strict=False)), free[len(ids) :]
    graded = [role for role in (OUTCOME, SCORE, RANK) if role in roles][:1]
    if len(rest) > 2 and graded:
        raise RoleError(
            f"{table.name} has no header, and more columns than user, item, {graded[0]} and time.",
            f"Add a header, or name all {table.frame.width} with {option('columns')}.",
        )
    order = [*graded, TIME]
    if 0 < len(rest) <= 2 and _holds_times(table, rest[0]) and TIME not in found:
        order.reverse()
    elif not graded and OUTCOME not in found:
        order = ["", TIME] if len(rest) == 2 else []
    return chosen | {role: column for role, column in zip(order, rest, strict=False) if role in roles}


def _holds_times(table: Table, column: str) -> bool:
    """Whether a column holds dates, or numbers as large as 20240131 and Unix times."""
    sample = table.frame[column].head(1000)
    if sample.dtype.is_temporal() or (is_text(sample) and sample.cast(str).str.contains(DATE_LIKE).any()):
        return True
    numbers = table.parsed(column, lambda _: parse_numbers(sample)).drop_nulls()
    return len(numbers) > 0 and bool((numbers > 1e7).all())


def option(name: str) -> str:
    """How an option is spelled in Python and on the command line."""
    return f"{name}= (--{name.replace('_', '-')})"


def listed(columns: Sequence[str], most: int = 20) -> str:
    shown = ", ".join(repr(column[:60]) for column in columns[:most])
    return shown if len(columns) <= most else f"{shown} and {len(columns) - most:,} more"

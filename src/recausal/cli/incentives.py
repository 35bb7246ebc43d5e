"""The `incentives` commands."""

from pathlib import Path
from typing import Annotated, Any

import typer

from recausal.cli import options
from recausal.cli.options import column_option, file_option, text_option
from recausal.cli.output import check_outputs, emit_result, emit_table, tell
from recausal.errors import InputError

Policy = Annotated[
    Path, typer.Argument(metavar="POLICY", help="A file written by `recausal incentives fit`.")
]
Customers = Annotated[
    Path, typer.Argument(metavar="TABLE", help="Customers, old or new, with their features.")
]
Share = Annotated[float | None, text_option("SHARE", "The most rows that may get an offer, from 0 to 1.")]
Budget = Annotated[float | None, text_option("MONEY", "The most money to spend, instead of --share.")]
Spend = Annotated[
    str, text_option("worst|expected", "Whether the budget holds if every offer is paid out, or on average.")
]
MaxHarm = Annotated[
    float | None, text_option("X", "The greatest share of all rows that may lose a purchase.")
]
Harm = Annotated[
    str,
    text_option("any|correlated", "Assume nothing, or that keen buyers stay the keener ones with an offer."),
]
Propensity = Annotated[
    list[str] | None,
    text_option("[ARM=]P", "The known chance of an offer: a number or a column. Repeatable."),
]


def _for_offers(given: list[str] | None, flag: str) -> Any:
    """One value for all offers, or ARM=VALUE for each."""
    if not given or (len(given) == 1 and "=" not in given[0]):
        return given[0] if given else None
    pairs = dict(each.rsplit("=", 1) for each in given if "=" in each)
    if len(pairs) < len(given):
        raise InputError(f"Give {flag} once for all offers, or as ARM=VALUE once for each.")
    return pairs


def _load(path: Path) -> Any:
    from recausal.incentives.policy import Policy
    from recausal.models.container import read_content

    return read_content(path, {"policy": Policy.of})


def fit(
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="A past campaign: one row for each customer.")
    ],
    features: Annotated[
        list[str] | None,
        text_option("COLUMNS", "What was known before the offer. Repeatable.", "--features", "--feature"),
    ] = None,
    offer: Annotated[str, column_option("arms: which offer each customer got, or none")] = "offer",
    outcome: Annotated[str, column_option("purchases: 0 and 1, or amounts")] = "bought",
    collected: Annotated[str | None, column_option("whether the offer was collected")] = None,
    control: Annotated[str | None, text_option("ARM", "The arm that means no offer.")] = None,
    cost: Annotated[
        list[str] | None, text_option("[ARM=]X", "An offer's cost: a number or a column. Repeatable.")
    ] = None,
    margin: Annotated[
        str | None, text_option("X", "What a unit of outcome earns: a number or a column.")
    ] = None,
    reward: Annotated[str | None, text_option("coupon|cash", "Paid on a purchase, or on collection.")] = None,
    id: Annotated[
        str | None, text_option("COLUMN", "The column of customer ids.", "--id", section=options.READING)
    ] = None,
    user: options.User = None,
    item: options.Item = None,
    method: Annotated[
        str, text_option("NAME", "How effects are learned: cf-dr, cf-or, cf-ips or cf-mtl.")
    ] = "cf-dr",
    propensity: Propensity = None,
    known_before: Annotated[
        list[str] | None, text_option("COLUMN", "A feature that only seems to be a leak. Repeatable.")
    ] = None,
    seed: options.Seed = 0,
    out: Annotated[Path | None, file_option("Where to save the policy.", options.OUTPUT)] = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Learn whom an offer moves, and say what targeting would gain.

    Example: recausal incentives fit campaign.csv --features age,spend --cost 5 --margin 20 --out my.policy
    """
    arguments = options.passed_on(locals(), "out")
    check_outputs(out, report, inputs=[table])
    from recausal import incentives

    arguments["features"] = options.names(features)
    arguments |= {"cost": _for_offers(cost, "--cost"), "propensity": _for_offers(propensity, "--propensity")}
    policy = incentives.fit(**arguments)
    if out is not None:
        policy.save(out)
        tell(f"Wrote the policy to {out}")
    emit_result(policy, json, report)


def allocate(
    policy: Policy,
    table: Customers,
    share: Share = None,
    budget: Budget = None,
    spend: Spend = "worst",
    max_harm: MaxHarm = None,
    harm: Harm = "any",
    holdout: Annotated[float, text_option("SHARE", "A random share of customers who get nothing.")] = 0.0,
    seed: options.Seed = 0,
    out: options.TableOut = None,
) -> None:
    """Say who gets which offer: the table, with `treat` and `arm` added.

    Example: recausal incentives allocate my.policy customers.csv --budget 5000 --holdout 0.1 --out mail.csv
    """
    check_outputs(tables=[out], inputs=[policy, table])
    rows = _load(policy).allocate(
        table, share, budget, spend=spend, max_harm=max_harm, harm=harm, holdout=holdout, seed=seed
    )
    emit_table(rows, out)
    cost = rows["expected_cost"].sum()
    tell(
        f"{rows['treat'].sum():,} of {len(rows):,} rows get an offer"
        + f", at a forecast cost of {cost:,.2f}" * bool(cost)
        + ". `incentives evaluate` measures the gain."
    )


def evaluate(
    policy: Policy,
    table: Annotated[
        Path | None,
        typer.Argument(metavar="[TABLE]", help="Another campaign. Default: the fitted rows, out of fold."),
    ] = None,
    share: Share = None,
    budget: Budget = None,
    spend: Spend = "worst",
    max_harm: MaxHarm = None,
    harm: Harm = "any",
    propensity: Propensity = None,
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Measure a policy's gain within a budget, against simpler ways to spend it.

    Example: recausal incentives evaluate my.policy --share 0.3 --report value.html
    """
    check_outputs(report, inputs=[policy, table])
    known = _for_offers(propensity, "--propensity")
    value = _load(policy).evaluate(
        table, share, budget, spend=spend, max_harm=max_harm, harm=harm, propensity=known
    )
    emit_result(value, json, report)


def measure(
    policy: Policy,
    table: Annotated[
        Path, typer.Argument(metavar="TABLE", help="What `allocate` wrote, with the new outcomes.")
    ],
    json: options.Json = False,
    report: options.Report = None,
) -> None:
    """Say what a campaign really gained, against its hold-out.

    Example: recausal incentives measure my.policy results.csv
    """
    check_outputs(report, inputs=[policy, table])
    emit_result(_load(policy).measure(table), json, report)


def strata(
    policy: Policy,
    table: Customers,
    arm: Annotated[str | None, text_option("ARM", "One of several offers.", "--arm")] = None,
    out: options.TableOut = None,
) -> None:
    """Give each row's chance of being in each of the five strata.

    Example: recausal incentives strata my.policy customers.csv --out strata.csv
    """
    check_outputs(tables=[out], inputs=[policy, table])
    emit_table(_load(policy).strata(table, arm), out)


def uplift(policy: Policy, table: Customers, out: options.TableOut = None) -> None:
    """Give each offer's forecast effect on each row.

    Example: recausal incentives uplift my.policy customers.csv --out uplift.csv
    """
    check_outputs(tables=[out], inputs=[policy, table])
    emit_table(_load(policy).uplift(table), out)

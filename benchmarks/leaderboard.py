"""The published leaderboard: python benchmarks/leaderboard.py DATA --out DIR

DATA has the folders coat, adressa, ciao and kuairand_pure. Finished trials are kept in DIR, so a run resumes.
DIR also gets a Markdown file for each table of docs/leaderboard.md.
"""

import argparse
from pathlib import Path

from targets import finish, target

import recausal as rc

EVERY, QUICK = ["all"], ["auto", "least-squares"]
# All that apply but causerec, casr and cdr, which take too long on 10,000 items.
CIAO_GRADIENT = ["bpr", "pd", "pda", "tide", "macr", "dice", "invcf", "unkd", "causer", "ci-lightgcn", "dib"]
LARGE = {"seeds": 1, "trials": 5, "folds": 1}
# Each part's dataset, its folder and its terms.
BOARDS = {
    "coat": ("coat", "coat", {"methods": QUICK, "seeds": 10, "trials": 12, "folds": 2}),
    "coat-gradient": (
        "coat",
        "coat",
        {"methods": ["auto", "gradient"], "seeds": 1, "trials": 12, "folds": 2},
    ),
    "adressa": ("adressa", "adressa", {"methods": EVERY, "backbones": ["mf", "ease"], **LARGE}),
    "ciao": ("ciao", "ciao", {"methods": QUICK + CIAO_GRADIENT, **LARGE}),
    "kuairand": ("kuairand", "kuairand_pure", {"methods": QUICK, **LARGE}),
}
SUITES = {
    "suite": {"seeds": 5, "trials": 6, "folds": 1},
    "suite-wide": {"methods": QUICK, "levels": 1, "seeds": 1, "trials": 6, "folds": 1},
}


def table(columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def gain(standing):
    if standing.verdict == "plain":
        return ""
    text = f"{standing.less_plain:+z.3f}"
    return {"better": f"**{text}**", "worse": f"*{text}*"}.get(standing.verdict, text)


def ranking(board):
    lead, *others = board.metrics
    rows = [
        [
            f"`{each.name}`" + " †" * each.level_with_first,
            f"{each.metrics[lead]:.3f}",
            gain(each) + f" on `{each.plain}`" * (each.plain != board.plain),
            *(f"{float(each.metrics[name]):.3f}".replace("nan", "") for name in others),
            f"{float(each.long_tail):.2f}",
            f"{each.cost:.1f}",
            f"{each.megabytes:.0f}",
        ]
        for each in board.standings
    ]
    return table(["Method", lead, f"Less `{board.plain}`", *others, "Long tail", "Cost", "MB"], rows)


def winners(suite):
    rows = []
    for dial, boards in suite.boards.items():
        for level, board in boards.items():
            first, auto = board.standings[0], board["auto"]
            better, worse = ([e.name for e in board.standings if e.verdict == v] for v in ("better", "worse"))
            behind = f"{auto.less_first:+z.3f}" if auto is not first else "first"
            rows.append(
                [
                    dial,
                    f"{level:g}",
                    f"{float(board[board.plain].metrics[board.metrics[0]]):.3f}",
                    f"`{first.name}`" + f" {float(first.less_plain):+.3f}" * (first.verdict != "plain"),
                    behind if auto.level_with_first else f"*{behind}*",
                    ", ".join(f"`{name}`" for name in better) or "none",
                    f"{len(worse)} of {len(board.standings) - 1}",
                ]
            )
    return table(
        ["Dial", "Level", "Plain", "First, and its gain", "`auto` less the first", "Better", "Worse"], rows
    )


def judge_auto(board):
    auto, first = board["auto"], board.standings[0]
    measured = f"place {board.standings.index(auto) + 1}; less {first.name}: {auto.less_first:+.4f}"
    target(f"{board.setting.name}: auto is within the interval of the first", measured, auto.level_with_first)
    for name, why in board.failures.items():
        print(f"        {name} failed: {why}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=[*BOARDS, *SUITES], default=[*BOARDS, *SUITES])
    parser.add_argument("--threads", type=int)
    asked = parser.parse_args()
    for part in asked.only:
        if part in SUITES:
            result = rc.benchmark.suite(**SUITES[part], out=asked.out / "suite", threads=asked.threads)
            text, boards = (
                winners(result),
                [board for row in result.boards.values() for board in row.values()],
            )
        else:
            name, folder, terms = BOARDS[part]
            where = {"folder": asked.data / folder, "out": asked.out / name, "threads": asked.threads}
            result = rc.benchmark.run(name, **terms, **where)
            text, boards = ranking(result), [result]
        for board in boards:
            judge_auto(board)
        seconds = sum(len(board.setting.seeds) * each.seconds for board in boards for each in board.standings)
        print(f"        {part}: {seconds:,.0f} processor seconds. {result.conclusion()}")
        (asked.out / f"{part}.md").write_text(text + "\n")
    finish()


if __name__ == "__main__":
    main()

"""The published leaderboard: python benchmarks/leaderboard.py DATA --out DIR

DATA has the folders coat, adressa, ciao and kuairand_pure. Finished trials are kept in DIR, so a run resumes.
DIR also gets a Markdown file for each table of docs/leaderboard.md.
"""

import argparse
import time
from pathlib import Path

from targets import finish, target

import recausal as rc

BOARDS = {
    "coat": ("coat", {"seeds": 3, "trials": 12, "folds": 2}),
    "adressa": ("adressa", {"seeds": 1, "trials": 6, "folds": 1, "backbones": ["mf", "ease"]}),
    "ciao": ("ciao", {"seeds": 1, "trials": 6, "folds": 1}),
    "kuairand": ("kuairand_pure", {"seeds": 1, "trials": 6, "folds": 1}),
}
SUITE = {"levels": (0, 0.5, 1), "seeds": 3, "trials": 6, "folds": 2}
PARTS = (*BOARDS, "suite", "cost")


def cell(estimate, sign=""):
    return "" if estimate.value is None else format(estimate, f"{sign}z.3f")


def table(columns, rows):
    lines = [columns, ["---"] * len(columns), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def ranking(board):
    lead, *others = board.metrics
    columns = ["Method", lead, f"Less `{board.plain}`", *others, "Long tail", "Seconds", "MB"]
    rows = [
        [
            f"`{each.name}`" + " *" * each.level_with_first,
            cell(each.metrics[lead]),
            ""
            if each.verdict == "plain"
            else (" **{}**" if each.verdict == "better" else "{}").format(cell(each.less_plain, "+")).strip(),
            *(
                "" if each.metrics[name].value is None else f"{each.metrics[name].value:.3f}"
                for name in others
            ),
            f"{float(each.long_tail):.2f}",
            f"{each.seconds:.1f}",
            f"{each.megabytes:.0f}",
        ]
        for each in board.standings
    ]
    return table(columns, rows)


def judge_auto(board):
    auto, first = board["auto"], board.standings[0]
    measured = f"place {board.standings.index(auto) + 1}; less {first.name}: {auto.less_first:+.4f}"
    target(f"{board.setting.name}: auto is within the interval of the first", measured, auto.level_with_first)


def suite_rows(suite):
    for dial, boards in suite.boards.items():
        for level, board in boards.items():
            first, auto = board.standings[0], board["auto"]
            better = [each.name for each in board.standings if each.verdict == "better" and each is not auto]
            yield [
                dial,
                f"{level:g}",
                f"{float(board[board.plain].metrics[board.metrics[0]]):.3f}",
                f"`{first.name}` {float(first.less_plain):+.3f}",
                cell(auto.less_first, "+") if auto is not first else "first",
                ", ".join(better) or "none",
                f"{sum(each.verdict == 'worse' for each in board.standings)} of {len(board.standings) - 1}",
            ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--threads", type=int)
    asked = parser.parse_args()
    for part in asked.only:
        where = {"out": asked.out / part, "threads": asked.threads}
        if part == "suite":
            suite = rc.benchmark.suite(methods="all", **SUITE, **where)
            columns = [
                "Dial",
                "Level",
                "Plain",
                "First, and its gain",
                "`auto` less the first",
                "Better",
                "Worse",
            ]
            text = f"{suite.conclusion()}\n\n{table(columns, suite_rows(suite))}"
            for boards in suite.boards.values():
                for board in boards.values():
                    judge_auto(board)
        elif part == "cost":
            start, terms = time.perf_counter(), BOARDS["coat"][1] | {"seeds": 10}
            board = rc.benchmark.run("coat", folder=asked.data / "coat", **terms, **where)
            seconds = 10 * sum(each.seconds for each in board.standings)
            print(
                f"{len(board.standings)} methods: {time.perf_counter() - start:.0f} s, {seconds:.0f} s of "
                "processor"
            )
            by_cost = sorted(board.standings, key=lambda each: each.cost)
            text = f"{board.conclusion()}\n\n" + ", ".join(
                f"`{each.name}` {each.cost:.1f}" for each in by_cost
            )
        else:
            folder, terms = BOARDS[part]
            board = rc.benchmark.run(part, folder=asked.data / folder, methods=["all"], **terms, **where)
            text = f"{board.conclusion()}\n\n{ranking(board)}"
            judge_auto(board)
        (asked.out / f"{part}.md").write_text(text + "\n")
    finish()


if __name__ == "__main__":
    main()

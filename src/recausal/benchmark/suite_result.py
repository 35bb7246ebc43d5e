"""What the simulated suite found: one leaderboard for each level of each dial."""

from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import polars as pl

from recausal.benchmark.entrants import AUTO, NOT_CORRECTIONS
from recausal.benchmark.leaderboard import Leaderboard
from recausal.benchmark.standings import Standing
from recausal.benchmark.worlds import DIALS, ITEMS, USERS
from recausal.data.files import together
from recausal.data.formats import write_table
from recausal.report.blocks import MOST_SERIES, Block, Cell, Grid, Heading, Lines, Notes, Series, Text
from recausal.report.result import Result
from recausal.report.wording import counted
from recausal.stats.estimate import Estimate

Boards = Mapping[float, Leaderboard]  # by rising level
_METRIC = "nDCG@5"  # leads on every dial


class Suite(Result):
    """`suite.boards["popularity"][1.0]` is the `Leaderboard` of that dial at that level."""

    def __init__(self, boards: Mapping[str, Boards]) -> None:
        self.boards = boards
        self._each = [(dial, level, board) for dial, row in boards.items() for level, board in row.items()]
        self.levels = sorted({level for _, level, _ in self._each})

    @property
    def title(self) -> str:
        return "Simulated suite"

    def conclusion(self) -> str:
        top, said = self.levels[-1], []
        tried = {dial: row[top] for dial, row in self.boards.items() if _corrections(row[top])}
        helped = {dial: _corrections(board, "better") for dial, board in tried.items()}
        if gains := ", ".join(f"{dial} ({names[0]})" for dial, names in helped.items() if names):
            said.append(f"At level {top:g}, a correction beats the tuned plain model on {gains}.")
        if rest := ", ".join(dial for dial, names in helped.items() if not names):
            none = f"At level {top:g}, no correction clearly beats the tuned plain model"
            said.append(f"{'None clearly does' if gains else none} on {rest}.")
        if not tried:
            firsts = ", ".join(f"{row[top].standings[0].name} on {dial}" for dial, row in self.boards.items())
            said.append(f"First at level {top:g}: {firsts}.")
        if self.levels[0] == 0 and (
            hurt := [dial for dial, row in self.boards.items() if _corrections(row[0], "worse")]
        ):
            said.append(f"Without any bias, a correction loses to the plain model on {', '.join(hurt)}.")
        automatic = {board.setting.name: auto for *_, board in self._each if (auto := _find(board, AUTO))}
        if automatic:
            behind = [name for name, each in automatic.items() if not each.level_with_first]
            said.append(
                f"auto is first, or within the interval of the first, in {len(automatic) - len(behind)} of "
                f"{counted(len(automatic), 'setting')}"
                + (f"; not on {', '.join(behind)}." if behind else ".")
            )
        if failed := dict.fromkeys(name for *_, board in self._each for name in board.failures):
            said.append(f"Missing somewhere, for the reasons below: {', '.join(failed)}.")
        return " ".join(said)

    def blocks(self) -> list[Block]:
        blocks: list[Block] = [self._winners()]
        for name, row in self.boards.items():
            blocks += _dial_blocks(name, row)
        setting = self._each[0][2].setting
        protocol = [
            f"Each level has {counted(len(setting.seeds), 'world')} of {USERS} users and {ITEMS} items, from "
            f"seed {setting.seeds[0]}. Along a dial, a world keeps its truth and its test; only the log "
            "changes.",
            f"The test is the truth about {setting.test_rows // USERS} uniformly drawn items for each user.",
            f"Each method was tuned alone on the log, in up to {counted(setting.trials, 'trial')} on up to "
            f"{counted(setting.folds, 'fold')}. It was told which bias to expect, even at level 0.",
            "Intervals are 95%, over "
            f"{'users and worlds' if len(setting.seeds) > 1 else 'the users of one world'}. "
            "At one level, those of all the gains hold together.",
            "A world shows what a method can do when its assumptions nearly hold, not what your log needs.",
        ]
        return [*blocks, Heading("Protocol"), Notes(protocol)]

    def _winners(self) -> Grid:
        rows: list[list[Cell]] = []
        for dial, level, board in self._each:
            first, auto = board.standings[0], _find(board, AUTO)
            plain = float(board[board.plain].metrics[board.metrics[0]])
            gain = None if first.verdict == "plain" else first.less_plain
            automatic = [auto.less_plain, auto.level_with_first] if auto else [None, None]
            rows.append([dial, f"{level:g}", plain, first.name, gain, *automatic])
        columns = ["Dial", "Level", "Plain", "First", "Its gain", "Gain of auto", "auto level with first"]
        kept = len(columns) if any(row[-1] is not None for row in rows) else -2
        caption = f"{_METRIC} against the truth. A gain is over the tuned plain model."
        return Grid(columns[:kept], [row[:kept] for row in rows], caption, decimals=3)

    def to_frame(self) -> pl.DataFrame:
        """The leaderboards' rows, after their `dial` and `level`."""
        frames = [
            board.to_frame().select(pl.lit(dial).alias("dial"), pl.lit(level).alias("level"), pl.all())
            for dial, level, board in self._each
        ]
        return pl.concat(frames, how="diagonal_relaxed")

    def to_dict(self) -> dict[str, Any]:
        return {
            "boards": [{"dial": dial, "level": level, **board.to_dict()} for dial, level, board in self._each]
        }

    def save(self, folder: str | PathLike[str]) -> None:
        """Write suite.csv, .json and .html."""
        with together():
            write_table(self.to_frame(), Path(folder, "suite.csv"))
            self.to_json(Path(folder, "suite.json"))
            self.to_html(Path(folder, "suite.html"))


def _dial_blocks(name: str, boards: Boards) -> list[Block]:
    last = boards[max(boards)]
    gains = {method: [_gain(board, method) for board in boards.values()] for method in _shown(name, boards)}
    series = {last.plain: Series.of(list(boards), [Estimate(value=0, low=0, high=0)] * len(boards))}
    series |= {method: Series.of(list(boards), each) for method, each in gains.items()}
    label = f"{_METRIC} less that of {last.plain}"
    blocks: list[Block] = [
        Heading(name.replace("-", " ").capitalize()),
        Text(f"At level 1, {DIALS[name].about}. The plain model is {last.plain}."),
    ]
    if gains:
        hidden = len(last.standings) - len(series)
        caption = f"{label}." + f" {hidden} more ran; the CSV and JSON have them all." * (hidden > 0)
        columns = ["Method", *(f"Level {level:g}" for level in boards)]
        verdicts = [
            [f"{level:g}", *(", ".join(_judged(board, verdict)) or "none" for verdict in ("better", "worse"))]
            for level, board in boards.items()
        ]
        blocks += [
            Lines(f"Gain over {last.plain} as the dial turns", series, f"Level of {name}", label),
            Grid(columns, [[method, *each] for method, each in gains.items()], caption, decimals=3),
            Grid(["Level", f"Better than {last.plain}", "Worse"], verdicts),
        ]
    failures = {
        method: f"{method} has no result at level {level:g}: {why}"
        for level, board in boards.items()
        for method, why in board.failures.items()
    }
    return [*blocks, Notes(list(failures.values()))] if failures else blocks


def _shown(dial: str, boards: Boards) -> list[str]:
    """As many as a plot has colours: auto, the winners from the top level down, the dial's own, the next
    best."""
    downwards = list(boards.values())[::-1]
    ran = [each.name for board in downwards for each in board.standings if each.verdict != "plain"]
    wanted = [AUTO, *(board.standings[0].name for board in downwards), *DIALS[dial].methods, *ran]
    return [name for name in dict.fromkeys(wanted) if name in ran][: MOST_SERIES - 1]


def _find(board: Leaderboard, name: str) -> Standing | None:
    return next((each for each in board.standings if each.name == name), None)


def _gain(board: Leaderboard, name: str) -> Estimate:
    return found.less_plain if (found := _find(board, name)) else Estimate.cannot_tell("no result")


def _judged(board: Leaderboard, verdict: str) -> list[str]:
    return [each.name for each in board.standings if each.verdict == verdict]


def _corrections(board: Leaderboard, verdict: str | None = None) -> list[str]:
    return [
        each.name
        for each in board.standings
        if each.family not in NOT_CORRECTIONS and verdict in (None, each.verdict)
    ]

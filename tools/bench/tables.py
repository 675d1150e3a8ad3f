"""Figures as Markdown."""

import math
import statistics
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from .pairs import Spread, paired_ratio

Row = Sequence[str]
COMPARISON_HEAD = ["Work", "cordma", "Peer", "Peer's figure", "Ratio (lowest to highest)"]
TARGET_HEAD = ["Target", "Result"]


def number(value: float) -> str:
    """Three significant digits, and no exponent."""
    rounded = float(f"{value:.3g}")
    decimals = max(0, 2 - math.floor(math.log10(abs(rounded)))) if rounded else 0
    return f"{rounded:,.{decimals}f}"


def _scaled(value: float, units: Sequence[str]) -> str:
    step = 0
    while value >= 999.5 and step + 1 < len(units):
        value /= 1000
        step += 1
    return f"{number(value)} {units[step]}"


def time_text(nanoseconds: float) -> str:
    return _scaled(nanoseconds, ["ns", "us", "ms", "s"])


def size_text(size: int) -> str:
    for unit, factor in ("MiB", 1 << 20), ("KiB", 1 << 10):
        if size % factor == 0:
            return f"{size // factor} {unit}"
    return f"{size} B"


def spread_text(ratio: Spread) -> str:
    return f"{number(ratio.median)} ({number(ratio.low)} to {number(ratio.high)})"


@dataclass(frozen=True)
class Measure:
    """A way to state the nanoseconds that an operation takes."""

    noun: str
    text: Callable[[float], str]
    grows_with_time: bool = False

    def median_text(self, nanoseconds: Sequence[float]) -> str:
        return self.text(statistics.median(nanoseconds))

    def ratio(self, ours: Sequence[float], theirs: Sequence[float]) -> Spread:
        return paired_ratio(ours, theirs) if self.grows_with_time else paired_ratio(theirs, ours)


TIME = Measure("time", time_text, grows_with_time=True)
SPEED = Measure("speed", time_text)
RATE = Measure("rate", lambda nanoseconds: _scaled(1e6 / nanoseconds, ["k/s", "M/s"]))


def bandwidth(size: int) -> Measure:
    return Measure("bandwidth", lambda time: _scaled(1e3 * size / time, ["MB/s", "GB/s"]))


@dataclass(frozen=True)
class Target:
    side: Literal["at most", "at least"]
    limit: float

    def cells(self, ratio: Spread) -> Row:
        met = ratio.median <= self.limit if self.side == "at most" else ratio.median >= self.limit
        return [f"{self.side} {self.limit:g}", "met" if met else "**missed**"]


def comparison(
    work: str,
    peer: str,
    measure: Measure,
    ours: Sequence[float],
    theirs: Sequence[float],
    target: Target | None = None,
) -> Row:
    """A row under COMPARISON_HEAD, and with a target also under TARGET_HEAD."""
    ratio = measure.ratio(ours, theirs)
    return [
        work,
        measure.median_text(ours),
        peer,
        measure.median_text(theirs),
        f"{measure.noun} {spread_text(ratio)}",
        *(target.cells(ratio) if target else []),
    ]


def table(head: Row, rows: Sequence[Row]) -> str:
    lines = [f"| {' | '.join([*row, *[''] * (len(head) - len(row))])} |" for row in [head, *rows]]
    return "\n".join([lines[0], "|---" * len(head) + "|", *lines[1:]])

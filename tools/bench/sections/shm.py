"""The targets on shared memory, in the styles that programs use."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from .. import ucx
from ..options import Options
from ..ours import PING_PONG, STREAM, WRITES, Perf
from ..page import Part
from ..pairs import Contender, Sample, alternate, times
from ..tables import RATE, SPEED, TARGET_HEAD, Measure, Row, Target
from ..tables import bandwidth, spread_text, table, time_text

KIB, MIB = 1 << 10, 1 << 20
HEAD = ["Work", "cordma", "UCX", "Times UCX's speed (lowest to highest)", *TARGET_HEAD]
TAIL_HEAD = ["One way", "Median", "p99", "p99.9"]


@dataclass(frozen=True)
class Case:
    title: str
    flags: Sequence[str]
    size: int
    target: float
    reactor: str = "uring"
    one_core: bool = False

    def is_ping_pong(self) -> bool:
        return "latency" in self.flags

    def measure(self) -> Measure:
        if self.is_ping_pong():
            return SPEED
        return RATE if self.size < MIB else bandwidth(self.size)

    def peer(self, options: Options) -> Contender:
        if self.flags == WRITES:
            return ucx.contender(options, "ucp_put_bw", self.size)
        sleeping = ["-I", "-E", "sleep"] if self.one_core else []
        test = "tag_lat" if self.is_ping_pong() else "tag_bw"
        return ucx.contender(options, test, self.size, *sleeping)


def _channel(mode: str, operation: str = "channel") -> Sequence[str]:
    return "--op", operation, "--mode", mode


TIMEOUTS, AWAITABLE = ("--style", "timeouts"), ("--style", "awaitable")
SLICES = "channel-slices"
CASES = [
    Case("64 B ping-pong", PING_PONG, 64, 1.18),
    Case("64 B stream", STREAM, 64, 2.5),
    Case("64 B ping-pong, with timeouts", PING_PONG + TIMEOUTS, 64, 1.11),
    Case("64 B stream, with timeouts", STREAM + TIMEOUTS, 64, 2),
    Case("64 B ping-pong, `asio::awaitable`", PING_PONG + AWAITABLE, 64, 0.91, reactor="asio"),
    Case("64 B stream, `asio::awaitable`", STREAM + AWAITABLE, 64, 1, reactor="asio"),
    Case("64 B ping-pong, channel", _channel("latency"), 64, 1.05),
    Case("64 B stream, channel", _channel("stream"), 64, 1.75),
    Case("64 B ping-pong, both ends on one core", PING_PONG, 64, 0.9, one_core=True),
    Case("4 KiB stream", STREAM, 4 * KIB, 1.25),
    Case("64 KiB ping-pong, channel, slices", _channel("latency", SLICES), 64 * KIB, 1),
    Case("1 MiB ping-pong, channel, slices", _channel("latency", SLICES), MIB, 1),
    Case("1 MiB stream, channel, slices", _channel("stream", SLICES), MIB, 1.25),
    Case("1 MiB stream, channel, ordinary memory", _channel("stream"), MIB, 1),
    Case("1 MiB write", WRITES, MIB, 0.95),
]


def quantile_cells(samples: Sequence[Sample]) -> Row:
    columns = zip(*(sample.quantiles for sample in samples if sample.quantiles))
    return [time_text(statistics.median(column)) for column in columns]


def measure(options: Options) -> Part:
    rows: list[Row] = []
    tails: list[Row] = []
    for case in CASES:
        cores = (options.cores[1], options.cores[1]) if case.one_core else options.cores
        placed = replace(options, cores=cores)
        own = partial(Perf(placed, reactor=case.reactor).sample, *case.flags, "--size", case.size)
        contenders: list[Contender] = [own, case.peer(placed)]
        ours, theirs = alternate(contenders, options.pairs)
        unit = case.measure()
        ratio = unit.ratio(times(ours), times(theirs))
        figures = [unit.median_text(times(side)) for side in (ours, theirs)]
        verdict = Target("at least", case.target).cells(ratio)
        rows.append([case.title, *figures, spread_text(ratio), *verdict])
        if case.is_ping_pong():
            tails.append([case.title, *quantile_cells(ours)])
    return Part([table(HEAD, rows), table(TAIL_HEAD, tails)], [ucx.version()])

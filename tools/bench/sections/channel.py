"""What a channel costs over its connection, and how fast its long messages move."""

from functools import partial

from .. import ucx
from ..options import Options
from ..ours import PING_PONG, STREAM, Perf
from ..page import Part
from ..pairs import Contender, alternate, times
from ..tables import COMPARISON_HEAD, RATE, TARGET_HEAD, TIME
from ..tables import Row, Target, bandwidth, comparison, table

MIB = 1 << 20


def _ours(options: Options, operation: str, mode: str, size: int) -> Contender:
    return partial(Perf(options).sample, "--op", operation, "--mode", mode, "--size", size)


def _short(options: Options) -> list[Row]:
    rows = []
    for work, flags, measure, target in (
        ("64 B ping-pong, one way", PING_PONG, TIME, Target("at most", 1.25)),
        ("64 B stream", STREAM, RATE, None),
    ):
        contenders = [_ours(options, each, flags[-1], 64) for each in ("channel", "send")]
        framed, plain = map(times, alternate(contenders, options.pairs))
        rows.append(comparison(work, "`connection`", measure, framed, plain, target))
    return rows


def _long(options: Options) -> list[Row]:
    # UCX is in the middle, and so next to both.
    contenders = [
        _ours(options, "channel-slices", "stream", MIB),
        ucx.contender(options, "tag_bw", MIB),
        _ours(options, "channel", "stream", MIB),
    ]
    read, theirs, copied = map(times, alternate(contenders, options.pairs))
    peer, measure, target = "UCX `tag_bw`", bandwidth(MIB), Target("at least", 1.5)
    return [
        comparison("1 MiB stream, registered memory", peer, measure, read, theirs, target),
        comparison("1 MiB stream, ordinary memory", peer, measure, copied, theirs),
    ]


def measure(options: Options) -> Part:
    rows = _short(options) + _long(options)
    return Part([table(COMPARISON_HEAD + TARGET_HEAD, rows)], [ucx.version()])

"""ofi+tcp over loopback, beside the provider's own ping-pong."""

from functools import partial

from .. import libfabric
from ..options import Options
from ..ours import PING_PONG, READS, STREAM, WRITES, Bed, Perf
from ..page import Part
from ..pairs import Contender, alternate, times
from ..tables import COMPARISON_HEAD, RATE, TARGET_HEAD, TIME, Target, bandwidth, comparison, table

LOOPBACK = Bed("ofi+tcp://127.0.0.1:0", "ofi+tcp", "lo")
MIB = 1 << 20


def measure(options: Options) -> Part:
    perf = Perf(options, LOOPBACK)
    contenders: list[Contender] = [
        partial(perf.sample, *PING_PONG, "--size", 64),
        partial(libfabric.ping_pong, options, "tcp"),
    ]
    ours, theirs = map(times, alternate(contenders, options.pairs))
    peer, target = "`fi_pingpong -p tcp -e msg`", Target("at most", 1.15)
    rows = [comparison("64 B ping-pong, one way", peer, TIME, ours, theirs, target)]
    for work, flags, size, unit in (
        ("64 B stream", STREAM, 64, RATE),
        ("1 MiB write", WRITES, MIB, bandwidth(MIB)),
        ("1 MiB read", READS, MIB, bandwidth(MIB)),
    ):
        (alone,) = alternate([partial(perf.sample, *flags, "--size", size)], options.pairs)
        rows.append([work, unit.median_text(times(alone))])
    return Part([table(COMPARISON_HEAD + TARGET_HEAD, rows)], [libfabric.version()])

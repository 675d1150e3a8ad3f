"""TCP over loopback, beside UCX and a bare socket; and libfabric, beside its own ping-pong."""

from functools import partial

from .. import libfabric, ucx
from ..options import Options
from ..ours import PING_PONG, STREAM, Bed, Perf, reference
from ..page import Part
from ..pairs import Contender, alternate, times
from ..tables import COMPARISON_HEAD, RATE, SPEED, TARGET_HEAD, TIME, Measure, Row, Target
from ..tables import bandwidth, comparison, table

SOCKETS = Bed("tcp://127.0.0.1:0", "tcp", "TCP socket")
PROVIDER = Bed("ofi+tcp://127.0.0.1:0", "ofi+tcp", "lo")
MIB = 1 << 20


def measure(options: Options) -> Part:
    rows: list[Row] = []

    def compare(
        work: str, own: Contender, name: str, peer: Contender, unit: Measure, target: Target | None
    ) -> None:
        ours, theirs = map(times, alternate([own, peer], options.pairs))
        rows.append(comparison(work, name, unit, ours, theirs, target))

    sample = Perf(options, SOCKETS).sample
    slices = "--op", "channel-slices", "--mode"
    ordinary = "--op", "channel", "--mode", "stream"
    for work, flags, size, test, unit, least in (
        ("64 B ping-pong, one way", PING_PONG, 64, "tag_lat", SPEED, 1),
        ("64 B stream", STREAM, 64, "tag_bw", RATE, 5),
        ("1 MiB ping-pong, channel, slices", (*slices, "latency"), MIB, "tag_lat", SPEED, 1),
        ("1 MiB stream, channel, slices", (*slices, "stream"), MIB, "tag_bw", bandwidth(MIB), 1),
        ("1 MiB stream, channel, ordinary memory", ordinary, MIB, "tag_bw", bandwidth(MIB), 1),
    ):
        peer = ucx.contender(options, test, size, transports=ucx.TCP)
        own = partial(sample, *flags, "--size", size)
        compare(work, own, f"UCX `{test}`", peer, unit, Target("at least", least))

    ping_pong = (*PING_PONG, "--size", 64)
    own, peer = partial(sample, *ping_pong), partial(reference, options, "bare-tcp")
    compare("64 B ping-pong, one way", own, "A spinning socket", peer, TIME, Target("at most", 1.15))
    own = partial(Perf(options, PROVIDER).sample, *ping_pong)
    peer = partial(libfabric.ping_pong, options, "tcp;ofi_rxm")
    compare("The same on `ofi+tcp`", own, "`fi_pingpong -p tcp -e rdm`", peer, TIME, None)
    return Part([table(COMPARISON_HEAD + TARGET_HEAD, rows)], [ucx.version(), libfabric.version()])

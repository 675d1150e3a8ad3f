"""The 64 B ping-pong beside other ways to make it."""

from functools import partial

from .. import libfabric
from ..options import Options
from ..ours import PING_PONG, Perf, reference
from ..page import Part
from ..pairs import Contender, alternate, times
from ..tables import COMPARISON_HEAD, TIME, comparison, table


def measure(options: Options) -> Part:
    own: Contender = partial(Perf(options).sample, *PING_PONG, "--size", 64)
    peers: dict[str, Contender] = {
        "`fi_pingpong -p shm`": partial(libfabric.ping_pong, options, "shm"),
        "Asio over loopback TCP": partial(reference, options, "asio-tcp"),
        "A bare cache line, the limit": partial(reference, options, "hand-over"),
    }
    rows = []
    for name, peer in peers.items():
        ours, theirs = map(times, alternate([own, peer], options.pairs))
        rows.append(comparison("64 B ping-pong, one way", name, TIME, ours, theirs))
    return Part([table(COMPARISON_HEAD, rows)], [libfabric.version()])

"""packet_port over a veth pair, beside recvmmsg."""

from functools import partial

from ..errors import find
from ..options import Options
from ..page import Part
from ..pairs import Sample, alternate, times
from ..processes import run
from ..tables import COMPARISON_HEAD, RATE, Row, comparison, size_text, table


def sample(options: Options, way: str, size: int) -> Sample:
    receiver, sender = options.cores
    cores = ["--receiver-core", receiver, "--sender-core", sender]
    output = run([options.programs / "packet_rate", way, "--size", size, *cores]).stdout
    return Sample(float(find(r"^(\S+) ns for each datagram", output, "time")[1]))


def measure(options: Options) -> Part:
    rows: list[Row] = []
    for size in 64, 1024, 8192:
        contenders = [partial(sample, options, way, size) for way in ("port", "recvmmsg")]
        ours, theirs = map(times, alternate(contenders, options.pairs))
        rows.append(comparison(f"{size_text(size)} datagrams", "`recvmmsg`", RATE, ours, theirs))
    return Part([table(COMPARISON_HEAD, rows)], [])

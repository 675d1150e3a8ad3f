"""Echo calls: over TCP beside gRPC and Cap'n Proto, and over shared memory beside a connection."""

from functools import partial

from ..errors import find
from ..options import Options
from ..ours import PING_PONG, SHARED_MEMORY, WRITES, Perf
from ..page import Part
from ..pairs import Sample, alternate, spread, times
from ..processes import Child, pinned, run
from ..tables import COMPARISON_HEAD, RATE, TARGET_HEAD, TIME, Row, Target
from ..tables import bandwidth, comparison, table

MIB = 1 << 20
RUN_SECONDS = 0.5
PEERS = (("grpc", "gRPC", 5), ("capnp", "Cap'n Proto", 2))


def echo(options: Options, system: str, address: str, *flags: object) -> Sample:
    program = options.programs / f"{system}-echo"
    server_core, client_core = options.cores
    with Child(pinned([program, "--server", address], server_core)) as server:
        server.wait_until(lambda child: "\n" in child.stdout())
        address = find(r"^listening on (\S+)$", server.stdout(), "address")[1]
        output = run(pinned([program, address, "--time", f"{RUN_SECONDS}s", *flags], client_core))
    return Sample(float(find(r"([\d.]+) ns each$", output.stdout, "time")[1]))


def version(options: Options, system: str) -> str:
    usage = run([options.programs / f"{system}-echo", "--help"]).stdout
    return find(r"^Times an echo on (.+)\.$", usage, "version")[1]


def over_tcp(options: Options) -> list[Row]:
    rows: list[Row] = []
    for work, size, in_flight, form in (
        ("TCP, 128 B, 1 call", 128, 1, "bytes"),
        ("TCP, 128 B, 256 calls", 128, 256, "bytes"),
        ("TCP, 1 MiB as bytes", MIB, 1, "bytes"),
        ("TCP, 1 MiB as `in` and `out`", MIB, 1, "slices"),
    ):
        flags = "--size", size, "--in-flight", in_flight
        own = partial(echo, options, "cordma", "tcp://127.0.0.1:0", *flags, "--as", form)
        peers = [partial(echo, options, system, "127.0.0.1:0", *flags) for system, _, _ in PEERS]
        first, ours, second = map(times, alternate([peers[0], own, peers[1]], options.pairs))
        for (_, name, least), theirs in zip(PEERS, (first, second)):
            rows.append(comparison(work, name, RATE, ours, theirs, Target("at least", least)))
    return rows


def over_shared_memory(options: Options) -> list[Row]:
    calls = partial(echo, options, "cordma", SHARED_MEMORY.address)
    sample = Perf(options).sample
    one_way = partial(sample, *PING_PONG, "--size", 128)
    ours, theirs = map(times, alternate([calls, one_way], options.pairs))
    round_trips = [2 * each for each in theirs]
    target = Target("at most", 1.5)
    lone = comparison("shm, 128 B, 1 call", "Our ping-pong", TIME, ours, round_trips, target)

    (ours,) = map(times, alternate([partial(calls, "--in-flight", 256)], options.pairs))
    least, verdict = Target("at least", 3).cells(spread(1e3 / each for each in ours))
    many = ["shm, 128 B, 256 calls", RATE.median_text(ours), "", "", "", f"{least} M/s", verdict]

    out = partial(calls, "--size", MIB, "--as", "out")
    writes = partial(sample, *WRITES, "--size", MIB)
    ours, theirs = map(times, alternate([out, writes], options.pairs))
    target = Target("at least", 0.8)
    large = comparison("shm, 1 MiB of `out`", "Our `write`", bandwidth(MIB), ours, theirs, target)
    return [lone, many, large]


def measure(options: Options) -> Part:
    rows = over_tcp(options) + over_shared_memory(options)
    peers = [version(options, system) for system, _, _ in PEERS]
    return Part([table(COMPARISON_HEAD + TARGET_HEAD, rows)], peers)

"""fi_pingpong on shared memory or over loopback TCP."""

from .errors import BenchError, find
from .options import Options
from .pairs import Sample
from .ports import free_port, listens_on
from .processes import Child, pinned, run

# It has no warm-up, so the round trips are enough to make up for that.
FLAGS = {
    "shm": ("-e", "rdm", "-I", 200_000),
    "tcp;ofi_rxm": ("-e", "rdm", "-I", 30_000, "-d", "lo"),
}


def version() -> str:
    output = run(["fi_info", "--version"]).stdout
    return "libfabric " + find(r"^libfabric: (\S+)", output, "version")[1]


def read_nanoseconds(output: str, wanted: str) -> float:
    """From the output of -v, which describes the endpoint that it opened."""
    provider = find(r"prov_name: (\S+)", output, "provider")[1]
    if provider != wanted:
        raise BenchError(f"fi_pingpong used the provider {provider}, not {wanted}")
    # MB/sec has more digits than usec/xfer, and a transfer is one way.
    result = find(r"^bytes .* MB/sec .*\n(?:\[.*\n)*(\d+) +(?:\S+ +){4}([\d.]+) ", output, "result")
    return 1e3 * int(result[1]) / float(result[2])


def ping_pong(options: Options, provider: str) -> Sample:
    port = free_port()
    program = ["fi_pingpong", "-p", provider, "-S", 64, *FLAGS[provider]]
    server_core, client_core = options.cores
    with Child(pinned([*program, "-B", port], server_core)) as server:
        server.wait_until(lambda child: listens_on(child, port))
        client = run(pinned([*program, "-v", "-P", port, "127.0.0.1"], client_core))
        server.finish()
    return Sample(read_nanoseconds(client.stderr + client.stdout, provider))

"""perftest's programs, on the guest's Soft-RoCE device."""

import ipaddress
import itertools
import re
import subprocess

from .errors import BenchError, find
from .options import Options
from .pairs import Sample
from .processes import PATIENCE, Child, pinned, run

DEVICE = "rxe1"
HOST = "192.0.2.2"
_ports = itertools.count(7200)


def version() -> str:
    # It prints its version and then fails.
    command = ["ib_send_lat", "--version"]
    output = subprocess.run(command, capture_output=True, text=True, timeout=PATIENCE).stdout
    return "perftest " + find(r"Version: (\S+)", output, "version")[1]


def check_transport(output: str) -> None:
    """The device that it prints is only the one asked for; the GIDs are the ones in use."""
    find(r"Connection type +: RC\b", output, "RC connection")
    find(r"rdma_cm QPs\s+: ON", output, "rdmacm queue pair")
    ends = [
        str(ipaddress.IPv4Address(bytes(map(int, gid.split(":")[-4:]))))
        for gid in re.findall(r"^ GID: ([\d:]+)$", output, re.MULTILINE)
    ]
    if ends != [HOST, HOST]:
        raise BenchError(f"perftest connected {ends}, not {DEVICE} to itself")


def read_nanoseconds(output: str) -> float:
    result = find(r"^ #bytes.*\n((?:\s+[\d.]+)+)", output, "result")
    values = [float(word) for word in result[1].split()]
    if "t_avg[usec]" in result[0]:
        return values[5] * 1e3
    find(r"BW average\[Mi?B/sec\]", result[0], "bandwidth")
    return 1e9 * values[0] / (values[3] * 2**20)  # Its MB is a MiB.


def _listens(server: Child) -> bool:
    return f"LISTEN ps TCP pid {server.pid} " in run(["rdma", "resource", "show", "cm_id"]).stdout


def sample(options: Options, *arguments: object) -> Sample:
    program = [*arguments, "-R", "-F", "-d", DEVICE, "-p", next(_ports)]
    server_core, client_core = options.cores
    with Child(pinned(program, server_core)) as server:
        server.wait_until(_listens)
        client = run(pinned([*program, HOST], client_core))
        server.finish()
    check_transport(client.stdout)
    return Sample(read_nanoseconds(client.stdout))

"""The TCP ports on which the peers' servers and clients meet."""

import contextlib
import os
import socket
from pathlib import Path

from .processes import Child

_LISTEN = "0A"


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return int(probe.getsockname()[1])


def listens_on(server: Child, port: int) -> bool:
    """Asks the kernel, since a peer takes any connection for its client."""
    rows = [line.split() for line in Path("/proc/net/tcp").read_text().splitlines()[1:]]
    inodes = [row[9] for row in rows if row[1].endswith(f":{port:04X}") and row[3] == _LISTEN]
    with contextlib.suppress(FileNotFoundError):  # It may close a file, or end, meanwhile.
        files = [os.readlink(link) for link in Path(f"/proc/{server.pid}/fd").iterdir()]
        return any(f"socket:[{inode}]" in files for inode in inodes)
    return False

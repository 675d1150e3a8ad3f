"""Children that fail, hang or listen."""

import os
import sys
import unittest

from ..errors import BenchError
from ..ports import free_port, listens_on
from ..processes import Child, run


class Children(unittest.TestCase):
    def test_a_failure_shows_the_output(self) -> None:
        with self.assertRaisesRegex(BenchError, "status 3:\n7"):
            run(["sh", "-c", "echo $((3 + 4)) >&2; exit 3"])

    def test_a_server_that_ends_is_not_waited_for(self) -> None:
        with self.assertRaisesRegex(BenchError, "ended before"), Child(["true"]) as server:
            server.wait_until(lambda _: False)

    def test_a_child_that_hangs_is_ended(self) -> None:
        with self.assertRaisesRegex(BenchError, "did not end"), Child(["sleep", 600]) as child:
            child.finish(patience=0.01)
        self.assertRaises(ProcessLookupError, os.kill, child.pid, 0)

    def test_only_the_server_s_own_port_counts(self) -> None:
        port = free_port()
        listen = f"import socket; s = socket.create_server(('127.0.0.1', {port})); s.accept()"
        with Child([sys.executable, "-c", listen]) as server, Child(["sleep", 600]) as other:
            server.wait_until(lambda child: listens_on(child, port))
            self.assertFalse(listens_on(other, port))

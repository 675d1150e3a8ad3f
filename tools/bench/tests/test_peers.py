"""Reading the programs' output. The samples are cut from real runs."""

import json
import unittest

from .. import libfabric, ours, perftest, ucx
from ..errors import BenchError

UCX = """\
iterations,50.0_percentile_lat,avg_lat,overall_lat,avg_bw,overall_bw,avg_mr,overall_mr
parser.c:2587 UCX  INFO  UCX_* env variables: UCX_TLS=posix,cma
ucp_worker.c:1991 UCX  INFO    perftest intra-node cfg#0 tag(posix/memory cma/memory)
"""
LIBFABRIC = """\
[debug] util/pingpong.c:289 :   - provider            : shm
        prov_name: shm
bytes   #sent   #ack     total       time     MB/sec    usec/xfer   Mxfers/sec
64      100k    =100k    12m         0.28s     45.72       1.40       0.71
"""
PERFTEST = """\
 Connection type : RC\t\tUsing SRQ      : OFF
 rdma_cm QPs\t : ON
 GID: 00:00:00:00:00:00:00:00:00:00:255:255:192:00:02:02
 GID: 00:00:00:00:00:00:00:00:00:00:255:255:192:00:02:02
"""
PERFTEST_LATENCY = """\
 #bytes #iterations    t_min[usec]    t_max[usec]  t_typical[usec]    t_avg[usec]    t_stdev[usec]
 64      300          112.71         3533.84      284.47   \t       446.52      \t521.87
"""
PERFTEST_BANDWIDTH = """\
 #bytes     #iterations    BW peak[MB/sec]    BW average[MB/sec]   MsgRate[Mpps]
 65536      100              17.26              14.62  \t\t   0.000234
"""


class Peers(unittest.TestCase):
    def test_ucx_gives_the_mean_from_the_column_with_more_digits(self) -> None:
        fast = UCX + "1000000,0.068,0.2,0.106,573.28,573.28,1,9392686\n"
        slow = UCX + " 500,166.740,1.0,180.204,5549.27,5549.27,1,5549\n"
        self.assertAlmostEqual(ucx.read_nanoseconds(fast), 106.466, places=3)
        self.assertAlmostEqual(ucx.read_nanoseconds(slow), 180204)
        self.assertRaises(BenchError, ucx.read_nanoseconds, UCX)

    def test_ucx_must_use_shared_memory_alone(self) -> None:
        ucx.check_transport(UCX)
        for old, new in ("cma/memory", "tcp/lo"), ("posix/", "sysv/"), ("cfg#0", ""):
            self.assertRaises(BenchError, ucx.check_transport, UCX.replace(old, new))

    def test_libfabric_gives_one_way_on_the_provider_named_only(self) -> None:
        self.assertAlmostEqual(libfabric.read_nanoseconds(LIBFABRIC, "shm"), 1400, delta=1)
        other = LIBFABRIC.replace("prov_name: shm", "prov_name: tcp;ofi_rxm")
        self.assertRaises(BenchError, libfabric.read_nanoseconds, other, "tcp")

    def test_perftest_gives_means(self) -> None:
        self.assertAlmostEqual(perftest.read_nanoseconds(PERFTEST_LATENCY), 446520)
        rate = 1e3 / perftest.read_nanoseconds(PERFTEST_BANDWIDTH)
        self.assertAlmostEqual(rate, 0.000234, places=6)

    def test_perftest_must_use_rc_on_the_device(self) -> None:
        perftest.check_transport(PERFTEST)
        for old, new in (": RC", ": UD"), (": ON", ": OFF"), ("02:02", "02:01"):
            self.assertRaises(BenchError, perftest.check_transport, PERFTEST.replace(old, new, 1))

    def test_ours_must_use_the_bed(self) -> None:
        report = {"transport": "shm", "device": "shared memory", "reactor": "uring"}
        self.assertEqual(ours.read_report(json.dumps(report), ours.SHARED_MEMORY), report)
        for key in report:
            with self.assertRaises(BenchError):
                ours.read_report(json.dumps(report | {key: "other"}), ours.SHARED_MEMORY)

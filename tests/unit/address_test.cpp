#include <cordma/lib/address/address.hpp>

#include "tests/support/harness.hpp"

using namespace test;
using namespace cordma::detail;

TEST_CASE("addresses are read however their scheme is cased or they are padded") {
  for (const auto& [written, plain] : {
           std::pair{"192.0.2.1:7471", "192.0.2.1:7471"},
           {"  RDMA://Host-1.example:0\r\n", "rdma://Host-1.example:0"},
           {"rdma://[fd00::1]:65535", "rdma://[fd00::1]:65535"},
           {" SHM://my-cache_1.a ", "shm://my-cache_1.a"},
           {"shm:///run/a b:1", "shm:///run/a b:1"},
           {"shm://[::1]:7", "shm://[::1]:7"},
           {"rdma:7471", "rdma:7471"},
           {"[fe80::1%lo]:007", "[fe80::1%lo]:7"},
       }) {
    CHECK(to_string(must(parse_address(written))) == plain);
  }
}

TEST_CASE("a bad address is refused with the cause") {
  for (const auto& [written, cause] : {
           std::pair{"", "empty"},
           {"host", "port is missing"},
           {"rdma://host", "port is missing"},
           {"host:", "from 0 to 65535"},
           {"host:65536", "from 0 to 65535"},
           {"host:-1", "from 0 to 65535"},
           {"host:80/", "from 0 to 65535"},
           {":7471", "host is missing"},
           {"://host:1", "scheme"},
           {"fd00::1:7471", "brackets"},
           {"[fd00::1:7471", "] is missing"},
           {"[fd00::1]", "port is missing"},
           {"[host]:1", "only an IPv6"},
           {"[fd00::zz]:1", "not an IP address"},
           {"[fe80::1]:1", "needs a scope"},
           {"[fe80::1%nowhere0]:1", "interface"},
           {"192.0.2:1", "not an IP address"},
           {"192.0.2.256:1", "not an IP address"},
           {"shm://", "name is missing"},
           {"shm://run/socket", "a path starts with /"},
           {"shm:///run/", "socket file"},
           {"my host:1", "neither a name"},
           {"rdma:99999", "from 0 to 65535"},
           {"shm:/cache", "as in shm://"},
           {"SHM:cache", "as in shm://"},
           {"rdma:192.0.2.1:1", "as in rdma://"},
           {"ofi+tcp//host:1", "as in ofi+tcp://"},
       }) {
    const error problem = parse_address(written).error();
    CHECK(problem == errc::invalid_argument);
    CHECK(mentions(problem, cause));
    CHECK(mentions(problem, written));
  }
}

TEST_CASE("a socket address prints as it parses, scope included") {
  CHECK(must(socket_address::from_numeric("192.0.2.1", 9)).to_string() == "192.0.2.1:9");
  CHECK(must(socket_address::from_numeric("fe80::1%lo", 9)).to_string() == "[fe80::1%lo]:9");
  CHECK(must(socket_address::from_numeric("[::]", 0)).is_wildcard());
  CHECK(must(socket_address::from_numeric("127.1.2.3", 0)).is_loopback());
  CHECK(must(look_up({.host = "localhost", .port = 5})).front().ip.is_loopback());
}

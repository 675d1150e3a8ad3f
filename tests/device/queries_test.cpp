// rdma_device on a provider that has a clock, and a kernel that lacks the call for the GID table.
#include <arpa/inet.h>
#include <infiniband/verbs.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <map>

#include <cordma/device.hpp>

#include "tests/support/harness.hpp"

using namespace test;

namespace {

// Port 1 is InfiniBand, and port 2 Ethernet.
struct mock_provider {
  mock_provider() {
    REQUIRE(::mkdtemp(folder.data()) != nullptr);
    folder.copy(adapter.ibdev_path, sizeof adapter.ibdev_path - 1);
    verbs.sz = sizeof verbs;
    verbs.context.abi_compat = __VERBS_ABI_IS_EXTENDED;  // NOLINT(performance-no-int-to-ptr)
    verbs.context.device = &adapter;
    verbs.query_device_ex = [](ibv_context*, const ibv_query_device_ex_input*,
                               ibv_device_attr_ex* answer, std::size_t) {
      answer->orig_attr.phys_port_cnt = 2;
      return current->query_errno;
    };
    verbs.query_port = [](ibv_context*, std::uint8_t port, ibv_port_attr* answer, std::size_t) {
      answer->gid_tbl_len = 4;
      answer->link_layer = port == 1 ? IBV_LINK_LAYER_INFINIBAND : IBV_LINK_LAYER_ETHERNET;
      return 0;
    };
    current = this;
  }
  ~mock_provider() { std::filesystem::remove_all(folder); }

  rdma_device open() {
    return detail::rdma_device_access::adopt({&verbs.context, [](ibv_context*) {}}, {"mock0"});
  }
  void write(const std::string& name, const std::string& line) const {
    const std::filesystem::path path = folder + "/ports/" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path) << line << '\n';
  }

  static inline mock_provider* current = nullptr;
  std::string folder = std::filesystem::temp_directory_path() / "cordma-sysfs-XXXXXX";
  ibv_device adapter{};
  verbs_context verbs{};
  std::map<std::pair<int, int>, std::string> gids;  // by port and index
  int query_errno = 0;
  int table_errno = EOPNOTSUPP;
};

}  // namespace

// These two win over the shared library's.
ssize_t _ibv_query_gid_table(ibv_context*, ibv_gid_entry*, size_t, uint32_t, size_t) {
  return -mock_provider::current->table_errno;
}

int ibv_query_gid(ibv_context*, uint8_t port, int index, ibv_gid* answer) {
  const std::string& written = mock_provider::current->gids[{port, index}];
  return ::inet_pton(AF_INET6, written.empty() ? "::" : written.c_str(), answer) - 1;
}

TEST_CASE("without the table call, the GIDs come from single queries and sysfs") {
  mock_provider mock;
  mock.gids = {{{1, 0}, "fe80::2:c903:a1:b2c3"}, {{2, 1}, "fd00::7"}, {{2, 3}, "::ffff:192.0.2.7"}};
  mock.write("1/gid_attrs/types/0", "IB/RoCE v1");
  mock.write("2/gid_attrs/types/1", "IB/RoCE v1");
  mock.write("2/gid_attrs/types/3", "RoCE v2");
  mock.write("2/gid_attrs/ndevs/3", "eth7");
  for (const int number : {EOPNOTSUPP, ENOSYS, EPROTONOSUPPORT}) {
    mock.table_errno = number;
    std::string table;
    for (const gid_entry& each : must(mock.open().gids())) {
      table += std::to_string(each.port) + "/" + std::to_string(each.index) + " " +
               to_string(each.value) + " " + to_string(each.type) + " <" + each.ip_address + "> <" +
               each.network_device + ">\n";
    }
    CHECK(table ==
          "1/0 fe80:0000:0000:0000:0002:c903:00a1:b2c3 InfiniBand <> <>\n"
          "2/1 fd00:0000:0000:0000:0000:0000:0000:0007 RoCE v1 <fd00::7> <>\n"
          "2/3 0000:0000:0000:0000:0000:ffff:c000:0207 RoCE v2 <192.0.2.7> <eth7>\n");
  }
  mock.table_errno = ENOMEM;
  CHECK(failure_of(mock.open().gids()) == errc::resource_limit);
}

TEST_CASE("a port's rate in sysfs tells XDR") {
  mock_provider mock;
  mock.write("2/rate", "800 Gb/sec (4X XDR)");
  const std::vector<port_attributes> ports = must(mock.open().ports());
  REQUIRE(ports.size() == 2);
  CHECK(ports[0].speed != link_speed::xdr);
  CHECK(ports[1].speed == link_speed::xdr);
}

TEST_CASE("the raw clock gives its ticks, or unsupported") {
  mock_provider mock;
  CHECK(failure_of(mock.open().raw_clock()) == errc::unsupported);
  mock.verbs.query_rt_values = [](ibv_context*, ibv_values_ex* values) {
    values->comp_mask = 0;
    return 0;
  };
  CHECK(failure_of(mock.open().raw_clock()) == errc::unsupported);
  mock.verbs.query_rt_values = [](ibv_context*, ibv_values_ex* values) {
    values->raw_clock = {.tv_sec = 0, .tv_nsec = 123'456'789'012};
    return 0;
  };
  CHECK(must(mock.open().raw_clock()) == 123'456'789'012);
}

TEST_CASE("a device that is gone, or moved from, gives errors") {
  mock_provider mock;
  rdma_device first = mock.open();
  const rdma_device second = std::move(first);
  CHECK(failure_of(first.gids()) == errc::invalid_argument);  // NOLINT(bugprone-use-after-move)
  CHECK(failure_of(first.raw_clock()) == errc::invalid_argument);
  mock.query_errno = EIO;
  CHECK(failure_of(second.ports()) == errc::device_removed);
  CHECK(mentions(failure_of(second.attributes()), "mock0: ibv_query_device_ex"));
}

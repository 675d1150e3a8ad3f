// Values that Soft-RoCE never gives.
#include <endian.h>

#include <cstring>
#include <set>

#include <cordma/device.hpp>
#include <cordma/lib/inspection/decoding.hpp>

#include "tests/support/harness.hpp"

using namespace test;

namespace {

port_attributes port_with(int width, int speed, std::string_view rate = "") {
  ibv_port_attr raw{};
  raw.active_width = static_cast<std::uint8_t>(width);
  raw.active_speed = static_cast<std::uint8_t>(speed);
  return detail::decode_port(1, raw, rate);
}

using names = std::vector<std::string>;

}  // namespace

TEST_CASE("a GUID prints as four groups, most significant first") {
  CHECK(to_string(guid{0x0002c90300a1b2c3}) == "0002:c903:00a1:b2c3");
  CHECK(to_string(guid{}) == "0000:0000:0000:0000");
}

TEST_CASE("each speed has its name, signalling rate and throughput") {
  const struct {
    int code;
    std::string name;
    double signalling, throughput;
  } rows[] = {{1, "SDR", 10, 8},       {2, "DDR", 20, 16},          {4, "QDR", 40, 32},
              {8, "FDR10", 41.25, 40}, {16, "FDR", 56.25, 54.5454}, {32, "EDR", 103.125, 100},
              {64, "HDR", 212.5, 200}, {128, "NDR", 425, 400}};
  for (const auto& row : rows) {
    const port_attributes port = port_with(2, row.code);
    CHECK(to_string(port.speed) == row.name);
    CHECK(port.signalling_gbps().value() == doctest::Approx(row.signalling));
    CHECK(port.throughput_gbps().value() == doctest::Approx(row.throughput));
  }
  const port_attributes fastest = port_with(2, 128, "800 Gb/sec (4X XDR)");
  CHECK(to_string(fastest.speed) == "XDR");
  CHECK(fastest.signalling_gbps() == 850);
  CHECK(fastest.throughput_gbps() == 800);
  CHECK(port_with(2, 128, "400 Gb/sec (4X NDR)").speed == link_speed::ndr);
}

TEST_CASE("each width has its lanes") {
  for (const auto& [code, lanes] : {std::pair{1, 1}, {16, 2}, {2, 4}, {4, 8}, {8, 12}}) {
    const port_attributes port = port_with(code, 32);
    CHECK(to_string(port.width) == std::to_string(lanes) + "X");
    CHECK(port.throughput_gbps() == 25 * lanes);
  }
}

TEST_CASE("an InfiniBand port gives its states, LIDs, and MTUs in bytes") {
  const ibv_port_attr raw{.state = IBV_PORT_ARMED,
                          .max_mtu = IBV_MTU_4096,
                          .active_mtu = IBV_MTU_256,
                          .lid = 7,
                          .sm_lid = 9,
                          .lmc = 2,
                          .phys_state = 5,
                          .link_layer = IBV_LINK_LAYER_INFINIBAND};
  const port_attributes port = detail::decode_port(2, raw, "");
  CHECK(port.number == 2);
  CHECK(to_string(port.state) == "armed");
  CHECK(to_string(port.physical_state) == "link_up");
  CHECK(to_string(port.layer) == "InfiniBand");
  CHECK(port.max_mtu == 4096);
  CHECK(port.active_mtu == 256);
  CHECK(port.lid == 7);
  CHECK(port.subnet_manager_lid == 9);
  CHECK(port.lid_mask_count == 2);
}

TEST_CASE("a code that has no name is shown as unknown") {
  for (const int filling : {0x63, 0xff}) {
    ibv_port_attr raw;
    std::memset(&raw, filling, sizeof raw);
    const port_attributes port = detail::decode_port(1, raw, "nonsense");
    ibv_device_attr_ex whole;
    std::memset(&whole, filling, sizeof whole);
    const device_attributes has = detail::decode_device(whole);
    for (const std::string& name :
         {to_string(port.state), to_string(port.physical_state), to_string(port.layer),
          to_string(port.width), to_string(port.speed), to_string(has.atomics), has.vendor,
          has.capabilities.names().back(), has.pci_swap.names().back(),
          to_string(gid_type{filling}), to_string(device_transport{-filling})}) {
      CHECK(name.starts_with("unknown"));
    }
    CHECK(!port.active_mtu);
    CHECK(!port.lanes());
    CHECK(has.firmware.size() == sizeof whole.orig_attr.fw_ver);
  }
  CHECK(to_string(port_with(2, 3).speed) == "unknown (3)");
  CHECK(to_string(port_with(0, 0).state) == "unknown (0)");
  CHECK(!port_with(2, 3).throughput_gbps());
  CHECK(!port_with(3, 2).signalling_gbps());
}

TEST_CASE("each limit and mask comes from a field of its own") {
  ibv_device_attr_ex raw;
  fill(std::as_writable_bytes(std::span(&raw, 1)), 1);
  const device_attributes has = detail::decode_device(raw);
  std::set<std::uint64_t> values;
  for (const auto& field : detail::limit_fields()) values.insert(has.limits.*field.member);
  for (const auto& field : detail::mask_fields()) values.insert(has.masks.*field.member);
  CHECK(values.size() == (sizeof has.limits + sizeof has.masks) / sizeof(std::uint64_t));
  CHECK(has.limits.max_tm_sge == raw.tm_caps.max_sge);
  CHECK(has.limits.max_sge == static_cast<unsigned>(raw.orig_attr.max_sge));
  CHECK(has.masks.rss_qp_types == raw.rss_caps.supported_qpts);
}

TEST_CASE("an adapter gives its vendor, flags, atomics and clocks") {
  ibv_device_attr_ex raw{};
  std::strcpy(raw.orig_attr.fw_ver, "20.39.1002");
  raw.orig_attr.sys_image_guid = htobe64(0x1122334455667788);
  raw.orig_attr.vendor_id = 0x02c9;
  raw.orig_attr.device_cap_flags = IBV_DEVICE_XRC | IBV_DEVICE_MANAGED_FLOW_STEERING;
  raw.orig_attr.atomic_cap = IBV_ATOMIC_GLOB;
  raw.device_cap_flags_ex = IBV_DEVICE_RAW_SCATTER_FCS | 1ULL << 50;
  raw.pci_atomic_caps = {.fetch_add = 3, .swap = 0, .compare_swap = 4};
  raw.completion_timestamp_mask = 0xffffffffffff;
  raw.hca_core_clock = 156250;
  const device_attributes has = detail::decode_device(raw);
  CHECK(has.firmware == "20.39.1002");
  CHECK(to_string(has.system_image_guid) == "1122:3344:5566:7788");
  CHECK(has.vendor == "NVIDIA (Mellanox)");
  CHECK(has.capabilities.names() ==
        names{"xrc", "managed_flow_steering", "raw_scatter_fcs", "unknown (bit 50)"});
  CHECK(has.capabilities.has(device_capability::xrc));
  CHECK(!has.capabilities.has(device_capability::mem_window));
  CHECK(has.atomics == atomic_scope::global);
  CHECK(has.pci_fetch_add.names() == names{"4 bytes", "8 bytes"});
  CHECK(has.pci_swap.names().empty());
  CHECK(has.pci_compare_swap.names() == names{"16 bytes"});
  CHECK(has.timestamp_mask == 0xffffffffffff);
  CHECK(has.core_clock_khz == 156250);
}

// The attributes of a port, from ibv_query_port, and its GID table. Enumerations keep unknown
// codes, as in device_attributes.hpp.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>

namespace cordma {

enum class port_state : int { down = 1, init, armed, active, active_defer };

enum class physical_port_state : int {
  sleep = 1,
  polling,
  disabled,
  training,
  link_up,
  error_recovery,
  phy_test,
};

enum class link_layer : int { unspecified, infiniband, ethernet };

enum class link_width : int { x1 = 1, x4 = 2, x8 = 4, x12 = 8, x2 = 16 };

enum class link_speed : int {
  sdr = 1,
  ddr = 2,
  qdr = 4,
  fdr10 = 8,
  fdr = 16,
  edr = 32,
  hdr = 64,
  ndr = 128,
  xdr = 256,
};

struct port_attributes {
  // These three return nothing if the width or the speed that they need is unknown.
  std::optional<int> lanes() const;
  // The rate of all lanes in Gbit/s, before and after the line code and error correction. On
  // Ethernet the driver picks a width and a speed near the link's, so both are approximate.
  std::optional<double> signalling_gbps() const;
  std::optional<double> throughput_gbps() const;

  std::uint32_t number = 0;  // from 1
  port_state state{};
  physical_port_state physical_state{};
  link_layer layer{};
  std::optional<std::uint32_t> max_mtu, active_mtu;  // in bytes; nothing for an unknown code
  std::uint32_t max_message_size = 0;
  std::uint16_t lid = 0;
  std::uint16_t subnet_manager_lid = 0;
  std::uint8_t lid_mask_count = 0;
  link_width width{};
  link_speed speed{};
  std::uint32_t gid_table_size = 0;
  std::uint32_t pkey_table_size = 0;
};

struct gid {
  std::array<std::uint8_t, 16> bytes{};

  friend bool operator==(const gid&, const gid&) = default;
};

enum class gid_type : int { infiniband, roce_v1, roce_v2 };

struct gid_entry {
  std::uint32_t port = 0;
  std::uint32_t index = 0;
  gid value;
  gid_type type{};
  std::string ip_address;      // empty unless it is RoCE's
  std::string network_device;  // empty if it has none in this network namespace

  friend bool operator==(const gid_entry&, const gid_entry&) = default;
};

std::string to_string(port_state state);
std::string to_string(physical_port_state state);
std::string to_string(link_layer layer);
std::string to_string(link_width width);  // "4X"
std::string to_string(link_speed speed);  // "EDR"
std::string to_string(const gid& id);     // eight groups of four digits
std::string to_string(gid_type type);

}  // namespace cordma

// The names and the rates that go with the codes.
#include <algorithm>
#include <bit>
#include <initializer_list>
#include <span>

#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/inspection/device_attributes.hpp>
#include <cordma/lib/inspection/port_attributes.hpp>

namespace cordma {
namespace {

template <class Code>
std::string unknown_code(Code code) {
  return detail::text("unknown (", static_cast<std::underlying_type_t<Code>>(code), ")");
}

template <class Flag>
std::string unknown_flag(Flag flag) {
  const auto bits = static_cast<std::uint64_t>(flag);
  if (!std::has_single_bit(bits)) return unknown_code(flag);
  return detail::text("unknown (bit ", std::countr_zero(bits), ")");
}

// For codes that count up from `first`.
template <class Code>
std::string name_in(Code code, Code first, std::initializer_list<const char*> names) {
  const auto index = static_cast<std::size_t>(code) - static_cast<std::size_t>(first);
  return index < names.size() ? names.begin()[index] : unknown_code(code);
}

template <class Row, std::size_t Size, class Code>
const Row* row_for(const Row (&rows)[Size], Code code) {
  const Row* found = std::ranges::find(rows, code, &Row::code);
  return found != std::end(rows) ? found : nullptr;
}

struct width_row {
  link_width code;
  int lanes;
};
constexpr width_row width_rows[] = {
    {link_width::x1, 1}, {link_width::x2, 2},   {link_width::x4, 4},
    {link_width::x8, 8}, {link_width::x12, 12},
};

struct speed_row {
  link_speed code;
  const char* name;
  double signalling, throughput;  // of one lane
};
constexpr speed_row speed_rows[] = {
    {link_speed::sdr, "SDR", 2.5, 2},
    {link_speed::ddr, "DDR", 5, 4},
    {link_speed::qdr, "QDR", 10, 8},
    {link_speed::fdr10, "FDR10", 10.3125, 10},
    {link_speed::fdr, "FDR", 14.0625, 14.0625 * 64 / 66},
    {link_speed::edr, "EDR", 25.78125, 25},
    {link_speed::hdr, "HDR", 53.125, 50},
    {link_speed::ndr, "NDR", 106.25, 100},
    {link_speed::xdr, "XDR", 212.5, 200},
};

struct capability_row {
  device_capability code;
  const char* name;
};
#define CORDMA_ROW(name) {device_capability::name, #name}
constexpr capability_row capability_rows[] = {
    CORDMA_ROW(resize_max_wr),      CORDMA_ROW(bad_pkey_cntr),
    CORDMA_ROW(bad_qkey_cntr),      CORDMA_ROW(raw_multi),
    CORDMA_ROW(auto_path_mig),      CORDMA_ROW(change_phy_port),
    CORDMA_ROW(ud_av_port_enforce), CORDMA_ROW(curr_qp_state_mod),
    CORDMA_ROW(shutdown_port),      CORDMA_ROW(init_type),
    CORDMA_ROW(port_active_event),  CORDMA_ROW(sys_image_guid),
    CORDMA_ROW(rc_rnr_nak_gen),     CORDMA_ROW(srq_resize),
    CORDMA_ROW(n_notify_cq),        CORDMA_ROW(mem_window),
    CORDMA_ROW(ud_ip_csum),         CORDMA_ROW(xrc),
    CORDMA_ROW(mem_mgt_extensions), CORDMA_ROW(mem_window_type_2a),
    CORDMA_ROW(mem_window_type_2b), CORDMA_ROW(rc_ip_csum),
    CORDMA_ROW(raw_ip_csum),        CORDMA_ROW(managed_flow_steering),
    CORDMA_ROW(raw_scatter_fcs),    CORDMA_ROW(pci_write_end_padding),
    CORDMA_ROW(flush_global),       CORDMA_ROW(flush_persistent),
    CORDMA_ROW(atomic_write),
};
#undef CORDMA_ROW

std::optional<double> rate_of(const port_attributes& port, double speed_row::* per_lane) {
  const speed_row* row = row_for(speed_rows, port.speed);
  const std::optional<int> lanes = port.lanes();
  if (row == nullptr || !lanes) return std::nullopt;
  return row->*per_lane * *lanes;
}

std::string in_groups_of_four(std::span<const std::uint8_t> bytes) {
  constexpr std::string_view digits = "0123456789abcdef";
  std::string written;
  for (std::size_t at = 0; at < bytes.size(); ++at) {
    if (at != 0 && at % 2 == 0) written += ':';
    written += digits[bytes[at] / 16];
    written += digits[bytes[at] % 16];
  }
  return written;
}

}  // namespace

std::optional<int> port_attributes::lanes() const {
  const width_row* row = row_for(width_rows, width);
  if (row == nullptr) return std::nullopt;
  return row->lanes;
}

std::optional<double> port_attributes::signalling_gbps() const {
  return rate_of(*this, &speed_row::signalling);
}

std::optional<double> port_attributes::throughput_gbps() const {
  return rate_of(*this, &speed_row::throughput);
}

std::string to_string(guid id) {
  auto bytes = std::bit_cast<std::array<std::uint8_t, 8>>(id.value);
  if constexpr (std::endian::native == std::endian::little) std::ranges::reverse(bytes);
  return in_groups_of_four(bytes);
}

std::string to_string(const gid& id) { return in_groups_of_four(id.bytes); }

std::string to_string(device_transport transport) {
  return name_in(transport, device_transport::infiniband,
                 {"InfiniBand", "iWARP", "usNIC", "usNIC UDP", "unspecified"});
}

std::string to_string(atomic_scope scope) {
  return name_in(scope, atomic_scope::none, {"none", "device", "global"});
}

std::string to_string(atomic_size size) {
  const auto bits = static_cast<std::uint64_t>(size);
  const bool is_known = std::has_single_bit(bits) && size <= atomic_size::sixteen_bytes;
  return is_known ? detail::text(4 * bits, " bytes") : unknown_flag(size);
}

std::string to_string(device_capability capability) {
  const capability_row* row = row_for(capability_rows, capability);
  return row != nullptr ? row->name : unknown_flag(capability);
}

std::string to_string(port_state state) {
  return name_in(state, port_state::down, {"down", "init", "armed", "active", "active_defer"});
}

std::string to_string(physical_port_state state) {
  return name_in(
      state, physical_port_state::sleep,
      {"sleep", "polling", "disabled", "training", "link_up", "error_recovery", "phy_test"});
}

std::string to_string(link_layer layer) {
  return name_in(layer, link_layer::unspecified, {"unspecified", "InfiniBand", "Ethernet"});
}

std::string to_string(link_width width) {
  const width_row* row = row_for(width_rows, width);
  return row != nullptr ? detail::text(row->lanes, "X") : unknown_code(width);
}

std::string to_string(link_speed speed) {
  const speed_row* row = row_for(speed_rows, speed);
  return row != nullptr ? row->name : unknown_code(speed);
}

std::string to_string(gid_type type) {
  return name_in(type, gid_type::infiniband, {"InfiniBand", "RoCE v1", "RoCE v2"});
}

}  // namespace cordma

#include <arpa/inet.h>
#include <endian.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include <cordma/lib/inspection/decoding.hpp>

namespace cordma::detail {
namespace {

// Some drivers put an unsigned limit in a signed field, so the sign is not extended.
template <class Number>
std::uint64_t widened(Number value) {
  return static_cast<std::make_unsigned_t<Number>>(value);
}

#define CORDMA_FIELD(group, name, source) \
  {#name, &group::name, [](const ibv_device_attr_ex& raw) { return widened(raw.source); }}
#define CORDMA_LIMIT(name, source) CORDMA_FIELD(device_limits, name, source)
#define CORDMA_MASK(name, source) CORDMA_FIELD(device_masks, name, source)

constexpr device_field<device_limits> limit_rows[] = {
    CORDMA_LIMIT(max_mr_size, orig_attr.max_mr_size),
    CORDMA_LIMIT(max_qp, orig_attr.max_qp),
    CORDMA_LIMIT(max_qp_wr, orig_attr.max_qp_wr),
    CORDMA_LIMIT(max_sge, orig_attr.max_sge),
    CORDMA_LIMIT(max_sge_rd, orig_attr.max_sge_rd),
    CORDMA_LIMIT(max_cq, orig_attr.max_cq),
    CORDMA_LIMIT(max_cqe, orig_attr.max_cqe),
    CORDMA_LIMIT(max_mr, orig_attr.max_mr),
    CORDMA_LIMIT(max_pd, orig_attr.max_pd),
    CORDMA_LIMIT(max_qp_rd_atom, orig_attr.max_qp_rd_atom),
    CORDMA_LIMIT(max_ee_rd_atom, orig_attr.max_ee_rd_atom),
    CORDMA_LIMIT(max_res_rd_atom, orig_attr.max_res_rd_atom),
    CORDMA_LIMIT(max_qp_init_rd_atom, orig_attr.max_qp_init_rd_atom),
    CORDMA_LIMIT(max_ee_init_rd_atom, orig_attr.max_ee_init_rd_atom),
    CORDMA_LIMIT(max_ee, orig_attr.max_ee),
    CORDMA_LIMIT(max_rdd, orig_attr.max_rdd),
    CORDMA_LIMIT(max_mw, orig_attr.max_mw),
    CORDMA_LIMIT(max_raw_ipv6_qp, orig_attr.max_raw_ipv6_qp),
    CORDMA_LIMIT(max_raw_ethy_qp, orig_attr.max_raw_ethy_qp),
    CORDMA_LIMIT(max_mcast_grp, orig_attr.max_mcast_grp),
    CORDMA_LIMIT(max_mcast_qp_attach, orig_attr.max_mcast_qp_attach),
    CORDMA_LIMIT(max_total_mcast_qp_attach, orig_attr.max_total_mcast_qp_attach),
    CORDMA_LIMIT(max_ah, orig_attr.max_ah),
    CORDMA_LIMIT(max_fmr, orig_attr.max_fmr),
    CORDMA_LIMIT(max_map_per_fmr, orig_attr.max_map_per_fmr),
    CORDMA_LIMIT(max_srq, orig_attr.max_srq),
    CORDMA_LIMIT(max_srq_wr, orig_attr.max_srq_wr),
    CORDMA_LIMIT(max_srq_sge, orig_attr.max_srq_sge),
    CORDMA_LIMIT(max_pkeys, orig_attr.max_pkeys),
    CORDMA_LIMIT(local_ca_ack_delay, orig_attr.local_ca_ack_delay),
    CORDMA_LIMIT(max_wq_type_rq, max_wq_type_rq),
    CORDMA_LIMIT(max_dm_size, max_dm_size),
    CORDMA_LIMIT(max_tso, tso_caps.max_tso),
    CORDMA_LIMIT(max_rwq_indirection_tables, rss_caps.max_rwq_indirection_tables),
    CORDMA_LIMIT(max_rwq_indirection_table_size, rss_caps.max_rwq_indirection_table_size),
    CORDMA_LIMIT(qp_rate_limit_min, packet_pacing_caps.qp_rate_limit_min),
    CORDMA_LIMIT(qp_rate_limit_max, packet_pacing_caps.qp_rate_limit_max),
    CORDMA_LIMIT(max_rndv_hdr_size, tm_caps.max_rndv_hdr_size),
    CORDMA_LIMIT(max_num_tags, tm_caps.max_num_tags),
    CORDMA_LIMIT(max_tm_ops, tm_caps.max_ops),
    CORDMA_LIMIT(max_tm_sge, tm_caps.max_sge),
    CORDMA_LIMIT(max_cq_count, cq_mod_caps.max_cq_count),
    CORDMA_LIMIT(max_cq_period, cq_mod_caps.max_cq_period),
};

constexpr device_field<device_masks> mask_rows[] = {
    CORDMA_MASK(page_size_cap, orig_attr.page_size_cap),
    CORDMA_MASK(general_odp_caps, odp_caps.general_caps),
    CORDMA_MASK(rc_odp_caps, odp_caps.per_transport_caps.rc_odp_caps),
    CORDMA_MASK(uc_odp_caps, odp_caps.per_transport_caps.uc_odp_caps),
    CORDMA_MASK(ud_odp_caps, odp_caps.per_transport_caps.ud_odp_caps),
    CORDMA_MASK(xrc_odp_caps, xrc_odp_caps),
    CORDMA_MASK(tso_qp_types, tso_caps.supported_qpts),
    CORDMA_MASK(rss_qp_types, rss_caps.supported_qpts),
    CORDMA_MASK(rx_hash_fields_mask, rss_caps.rx_hash_fields_mask),
    CORDMA_MASK(rx_hash_function, rss_caps.rx_hash_function),
    CORDMA_MASK(packet_pacing_qp_types, packet_pacing_caps.supported_qpts),
    CORDMA_MASK(raw_packet_caps, raw_packet_caps),
    CORDMA_MASK(tm_flags, tm_caps.flags),
};

#undef CORDMA_MASK
#undef CORDMA_LIMIT
#undef CORDMA_FIELD

// Drivers give an IEEE or a PCI number.
const char* vendor_name(std::uint32_t id) {
  static constexpr std::pair<std::uint32_t, const char*> vendors[] = {
      {0x02c9, "NVIDIA (Mellanox)"},
      {0x15b3, "NVIDIA (Mellanox)"},
      {0x1077, "Marvell (QLogic)"},
      {0x1425, "Chelsio"},
      {0x14e4, "Broadcom"},
      {0x19e5, "Huawei"},
      {0x1d0f, "Amazon"},
      {0x8086, "Intel"},
      {0xffffff, "Soft-RoCE"},
  };
  for (const auto& [known, name] : vendors) {
    if (known == id) return name;
  }
  return "unknown";
}

// Copies the bytes, because a driver may report a code that is outside the C enumeration's range.
template <class Enumeration>
int code_of(const Enumeration& value) {
  static_assert(sizeof value == sizeof(int));
  int code = 0;
  std::memcpy(&code, &value, sizeof code);
  return code;
}

std::optional<std::uint32_t> mtu_in_bytes(int code) {
  if (code < IBV_MTU_256 || code > IBV_MTU_4096) return std::nullopt;
  return 128U << code;
}

std::string ip_address_in(const gid& value) {
  in6_addr address{};
  std::ranges::copy(value.bytes, address.s6_addr);
  std::array<char, INET6_ADDRSTRLEN> written{};
  const bool is_v4 = IN6_IS_ADDR_V4MAPPED(&address);
  ::inet_ntop(is_v4 ? AF_INET : AF_INET6, &value.bytes[is_v4 ? 12 : 0], written.data(),
              written.size());
  return written.data();
}

}  // namespace

std::span<const device_field<device_limits>> limit_fields() { return limit_rows; }
std::span<const device_field<device_masks>> mask_fields() { return mask_rows; }

device_attributes decode_device(const ibv_device_attr_ex& raw) {
  const ibv_device_attr& basic = raw.orig_attr;
  device_attributes made{
      .system_image_guid = {be64toh(basic.sys_image_guid)},
      .vendor = vendor_name(basic.vendor_id),
      .vendor_id = basic.vendor_id,
      .vendor_part_id = basic.vendor_part_id,
      .hardware_version = basic.hw_ver,
      .firmware = std::string(basic.fw_ver, ::strnlen(basic.fw_ver, sizeof basic.fw_ver)),
      .port_count = std::max<std::uint32_t>(basic.phys_port_cnt, raw.phys_port_cnt_ex),
      .capabilities = {basic.device_cap_flags | raw.device_cap_flags_ex},
      .atomics = atomic_scope{code_of(basic.atomic_cap)},
      .pci_fetch_add = {raw.pci_atomic_caps.fetch_add},
      .pci_swap = {raw.pci_atomic_caps.swap},
      .pci_compare_swap = {raw.pci_atomic_caps.compare_swap},
      .timestamp_mask = raw.completion_timestamp_mask,
      .core_clock_khz = raw.hca_core_clock,
  };
  for (const auto& field : limit_rows) made.limits.*field.member = field.read(raw);
  for (const auto& field : mask_rows) made.masks.*field.member = field.read(raw);
  return made;
}

port_attributes decode_port(std::uint32_t number, const ibv_port_attr& raw, std::string_view rate) {
  // XDR's code does not fit `active_speed`, and older headers have no wider field.
  const bool is_xdr = rate.ends_with(" XDR)");
  return {
      .number = number,
      .state = port_state{code_of(raw.state)},
      .physical_state = physical_port_state{raw.phys_state},
      .layer = link_layer{raw.link_layer},
      .max_mtu = mtu_in_bytes(code_of(raw.max_mtu)),
      .active_mtu = mtu_in_bytes(code_of(raw.active_mtu)),
      .max_message_size = raw.max_msg_sz,
      .lid = raw.lid,
      .subnet_manager_lid = raw.sm_lid,
      .lid_mask_count = raw.lmc,
      .width = link_width{raw.active_width},
      .speed = is_xdr ? link_speed::xdr : link_speed{raw.active_speed},
      .gid_table_size = static_cast<std::uint32_t>(std::max(raw.gid_tbl_len, 0)),
      .pkey_table_size = raw.pkey_tbl_len,
  };
}

gid_entry decode_gid(const ibv_gid_entry& raw, std::string network_device) {
  gid_entry made{
      .port = raw.port_num,
      .index = raw.gid_index,
      .type = static_cast<gid_type>(raw.gid_type),
      .network_device = std::move(network_device),
  };
  std::ranges::copy(raw.gid.raw, made.value.bytes.begin());
  if (made.type == gid_type::roce_v1 || made.type == gid_type::roce_v2) {
    made.ip_address = ip_address_in(made.value);
  }
  return made;
}

}  // namespace cordma::detail

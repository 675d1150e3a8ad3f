// The attributes of an RDMA device, from ibv_query_device_ex. Each enumeration uses the codes of
// verbs and keeps unknown ones, which to_string shows as "unknown (CODE)" or, for a flag, as
// "unknown (bit N)".
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cordma {

struct guid {
  std::uint64_t value = 0;  // in host byte order

  friend bool operator==(guid, guid) = default;
};

enum class device_transport : int { infiniband, iwarp, usnic, usnic_udp, unspecified };

// Whether atomics are atomic only within this device, or also against processors and other devices.
enum class atomic_scope : int { none, device, global };

enum class atomic_size : std::uint64_t { four_bytes = 1, eight_bytes = 2, sixteen_bytes = 4 };

// IBV_DEVICE_*
enum class device_capability : std::uint64_t {
  resize_max_wr = 1ULL << 0,
  bad_pkey_cntr = 1ULL << 1,
  bad_qkey_cntr = 1ULL << 2,
  raw_multi = 1ULL << 3,
  auto_path_mig = 1ULL << 4,
  change_phy_port = 1ULL << 5,
  ud_av_port_enforce = 1ULL << 6,
  curr_qp_state_mod = 1ULL << 7,
  shutdown_port = 1ULL << 8,
  init_type = 1ULL << 9,
  port_active_event = 1ULL << 10,
  sys_image_guid = 1ULL << 11,
  rc_rnr_nak_gen = 1ULL << 12,
  srq_resize = 1ULL << 13,
  n_notify_cq = 1ULL << 14,
  mem_window = 1ULL << 17,
  ud_ip_csum = 1ULL << 18,
  xrc = 1ULL << 20,
  mem_mgt_extensions = 1ULL << 21,
  mem_window_type_2a = 1ULL << 23,
  mem_window_type_2b = 1ULL << 24,
  rc_ip_csum = 1ULL << 25,
  raw_ip_csum = 1ULL << 26,
  managed_flow_steering = 1ULL << 29,
  raw_scatter_fcs = 1ULL << 34,
  pci_write_end_padding = 1ULL << 36,
  flush_global = 1ULL << 38,
  flush_persistent = 1ULL << 39,
  atomic_write = 1ULL << 40,
};

std::string to_string(guid id);  // xxxx:xxxx:xxxx:xxxx
std::string to_string(device_transport transport);
std::string to_string(atomic_scope scope);
std::string to_string(atomic_size size);
std::string to_string(device_capability capability);

template <class Flag>
struct flag_set {
  std::uint64_t bits = 0;

  bool has(Flag flag) const { return (bits & static_cast<std::uint64_t>(flag)) != 0; }
  // The names of the bits that are set, from the lowest.
  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (std::uint64_t bit = 1; bit != 0; bit <<= 1) {
      if ((bits & bit) != 0) all.push_back(to_string(static_cast<Flag>(bit)));
    }
    return all;
  }
};

// What can be known without opening the device.
struct device_identity {
  std::string name;
  guid node_guid;
  device_transport transport = device_transport::unspecified;  // RoCE counts as infiniband
  int numa_node = -1;                                          // -1 if unknown
};

// Named as in ibv_query_device_ex(3).
struct device_limits {
  std::uint64_t max_mr_size = 0;
  std::uint64_t max_qp = 0;
  std::uint64_t max_qp_wr = 0;
  std::uint64_t max_sge = 0;
  std::uint64_t max_sge_rd = 0;
  std::uint64_t max_cq = 0;
  std::uint64_t max_cqe = 0;
  std::uint64_t max_mr = 0;
  std::uint64_t max_pd = 0;
  std::uint64_t max_qp_rd_atom = 0;
  std::uint64_t max_ee_rd_atom = 0;
  std::uint64_t max_res_rd_atom = 0;
  std::uint64_t max_qp_init_rd_atom = 0;
  std::uint64_t max_ee_init_rd_atom = 0;
  std::uint64_t max_ee = 0;
  std::uint64_t max_rdd = 0;
  std::uint64_t max_mw = 0;
  std::uint64_t max_raw_ipv6_qp = 0;
  std::uint64_t max_raw_ethy_qp = 0;
  std::uint64_t max_mcast_grp = 0;
  std::uint64_t max_mcast_qp_attach = 0;
  std::uint64_t max_total_mcast_qp_attach = 0;
  std::uint64_t max_ah = 0;
  std::uint64_t max_fmr = 0;
  std::uint64_t max_map_per_fmr = 0;
  std::uint64_t max_srq = 0;
  std::uint64_t max_srq_wr = 0;
  std::uint64_t max_srq_sge = 0;
  std::uint64_t max_pkeys = 0;
  std::uint64_t local_ca_ack_delay = 0;
  std::uint64_t max_wq_type_rq = 0;
  std::uint64_t max_dm_size = 0;
  std::uint64_t max_tso = 0;
  std::uint64_t max_rwq_indirection_tables = 0;
  std::uint64_t max_rwq_indirection_table_size = 0;
  std::uint64_t qp_rate_limit_min = 0;  // kbit/s
  std::uint64_t qp_rate_limit_max = 0;
  std::uint64_t max_rndv_hdr_size = 0;  // these four are of tag matching
  std::uint64_t max_num_tags = 0;
  std::uint64_t max_tm_ops = 0;
  std::uint64_t max_tm_sge = 0;
  std::uint64_t max_cq_count = 0;   // these two are of moderation
  std::uint64_t max_cq_period = 0;  // microseconds
};

// The other bit masks of ibv_query_device_ex(3), whose bits <infiniband/verbs.h> names.
struct device_masks {
  std::uint64_t page_size_cap = 0;
  std::uint64_t general_odp_caps = 0;
  std::uint64_t rc_odp_caps = 0;
  std::uint64_t uc_odp_caps = 0;
  std::uint64_t ud_odp_caps = 0;
  std::uint64_t xrc_odp_caps = 0;
  std::uint64_t tso_qp_types = 0;
  std::uint64_t rss_qp_types = 0;
  std::uint64_t rx_hash_fields_mask = 0;
  std::uint64_t rx_hash_function = 0;
  std::uint64_t packet_pacing_qp_types = 0;
  std::uint64_t raw_packet_caps = 0;
  std::uint64_t tm_flags = 0;
};

struct device_attributes {
  guid system_image_guid;
  std::string vendor;  // "unknown" unless it is a well-known one
  std::uint32_t vendor_id = 0;
  std::uint32_t vendor_part_id = 0;
  std::uint32_t hardware_version = 0;
  std::string firmware;
  std::uint32_t port_count = 0;

  device_limits limits;
  device_masks masks;
  flag_set<device_capability> capabilities;
  atomic_scope atomics = atomic_scope::none;
  flag_set<atomic_size> pci_fetch_add, pci_swap, pci_compare_swap;

  std::uint64_t timestamp_mask = 0;  // the valid bits of a completion's time; 0 with none
  std::uint64_t core_clock_khz = 0;  // 0 if the device does not report it
};

}  // namespace cordma

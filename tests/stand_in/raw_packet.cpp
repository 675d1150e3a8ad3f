#include "tests/stand_in/raw_packet.hpp"

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <utility>

#include "tests/stand_in/census.hpp"
#include "tests/stand_in/device.hpp"
#include "tests/stand_in/failure.hpp"
#include "tests/stand_in/queue_pair.hpp"
#include "tests/stand_in/script_state.hpp"

namespace stand_in {
namespace {

using octets = std::span<const std::byte>;

// Its offset is in an untagged frame whose IPv4 header has no options.
struct frame_field {
  std::size_t offset;
  std::vector<std::byte> value;
};

struct flow : ibv_flow {
  // False unless the mask is full, or it and the value are empty: most adapters take no other.
  template <class T>
  bool match(std::size_t offset, const T& value, const T& mask) {
    const auto are_all = [](const T& field, int wanted) {
      return std::ranges::all_of(std::as_bytes(std::span(&field, 1)), [&](std::byte each) {
        return each == static_cast<std::byte>(wanted);
      });
    };
    if (!are_all(mask, 0xff)) return are_all(mask, 0) && are_all(value, 0);
    const octets bytes = std::as_bytes(std::span(&value, 1));
    fields.push_back({offset, {bytes.begin(), bytes.end()}});
    return true;
  }

  bool add(const ibv_flow_spec_eth& spec) {
    return match(0, spec.val.dst_mac, spec.mask.dst_mac) &&
           match(6, spec.val.src_mac, spec.mask.src_mac) &&
           match(12, spec.val.ether_type, spec.mask.ether_type) && spec.mask.vlan_tag == 0;
  }
  bool add(const ibv_flow_spec_ipv4& spec) {
    fields.push_back({12, {std::byte{8}, std::byte{0}}});
    return match(26, spec.val.src_ip, spec.mask.src_ip) &&
           match(30, spec.val.dst_ip, spec.mask.dst_ip);
  }
  bool add(const ibv_flow_spec_tcp_udp& spec) {
    fields.push_back({23, {std::byte{17}}});
    return match(34, spec.val.src_port, spec.mask.src_port) &&
           match(36, spec.val.dst_port, spec.mask.dst_port);
  }

  template <class Spec>
  bool read(octets& rest) {
    Spec spec{};
    if (rest.size() < sizeof spec) return false;
    std::memcpy(&spec, rest.data(), sizeof spec);
    rest = rest.subspan(sizeof spec);
    return spec.size == sizeof spec && add(spec);
  }
  bool read_next(octets& rest) {
    std::uint32_t type = 0;
    if (rest.size() >= sizeof type) std::memcpy(&type, rest.data(), sizeof type);
    if (type == IBV_FLOW_SPEC_ETH) return read<ibv_flow_spec_eth>(rest);
    if (type == IBV_FLOW_SPEC_IPV4) return read<ibv_flow_spec_ipv4>(rest);
    return type == IBV_FLOW_SPEC_UDP && read<ibv_flow_spec_tcp_udp>(rest);
  }

  bool takes(octets frame) const {
    return std::ranges::all_of(fields, [&](const frame_field& each) {
      return each.offset + each.value.size() <= frame.size() &&
             std::ranges::equal(each.value, frame.subspan(each.offset, each.value.size()));
    });
  }

  queue_pair* pair = nullptr;
  std::vector<frame_field> fields;
};

}  // namespace

ibv_flow* create_flow(ibv_qp* pair, ibv_flow_attr* rule) {
  device_lock held;
  if (const int number = failure_on(held, "ibv_create_flow", pair->context)) {
    return null_with(number);
  }
  if (!the_device().offers.has_flow_steering) return null_with(ENXIO);
  if (pair->qp_type != IBV_QPT_RAW_PACKET || rule->comp_mask != 0 || rule->flags != 0 ||
      rule->type != IBV_FLOW_ATTR_NORMAL || rule->port != 1 || rule->size < sizeof *rule) {
    return null_with(EINVAL);
  }
  flow made{{.context = pair->context}, static_cast<queue_pair*>(pair)};
  octets rest(reinterpret_cast<const std::byte*>(rule + 1), rule->size - sizeof *rule);
  for (int left = rule->num_of_specs; left != 0; --left) {
    if (!made.read_next(rest)) return null_with(EINVAL);
  }
  if (!rest.empty()) return null_with(EINVAL);
  return enrol(object::flow, new flow(std::move(made)));
}

int destroy_flow(ibv_flow* rule) {
  device_lock held;
  auto* doomed = static_cast<flow*>(rule);
  return destroy_unless(failure_on(held, "ibv_destroy_flow", rule->context), doomed, [doomed] {
    strike_off(object::flow, doomed);
    delete doomed;
  });
}

int step_raw_pair(ibv_qp& pair, const ibv_qp_attr& next, int mask) {
  const bool is_first = next.qp_state == IBV_QPS_INIT;
  if (next.qp_state != pair.state + 1 || next.qp_state > IBV_QPS_RTS ||
      mask != (is_first ? IBV_QP_STATE | IBV_QP_PORT : IBV_QP_STATE) ||
      (is_first && next.port_num != 1)) {
    return EINVAL;
  }
  pair.state = next.qp_state;
  return 0;
}

ibv_wc_status transmit(const send_request& request, const ibv_qp& sender) {
  std::vector<std::byte> frame;
  for (const ibv_sge& part : request.parts) {
    if (!allows_local(sender, part.lkey, {part.addr, part.length, 0})) return IBV_WC_LOC_PROT_ERR;
    frame.insert(frame.end(), bytes_of(part).begin(), bytes_of(part).end());
  }
  the_script->frames_sent.push_back(std::move(frame));
  return IBV_WC_SUCCESS;
}

frame_fate receive_frame(octets frame) {
  const device_lock held;
  queue_pair* pair = nullptr;
  for_each_live<flow>(object::flow, [&](const flow& each) {
    if (pair == nullptr && each.takes(frame)) pair = each.pair;
  });
  if (pair == nullptr) return frame_fate::unmatched;
  const receive_request* receive = pair->next_receive();
  if (receive == nullptr || pair->state < IBV_QPS_RTR) return frame_fate::no_receive;
  const ibv_sge place = receive->parts.at(0);
  ibv_wc entry{.opcode = IBV_WC_RECV, .byte_len = static_cast<std::uint32_t>(frame.size())};
  if (frame.size() > place.length) {
    entry = {.status = IBV_WC_LOC_LEN_ERR};
  } else if (!allows_local(*pair, place.lkey, {place.addr, place.length, IBV_ACCESS_LOCAL_WRITE})) {
    entry = {.status = IBV_WC_LOC_PROT_ERR};
  } else {
    std::memcpy(bytes_of(place).data(), frame.data(), frame.size());
  }
  pair->finish_receive(entry);
  if (entry.status != IBV_WC_SUCCESS) pair->halt();
  return frame_fate::taken;
}

std::vector<std::vector<std::byte>> take_sent_frames() {
  const device_lock held;
  return std::exchange(the_script->frames_sent, {});
}

ibv_qp& steered_pair() {
  const device_lock held;
  if (roll_of(object::flow).size() != 1) throw std::logic_error("there is not just one flow rule");
  ibv_qp* pair = nullptr;
  for_each_live<flow>(object::flow, [&](const flow& each) { pair = each.pair; });
  return *pair;
}

}  // namespace stand_in

ibv_qp* ibv_create_qp(ibv_pd* domain, ibv_qp_init_attr* wanted) {
  using namespace stand_in;
  device_lock held;
  if (const int number = failure_on(held, "ibv_create_qp", domain->context)) {
    return null_with(number);
  }
  return queue_pair::create(*domain, *wanted);
}

// Its rules must go first; on a removed device they cannot.
int ibv_destroy_qp(ibv_qp* pair) {
  using namespace stand_in;
  device_lock held;
  bool is_steered = false;
  for_each_live<flow>(object::flow, [&](const flow& each) { is_steered |= each.pair == pair; });
  if (is_steered && !device_of(pair->context).removed) return EBUSY;
  static_cast<queue_pair*>(pair)->destroy(held);
  return 0;
}

#include "tests/stand_in/cm_addresses.hpp"

#include <cstring>
#include <map>
#include <utility>

#include "tests/stand_in/device.hpp"
#include "tests/stand_in/failure.hpp"
#include "tests/stand_in/interface.hpp"
#include "tests/stand_in/script_state.hpp"

namespace stand_in {
namespace {

constexpr std::uint16_t first_automatic_port = 32768;
constexpr unsigned automatic_ports = 28232;

// The device has one address in each family, so a family and a port name a place.
using place = std::pair<int, std::uint16_t>;

place place_of(const socket_address& address) { return {address.family(), address.port()}; }

std::map<place, cm_id*>& holders() {
  static auto* const instance = new std::map<place, cm_id*>;  // Ids may outlive static objects.
  return *instance;
}

// In rotation, so that a port which was just given up stays free for its last holder. 0 if none is.
std::uint16_t free_port(int family) {
  static unsigned next = 0;
  for (unsigned tried = 0; tried < automatic_ports; ++tried) {
    const auto port = static_cast<std::uint16_t>(first_automatic_port + next++ % automatic_ports);
    if (!holders().contains({family, port})) return port;
  }
  return 0;
}

bool is_ip(const socket_address& address) {
  return address.family() == AF_INET || address.family() == AF_INET6;
}

bool is_own(const socket_address& address) {
  return !the_device().removed && address.host() == own_address(address.family()).host();
}

void store(const socket_address& address, sockaddr_storage& out) {
  std::memcpy(&out, address.native(),
              address.family() == AF_INET ? sizeof(sockaddr_in) : sizeof(sockaddr_in6));
}

void attach_to_device(cm_id& id) {
  id.verbs = &the_device();
  id.port_num = 1;
}

int bind(cm_id& id, socket_address local) {
  if (id.phase != cm_phase::idle) return minus_one_with(EINVAL);
  if (!is_ip(local)) return minus_one_with(EAFNOSUPPORT);
  if (!local.is_wildcard() && !is_own(local)) return minus_one_with(EADDRNOTAVAIL);
  if (local.port() == 0) local = local.with_port(free_port(local.family()));
  if (local.port() == 0) return minus_one_with(EADDRNOTAVAIL);
  if (!holders().emplace(place_of(local), &id).second) return minus_one_with(EADDRINUSE);
  store(local, id.route.addr.src_storage);
  if (!local.is_wildcard()) attach_to_device(id);
  id.phase = cm_phase::bound;
  return 0;
}

}  // namespace

cm_id* listener_for(const cm_id& client) {
  const auto found = holders().find(place_of(socket_address(client.route.addr.dst_addr)));
  if (found == holders().end() || found->second->phase != cm_phase::listening) return nullptr;
  return found->second;
}

void release_port(const cm_id& id) {
  std::erase_if(holders(), [&](const auto& each) { return each.second == &id; });
}

}  // namespace stand_in

using namespace stand_in;

int rdma_bind_addr(rdma_cm_id* id, sockaddr* local) {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_bind_addr")) return minus_one_with(number);
  return bind(id_of(id), socket_address(*local));
}

// It keeps any number of requests, where the kernel has those beyond the backlog try again.
int rdma_listen(rdma_cm_id* id, int) {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_listen")) return minus_one_with(number);
  if (id_of(id).phase != cm_phase::bound) return minus_one_with(EINVAL);
  id_of(id).phase = cm_phase::listening;
  return 0;
}

int rdma_resolve_addr(rdma_cm_id* native, sockaddr* source, sockaddr* destination, int) {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_resolve_addr")) return minus_one_with(number);
  cm_id& id = id_of(native);
  const socket_address target(*destination);
  if (!is_ip(target)) return minus_one_with(EAFNOSUPPORT);
  const socket_address own = own_address(target.family());
  if (id.phase == cm_phase::idle &&
      bind(id, source != nullptr ? socket_address(*source) : own) != 0) {
    return -1;
  }
  const socket_address local(id.route.addr.src_addr);
  if (id.phase != cm_phase::bound || local.family() != target.family()) {
    return minus_one_with(EINVAL);
  }
  if (!is_own(target)) {
    id.tell({{.event = RDMA_CM_EVENT_ADDR_ERROR, .status = -EHOSTUNREACH}});
    return 0;
  }
  if (the_script != nullptr && the_script->missed_resolutions != 0) {
    --the_script->missed_resolutions;
    id.tell({{.event = RDMA_CM_EVENT_ADDR_ERROR, .status = -ETIMEDOUT}});
    return 0;
  }
  store(own.with_port(local.port()), id.route.addr.src_storage);
  store(target, id.route.addr.dst_storage);
  attach_to_device(id);
  id.phase = cm_phase::address_resolved;
  id.tell({{.event = RDMA_CM_EVENT_ADDR_RESOLVED}});
  return 0;
}

int rdma_resolve_route(rdma_cm_id* native, int) {
  device_lock held;
  if (const int number = scripted_failure(held, "rdma_resolve_route"))
    return minus_one_with(number);
  cm_id& id = id_of(native);
  if (id.phase != cm_phase::address_resolved) return minus_one_with(EINVAL);
  id.phase = cm_phase::route_resolved;
  id.tell({{.event = RDMA_CM_EVENT_ROUTE_RESOLVED}});
  return 0;
}

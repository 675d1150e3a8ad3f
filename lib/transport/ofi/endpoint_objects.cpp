#include <rdma/fi_cm.h>

#include <array>
#include <cstdint>
#include <map>

#include <cordma/lib/base/process_mutex.hpp>
#include <cordma/lib/base/signals.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/ofi/endpoint_objects.hpp>

namespace cordma::detail::ofi {
namespace {

// Like the provider, it keeps the names of closed ones.
constinit process_wide<std::map<padded_name, std::weak_ptr<endpoint_objects>>> own_shm_endpoints;

// Without an event queue, the efa provider aborts the process at an error that has no request.
result<> open_in_order(endpoint_objects& all, fi_info& route, std::size_t most_peers) {
  result<> outcome;
  const auto open = [&]<class Object>(handle<Object>& owner, const char* call, auto make,
                                      auto... given) {
    Object* made = nullptr;
    if (outcome) outcome = check(call, make(given..., &made, nullptr));
    if (outcome) owner.reset(made);
  };
  const auto bind = [&](auto& part, std::uint64_t flags) {
    if (outcome) outcome = check("fi_ep_bind", ::fi_ep_bind(all.endpoint.get(), &part->fid, flags));
  };
  fi_eq_attr event_queue{.wait_obj = FI_WAIT_NONE};
  fi_av_attr table{.type = FI_AV_TABLE, .count = most_peers};
  fi_cq_attr completion_queue{.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_NONE};
  open(all.fabric, "fi_fabric", library().fabric, route.fabric_attr);
  open(all.events, "fi_eq_open", ::fi_eq_open, all.fabric.get(), &event_queue);
  open(all.domain, "fi_domain", ::fi_domain, all.fabric.get(), &route);
  open(all.addresses, "fi_av_open", ::fi_av_open, all.domain.get(), &table);
  open(all.completions, "fi_cq_open", ::fi_cq_open, all.domain.get(), &completion_queue);
  open(all.endpoint, "fi_endpoint", ::fi_endpoint, all.domain.get(), &route);
  bind(all.events, 0);
  bind(all.addresses, 0);
  bind(all.completions, FI_TRANSMIT | FI_RECV);
  if (!outcome) return outcome;
  error refusal = check("fi_enable", ::fi_enable(all.endpoint.get())).error();
  if (!is_set(refusal)) return {};
  if (refusal != errc::invalid_argument || route.ep_attr->protocol != FI_PROTO_RXM) return refusal;
  return error(errc::resource_limit,
               text(error_access::detail(refusal),
                    "; ofi_rxm may want a longer completion queue than the device has, so set "
                    "FI_UNIVERSE_SIZE to the number of peers, such as 64"));
}

}  // namespace

result<std::shared_ptr<endpoint_objects>> endpoint_objects::open(fi_info& route,
                                                                 std::size_t most_peers) {
  const library_call meanwhile;
  const signals_blocked until_restored;
  const handlers_restored afterwards;  // The shm provider sets some.
  auto made = std::make_shared<endpoint_objects>();
  if (auto opened = open_in_order(*made, route, most_peers); !opened) return opened.error();
  padded_name padded(longest_name + 1);
  std::size_t size = longest_name;
  const int code = ::fi_getname(&made->endpoint->fid, padded.data(), &size);
  if (code != 0) return failed("fi_getname", code);
  made->name.assign(padded.data(), padded.data() + size);
  made->uses_rxm = route.ep_attr->protocol == FI_PROTO_RXM;
  if (route.ep_attr->protocol == FI_PROTO_SHM) (*own_shm_endpoints.lock())[padded] = made;
  return made;
}

// In libfabric 1.17, ofi_rxm crashes if it finds a packet in its device's queue while it closes. It
// takes only one from there in each read.
endpoint_objects::~endpoint_objects() {
  if (!uses_rxm) return;
  const library_call meanwhile;
  constexpr int most_reads = 1024;
  for (int left = most_reads, empty_reads = 0; left != 0 && empty_reads != 64; --left) {
    std::array<fi_cq_msg_entry, 16> entries;
    empty_reads += ::fi_cq_read(completions.get(), entries.data(), entries.size()) <= 0 ? 1 : 0;
  }
}

result<std::shared_ptr<endpoint_objects>> endpoint_objects::hold_if_ours(const padded_name& name) {
  const auto all = own_shm_endpoints.lock();
  const auto found = all->find(name);
  if (found == all->end()) return nullptr;
  if (auto held = found->second.lock()) return held;
  return error(errc::closed, "the peer has given up");
}

}  // namespace cordma::detail::ofi

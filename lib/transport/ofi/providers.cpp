#include <rdma/fi_endpoint.h>

#include <cstdlib>
#include <cstring>
#include <set>
#include <string>
#include <utility>

#include <cordma/lib/base/process_mutex.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/ofi/providers.hpp>

namespace cordma::detail::ofi {
namespace {

constexpr std::size_t least_cm_data = 32;
constexpr std::size_t send_queue_size = 64;
constexpr std::size_t receive_queue_size = 16;
// Its completion queue has no descriptor to sleep on, which no hint can ask for.
constexpr const char* provider_that_cannot_sleep = "sockets";

// These hints exclude no provider.
info_handle lenient_hints() {
  info_handle hints(library().dupinfo(nullptr));
  if (!hints) throw std::bad_alloc();
  hints->mode = ~std::uint64_t{0};
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  return hints;
}

info_handle our_hints() {
  info_handle hints = lenient_hints();
  hints->caps = FI_MSG;
  hints->mode = FI_RX_CQ_DATA;
  hints->ep_attr->type = FI_EP_MSG;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;  // A packet waits for a receive.
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  hints->tx_attr->size = send_queue_size;
  hints->rx_attr->size = receive_queue_size;
  return hints;
}

// Allocates with malloc, because fi_freeinfo frees the address.
void set_address(fi_info& hints, void*& field, std::size_t& size, const socket_address& address) {
  const bool is_v4 = address.family() == AF_INET;
  hints.addr_format = is_v4 ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
  size = is_v4 ? sizeof(sockaddr_in) : sizeof(sockaddr_in6);
  std::free(std::exchange(field, std::malloc(size)));
  if (field == nullptr) throw std::bad_alloc();
  std::memcpy(field, address.native(), size);
}

result<info_handle> query(const fi_info& hints) {
  fi_info* found = nullptr;
  const int code = library().getinfo(api_version, nullptr, nullptr, 0, &hints, &found);
  if (code != 0) return failed("fi_getinfo", code);
  return info_handle(found);
}

std::set<std::string, std::less<>> providers_for(const fi_info& hints) {
  std::set<std::string, std::less<>> names;
  const auto found = query(hints);
  for (const fi_info* each = found ? found->get() : nullptr; each != nullptr; each = each->next) {
    names.emplace(each->fabric_attr->prov_name);
  }
  return names;
}

bool uses_rdmacm(const fi_info& route) {
  return route.ep_attr->protocol == FI_PROTO_RDMA_CM_IB_RC ||
         route.ep_attr->protocol == FI_PROTO_IWARP;
}

const char* why_unusable(std::string_view provider) {
  if (provider == provider_that_cannot_sleep) return "has no wait descriptor to sleep on";
  return providers_for(*lenient_hints()).contains(provider)
             ? "has no connected endpoints (FI_EP_MSG) of the kind that cordma needs"
             : "is missing here, or has found no device";
}

error explain_refusal(std::string_view provider, const error& cause) {
  auto usable = providers_for(*our_hints());
  usable.erase(provider_that_cannot_sleep);
  if (usable.contains(provider))
    return concerning("the provider has no way to that address", cause);
  std::string others;
  for (const std::string& name : usable)
    others += text(others.empty() ? "" : ", ", scheme_prefix, name, "://");
  return {errc::unsupported,
          text("libfabric's provider \"", provider, "\" ", why_unusable(provider),
               others.empty()
                   ? "; no other would work either, so check FI_PROVIDER and the network interfaces"
                   : "; these would work: ",
               others)};
}

result<info_handle> find_route(std::string_view provider,
                               const std::optional<socket_address>& local,
                               const std::optional<socket_address>& peer) {
  if (provider == provider_that_cannot_sleep) return explain_refusal(provider, {});
  const info_handle hints = our_hints();
  hints->fabric_attr->prov_name = ::strndup(provider.data(), provider.size());
  if (local) set_address(*hints, hints->src_addr, hints->src_addrlen, local->with_port(0));
  if (peer) set_address(*hints, hints->dest_addr, hints->dest_addrlen, *peer);
  auto found = query(*hints);
  // libfabric takes some names for patterns, and an empty one for any.
  if (found && (*found)->fabric_attr->prov_name == provider) {
    // rdmacm would take loopback for the wildcard, and so open a listener to other hosts.
    if (!uses_rdmacm(**found) || !(peer ? peer : local)->is_loopback()) return found;
    return error(errc::unreachable, "loopback is on no RDMA device");
  }
  if (!found && found.error() != errc::unreachable) return found.error();
  return explain_refusal(provider, found.error());
}

}  // namespace

std::string_view scheme_of(const fi_info& route) {
  static constinit process_wide<std::set<std::string>> schemes;
  return *schemes.lock()->insert(text(scheme_prefix, route.fabric_attr->prov_name)).first;
}

socket_address peer_of(const fi_info& route) {
  if (route.dest_addr == nullptr) return {};
  return socket_address(*static_cast<const sockaddr*>(route.dest_addr));
}

// The query leaves the port out, because the verbs provider would already bind it. With port 0 that
// provider narrows a wildcard, so the address is set again afterwards.
result<info_handle> find_route_to_listen(std::string_view provider, const socket_address& local) {
  auto found = find_route(provider, local, std::nullopt);
  if (!found) return found;
  fi_info& route = **found;
  set_address(route, route.src_addr, route.src_addrlen, local);
  if (local.is_wildcard() && uses_rdmacm(route)) {  // These names mean all devices.
    std::free(std::exchange(route.fabric_attr->name, ::strdup("verbs_any_fabric")));
    std::free(std::exchange(route.domain_attr->name, ::strdup("verbs_any_domain")));
  }
  return found;
}

result<info_handle> find_route_to_peer(std::string_view provider,
                                       const std::optional<socket_address>& local,
                                       const socket_address& peer) {
  if (!peer.is_wildcard()) return find_route(provider, local, peer);
  result<info_handle> found = error(errc::unreachable, "this host has no address of that family");
  for (const socket_address& own : local_addresses()) {
    if (own.family() != peer.family()) continue;
    found = find_route(provider, local, own.with_port(peer.port()));
    if (found) break;
  }
  return found;
}

result<handle<fid_fabric>> open_fabric(const fi_info& route) {
  fid_fabric* opened = nullptr;
  if (const int code = library().fabric(route.fabric_attr, &opened, nullptr); code != 0) {
    return failed("fi_fabric", code);
  }
  return handle<fid_fabric>(opened);
}

result<std::size_t> cm_data_size(fid& endpoint) {
  std::size_t most = 0;
  std::size_t size = sizeof most;
  const int code = ::fi_getopt(&endpoint, FI_OPT_ENDPOINT, FI_OPT_CM_DATA_SIZE, &most, &size);
  if (code != 0) return failed("fi_getopt(FI_OPT_CM_DATA_SIZE)", code);
  if (most >= least_cm_data) return most;
  return error(errc::unsupported,
               text("the provider carries ", most, " bytes of connection data, and cordma needs ",
                    least_cm_data));
}

}  // namespace cordma::detail::ofi

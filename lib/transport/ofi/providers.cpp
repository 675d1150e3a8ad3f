#include <cstdlib>
#include <cstring>
#include <set>
#include <string>

#include <cordma/lib/address/address.hpp>
#include <cordma/lib/base/process_mutex.hpp>
#include <cordma/lib/error/explain.hpp>
#include <cordma/lib/transport/ofi/providers.hpp>

namespace cordma::detail::ofi {
namespace {

// They offer all that the efa provider asks for. It promises an order only if both sides ask.
info_handle our_hints() {
  info_handle hints(library().dupinfo(nullptr));
  if (!hints) throw std::bad_alloc();
  hints->caps = FI_MSG;
  hints->mode = FI_CONTEXT | FI_CONTEXT2;
  hints->ep_attr->type = FI_EP_RDM;
  hints->ep_attr->max_msg_size = packet_size;  // This leaves out the fabric efa-direct.
  hints->domain_attr->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  hints->domain_attr->data_progress = FI_PROGRESS_MANUAL;
  hints->domain_attr->resource_mgmt = FI_RM_ENABLED;  // A packet waits for a receive.
  hints->tx_attr->msg_order = hints->rx_attr->msg_order = FI_ORDER_SAS;
  return hints;
}

// Allocates with malloc, because fi_freeinfo frees the address.
void set_source(fi_info& hints, const socket_address& address) {
  hints.addr_format = address.family() == AF_INET ? FI_SOCKADDR_IN : FI_SOCKADDR_IN6;
  hints.src_addrlen = address.size();
  hints.src_addr = std::malloc(address.size());
  if (hints.src_addr == nullptr) throw std::bad_alloc();
  std::memcpy(hints.src_addr, address.native(), address.size());
}

result<info_handle> query(const fi_info& hints) {
  fi_info* found = nullptr;
  const int code = library().getinfo(api_version, nullptr, nullptr, 0, &hints, &found);
  if (code != 0) return failed("fi_getinfo", code);
  return info_handle(found);
}

// A provider such as tcp;ofi_rxm goes by its first part.
std::string scheme_of(const fi_info& route) {
  const std::string_view name = route.fabric_attr->prov_name;
  return text(scheme_prefix, name.substr(0, name.find(';')));
}

error explain_refusal(std::string_view provider) {
  const auto all = query(*our_hints());
  std::set<std::string> usable;
  for (const fi_info* each = all ? all->get() : nullptr; each != nullptr; each = each->next) {
    usable.insert(scheme_of(*each));
  }
  std::string others;
  for (const std::string& name : usable) others += text(others.empty() ? "" : ", ", name, "://");
  return {errc::unsupported,
          text("libfabric's provider \"", provider,
               "\" is missing here, has found no device, or has no reliable datagram endpoints",
               others.empty()
                   ? "; no other would work either, so check FI_PROVIDER and the network interfaces"
                   : "; these would work: ",
               others)};
}

}  // namespace

std::string_view lasting_scheme(std::string_view scheme) {
  static constinit process_wide<std::set<std::string>> schemes;
  return *schemes.lock()->emplace(scheme).first;
}

bool uses_ip(const fi_info& route) {
  return route.addr_format == FI_SOCKADDR || route.addr_format == FI_SOCKADDR_IN ||
         route.addr_format == FI_SOCKADDR_IN6;
}

result<info_handle> find_route(std::string_view scheme,
                               const std::optional<socket_address>& local) {
  const library_call meanwhile;
  const std::string_view provider = scheme.substr(scheme_prefix.size());
  // libfabric takes some names for patterns, and an empty one for any.
  if (!is_known_scheme(scheme)) return explain_refusal(provider);
  const info_handle hints = our_hints();
  hints->fabric_attr->prov_name = ::strndup(provider.data(), provider.size());
  auto found = query(*hints);
  if (!found && found.error() != errc::unreachable) return found;
  if (!found || scheme_of(**found) != scheme) return explain_refusal(provider);
  if (!local || local->is_wildcard() || !uses_ip(**found)) return found;
  // rdmacm would take loopback for the wildcard, and so open the endpoint to other hosts.
  if (provider == "verbs" && local->is_loopback()) {
    return error(errc::unreachable, "loopback is on no RDMA device");
  }
  set_source(*hints, local->with_port(0));
  found = query(*hints);
  if (found) return found;
  return concerning(text("the provider has no device at ", local->host()), found.error());
}

}  // namespace cordma::detail::ofi

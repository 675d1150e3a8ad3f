#include <algorithm>

#include <cordma/lib/transport/ofi/domain_queues.hpp>
#include <cordma/lib/transport/ofi/ofi_acceptor.hpp>
#include <cordma/lib/transport/ofi/ofi_link.hpp>
#include <cordma/lib/transport/ofi/ofi_transport.hpp>
#include <cordma/lib/transport/ofi/providers.hpp>

namespace cordma::detail::ofi {

ofi_transport::ofi_transport(watcher& descriptors) : descriptors_(descriptors) {}
ofi_transport::~ofi_transport() = default;

bool ofi_transport::serves(std::string_view written) const {
  return written.starts_with(scheme_prefix);
}

std::string_view ofi_transport::provider_in(const endpoint& place) const {
  return (place.scheme.empty() ? scheme() : place.scheme).substr(scheme_prefix.size());
}

result<std::unique_ptr<ofi_link>> ofi_transport::make_link(fi_info& route, const settings& wanted,
                                                           bool is_initiator) {
  auto queues =
      std::ranges::find_if(domains_, [&](const auto& each) { return each->can_serve(route); });
  if (queues == domains_.end()) {
    auto opened = domain_queues::open(route, descriptors_);
    if (!opened) return opened.error();
    queues = domains_.insert(queues, std::move(*opened));
  }
  auto pages = exchange::memory::for_options(wanted.options);
  if (!pages) return pages.error();
  return std::make_unique<ofi_link>(**queues, wanted, std::move(*pages), is_initiator);
}

result<std::unique_ptr<link>> ofi_transport::connect(const endpoint& peer, const settings& wanted) {
  if (wanted.source && wanted.source->family() != peer.ip.family()) {
    return error(errc::invalid_argument,
                 "source_address and the peer must both be IPv4, or both IPv6");
  }
  const library_call meanwhile;
  auto route = find_route_to_peer(provider_in(peer), wanted.source, peer.ip);
  if (!route) return route.error();
  auto made = make_link(**route, wanted, true);
  if (!made) return made.error();
  if (auto begun = (*made)->connect(std::move(*route), wanted); !begun) return begun.error();
  return std::unique_ptr<link>(std::move(*made));
}

result<std::unique_ptr<link>> ofi_transport::accept(std::unique_ptr<incoming> client,
                                                    const settings& wanted) {
  const library_call meanwhile;
  auto& request = static_cast<ofi_incoming&>(*client);
  const result<> fits = check_private_data(wanted, max_accept_data);
  auto made = fits ? make_link(request.route(), wanted, false) : fits.error();
  const result<> begun = made ? (*made)->accept(request) : made.error();
  if (begun) return std::unique_ptr<link>(std::move(*made));
  request.reject(rejection_reason(begun.error()));
  return begun.error();
}

result<std::unique_ptr<acceptor>> ofi_transport::listen(const endpoint& local,
                                                        const settings& wanted) {
  if (auto fits = check_private_data(wanted, max_accept_data); !fits) return fits.error();
  const library_call meanwhile;
  const auto route = find_route_to_listen(provider_in(local), local.ip);
  if (!route) return route.error();
  auto made = std::make_unique<ofi_acceptor>(descriptors_, wanted.options.connect_timeout);
  if (auto opened = made->open(**route, local); !opened) return opened.error();
  return std::unique_ptr<acceptor>(std::move(made));
}

void ofi_transport::poll() {
  for (const auto& each : domains_) each->poll();
}

bool ofi_transport::arm() {
  return std::ranges::all_of(domains_, [](const auto& each) { return each->arm(); });
}

bool ofi_transport::is_draining() {
  return std::ranges::any_of(domains_, [](const auto& each) { return each->is_draining(); });
}

void ofi_transport::close() { domains_.clear(); }

}  // namespace cordma::detail::ofi

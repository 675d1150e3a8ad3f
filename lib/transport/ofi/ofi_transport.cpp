#include <algorithm>

#include <cordma/lib/transport/ofi/ofi_link.hpp>
#include <cordma/lib/transport/ofi/ofi_transport.hpp>
#include <cordma/lib/transport/tcp/tcp_acceptor.hpp>

namespace cordma::detail::ofi {

// No socket is polled, since it carries little.
ofi_transport::ofi_transport(watcher& reactor, const transport_list& transports)
    : transports_(transports),
      streams_(reactor, 0),
      endpoints_(std::make_unique<endpoint_set>(reactor.timers())) {
  const auto named = std::ranges::find_if(transports.allowed(),
                                          [this](const std::string& each) { return serves(each); });
  if (named != transports.allowed().end()) plain_scheme_ = *named;
}

ofi_transport::~ofi_transport() = default;

bool ofi_transport::serves(std::string_view written) const {
  return written.starts_with(scheme_prefix);
}

// The answers are kept, since libfabric takes milliseconds for each.
result<> ofi_transport::check_provider(std::string_view written) {
  auto known = checked_providers_.find(written);
  if (known == checked_providers_.end()) {
    error problem = find_route(written, std::nullopt).error();
    if (is_set(problem) && (problem != errc::unsupported || written != plain_scheme_))
      return problem;
    known = checked_providers_.emplace(written, problem).first;
  }
  if (is_set(known->second)) return known->second;
  return {};
}

// A plain listener opens no provider that its program did not ask for, but the one that adds
// nothing to what its TCP port offers.
bool ofi_transport::takes_tcp_client(std::string_view written) {
  return (written == plain_scheme_ || written == "ofi+tcp") && check_provider(written);
}

result<std::unique_ptr<link>> ofi_transport::connect(const endpoint& peer, const settings& wanted) {
  const std::string_view written = peer.scheme.empty() ? scheme() : peer.scheme;
  if (auto usable = check_provider(written); !usable) return usable.error();
  if (auto opened = streams_.open(); !opened) return opened.error();
  auto made = std::make_unique<ofi_link>(streams_, *endpoints_, wanted, true);
  if (auto begun = made->connect(lasting_scheme(written), peer.ip, wanted); !begun) {
    return begun.error();
  }
  return std::unique_ptr<link>(std::move(made));
}

result<std::unique_ptr<link>> ofi_transport::accept(std::unique_ptr<incoming> client,
                                                    const settings& wanted) {
  result<> outcome = streams_.open();
  if (outcome) {
    auto made = std::make_unique<ofi_link>(streams_, *endpoints_, wanted, false);
    outcome = made->accept(lasting_scheme(client->scheme()),
                           static_cast<tcp::tcp_incoming&>(*client), wanted);
    if (outcome) return std::unique_ptr<link>(std::move(made));
  }
  client->reject(rejection_reason(outcome.error()));
  return outcome.error();
}

result<std::unique_ptr<acceptor>> ofi_transport::listen(const endpoint& local,
                                                        const settings& wanted) {
  if (local.scheme.empty() && transports_.allows("tcp")) {
    return error(errc::unsupported, "its clients come through the TCP listener");
  }
  const auto route = find_route(local.scheme.empty() ? scheme() : local.scheme, local.ip);
  if (!route) return route.error();
  if (auto opened = streams_.open(); !opened) return opened.error();
  return tcp::tcp_acceptor::open(streams_.sockets(), transports_, local, wanted);
}

void ofi_transport::poll() {
  endpoints_->poll();
  if (endpoints_->has_spent() && !is_draining()) endpoints_->close_spent();
}

bool ofi_transport::arm() {
  endpoints_->arm();
  return true;
}

void ofi_transport::close() {
  streams_.close();
  endpoints_->close();
}

}  // namespace cordma::detail::ofi

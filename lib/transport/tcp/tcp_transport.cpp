#include <cordma/lib/transport/tcp/tcp_acceptor.hpp>
#include <cordma/lib/transport/tcp/tcp_link.hpp>
#include <cordma/lib/transport/tcp/tcp_transport.hpp>

namespace cordma::detail::tcp {

result<std::unique_ptr<link>> tcp_transport::connect(const endpoint& peer, const settings& wanted) {
  if (auto opened = streams_.open(); !opened) return opened.error();
  auto made = std::make_unique<tcp_link>(streams_, wanted, true);
  if (auto begun = made->connect(name, peer.ip, wanted); !begun) return begun.error();
  return std::unique_ptr<link>(std::move(made));
}

result<std::unique_ptr<link>> tcp_transport::accept(std::unique_ptr<incoming> client,
                                                    const settings& wanted) {
  result<> outcome = streams_.open();
  if (outcome) {
    auto made = std::make_unique<tcp_link>(streams_, wanted, false);
    outcome = made->accept(name, static_cast<tcp_incoming&>(*client), wanted);
    if (outcome) return std::unique_ptr<link>(std::move(made));
  }
  client->reject(rejection_reason(outcome.error()));
  return outcome.error();
}

result<std::unique_ptr<acceptor>> tcp_transport::listen(const endpoint& local,
                                                        const settings& wanted) {
  if (auto opened = streams_.open(); !opened) return opened.error();
  return tcp_acceptor::open(streams_.sockets(), transports_, local, wanted);
}

}  // namespace cordma::detail::tcp

#include <cordma/lib/transport/built_in/built_in.hpp>
#include <cordma/lib/transport/shm/shm_transport.hpp>
#include <cordma/lib/transport/tcp/tcp_transport.hpp>
#include <cordma/lib/transport/verbs/verbs_transport.hpp>

namespace cordma::detail {

void add_built_in_transports(transport_list& transports, watcher& reactor) {
  transports.add(std::make_unique<tcp::tcp_transport>(reactor, transports));
  transports.add(std::make_unique<shm::shm_transport>(reactor));
  transports.add(std::make_unique<verbs_transport>(reactor));
}

}  // namespace cordma::detail

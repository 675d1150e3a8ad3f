#include <algorithm>

#include <cordma/lib/transport/built_in/built_in.hpp>
#include <cordma/lib/transport/shm/shm_transport.hpp>
#include <cordma/lib/transport/verbs/verbs_transport.hpp>

namespace cordma::detail {

void add_built_in_transports(transport_list& transports, watcher& reactor) {
  transports.add(std::make_unique<shm::shm_transport>(reactor));
  transports.add(std::make_unique<verbs_transport>(reactor));
}

error missing_fallback(std::span<transport* const> tried) {
  if (std::ranges::any_of(tried, [](const transport* each) { return each->serves("ofi+tcp"); })) {
    return {};
  }
  return {errc::unsupported, "TCP was not tried, as it needs a call of cordma::add_libfabric"};
}

}  // namespace cordma::detail

#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>

#include <cordma/lib/transport/tcp/stream_set.hpp>
#include <cordma/lib/transport/transport_list.hpp>

namespace cordma::detail::ofi {

class endpoint_set;

// The libfabric transport, for any provider with FI_EP_RDM endpoints. The library must be loaded
// first. It opens nothing until it is used.
class ofi_transport final : public transport {
 public:
  ofi_transport(watcher& reactor, const transport_list& transports);
  ~ofi_transport() override;

  std::string_view scheme() const override { return plain_scheme_; }
  bool serves(std::string_view written) const override;
  bool begins_on_tcp() const override { return true; }
  bool takes_tcp_client(std::string_view written) override;
  result<std::unique_ptr<link>> connect(const endpoint& peer, const settings& wanted) override;
  result<std::unique_ptr<link>> accept(std::unique_ptr<incoming> client,
                                       const settings& wanted) override;
  result<std::unique_ptr<acceptor>> listen(const endpoint& local, const settings& wanted) override;
  result<> register_memory(block&) override { return {}; }  // No provider sees a user's memory.
  void poll() override;
  bool arm() override;
  // An endpoint is best closed once its peers have stopped sending.
  bool is_draining() override { return streams_.awaits_hang_up(); }
  void close() override;

 private:
  result<> check_provider(std::string_view written);

  const transport_list& transports_;
  std::string_view plain_scheme_ = "ofi+efa";  // unless the context allows another
  tcp::stream_set streams_;
  std::unique_ptr<endpoint_set> endpoints_;
  std::map<std::string, error, std::less<>> checked_providers_;
};

}  // namespace cordma::detail::ofi

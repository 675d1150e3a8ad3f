#pragma once

#include <memory>
#include <string_view>
#include <vector>

#include <cordma/lib/transport/transport.hpp>

struct fi_info;

namespace cordma::detail::ofi {

class ofi_link;
class domain_queues;

// The libfabric transport, for any provider with FI_EP_MSG endpoints. The library must be loaded
// first. It opens nothing until it is used.
class ofi_transport final : public transport {
 public:
  explicit ofi_transport(watcher& descriptors);
  ~ofi_transport() override;

  std::string_view scheme() const override { return "ofi+tcp"; }
  bool serves(std::string_view written) const override;
  result<std::unique_ptr<link>> connect(const endpoint& peer, const settings& wanted) override;
  result<std::unique_ptr<link>> accept(std::unique_ptr<incoming> client,
                                       const settings& wanted) override;
  result<std::unique_ptr<acceptor>> listen(const endpoint& local, const settings& wanted) override;
  result<> register_memory(block&) override { return {}; }  // No provider sees a user's memory.
  void poll() override;
  bool arm() override;
  bool is_draining() override;
  void close() override;

 private:
  std::string_view provider_in(const endpoint& place) const;
  result<std::unique_ptr<ofi_link>> make_link(fi_info& route, const settings& wanted,
                                              bool is_initiator);

  watcher& descriptors_;
  std::vector<std::unique_ptr<domain_queues>> domains_;
};

}  // namespace cordma::detail::ofi

#pragma once

#include <memory>
#include <string_view>

#include <cordma/lib/transport/tcp/stream_set.hpp>
#include <cordma/lib/transport/transport_list.hpp>

namespace cordma::detail::tcp {

// The transport for tcp:// addresses, on plain sockets. It opens nothing until it is used.
class tcp_transport final : public transport {
 public:
  static constexpr std::string_view name = "tcp";

  tcp_transport(watcher& reactor, const transport_list& transports)
      : transports_(transports), streams_(reactor, most_polled) {}

  std::string_view scheme() const override { return name; }
  bool begins_on_tcp() const override { return true; }
  bool takes_tcp_client(std::string_view written) override { return written == name; }
  result<std::unique_ptr<link>> connect(const endpoint& peer, const settings& wanted) override;
  result<std::unique_ptr<link>> accept(std::unique_ptr<incoming> client,
                                       const settings& wanted) override;
  result<std::unique_ptr<acceptor>> listen(const endpoint& local, const settings& wanted) override;
  result<> register_memory(block&) override { return {}; }
  void poll() override { streams_.poll(); }
  bool arm() override { return streams_.arm(), true; }
  bool is_draining() override { return streams_.is_draining(); }
  void close() override { streams_.close(); }

 private:
  // Each costs a system call in each poll.
  static constexpr std::size_t most_polled = 4;

  const transport_list& transports_;
  stream_set streams_;
};

}  // namespace cordma::detail::tcp

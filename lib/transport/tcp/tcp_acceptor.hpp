// The listener on a TCP port, and its connection requests. It serves libfabric's clients too.
#pragma once

#include <list>
#include <memory>
#include <string>
#include <string_view>

#include <cordma/lib/transport/socket_set.hpp>
#include <cordma/lib/transport/tcp/handshake.hpp>
#include <cordma/lib/transport/tcp/tcp_socket.hpp>
#include <cordma/lib/transport/transport_list.hpp>

namespace cordma::detail::tcp {

struct tcp_incoming final : incoming {
  ~tcp_incoming() override { reject({}); }

  std::string_view scheme() const override { return request.scheme; }
  std::span<const std::byte> private_data() const override { return request.private_data; }
  void reject(std::span<const std::byte> reason) override;
  bool has_left() const override { return socket.has_hung_up(); }
  // Sends the last message, unless it was answered already.
  void turn_away(const handshake_message& answer);

  tcp_socket socket;
  socket_address address;
  handshake_message request{};
};

class tcp_acceptor final : public acceptor {
 public:
  // A caller whose request is not whole holds a descriptor, so there are few, and not for long.
  static constexpr std::size_t most_unfinished = 64;
  static constexpr std::chrono::seconds longest_request{1};

  // With a scheme in the address it serves only that; without, each that the context allows.
  static result<std::unique_ptr<acceptor>> open(socket_set& sockets,
                                                const transport_list& transports,
                                                const endpoint& local, const settings& wanted);

 private:
  struct caller {
    void on_readable() { owner->read_request(self); }

    tcp_acceptor* owner;
    time_point deadline;
    tcp_socket socket;
    std::list<caller>::iterator self;
    handshake_reader reader;
    watcher::subscription watch;
  };

  tcp_acceptor(socket_set& sockets, const transport_list& transports)
      : sockets_(sockets), transports_(transports) {}

  void on_callers();
  void read_request(std::list<caller>::iterator from);
  void admit(std::unique_ptr<tcp_incoming> client);
  bool serves(std::string_view scheme) const;
  void drop_late_callers();

  socket_set& sockets_;
  const transport_list& transports_;
  tcp_socket socket_;
  watcher::subscription watch_;
  std::list<caller> callers_;  // the oldest first
  timer next_deadline_{callback::to<&tcp_acceptor::drop_late_callers>(this)};
  timer next_attempt_{callback::to<&tcp_acceptor::on_callers>(this)};
};

}  // namespace cordma::detail::tcp

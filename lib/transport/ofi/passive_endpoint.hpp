#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include <cordma/lib/address/socket_address.hpp>
#include <cordma/lib/base/fork.hpp>
#include <cordma/lib/base/immovable.hpp>
#include <cordma/lib/base/time.hpp>
#include <cordma/lib/transport/ofi/connect_data.hpp>
#include <cordma/lib/transport/ofi/queues.hpp>

namespace cordma::detail::ofi {

// A libfabric passive endpoint (fid_pep) with its own event queue. The listener and its connection
// requests share it, because a request may be answered on any thread, and after the listener has
// closed.
class passive_endpoint : immovable {
 public:
  struct connect_request {
    info_handle route;
    std::optional<adopted_descriptor> socket;
    std::vector<std::byte> private_data;
  };

  result<> open(fi_info& route);

  const socket_address& local() const { return local_; }
  int descriptor() const { return events_.descriptor(); }
  std::size_t connection_data_size() const { return connection_data_size_; }
  bool is_inherited() const { return process_.is_inherited(); }

  struct event_batch {
    std::vector<connect_request> requests;
    bool any = false;  // The provider made progress, if only by accepting a socket.
    bool has_more = false;
    bool has_silent_clients = false;
  };
  // Returns the requests that have a valid hello, and answers all others itself.
  event_batch take_events();
  void reject(connect_request& client, std::span<const std::byte> reason);
  // Disconnects the clients that have sent no request within the timeout. True while any is left.
  bool drop_silent_clients(std::chrono::milliseconds timeout);
  // Frees the address if it can, and rejects the requests that were not taken.
  void shut_down();

  // Hold this lock while a request is turned into an endpoint.
  std::unique_lock<std::mutex> lock() { return std::unique_lock(mutex_); }

 private:
  struct pending_client {
    adopted_descriptor socket;
    time_point accepted_at;
    bool was_dropped = false;
  };
  struct long_reason {
    std::uint32_t ticket;
    std::vector<std::byte> bytes;
  };

  bool track_accepted_sockets();
  std::optional<adopted_descriptor> take_socket_of(const fi_info& route);
  std::optional<connect_request> read_request(event_queue::event& request);
  void refuse(connect_request& client, std::span<const std::byte> reason, std::uint32_t ticket);

  process_mark process_;
  std::mutex mutex_;
  handle<fid_fabric> fabric_;
  event_queue events_;
  handle<fid_pep> endpoint_;
  std::optional<adopted_descriptor> socket_;
  std::deque<pending_client> pending_clients_;  // accepted by the provider, the oldest first
  std::deque<long_reason> long_reasons_;
  socket_address local_;
  std::size_t connection_data_size_ = 0;
};

}  // namespace cordma::detail::ofi

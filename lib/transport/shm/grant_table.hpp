#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include <cordma/lib/base/time.hpp>
#include <cordma/lib/memory/arena.hpp>
#include <cordma/lib/transport/exposure_table.hpp>
#include <cordma/lib/transport/link.hpp>
#include <cordma/lib/transport/shm/segment.hpp>
#include <cordma/lib/transport/shm/socket.hpp>

namespace cordma::detail::shm {

// The target's side of one-sided operations on shared memory: the memory that one link has exposed.
// It publishes the table in its segment, but trusts only its private copy.
class grant_table : immovable {
 public:
  grant_table(segment& own, const arena& buffers, const packet_socket& socket,
              std::chrono::milliseconds timeout)
      : own_(own), buffers_(buffers), socket_(socket), timeout_(timeout) {}

  result<grant> add(slice memory, rights access, exposure_options options);

  // As link::revoke. It fails if the peer stays in one copy for longer than the timeout.
  result<bool> try_revoke(const grant& granted);
  // Blocks while a copy is under way.
  void revoke_all();

  bool has_request() const {
    return own_.request.asked.load(std::memory_order_relaxed) != requests_served_;
  }
  // Carries out the peer's one-sided request. An error must end the link.
  result<> serve_request();

 private:
  using exposed = exposure_table::entry;

  void publish(const exposed& added);
  void withdraw(exposed& target);

  segment& own_;
  const arena& buffers_;
  const packet_socket& socket_;
  std::chrono::milliseconds timeout_;
  exposure_table exposed_;
  std::uint64_t requests_served_ = 0;
  std::uint64_t awaited_key_ = 0;
  time_point deadline_;
  std::optional<std::uint64_t> stuck_grant_;
};

}  // namespace cordma::detail::shm

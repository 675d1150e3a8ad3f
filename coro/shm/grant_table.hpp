#pragma once

#include <chrono>
#include <cstdint>
#include <optional>

#include <cordma/coro/transport/link.hpp>
#include <cordma/lib/base/slot_table.hpp>
#include <cordma/lib/base/time.hpp>
#include <cordma/lib/memory/arena.hpp>
#include <cordma/lib/shm/segment.hpp>
#include <cordma/lib/shm/socket.hpp>

namespace cordma::detail::shm {

std::uint64_t random_word();

// The target's side of one-sided operations: what one link has exposed. It publishes that in its
// segment, but trusts only its own copy.
class grant_table : pinned {
 public:
  grant_table(segment& own, const arena& buffers, const packet_socket& socket,
              std::chrono::milliseconds patience)
      : own_(own), buffers_(buffers), socket_(socket), patience_(patience) {}

  result<grant> add(slice memory, rights access, exposure_options options);

  // As link::try_revoke. A peer that stays in one copy for longer than the patience is an error.
  result<bool> try_revoke(const grant& granted);
  // Blocks while a copy is under way.
  void revoke_all();

  bool has_errand() const {
    return own_.request.asked.load(std::memory_order_relaxed) != errands_served_;
  }
  // Carries out the peer's errand. An error must end the link.
  result<> serve_errand();

 private:
  struct exposed {
    slice memory;
    rights access;
    std::uint64_t address;  // as the peer names it
    std::uint64_t key;
    bool revoked = false;
  };

  void publish(const exposed& added);
  void withdraw(exposed& target);
  std::byte* find(std::uint64_t key, rights needed, std::uint64_t address, std::uint64_t length);

  segment& own_;
  const arena& buffers_;
  const packet_socket& socket_;
  std::chrono::milliseconds patience_;
  slot_table<exposed> exposed_;
  std::uint64_t next_tag_ = random_word() % most_grants;
  std::uint64_t errands_served_ = 0;
  std::uint64_t awaited_key_ = 0;
  time_point patience_ends_;
  std::optional<std::uint64_t> stuck_grant_;
};

}  // namespace cordma::detail::shm

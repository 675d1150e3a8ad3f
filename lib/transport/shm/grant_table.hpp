#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>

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
  // `peer` is 0 for a process that this one cannot see.
  grant_table(segment& own, const arena& buffers, const packet_socket& socket, pid_t peer)
      : own_(own), buffers_(buffers), socket_(socket), peer_(peer) {}

  result<grant> add(slice memory, rights access, exposure_options options);

  // As those of `link`.
  result<> revoke(std::uint64_t id);
  recall_result recall(const grant& granted);
  result<bool> detach(std::uint64_t id);
  void revoke_all();
  // For the peer's invalidation. That exposure may have been revoked since the peer sent it.
  result<> revoke_key(std::uint64_t key) {
    const auto id = exposed_.id_with_key(key);
    return id ? revoke(*id) : result<>();
  }

  bool has_request() const {
    return own_.request.asked.load(std::memory_order_relaxed) != requests_served_;
  }
  // Carries out the peer's one-sided request. An error must end the link.
  result<> serve_request();

 private:
  using exposed = exposure_table::entry;

  grant_entry* entry_of(std::uint64_t key) const;
  void publish(const exposed& added, grant_entry& entry);
  void close_entry(std::uint64_t id, const exposed& target, std::uint64_t key_to_show);
  result<> outcome_of_closing(std::uint64_t id) const;
  bool outwait_write(std::uint64_t key);
  bool carry_out(one_sided_kind kind, std::span<std::byte> place);

  segment& own_;
  const arena& buffers_;
  const packet_socket& socket_;
  pid_t peer_;
  exposure_table exposed_;
  std::uint64_t requests_served_ = 0;
  std::optional<std::uint64_t> recalled_key_;
  std::optional<std::uint64_t> stuck_grant_;
};

}  // namespace cordma::detail::shm

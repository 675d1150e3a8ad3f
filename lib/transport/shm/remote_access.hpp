#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>

#include <cordma/lib/transport/link.hpp>
#include <cordma/lib/transport/shm/peer_arena.hpp>
#include <cordma/lib/transport/shm/peer_process.hpp>
#include <cordma/lib/transport/shm/segment.hpp>

namespace cordma::detail::shm {

// The initiator's side of one-sided operations on shared memory. It uses the best way available: a
// mapping, then a copy by the kernel, then a request that the peer carries out. An error must end
// the link.
class remote_access : immovable {
 public:
  struct access {
    one_sided_kind kind;
    std::span<std::byte> local;
    std::uint64_t address, key;
    std::uint64_t operand = 0, desired = 0;
    std::uint64_t* old_value = nullptr;

    std::size_t length() const { return old_value != nullptr ? sizeof *old_value : local.size(); }
  };

  remote_access(segment& peer, std::shared_ptr<peer_arena> buffers, peer_process process)
      : peer_(peer), buffers_(std::move(buffers)), process_(process) {}

  // Returns true if the access is done. Otherwise it has become a request to the peer, and nothing
  // else may start until that is answered. The bytes of a copied write must fit one request.
  result<bool> start(const access& wanted);

  bool is_busy() const { return pending_.has_value(); }
  // Takes the peer's answer, if it has come, and requests the next piece. Returns whether it had
  // come.
  result<bool> advance();
  // Drops the rest of the pending access, and the answer to the piece that the peer has.
  void withdraw() { pending_ = access{one_sided_kind::write, {}, 0, 0}; }

 private:
  // Each is false if the access is not done, and the peer must be asked.
  result<bool> try_directly(const access& wanted, const grant_entry& entry);
  result<bool> use_entry(const access& wanted, const grant_entry& entry);
  bool use_mapping(const access& wanted, const grant_entry& entry, std::byte* place);
  result<bool> use_kernel(const access& wanted, const grant_entry& entry, std::uint64_t address);
  void ask();

  segment& peer_;
  std::shared_ptr<peer_arena> buffers_;
  peer_process process_;
  std::optional<access> pending_;  // the part that is not yet answered
  std::uint64_t requests_asked_ = 0;
};

}  // namespace cordma::detail::shm

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

#include <cordma/lib/transport/exchange/cached_queue.hpp>
#include <cordma/lib/transport/exchange/inbox.hpp>
#include <cordma/lib/transport/exchange/record.hpp>
#include <cordma/lib/transport/exposure_table.hpp>
#include <cordma/lib/transport/link.hpp>

namespace cordma::detail::wire {

// Checks the peer's requests and carries them out, a piece at a time. It keeps no pointer into
// exposed memory from one piece to the next, so a revocation takes effect at once.
class responder {
 public:
  responder(buffer_cache& cache, inbox& messages)
      : cache_(cache), messages_(messages), replies_(cache, read_depth) {}

  // `take` carries out a request's record, and `pack` adds the replies. After an error from either,
  // the connection must end.
  result<> take(const record& next);
  result<> pack(record_writer& out);
  bool can_pack() const { return !replies_.empty(); }
  // Where the rest of the send or write that is coming in goes. Bytes that are put there need no
  // copy in `take`.
  std::span<std::byte> place_for_rest();

  exposure_table& exposures() { return exposures_; }
  void revoke(const grant& granted);
  // The reader cannot be asked in time. So it counts as having claimed the grant once the last
  // bytes were sent to it.
  recall_result recall(const grant& granted);

  std::uint64_t done() const { return done_; }

 private:
  struct remote_range {
    std::uint64_t end() const { return address + length; }

    std::uint64_t key = 0;
    std::uint64_t address = 0;
    std::size_t length = 0;
  };
  struct reply {
    remote_range read;
    std::size_t packed = 0;
    std::optional<std::uint64_t> old_value;  // for an atomic, in place of `read`
  };
  // A reader may give up its last read and repeat it, so a claimed grant keeps those bytes.
  struct recalled_grant {
    remote_range kept;
    buffer_cache::buffer bytes;
  };

  result<> begin_transfer(const record& first);
  result<> take_piece(std::span<const std::byte> bytes);
  result<> prepare_reply(const record& asked);
  result<bool> pack_read(reply& oldest, record_writer& out);
  result<std::byte*> resolve(one_sided_kind kind, const remote_range& wanted);

  buffer_cache& cache_;
  inbox& messages_;
  exposure_table exposures_;
  cached_queue<reply> replies_;
  std::uint64_t done_ = 0;
  remote_range last_read_;  // of those that were sent whole
  std::optional<recalled_grant> recalled_;

  // The send or write that is coming in.
  record transfer_{};
  remote_range unfilled_;
  std::byte* message_place_ = nullptr;
};

}  // namespace cordma::detail::wire

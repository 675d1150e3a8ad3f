#pragma once

#include <boost/circular_buffer.hpp>

#include <cstddef>
#include <cstdint>

#include <cordma/lib/transport/exchange/packet.hpp>
#include <cordma/lib/transport/exposure_table.hpp>

namespace cordma::detail::ofi {

// Where messages go, one at a time.
class message_sink {
 public:
  // The place for a message of that size, or null to drop it. An error ends the connection.
  virtual result<std::byte*> begin_message(std::size_t size) = 0;
  virtual void finish_message(std::size_t size, immediate_value immediate) = 0;

 protected:
  ~message_sink() = default;
};

// Checks the peer's requests and carries them out, a record at a time. It keeps no pointer into
// exposed memory from one record to the next, so a revocation takes effect at once.
class responder {
 public:
  explicit responder(message_sink& messages) : messages_(messages) {}

  // For a request's record. After an error of these two, the connection must end.
  result<> take(const record& next);
  result<> pack(packet_writer& packet);
  bool can_pack() const { return !replies_.empty(); }

  std::uint64_t done() const { return done_; }
  exposure_table& exposures() { return exposures_; }

 private:
  // What is left to do of one.
  struct remote_range {
    std::uint64_t key = 0;
    std::uint64_t address = 0;
    std::size_t length = 0;
  };
  struct reply {
    remote_range read;
    std::optional<std::uint64_t> old_value;  // in its place, for an atomic
  };

  result<> begin_transfer(const record& first);
  result<> take_piece(std::span<const std::byte> bytes);
  result<> prepare_reply(const record& asked);
  // An empty access reaches nothing, and so needs no right, as on verbs.
  result<std::byte*> resolve(one_sided_kind kind, const remote_range& wanted);

  message_sink& messages_;
  exposure_table exposures_;
  boost::circular_buffer<reply> replies_{read_depth};
  std::uint64_t done_ = 0;

  // The send or write that is coming in.
  record transfer_{};
  remote_range unfilled_;
  std::byte* message_place_ = nullptr;
};

}  // namespace cordma::detail::ofi

#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <utility>

#include <cordma/lib/memory/buffer_cache.hpp>
#include <cordma/lib/transport/exchange/cached_queue.hpp>
#include <cordma/lib/transport/exchange/record.hpp>

namespace cordma::detail::wire {

// What each side tells the other. Both count from the start of the connection.
struct status {
  friend bool operator==(const status&, const status&) = default;

  std::uint64_t done = 0;     // requests of the other side that were carried out
  std::uint64_t allowed = 0;  // messages that the other side may send
};

// The send queue of the exchange protocol, which holds requests until the peer has carried them
// out. They are numbered from 1 and sent in order, so one that lacks a credit holds back those
// behind it.
class requester {
 public:
  struct request {
    record first;               // with all of its bytes
    std::byte* into = nullptr;  // for a read's bytes, or an atomic's old value; null drops them
    buffer_cache::buffer copy;  // holds the bytes, unless they are the caller's
  };

  // Of copies that are not sent yet. One alone may be longer.
  static constexpr std::size_t most_copied = std::size_t{128} << 10;

  requester(buffer_cache& cache, std::size_t depth)
      : cache_(cache), queue_(cache, depth), unanswered_(cache, read_depth) {}

  bool has_room(std::size_t copied = 0) const {
    return !queue_.full() && (copied_ == 0 || copied_ + copied <= most_copied);
  }
  void add(request next) {
    if (next.copy) copied_ += next.first.bytes.size();
    queue_.push_back(std::move(next));
  }
  // Gives up the caller's memory in the requests behind `after`, up to `last`. Those that have not
  // begun are never carried out.
  void withdraw(std::uint64_t after, std::uint64_t last);

  bool can_pack() const;
  void pack(record_writer& out);

  // From the peer.
  result<> take_status(const status& received);
  result<> take_reply(const record& next);
  // Where the rest of the oldest unanswered read goes.
  std::span<std::byte> place_for_reply();
  // Whether a read with that key lacked its bytes. It says so once.
  bool was_recalled(std::uint64_t key) { return std::exchange(recalled_key_, std::nullopt) == key; }

  // The peer's kernel has all that was packed. So the sends in front are finished.
  void record_delivery();

  const status& peer() const { return peer_; }
  std::uint64_t added() const { return finished_ + queue_.size(); }
  std::uint64_t finished() const { return finished_; }

 private:
  request& numbered(std::uint64_t number) { return queue_[number - finished_ - 1]; }
  void drop_finished();

  buffer_cache& cache_;
  cached_queue<request> queue_;
  cached_queue<std::uint64_t> unanswered_;
  std::size_t copied_ = 0;
  std::uint64_t finished_ = 0;
  std::uint64_t packed_ = 0;
  std::size_t packed_of_next_ = 0;
  std::size_t replied_of_next_ = 0;
  std::uint64_t credits_used_ = 0;
  status peer_;
  std::optional<std::uint64_t> recalled_key_;
};

}  // namespace cordma::detail::wire

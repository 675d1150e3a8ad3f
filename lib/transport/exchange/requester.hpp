#pragma once

#include <boost/circular_buffer.hpp>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <cordma/lib/flow/staging_ring.hpp>
#include <cordma/lib/transport/exchange/packet.hpp>

namespace cordma::detail::ofi {

// One side's requests, from their queueing until the peer has carried them out. They are numbered
// from 1, and leave in order, so one that lacks a credit holds back those behind it.
class requester {
 public:
  struct request {
    record first;               // with all of its bytes
    std::byte* into = nullptr;  // for a read's bytes, or an atomic's old value
  };

  // The size of `staging` must be a multiple of 64.
  requester(std::size_t depth, std::span<std::byte> staging)
      : queue_(depth), staging_(staging), staged_(staging.size()) {}

  // Each is false if there is no room. The first uses the request's memory until it is finished;
  // the second has `fill` write so many bytes.
  bool add(const request& next);
  bool add_copy(request next, std::size_t size, auto fill) {
    const auto offset = queue_.full() ? std::nullopt : staged_.take(size);
    if (!offset) return false;
    fill(staging_.data() + *offset);
    next.first.bytes = staging_.subspan(*offset, size);
    return add(next);
  }

  bool can_pack() const;
  void pack(packet_writer& packet);

  // From the peer.
  result<> take_header(const packet_header& received);
  result<> take_reply(std::span<const std::byte> bytes);

  // The peer's host holds the requests up to that one. A send that is sure to have a place there
  // needs no more, unless one before it does.
  void record_delivery(std::uint64_t number, std::size_t size_of_places);

  std::uint64_t packed() const { return packed_; }
  std::uint64_t added() const { return finished_ + queue_.size(); }
  std::uint64_t finished() const { return finished_; }

 private:
  struct entry : request {
    std::uint64_t staging_mark;
  };

  const entry& numbered(std::uint64_t number) const { return queue_[number - finished_ - 1]; }
  void drop_finished();

  boost::circular_buffer<entry> queue_;
  boost::circular_buffer<std::uint64_t> unanswered_{read_depth};
  std::span<std::byte> staging_;
  staging_ring staged_;
  std::uint64_t finished_ = 0;
  std::uint64_t packed_ = 0;
  std::size_t packed_of_next_ = 0;
  std::size_t replied_of_next_ = 0;
  std::uint64_t credits_used_ = 0;
  packet_header peer_;
};

}  // namespace cordma::detail::ofi

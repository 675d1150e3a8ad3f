#pragma once

#include <boost/circular_buffer.hpp>

#include <algorithm>
#include <cassert>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>

#include <cordma/lib/base/little_endian.hpp>
#include <cordma/lib/flow/staging_ring.hpp>
#include <cordma/lib/memory/slice.hpp>
#include <cordma/lib/transport/exchange/packet.hpp>

namespace cordma::detail::ofi {

// The send queue of the exchange protocol, which holds requests until the peer has carried them
// out. They are numbered from 1 and sent in order, so one that lacks a credit holds back those
// behind it.
class requester {
 public:
  struct request {
    record first;               // with all of its bytes
    std::byte* into = nullptr;  // for a read's bytes, or an atomic's old value
  };

  // The size of `staging` must be a multiple of 64.
  requester(std::size_t depth, std::span<std::byte> staging)
      : queue_(depth), staging_(staging), staged_(staging.size()) {}

  // These two return false if there is no room. `add` borrows the request's memory until it is
  // finished. `add_copy` has `fill` write `size` bytes into staging memory.
  bool add(const request& next) {
    if (queue_.full()) return false;
    queue_.push_back({next, staged_.mark()});
    return true;
  }

  bool add_copy(request next, std::size_t size, auto fill) {
    const auto offset = queue_.full() ? std::nullopt : staged_.take(size);
    if (!offset) return false;
    fill(staging_.data() + *offset);
    next.first.bytes = staging_.subspan(*offset, size);
    return add(next);
  }

  bool can_pack() const {
    if (packed_ == added()) return false;
    if (packed_of_next_ != 0) return true;
    const record& next = numbered(packed_ + 1).first;
    return has_reply(next.kind) ? !unanswered_.full()
                                : !next.needs_credit() || credits_used_ < peer_.allowed;
  }

  void pack(packet_writer& packet) {
    while (can_pack()) {
      const entry& next = numbered(packed_ + 1);
      const bool begins = packed_of_next_ == 0;
      const auto taken =
          packet.add(begins ? next.first
                            : record{record_kind::more, next.first.bytes.subspan(packed_of_next_)});
      if (!taken) return;
      if (begins && next.first.needs_credit()) ++credits_used_;
      packed_of_next_ += *taken;
      if (packed_of_next_ != next.first.bytes.size()) return;
      packed_of_next_ = 0;
      ++packed_;
      staged_.give_back(next.staging_mark);
      if (has_reply(next.first.kind)) unanswered_.push_back(packed_);
    }
  }

  // From the peer.
  result<> take_header(const packet_header& received) {
    if (received.done > packed_) return bad_packet("it confirms a request that was not sent");
    if (received.done < peer_.done || received.allowed < peer_.allowed) {
      return bad_packet("it takes back a confirmation or a credit");
    }
    peer_ = received;
    drop_finished();
    return {};
  }

  result<> take_reply(std::span<const std::byte> bytes) {
    if (unanswered_.empty()) return bad_packet("a reply answers nothing");
    const entry& asked = numbered(unanswered_.front());
    const std::size_t left = asked.first.total - replied_of_next_;
    const bool is_read = asked.first.kind == record_kind::read;
    if (is_read ? bytes.size() > left : bytes.size() != left) {
      return bad_packet("a reply has the wrong length");
    }
    if (is_read) {
      copy_bytes(bytes, asked.into + replied_of_next_);
    } else {
      const auto old_value = load_little<std::uint64_t>(bytes.data());
      std::memcpy(asked.into, &old_value, sizeof old_value);
    }
    replied_of_next_ += bytes.size();
    if (bytes.size() != left) return {};
    replied_of_next_ = 0;
    unanswered_.pop_front();
    drop_finished();
    return {};
  }

  // Records that the peer's kernel has the requests up to `number`. A send that is sure to fit a
  // receive there is then finished, unless an earlier request is not.
  void record_delivery(std::uint64_t number, std::size_t size_of_places) {
    for (; finished_ < number; ++finished_, queue_.pop_front()) {
      const record& oldest = queue_.front().first;
      if (oldest.kind != record_kind::send || oldest.total > size_of_places) return;
    }
  }

  std::uint64_t packed() const { return packed_; }
  std::uint64_t added() const { return finished_ + queue_.size(); }
  std::uint64_t finished() const { return finished_; }

 private:
  struct entry : request {
    std::uint64_t staging_mark;
  };

  const entry& numbered(std::uint64_t number) const { return queue_[number - finished_ - 1]; }
  void drop_finished() {
    const std::uint64_t last =
        unanswered_.empty() ? peer_.done : std::min(peer_.done, unanswered_.front() - 1);
    if (last <= finished_) return;
    assert(last <= packed_ && packed_ <= added());
    queue_.erase_begin(last - finished_);
    finished_ = last;
  }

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

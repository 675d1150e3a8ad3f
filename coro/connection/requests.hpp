// The operations that go out on a link: how each is checked, split into work, and completed.
// A request is trivially copyable, and lives in its operation_plan.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include <cordma/coro/connection/connection.hpp>
#include <cordma/coro/core/operation.hpp>
#include <cordma/coro/transport/link.hpp>

namespace cordma::detail {

// What requests are checked against.
struct limits {
  const link_traits& link;
  std::size_t max_message_size;
};

// Each of these gives no error if all is well.
error check_slice(const slice& memory);
error check_region(std::size_t size, const remote_region& remote);
error check_reads(const limits& allowed);
error too_large_to_send(std::size_t size, const limits& allowed);

// Adds work for one operation, and remembers in it how far that has come.
class work_feed {
 public:
  work_feed(link& target, operation& source) : pending(source), link_(target) {}

  admission add(const work& request) {
    error refusal;
    const admission outcome = link_.add(request, refusal);
    if (outcome == admission::refused) [[unlikely]] {
      pending.set_failure(std::move(refusal));
    } else if (outcome != admission::no_room) {
      pending.progress.ticket = link_.counters.added;
    }
    return outcome;
  }

  const link_traits& traits() const { return link_.traits(); }
  std::optional<std::uint32_t> immediate() const { return pending.plan().immediate; }

  operation& pending;

 private:
  link& link_;
};

inline bool was_added(admission outcome) {
  return outcome == admission::copied || outcome == admission::borrowed;
}

// The defaults.
struct request {
  error check(const limits&) const { return {}; }
  void for_each_slice(auto /*visit*/) const {}
};

struct send_bytes : request {
  static constexpr const char* name = "send";
  std::span<const std::byte> bytes;

  error check(const limits& allowed) const {
    if (bytes.size() > allowed.max_message_size) return too_large_to_send(bytes.size(), allowed);
    return {};
  }
  admission add(work_feed feed) const {
    return feed.add({.kind = work_kind::send, .immediate = feed.immediate(), .bytes = bytes});
  }
  void complete(operation& done, connection_stats& totals) const {
    ++totals.messages_sent;
    totals.bytes_sent += bytes.size();
    done.succeed();
  }
};

// One item, or a span of them.
template <class Item>
std::span<const Item> as_span(const Item& one) {
  return {&one, 1};
}
template <class Item>
std::span<const Item> as_span(const std::span<const Item>& many) {
  return many;
}

template <class Slices>
struct send_slices : request {
  static constexpr const char* name = "send";
  Slices parts;

  std::size_t size() const {
    std::size_t total = 0;
    for (const slice& part : as_span(parts)) total += part.size();
    return total;
  }
  error check(const limits& allowed) const {
    for (const slice& part : as_span(parts)) {
      if (error problem = check_slice(part); is_set(problem)) return problem;
    }
    return size() > allowed.max_message_size ? too_large_to_send(size(), allowed) : error();
  }
  void for_each_slice(auto visit) const { std::ranges::for_each(as_span(parts), visit); }
  admission add(work_feed feed) const {
    return feed.add(
        {.kind = work_kind::send, .immediate = feed.immediate(), .slices = as_span(parts)});
  }
  void complete(operation& done, connection_stats& totals) const {
    ++totals.messages_sent;
    totals.bytes_sent += size();
    done.succeed();
  }
};

// Adds `size` bytes in pieces, going on from where it last found no room.
// `add_piece` takes an offset, a length, and whether it is the last.
admission add_in_pieces(work_feed& feed, std::size_t size, std::size_t longest, auto add_piece) {
  for (std::size_t& offset = feed.pending.progress.offset;;) {
    const std::size_t length = std::min(size - offset, longest);
    const bool is_last = offset + length == size;
    const admission outcome = add_piece(offset, length, is_last);
    if (!was_added(outcome)) return outcome;
    offset = is_last ? 0 : offset + length;
    if (is_last) return outcome;
  }
}

struct write_bytes : request {
  static constexpr const char* name = "write";
  std::span<const std::byte> bytes;
  remote_region remote;

  error check(const limits&) const { return check_region(bytes.size(), remote); }
  admission add(work_feed feed) const {
    return add_in_pieces(feed, bytes.size(), feed.traits().max_copied_write,
                         [&](std::size_t offset, std::size_t length, bool is_last) {
                           return feed.add({.kind = work_kind::write,
                                            .immediate = is_last ? feed.immediate() : std::nullopt,
                                            .bytes = bytes.subspan(offset, length),
                                            .remote = remote.subregion(offset, length)});
                         });
  }
  void complete(operation& done, connection_stats& totals) const {
    totals.bytes_written += bytes.size();
    done.succeed();
  }
};

template <work_kind Kind, class Transfers>
struct move_slices : request {
  static constexpr const char* name = Kind == work_kind::read ? "read" : "write";
  Transfers batch;

  error check(const limits& allowed) const {
    for (const transfer& each : as_span(batch)) {
      error problem = check_slice(each.local);
      if (!is_set(problem)) problem = check_region(each.local.size(), each.remote);
      if (is_set(problem)) return problem;
    }
    return Kind == work_kind::read ? check_reads(allowed) : error();
  }
  void for_each_slice(auto visit) const {
    for (const transfer& each : as_span(batch)) visit(each.local);
  }
  admission add(work_feed feed) const {
    const std::span<const transfer> all = as_span(batch);
    if (all.empty()) {
      if (!feed.immediate()) return admission::copied;
      return feed.add({.kind = Kind, .immediate = feed.immediate()});
    }
    for (std::size_t& item = feed.pending.progress.item; item < all.size(); ++item) {
      const admission outcome = add_one(feed, all[item], item + 1 == all.size());
      if (!was_added(outcome)) return outcome;
    }
    return admission::borrowed;
  }
  static admission add_one(work_feed& feed, const transfer& one, bool ends_batch) {
    return add_in_pieces(
        feed, one.local.size(), feed.traits().max_transfer,
        [&](std::size_t offset, std::size_t length, bool is_last) {
          const slice piece = one.local.subslice(offset, length);
          return feed.add({.kind = Kind,
                           .immediate = is_last && ends_batch ? feed.immediate() : std::nullopt,
                           .slices = as_span(piece),
                           .remote = one.remote.subregion(offset, length)});
        });
  }
  void complete(operation& done, connection_stats& totals) const {
    std::uint64_t& moved = Kind == work_kind::read ? totals.bytes_read : totals.bytes_written;
    for (const transfer& each : as_span(batch)) moved += each.local.size();
    done.succeed();
  }
};

error check_atomic(const remote_region& target, const limits& allowed);

template <work_kind Kind>
struct update_atomically : request {
  static constexpr const char* name = Kind == work_kind::fetch_add ? "fetch_add" : "compare_swap";
  remote_region remote;
  std::uint64_t operand;
  std::uint64_t desired;

  error check(const limits& allowed) const { return check_atomic(remote, allowed); }
  admission add(work_feed feed) const {
    return feed.add({.kind = Kind,
                     .remote = remote,
                     .operand = operand,
                     .desired = desired,
                     .old_value = &feed.pending.progress.word});
  }
  void complete(operation& done, connection_stats&) const { done.succeed(done.progress.word); }
};

// Its exposure_state is the plan's keep_alive.
struct expose_slice : request {
  static constexpr const char* name = "expose";
  slice memory;
  rights access;

  error check(const limits& allowed) const;
  void for_each_slice(auto visit) const { visit(memory); }
  admission add(work_feed feed) const;
  void complete(operation& done, connection_stats&) const;
};

}  // namespace cordma::detail

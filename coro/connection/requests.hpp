// The operations that go out on a link: how each is checked, added, and completed.
// A request is trivially copyable, and lives in its operation_plan.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <type_traits>

#include <cordma/coro/connection/checker.hpp>
#include <cordma/coro/connection/stats.hpp>
#include <cordma/coro/connection/transfer.hpp>
#include <cordma/coro/core/operation.hpp>
#include <cordma/lib/transport/link.hpp>

namespace cordma::detail {

// The link that one operation is added to.
struct work_feed {
  // Remembers in the operation how far it has come.
  submit_result note(submit_result outcome) const {
    if (was_added(outcome)) [[likely]] {
      pending.progress.ticket = target.counters.added;
    } else if (outcome == submit_result::refused) {
      note_refusal(target, pending);
    }
    return outcome;
  }
  [[gnu::cold]] static void note_refusal(link& target, operation& pending);
  immediate_value immediate() const { return pending.plan().immediate(); }

  link& target;
  operation& pending;
};

inline remote_place place_in(const remote_region& remote, std::size_t offset = 0) {
  return {remote.address + offset, remote.key};
}

inline void count_sent(connection_stats& totals, std::size_t size) {
  ++totals.messages_sent;
  totals.bytes_sent += size;
}

// The defaults.
struct request {
  void for_each_slice(auto /*visit*/) const {}
};

struct send_bytes : request {
  static constexpr const char* name = "send";
  std::span<const std::byte> bytes;

  bool check(checker is_good) const { return is_good.message_size(bytes.size()); }
  submit_result add(work_feed feed) const {
    return feed.note(feed.target.send(bytes, feed.immediate()));
  }
  void complete(operation& done, connection_stats& totals) const {
    count_sent(totals, bytes.size());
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

  std::size_t size() const { return size_of(as_span(parts)); }
  bool check(checker is_good) const {
    for (const slice& part : as_span(parts)) {
      if (!is_good.memory(part)) return false;
    }
    return is_good.message_size(size());
  }
  void for_each_slice(auto visit) const { std::ranges::for_each(as_span(parts), visit); }
  submit_result add(work_feed feed) const {
    const message_tail all{.slices = as_span(parts)};
    return feed.note(feed.target.send({}, feed.immediate(), &all));
  }
  void complete(operation& done, connection_stats& totals) const {
    count_sent(totals, size());
    done.succeed();
  }
};

// Adds `size` bytes in pieces, going on from where it last found no room.
// `add_piece` takes an offset, a length, and whether it is the last.
submit_result add_in_pieces(work_feed feed, std::size_t size, std::size_t longest, auto add_piece) {
  for (std::size_t& offset = feed.pending.progress.offset;;) {
    const std::size_t length = std::min(size - offset, longest);
    const bool is_last = offset + length == size;
    const submit_result outcome = feed.note(add_piece(offset, length, is_last));
    if (!was_added(outcome)) return outcome;
    offset = is_last ? 0 : offset + length;
    if (is_last) return outcome;
  }
}

struct write_bytes : request {
  static constexpr const char* name = "write";
  std::span<const std::byte> bytes;
  remote_region remote;

  bool check(checker is_good) const { return is_good.region(bytes.size(), remote); }
  submit_result add(work_feed feed) const {
    return add_in_pieces(
        feed, bytes.size(), feed.target.traits().max_copied_write,
        [&](std::size_t offset, std::size_t length, bool is_last) {
          return feed.target.one_sided(
              one_sided_kind::write, slice_access::unregistered(bytes.subspan(offset, length)),
              place_in(remote, offset), is_last ? feed.immediate() : immediate_value());
        });
  }
  void complete(operation& done, connection_stats& totals) const {
    totals.bytes_written += bytes.size();
    done.succeed();
  }
};

enum class direction { write, read };

template <direction Way, class Transfers>
struct move_slices : request {
  static constexpr const char* name = Way == direction::read ? "read" : "write";
  Transfers batch;

  bool check(checker is_good) const {
    for (const transfer& each : as_span(batch)) {
      if (!is_good.memory(each.local) || !is_good.region(each.local.size(), each.remote)) {
        return false;
      }
    }
    return Way == direction::write || is_good.reads();
  }
  void for_each_slice(auto visit) const {
    for (const transfer& each : as_span(batch)) visit(each.local);
  }
  submit_result add(work_feed feed) const {
    if constexpr (std::is_same_v<Transfers, transfer>) {
      return add_one(feed, batch, feed.immediate());
    } else if (batch.empty()) {
      if (!feed.immediate()) return submit_result::copied;
      return feed.note(feed.target.one_sided(one_sided_kind::write, {}, {}, feed.immediate()));
    } else {
      for (std::size_t& item = feed.pending.progress.item; item < batch.size(); ++item) {
        const submit_result outcome = add_one(
            feed, batch[item], item + 1 == batch.size() ? feed.immediate() : immediate_value());
        if (!was_added(outcome)) return outcome;
      }
      return submit_result::borrowed;
    }
  }
  static submit_result add_one(work_feed feed, const transfer& one, immediate_value immediate) {
    if (one.local.size() > feed.target.traits().max_transfer) [[unlikely]] {
      return add_long(feed, one, immediate);
    }
    return feed.note(add_piece(feed.target, one.local, place_in(one.remote), immediate));
  }
  [[gnu::noinline]] static submit_result add_long(work_feed feed, const transfer& one,
                                                  immediate_value immediate) {
    return add_in_pieces(feed, one.local.size(), feed.target.traits().max_transfer,
                         [&](std::size_t offset, std::size_t length, bool is_last) {
                           return add_piece(feed.target, one.local.subslice(offset, length),
                                            place_in(one.remote, offset),
                                            is_last ? immediate : immediate_value());
                         });
  }
  static submit_result add_piece(link& target, const slice& local, remote_place remote,
                                 immediate_value immediate) {
    return target.one_sided(Way == direction::read ? one_sided_kind::read : one_sided_kind::write,
                            local, remote, immediate);
  }
  void complete(operation& done, connection_stats& totals) const {
    std::uint64_t& moved = Way == direction::read ? totals.bytes_read : totals.bytes_written;
    for (const transfer& each : as_span(batch)) moved += each.local.size();
    done.succeed();
  }
};

template <one_sided_kind Kind>
struct update_atomically : request {
  static constexpr const char* name =
      Kind == one_sided_kind::fetch_add ? "fetch_add" : "compare_swap";
  remote_region remote;
  std::uint64_t operand;
  std::uint64_t desired;

  bool check(checker is_good) const {
    return is_good.atomics() &&
           is_good.argument(remote.address % sizeof operand == 0,
                            "the remote address must be a multiple of 8") &&
           is_good.region(sizeof operand, remote) && is_good.reads();
  }
  submit_result add(work_feed feed) const {
    feed.pending.progress.operands = {operand, desired};
    return feed.note(
        feed.target.one_sided(Kind, feed.pending.progress.operands.as_slice(), place_in(remote)));
  }
  void complete(operation& done, connection_stats&) const {
    done.succeed(done.progress.operands.old_value);
  }
};

// Its exposure_state is the plan's keep_alive.
struct expose_slice : request {
  static constexpr const char* name = "expose";
  slice memory;
  rights access;
  exposure_options options;

  bool check(checker is_good) const;
  void for_each_slice(auto visit) const { visit(memory); }
  submit_result add(work_feed feed) const;
  void complete(operation& done, connection_stats&) const;
};

// What outbound needs to know of a request whose type it no longer has.
struct outbound_kind : operation_kind {
  submit_result (*add)(link&, operation&);  // null for a flush
  void (*complete)(operation&, connection_stats&);
  bool (*uses)(const operation&, const extent&);
};

}  // namespace cordma::detail

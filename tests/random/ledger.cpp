#include "tests/random/ledger.hpp"

#include <algorithm>
#include <cstring>

#include "tests/support/harness.hpp"

namespace test {

void ledger::compose(std::span<std::byte> bytes, std::uint32_t number) {
  fill(bytes, number);
  if (bytes.size() >= least_numbered_size) std::memcpy(bytes.data(), &number, sizeof number);
}

std::uint32_t ledger::start_send(std::size_t size, bool has_immediate) {
  sends_.push_back({size, has_immediate});
  return static_cast<std::uint32_t>(sends_.size() - 1);
}

void ledger::confirm(std::size_t count) { confirmed_ = std::max(confirmed_, count); }

std::size_t ledger::start_receive() {
  receives_.emplace_back();
  return receives_.size() - 1;
}

void ledger::deliver(std::size_t receive, std::span<const std::byte> bytes,
                     std::optional<std::uint32_t> immediate, verdict& found) {
  std::uint32_t number = immediate.value_or(UINT32_MAX);
  if (bytes.size() >= least_numbered_size) std::memcpy(&number, bytes.data(), sizeof number);
  if (number >= sends_.size()) return found.require(false, "a message came that was never sent");
  std::vector<std::byte> expected(sends_[number].size);
  compose(expected, number);
  found.require(std::ranges::equal(bytes, expected), "a message is not whole");
  found.require(sends_[number].has_immediate ? immediate == number : !immediate,
                "a message has the wrong immediate");
  receives_[receive].number = number;
  found.count("messages");
}

std::size_t ledger::count_done(std::size_t from, std::size_t to) const {
  std::size_t count = 0;
  for (; from < to; ++from) count += sends_[from].what == effect::done ? 1 : 0;
  return count;
}

void ledger::audit(bool drained, verdict& found) const {
  std::size_t next = 0;
  std::size_t dropped = 0;
  for (const receive& each : receives_) {
    dropped += each.dropped ? 1 : 0;
    if (!each.number) continue;
    found.require(*each.number >= next, "a message came twice, or out of order");
    found.require(sends_[*each.number].what != effect::none, "a withdrawn send was delivered");
    found.require(count_done(next, *each.number) <= dropped, "a message was skipped");
    next = *each.number + 1;
    dropped = 0;
  }
  if (!drained || confirmed_ == 0) return;
  found.require(count_done(next, confirmed_) <= dropped, "the last messages were lost");
  found.count("streams read to their end");
}

}  // namespace test

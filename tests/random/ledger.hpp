#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "tests/random/verdict.hpp"

namespace test {

// The model of one direction's messages. Sends and receives are numbered as they are started.
class ledger {
 public:
  static constexpr std::size_t least_numbered_size = sizeof(std::uint32_t);

  // A message carries its number in its first bytes, or, if it is too short, as its immediate.
  static void compose(std::span<std::byte> bytes, std::uint32_t number);

  std::uint32_t start_send(std::size_t size, bool has_immediate);
  void end_send(std::uint32_t number, effect what) { sends_[number].what = what; }
  std::size_t sends_started() const { return sends_.size(); }
  // The peer's side is said to hold the first so many.
  void confirm(std::size_t count);

  std::size_t start_receive();
  void deliver(std::size_t receive, std::span<const std::byte> bytes,
               std::optional<std::uint32_t> immediate, verdict& found);
  // A receive that is destroyed just as it completes takes its message along.
  void drop_receive(std::size_t receive) { receives_[receive].dropped = true; }

  // Once all operations have ended. `drained` says that the receiver read to the end.
  void audit(bool drained, verdict& found) const;

 private:
  struct send {
    std::size_t size;
    bool has_immediate;
    effect what = effect::pending;
  };
  struct receive {
    std::optional<std::uint32_t> number;
    bool dropped = false;
  };

  std::size_t count_done(std::size_t from, std::size_t to) const;

  std::vector<send> sends_;
  std::vector<receive> receives_;
  std::size_t confirmed_ = 0;
};

}  // namespace test

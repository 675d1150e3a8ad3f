#pragma once

#include <cstdint>
#include <memory>

#include <cordma/lib/base/file_descriptor.hpp>
#include <cordma/lib/base/immovable.hpp>

namespace cordma::detail {

// Catches signals while it lives, on whichever thread they arrive. A signalfd would need them
// blocked in every thread, and a library cannot see to that. A forked child gets the earlier
// actions.
class signal_catcher : immovable {
 public:
  static constexpr int most_at_once = 64;

  static bool can_catch(int number);
  static std::uint64_t bit_of(int number) { return std::uint64_t{1} << (number - 1); }

  // Null, with errno set, if there is no room for another.
  static std::unique_ptr<signal_catcher> open(std::uint64_t signals);
  // The last one for a signal gives it the action that it had before.
  ~signal_catcher();

  // It becomes readable with each signal.
  int descriptor() const { return event_.get(); }
  // Clears that, and gives the signals that have come since the last call.
  std::uint64_t take();

 private:
  struct slot;
  signal_catcher(slot& place, file_descriptor event) : slot_(place), event_(std::move(event)) {}
  static void on_signal(int number);
  static void forget_parent();

  static slot slots[most_at_once];
  slot& slot_;
  file_descriptor event_;
};

}  // namespace cordma::detail

#pragma once

#include <atomic>
#include <cstdint>

namespace cordma::detail {

// Any number of threads may be inside, until one closes it. It is a readers-writer lock that
// prefers the writer, needs no constructor or destructor to run, and can be reset after a fork.
class gate {
 public:
  // Waits while it is closed. A thread that is inside must not enter again.
  void enter();
  void leave();

  // Waits until no other thread is inside. It stays closed until each who closed it has opened it.
  void close(bool from_inside);
  void open();
  // Opens it in a forked child, where the other threads are gone.
  void reset(bool from_inside) { state_ = from_inside ? 1 : 0; }

 private:
  // The bits below this count the threads inside, and the others those that closed it.
  static constexpr std::uint32_t one_closer = 1U << 20;

  std::uint32_t wait_for_change(std::uint32_t seen);
  void wake_all();

  std::atomic<std::uint32_t> state_ = 0;
};

}  // namespace cordma::detail

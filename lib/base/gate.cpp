#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <climits>

#include <cordma/lib/base/gate.hpp>

namespace cordma::detail {

void gate::enter() {
  std::uint32_t seen = state_;
  do {
    while (seen >= one_closer) seen = wait_for_change(seen);
  } while (!state_.compare_exchange_weak(seen, seen + 1));
}

void gate::leave() {
  if (--state_ >= one_closer) wake_all();
}

void gate::close(bool from_inside) {
  std::uint32_t seen = state_ += one_closer;
  while (seen % one_closer != (from_inside ? 1U : 0U)) seen = wait_for_change(seen);
}

void gate::open() {
  state_ -= one_closer;
  wake_all();
}

// Both keep errno, since a guard may end between a call and the reading of its error.
std::uint32_t gate::wait_for_change(std::uint32_t seen) {
  const int before = errno;
  ::syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, seen, nullptr);
  errno = before;
  return state_;
}

void gate::wake_all() {
  const int before = errno;
  ::syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, INT_MAX);
  errno = before;
}

}  // namespace cordma::detail
